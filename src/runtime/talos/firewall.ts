// Holds a node's ingress firewall against the other nodes of its cluster. A mistake in it shows only later, since
// connections that are open stay open.
import { listOf, mapOf, recordsOf } from "../support/json";
import { covers, overlaps, parseSubnet } from "../support/subnets";
import type { Subnet } from "../support/subnets";
import { cniOf, usesKubeSpan } from "./components";
import { uplinksOf, vipsOf } from "./links";
import type { MachineConfig } from "./machine-config";
import type { Role } from "./node";

export interface Peer {
  readonly name: string;
  readonly role: Role;
  /** One that is no IP address passes every rule that lets anything in. */
  readonly address: string;
}

export interface ClosedPort {
  readonly port: number;
  readonly protocol: "tcp" | "udp";
  /** As in "etcd". */
  readonly service: string;
  /** The names of the peers that are shut out. None if the port is closed to everyone, the operator included. */
  readonly shutOut: readonly string[];
  /** What then fails, as a clause. */
  readonly harm: string;
  /** The cluster cannot be formed or managed without it. */
  readonly isVital: boolean;
}

interface Need extends Omit<ClosedPort, "shutOut" | "protocol"> {
  readonly protocol?: "udp";
  readonly from: Role | "all" | "operator";
}

const TALOS_API = { port: 50000, service: "the Talos API" };
const POD_NETWORK = { protocol: "udp", from: "all", harm: "pods on different nodes cannot reach each other" } as const;

export interface FirewallContext {
  /** The name of the config's own node, if it is for one node. */
  readonly self?: string;
  readonly isProxied?: boolean;
  /** The UDP port of Cilium's tunnels, which no machine config tells. */
  readonly ciliumPort?: number;
}

function needsOf(
  config: MachineConfig,
  peers: readonly Peer[],
  { isProxied = false, ciliumPort }: FirewallContext,
): Need[] {
  const operator: Need[] = [
    { ...TALOS_API, from: "operator", isVital: true, harm: "no update could reach the node again" },
  ];
  const betweenNodes: Need[] = [
    {
      ...TALOS_API,
      from: "controlplane",
      isVital: isProxied,
      harm: "they cannot pass calls on to it, as a Kubernetes upgrade does",
    },
    { port: 10250, service: "the kubelet", from: "controlplane", isVital: false, harm: "kubectl logs and exec fail" },
    ...flannelNeeds(config),
    ...(ciliumPort ? [{ ...POD_NETWORK, port: ciliumPort, service: "Cilium", isVital: false }] : []),
  ];
  if (config.role === "controlplane") {
    const api = { port: Number(config.get("apiServerPort") ?? 6443), service: "the Kubernetes API" };
    const etcd = {
      service: "etcd",
      from: "controlplane",
      isVital: true,
      harm: "its members cannot join or meet again",
    } as const;
    // A load balancer connects from an address of its own.
    const host = URL.parse(config.textOf("endpoint") ?? "")?.hostname.replace(/^\[|\]$/g, "");
    const isDirect = [...peers, ...vipsOf(config)].some(({ address }) => address === host);
    operator.push({ ...api, from: "operator", isVital: true, harm: "no client could reach the cluster" });
    betweenNodes.push(
      { ...api, from: "all", isVital: isDirect, harm: "their kubelets cannot reach it directly" },
      {
        port: 50001,
        service: "trustd",
        from: "worker",
        isVital: true,
        harm: "a worker gets no certificate for its Talos API at its next boot",
      },
      { port: 2379, ...etcd },
      { port: 2380, ...etcd },
    );
  }
  // Talos trusts whatever comes through KubeSpan, which carries all traffic between nodes.
  if (!usesKubeSpan(config)) return [...operator, ...betweenNodes];
  const harm = "the mesh forms only with peers that this node can dial";
  return [...operator, { port: 51820, protocol: "udp", service: "KubeSpan", from: "all", isVital: false, harm }];
}

function flannelNeeds(config: MachineConfig): Need[] {
  if (cniOf(config) !== "flannel") return [];
  const { backendType = "vxlan", backendPort = 4789 } = config.hasDocument("cni") ? config.map("cni") : {};
  if (backendType !== "vxlan") return [];
  // The control planes decide on the CNI, so a worker's config may name one that does not run.
  const isVital = config.role === "controlplane";
  return [{ ...POD_NETWORK, port: Number(backendPort), service: "flannel", isVital }];
}

interface IngressRule {
  readonly allowed: readonly Subnet[];
  readonly excepted: readonly Subnet[];
}

function rulesFor(config: MachineConfig, port: number, protocol: string): IngressRule[] {
  return config.documentsOf("firewallRules").flatMap(([, { portSelector, ingress }]) => {
    const selector = mapOf(portSelector);
    const hasPort = listOf(selector.ports).some((range) => {
      const [first = 0, last = first] = String(range).split("-").map(Number);
      return first <= port && port <= last;
    });
    const subnets = (key: string) =>
      recordsOf(ingress)
        .map((entry) => parseSubnet(String(entry[key])))
        .filter((subnet) => subnet !== undefined);
    return hasPort && selector.protocol === protocol
      ? [{ allowed: subnets("subnet"), excepted: subnets("except") }]
      : [];
  });
}

/** The other networks that nodes may talk over, in which their addresses are not known. */
function secondNetworksOf(config: MachineConfig): Subnet[] {
  const named = [...config.texts("nodeSubnets"), ...config.texts("etcdAdvertisedSubnets")];
  return [...named, ...uplinksOf(config).flatMap(({ addresses }) => addresses)]
    .map(parseSubnet)
    .filter((subnet) => subnet !== undefined);
}

/** What this config closes to `peers`, which should hold its own node too. */
export function closedPorts(
  config: MachineConfig,
  peers: readonly Peer[],
  context: FirewallContext = {},
): ClosedPort[] {
  const blocksByDefault = config.textOf("firewallDefault") === "block";
  if (!blocksByDefault && !config.hasDocument("firewallRules")) return [];
  const known = peers.map((peer) => ({ ...peer, at: parseSubnet(peer.address) }));
  const second = secondNetworksOf(config).filter((subnet) => !known.some(({ at }) => at && covers(subnet, at)));
  const closed = needsOf(config, peers, context).flatMap(({ from, protocol = "tcp" as const, ...need }) => {
    const rules = rulesFor(config, need.port, protocol);
    // Under `block`, any rule for the port can let a source in. Under `accept`, each one drops what it does not name.
    const passes = (admits: (rule: IngressRule) => boolean) =>
      blocksByDefault ? rules.some(admits) : rules.every(admits);
    const passesFrom = (source: Subnet) =>
      passes(
        ({ allowed, excepted }) =>
          allowed.some((one) => overlaps(one, source)) && !excepted.some((one) => covers(one, source)),
      );
    const isOpen = passes(({ allowed }) => allowed.length > 0);
    // Nobody reaches an IPv4 address from an IPv6 one.
    const isUsable = ([source]: Subnet) =>
      need.port !== TALOS_API.port ||
      [...known.map(({ at }) => at), ...second].some((at) => !at || at[0].kind() === source.kind());
    if (from === "operator")
      return passes(({ allowed }) => allowed.some(isUsable)) ? [] : [{ ...need, protocol, shutOut: [] }];
    if (second.some(passesFrom)) return [];
    const shutOut = known
      .filter(({ name, role }) => name !== context.self && (from === "all" || from === role))
      .filter(({ at }) => !(at ? passesFrom(at) : isOpen))
      .map(({ name }) => name);
    return shutOut.length > 0 ? [{ ...need, protocol, shutOut }] : [];
  });
  return closed.filter(({ port }, index) => closed.findIndex((other) => other.port === port) === index);
}
