// How far the running update has come, so that none of its steps has to export the state.
import { clusterKey, parseClusterRecord } from "../formats/cluster/records";
import type { NodeRecord } from "../formats/cluster/records";
import type { NodeRequest } from "../formats/cluster/request-types";
import { entryName } from "../formats/compat/entries";
import { parseMachineRecord } from "../formats/compat/records";
import { LAUNCHER } from "../formats/request";
import type { Request } from "../formats/request";
import { addToUpdateLog, readUpdateLog } from "../formats/update-log";
import type { Announcement, StandIn, UpdateLog } from "../formats/update-log";
import { TalosStackError } from "../support/errors";
import { COMMAND_TYPE } from "../tools/pulumi/state";
import type { StateResource } from "../tools/pulumi/state";
import { isRuntimeCommand } from "./cluster-entries";

type RequestScope = Pick<Request, "stack" | "clusterId">;

/** The operations whose records later steps read. Other results may be secret. */
const RECORDING = ["node", "bootstrap", "machine-apply", "machine-bootstrap"];

/** What the program starts the log with. */
export function entriesWithRecords(resources: readonly StateResource[]): StateResource[] {
  return resources.filter(isRuntimeCommand).flatMap(({ urn, type, parent, delete: leaving, inputs, outputs }) => {
    const stdout = outputs?.stdout;
    if (!parseClusterRecord(stdout) && !parseMachineRecord(stdout)) return [];
    const plain = { interpreter: LAUNCHER, triggers: inputs?.triggers };
    return { urn, type, parent, delete: leaving, inputs: plain, outputs: { stdout } };
  });
}

/** For a create or an update that has succeeded, with its stdout. */
export function noteFinished({ stack, operation, name }: Request & { readonly name?: string }, record: string): void {
  if (RECORDING.includes(operation)) addToUpdateLog(stack, { kind: "finished", operation, name, record });
}

export function noteFailed({ stack, clusterId = "" }: RequestScope, node: string): void {
  addToUpdateLog(stack, { kind: "failed", cluster: clusterKey(clusterId), node });
}

/** The nodes of this cluster that have failed in this update. */
export function failedNodes({ stack, clusterId = "" }: RequestScope): string[] {
  return readUpdateLog(stack).failed.flatMap(({ cluster, node }) => (cluster === clusterKey(clusterId) ? node : []));
}

/** A `TalosCluster`'s control planes and rollout as its program wants them, and the nodes that are done. */
export function rolloutOf({ stack, clusterId = "" }: RequestScope) {
  const { announced, finished } = readUpdateLog(stack);
  const key = clusterKey(clusterId);
  const own: Partial<Announcement> = announced.find(({ scope }) => scope === key) ?? {};
  const done = finished.flatMap(({ record }) => {
    const node = parseClusterRecord<NodeRecord>(record);
    return node?.kind === "node" && node.cluster === key ? node.name : [];
  });
  return { controlPlanes: own.controlPlanes ?? [], pending: own.pending ?? [], done };
}

/** Whether a removed node's machine goes too. The request of an older project does not say so, and only its plan does. */
export function deletesMachineOf({ stack, clusterId, route, onRemove }: NodeRequest): boolean {
  const own = readUpdateLog(stack).announced.find(({ scope }) => scope === clusterKey(clusterId));
  return onRemove === "delete" || own?.deletedMachines?.includes(route.name) === true;
}

/** By key, what the program has noted of the machines whose records have no identity. */
export function standInsOf({ stack }: RequestScope): Map<string, Omit<StandIn, "key">> {
  const noted = readUpdateLog(stack).standIns.flatMap(({ machines }) => machines);
  return new Map(noted.map(({ key, ...standIn }) => [key, standIn]));
}

/** The entries that hold plain records, as an export would give them now, apart from this update's deletes. */
export function stateSoFar({ stack }: RequestScope): StateResource[] {
  const { state, finished } = readUpdateLog(stack);
  if (state[0]) return finished.reduce(withResult, [...state[0].resources]);
  throw new TalosStackError(
    "The file that the program writes for this update is missing from .talos-stack. Run pulumi up again.",
  );
}

function withResult(resources: StateResource[], { operation, name, record }: UpdateLog["finished"][number]) {
  const node = parseClusterRecord<NodeRecord>(record);
  const suffix = `::${entryName(name ?? "", operation === "machine-apply" ? "apply" : "bootstrap")}`;
  const route = parseMachineRecord(record)?.route;
  const isNamesake = ({ urn, outputs, delete: leaving }: StateResource) => {
    if (leaving) return false;
    if (!node) return urn.endsWith(suffix);
    // Parsing every record for every result would take long in a large cluster.
    if (node.kind === "node" && !urn.endsWith(`-node-${node.name}`)) return false;
    const other = parseClusterRecord<NodeRecord>(outputs?.stdout);
    return other?.cluster === node.cluster && other.kind === node.kind && other.name === node.name;
  };
  const namesakes = resources.filter(isNamesake);
  // Resources under different parents can share a name.
  const former =
    namesakes.length > 1
      ? namesakes.find(({ outputs }) => parseMachineRecord(outputs?.stdout)?.route === route)
      : namesakes[0];
  const isReplaced = node && parseClusterRecord<NodeRecord>(former?.outputs?.stdout)?.nonce !== node.nonce;
  const urn = former?.urn ?? (node ? `::cluster-node-${node.name}` : suffix);
  const entry = { type: COMMAND_TYPE, ...former, urn, inputs: { interpreter: LAUNCHER }, outputs: { stdout: record } };
  if (!former) return [...resources, entry];
  return resources.flatMap((one) => (one !== former ? one : isReplaced ? [entry, { ...one, delete: true }] : entry));
}
