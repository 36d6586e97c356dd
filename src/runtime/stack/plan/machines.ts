// Which machine each node is, and which machines leave. It reads only what the state holds in plain text.
import { isSameMachine } from "../../formats/cluster/records";
import type { NodeRecord } from "../../formats/cluster/records";
import { isStandIn } from "../../spec/from-code";
import type { NodePlan } from "../../spec/node-plan";
import { poolOf } from "../../spec/pools";
import type { Spec } from "../../spec/schema";
import { canonicalHost } from "../../support/hosts";
import type { ClusterEntries, Entry } from "../cluster-entries";
import { leavingOf } from "./plan";
import type { LeavingMachine } from "./plan";

export interface PlannedDeparture extends LeavingMachine {
  readonly record: NodeRecord;
  /** Its name has passed to another machine, so it is never reset. */
  readonly replaced: boolean;
  readonly wipe: boolean;
}

/** In a preview, while the resource that it comes from is still to be made or changed. */
export function hasUnknownMachine({ address, machine }: NodePlan): boolean {
  return isStandIn(address) || isStandIn(machine);
}

/**
 * The `attempt` for a node's next request. It rises with each update until the cluster is bootstrapped, which makes the
 * node's Command run again in case its install failed. After that it stays the same, and so shows no diff.
 */
export function attemptAfter({ bootstrap }: ClusterEntries, record: NodeRecord | undefined): number {
  return !record ? 0 : bootstrap ? record.attempt : record.attempt + 1;
}

/** The entry that stands for this node's machine, under whichever name. */
export function entryOfMachine(cluster: ClusterEntries, node: NodePlan, nodes: readonly NodePlan[]) {
  const entries = cluster.nodes.filter(({ record }) => isSameMachine(record, node));
  return entries.find(({ resource }) => !resource.delete) ?? entries[0] ?? entryBeforeMove(cluster, node, nodes);
}

/**
 * The entry of a node whose machine moves to a new address, as opposed to being replaced. The node must keep its name
 * and its `machine`, and either have a `machine` or get the new address from a patch. A new maintenanceAddress means
 * that a new machine waits there. An address that passes from one node to another is not a move either.
 */
function entryBeforeMove(cluster: ClusterEntries, node: NodePlan, nodes: readonly NodePlan[]) {
  const entry = cluster.nodes.find(({ resource, record }) => !resource.delete && record.name === node.name);
  if (!cluster.bootstrap || !entry || entry.record.address === node.address || hasUnknownMachine(node))
    return undefined;
  const { address, machine, role, maintenanceAddress } = entry.record;
  const isHandedOver =
    nodes.some((other) => other.address === address) ||
    cluster.nodes.some(({ resource, record }) => !resource.delete && record.address === node.address);
  if (machine !== node.machine || role !== node.role || isHandedOver) return undefined;
  const isAwaited = (node.maintenanceAddress ?? maintenanceAddress) !== maintenanceAddress;
  const isStatic = ({ text }: { text: string }) =>
    text.match(/[\da-f][\da-f.:]*(?=\/\d)/gi)?.some((found) => canonicalHost(found) === node.address);
  return machine !== undefined || (!isAwaited && node.patches.some(isStatic)) ? entry : undefined;
}

/** The records of the running machines that take new addresses, by name. */
export function movesOf(entries: ClusterEntries, nodes: readonly NodePlan[]): Map<string, NodeRecord> {
  const stale = new Set(staleEntries(entries, nodes).map(({ record }) => record.name));
  const moved = nodes.flatMap((node) => (stale.has(node.name) && entryBeforeMove(entries, node, nodes)) || []);
  return new Map(moved.map(({ record }) => [record.name, record]));
}

/** Whether a node's Command is updated in place, and not replaced. */
export function keepsEntry(record: NodeRecord, node: Pick<NodePlan, "address" | "machine">): boolean {
  return record.address === node.address && isSameMachine(record, node);
}

/** The entries whose delete Pulumi will run, for a removal, a rename or a replacement. */
export function staleEntries({ nodes: entries }: ClusterEntries, nodes: readonly NodePlan[]): Entry<NodeRecord>[] {
  const byName = new Map(nodes.map((node) => [node.name, node]));
  return entries.filter(({ resource, record }) => {
    const node = byName.get(record.name);
    return resource.delete === true || !node || !keepsEntry(record, node);
  });
}

/** The machines that those deletes take out of the cluster. A delete runs as it was stored, whatever the spec says now. */
export function departuresOf(entries: ClusterEntries, nodes: readonly NodePlan[]): PlannedDeparture[] {
  const moves = movesOf(entries, nodes);
  return staleEntries(entries, nodes).flatMap(({ resource, record }) => {
    const hasMoved = entries.nodes.some((other) => other.record.movedFrom === record.nonce);
    if (hasMoved || moves.get(record.name) === record) return [];
    const successor = nodes.find(({ name }) => name === record.name);
    const isStillUsed = nodes.some(
      ({ address, machine }) => address === record.address || (machine !== undefined && machine === record.machine),
    );
    if (isStillUsed || resource.retainOnDelete === true || (successor && hasUnknownMachine(successor))) return [];
    const replaced = resource.delete === true || successor !== undefined;
    return { record, replaced, wipe: record.resets === true && !replaced, ...leavingOf(resource) };
  });
}

/**
 * The nodes that have `onRemove: reset` from somewhere other than the cluster's default. Their records do not say where
 * it came from, so the component keeps this list as an output. A leaving node stays on it until its delete has
 * succeeded. A node whose reset does not come from its pool either is listed a second time, as `POOL/NAME`.
 */
export function ownResetsOf(spec: Spec, departures: readonly PlannedDeparture[]): string[] {
  const own = Object.entries(spec.nodes).flatMap(([name, { onRemove, pool }]) => {
    if (onRemove !== "reset") return [];
    return pool === undefined || poolOf(spec.pools, pool)?.onRemove === "reset" ? name : [name, `${pool}/${name}`];
  });
  const leaving = spec.onRemove === "keep" ? departures.filter(({ wipe }) => wipe) : [];
  return [...own, ...leaving.map(({ record }) => record.name)];
}
