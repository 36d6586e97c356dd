import { isIP } from "node:net";
import { nameOfMember } from "../runtime/operations/etcd";
import { mapLimited } from "../runtime/support/concurrency";
import { InputError, messageOf, TalosStackError } from "../runtime/support/errors";
import { canonicalHost, splitHostPort } from "../runtime/support/hosts";
import { type NodeRoute, routeTo } from "../runtime/talos/node";
import type { ClientCredentials } from "../runtime/talos/pki/credentials";
import { type EtcdMember, NodeClient } from "../runtime/tools/talosctl/node-client";
import type { Talosctl } from "../runtime/tools/talosctl/talosctl";
import { type LiveNode, readLiveNode } from "./live-node";
import {
  dialled,
  firstControlPlane,
  type Found,
  identify,
  listMembers,
  type DiscoveredMember,
  sameHost,
  vipsIn,
} from "./node-lookup";

export interface Leads {
  /** Nodes that were named. Each must answer. */
  readonly routes: readonly NodeRoute[];
  /** Nodes as an old stack knows them, which may be out of date. */
  readonly remembered?: readonly NodeRoute[];
  /** Ways in that need not be a node's own address, such as a load balancer. */
  readonly gateways: readonly string[];
  /** Names or addresses of workers to leave out. */
  readonly without: readonly string[];
}

const AT_ONCE = 4;

type Reach = (route: NodeRoute) => Promise<Found>;

/** Finds every node of a cluster from a few leads, control planes first. It only reads. */
export async function discoverNodes(
  talosctl: Talosctl,
  credentials: ClientCredentials,
  leads: Leads,
  note: (text: string) => void,
): Promise<LiveNode[]> {
  const reach: Reach = (route) => identify(new NodeClient(talosctl, route, credentials), credentials.ca);
  const isLeftOut = (...names: string[]) => names.some((name) => leads.without.includes(canonicalHost(name)));
  const { named, gateways } = await followLeads(reach, leads, isLeftOut, note);
  const entry = await firstControlPlane([...named, ...gateways]);
  const etcd = await entry.client.etcdMembers().catch((error: unknown) => {
    throw new TalosStackError(
      `${entry.client.label} has no working etcd, and only a running cluster can be adopted. ${messageOf(error)}`,
      { cause: error },
    );
  });
  // An etcd member keeps the hostname that it joined with.
  const isAmong = (list: readonly DiscoveredMember[], { hostname, peerHosts }: EtcdMember) =>
    list.some((member) => sameHost(member.hostname, hostname) || member.addresses.some((ip) => peerHosts.includes(ip)));
  const { listed, inKubernetes } = await listMembers(entry.client, note);
  const unlisted = etcd.filter((member) => !isAmong(listed, member));
  const members = [...listed, ...unlisted.map(({ hostname, peerHosts }) => ({ hostname, addresses: peerHosts }))];

  // A VIP is listed among its holder's addresses, and is gone whenever etcd is down.
  const floating = vipsIn(entry.config);
  const isFixed = (way: string) => !floating.includes(splitHostPort(way).host);
  const found = named.filter(({ client: { route } }) => isFixed(route.address) && isFixed(dialled(route)));
  const waysTo = (hostname: string) =>
    [...gateways, ...named]
      .filter((way) => sameHost(way.hostname, hostname))
      .map(({ client }) => dialled(client.route));
  const missing = members.filter(
    ({ hostname, addresses }) =>
      !isLeftOut(hostname, ...addresses) && !found.some((node) => sameHost(node.hostname, hostname)),
  );
  const more = await mapLimited(missing, AT_ONCE, ({ hostname, addresses }) => {
    const preferred = [...waysTo(hostname), ...etcd.flatMap(({ peerHosts }) => peerHosts)];
    const rank = (address: string) => (preferred.includes(address) ? 0 : isIP(address));
    const usable = addresses.filter(isFixed).sort((a, b) => rank(a) - rank(b));
    const through = [undefined, ...[...waysTo(hostname), dialled(entry.client.route)].filter(isFixed)];
    const routes = through.flatMap((endpoint) => usable.map((address) => ({ name: hostname, address, endpoint })));
    return reachMember(reach, hostname, routes);
  });

  const wanted = [...found, ...more].filter(
    ({ hostname }, index, all) => !isLeftOut(hostname) && all.findIndex((node) => node.hostname === hostname) === index,
  );
  const taken = wanted.map(({ hostname, client }) => ({
    hostname,
    addresses: [
      client.route.address,
      ...(listed.find((member) => sameHost(member.hostname, hostname))?.addresses ?? []),
    ],
  }));
  const absent = etcd.find((member) => !isAmong(taken, member));
  if (absent) {
    throw new InputError(
      `${nameOfMember(absent)} is a member of etcd, so it cannot be left out. ` +
        `If it is gone for good, run: talosctl etcd remove-member ${absent.id}`,
    );
  }
  const nodes = await mapLimited(wanted, AT_ONCE, ({ client, hostname }) => readLiveNode(client, hostname));
  refuseRemovedNodes(nodes, inKubernetes);
  // In a spec, an endpoint that several control planes name belongs to the first.
  const forwarded = new Set(
    more
      .filter(({ client, hostname }) => client.route.endpoint && waysTo(hostname).length === 0)
      .map(({ client }) => client),
  );
  const rank = ({ role, client }: LiveNode) => (role === "worker" ? 2 : forwarded.has(client) ? 1 : 0);
  return nodes.sort((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name, "en", { numeric: true }));
}

/** A machine that was removed but not reset stays in Talos's discovery, and would fail the first up's health gate. */
function refuseRemovedNodes(nodes: readonly LiveNode[], inKubernetes: readonly string[]): void {
  // An empty list is no evidence: Kubernetes may not have answered.
  if (inKubernetes.length === 0) return;
  const removed = nodes.filter(({ name, registers }) => registers && !inKubernetes.includes(name));
  if (removed.length === 0) return;
  const flags = removed.map(({ client }) => `--without ${client.route.address}`).join(" ");
  throw new InputError(
    `Kubernetes has no Node for ${removed.map(({ client }) => client.label).join(", ")}. ` +
      `Leave out a machine that was removed from the cluster (${flags}), or reboot it so that it joins again.`,
  );
}

async function followLeads(
  reach: Reach,
  leads: Leads,
  isLeftOut: (name: string) => boolean,
  note: (text: string) => void,
) {
  const failures: Error[] = [];
  const given = await mapLimited(leads.routes, AT_ONCE, reach);
  // Directly if it can be, since a stack's endpoint may be a load balancer.
  const remembered = await mapLimited(leads.remembered ?? [], AT_ONCE, async (route) => {
    if (isLeftOut(route.address)) return [];
    const direct = reach({ ...route, endpoint: undefined });
    return (route.endpoint ? direct.catch(() => reach(route)) : direct).catch((error: Error) => {
      failures.push(error);
      note(`An address in the old stack was passed over. ${messageOf(error)} Check that cluster.yaml has every node.`);
      return [];
    });
  });
  const gateways = await mapLimited(leads.gateways, AT_ONCE, (gateway) =>
    reach(routeTo(gateway)).catch((error: Error) => (failures.push(error), [])),
  );
  const reached = { named: [...given, ...remembered.flat()], gateways: gateways.flat() };
  if (reached.named.length + reached.gateways.length > 0) return reached;
  throw failures[0] ?? new InputError("No node's address is known. Name a control plane with --node ADDRESS.");
}

async function reachMember(reach: Reach, hostname: string, routes: readonly NodeRoute[]): Promise<Found> {
  let failure: unknown = "No address of it leads there.";
  for (const route of routes) {
    const node = await reach(route).catch((error: unknown) => void (failure = error));
    if (node && sameHost(node.hostname, hostname)) return node;
  }
  throw new TalosStackError(
    `The cluster lists the node ${hostname}, which cannot be read. ${messageOf(failure)}\n` +
      `Give its address with --node, or leave a worker out with --without ${hostname}.`,
  );
}
