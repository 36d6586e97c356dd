import { HCLOUD_DEFAULTS, NO_PLACEMENT_GROUP, PROXMOX_DEFAULTS } from "../../spec/machine-schema";
import { poolOf } from "../../spec/pools";
import type { Spec, SpecNode } from "../../spec/schema";
import { withoutUndefined } from "../../support/json";
import { AUTO_HOSTNAME } from "../../talos/node";
import type { HcloudSettings, MachinePlatform, StoredMachine, WantedMachine } from "./machine";

/** The platform whose settings the spec has at its top. */
export function platformOf(spec: Spec): MachinePlatform | undefined {
  return (["proxmox", "hcloud"] as const).find((platform) => spec[platform] !== undefined);
}

/** The nearest value wins: the node's, the pool's, then the cluster's. */
export function writtenSettings<P extends MachinePlatform>(
  platform: P,
  spec: Spec,
  node: SpecNode,
): NonNullable<Spec[P]> {
  const levels = [spec[platform], poolOf(spec.pools, node.pool)?.[platform], node[platform]];
  return Object.assign({}, ...levels.map((level) => withoutUndefined(level ?? {}))) as NonNullable<Spec[P]>;
}

/** The names of a node's resource, the present one first. A renamed node keeps its machine by `machine` or `hostname`. */
export function machineIdsOf(spec: Spec, name: string): [id: string, ...former: string[]] {
  const { machine = name, hostname = name } = spec.nodes[name]!;
  // If the node has a `machine` of its own, its hostname may be the name of a machine that was replaced, so it is not
  // used.
  const isFormerName = machine === name && hostname !== AUTO_HOSTNAME && !Object.hasOwn(spec.nodes, hostname);
  return isFormerName ? [machine, hostname] : [machine];
}

export function wantedMachines<P extends MachinePlatform>(
  platform: P,
  spec: Spec,
  stored: readonly StoredMachine<P>[],
) {
  const byId = new Map(stored.map((machine) => [machine.id, machine]));
  const machines = Object.keys(spec.nodes).map((name) => {
    const ids = machineIdsOf(spec, name);
    return { name, id: ids[0], stored: ids.map((id) => byId.get(id)).find(Boolean) };
  });
  const settle = platform === "proxmox" ? withProxmoxSettings : withHcloudSettings;
  return (settle as (spec: Spec, machines: unknown) => unknown)(spec, machines) as WantedMachine<P>[];
}

type Unsettled<P extends MachinePlatform> = Omit<WantedMachine<P>, "settings">;

function withHcloudSettings(spec: Spec, machines: Unsettled<"hcloud">[]): WantedMachine<"hcloud">[] {
  return machines.map((machine) => {
    const node = spec.nodes[machine.name]!;
    const usualGroup = node.role === "controlplane" ? node.role : undefined;
    const { placementGroup = usualGroup, snapshot, ...rest } = writtenSettings("hcloud", spec, node);
    const settings: HcloudSettings = {
      ...HCLOUD_DEFAULTS,
      ...rest,
      snapshot: machine.stored?.settings.snapshot ?? snapshot ?? "",
      placementGroup: placementGroup === NO_PLACEMENT_GROUP ? undefined : placementGroup,
    };
    return { ...machine, settings };
  });
}

function withProxmoxSettings(spec: Spec, machines: Unsettled<"proxmox">[]): WantedMachine<"proxmox">[] {
  const hostOf = spread(spec, machines);
  return machines.map((machine) => {
    const node = spec.nodes[machine.name]!;
    const { hosts, dataDisks = [], gateway = "", ...rest } = writtenSettings("proxmox", spec, node);
    const sized = { ...PROXMOX_DEFAULTS, ...rest };
    const disks = dataDisks.map(({ sizeGb, datastore = sized.datastore }) => ({ sizeGb, datastore }));
    const host = hostOf.get(machine.name) ?? "";
    return { ...machine, settings: { ...sized, host, gateway, address: node.address, dataDisks: disks } };
  });
}

/**
 * A VM stays where it is while its hosts include that one. A new one goes to the host with the fewest of its kind,
 * which are the control planes or its pool's workers, and then to the one with the fewest of all.
 */
function spread(spec: Spec, machines: readonly Unsettled<"proxmox">[]): Map<string, string> {
  const placed = new Map<string, string>();
  const counts = new Map<string, number>();
  const nodes = machines.map(({ name, stored }) => {
    const node = spec.nodes[name]!;
    const { hosts = [] } = writtenSettings("proxmox", spec, node);
    const kind = node.role === "controlplane" ? node.role : `pool ${node.pool ?? ""}`;
    return { name, hosts, kind, present: hosts.find((host) => host === stored?.settings.host) };
  });
  const count = (key: string) => counts.get(key) ?? 0;
  // Those that have a host or few to choose from go first, so that the others fill the gaps.
  const choices = ({ present, hosts }: (typeof nodes)[number]) => (present ? 0 : hosts.length);
  for (const { name, hosts, kind, present } of nodes.toSorted((a, b) => choices(a) - choices(b))) {
    const emptiest = (a: string, b: string) => count(`${a} ${kind}`) - count(`${b} ${kind}`) || count(a) - count(b);
    const host = present ?? hosts.toSorted(emptiest)[0];
    if (host === undefined) continue;
    placed.set(name, host);
    for (const key of [host, `${host} ${kind}`]) counts.set(key, count(key) + 1);
  }
  return placed;
}
