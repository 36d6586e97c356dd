// What the running update is about to do to the other nodes, for the gates of one step.
import { clusterKey } from "../formats/cluster/records";
import type { ClusterGates, ClusterRequest, PoolGates } from "../formats/cluster/request-types";
import { appliedNodes } from "../formats/compat/records";
import { machineKeyIn } from "../formats/compat/requests";
import type { MachineRequest } from "../formats/compat/requests";
import type { Request } from "../formats/request";
import { addToUpdateLog, readUpdateLog } from "../formats/update-log";
import type { Announcement } from "../formats/update-log";
import type { Notes, Outlook } from "../operations/change";
import { sha256, tryParseJson } from "../support/json";
import { seal, unseal } from "../support/seal";
import type { RecordedMachine } from "../talos/machine-identity";
import type { KeyPair } from "../talos/pki/certificate";
import { findCluster } from "./cluster-entries";
import { stateSoFar } from "./running-update";

type KeyedRequest = Pick<Request, "stack" | "clusterId"> &
  Partial<Pick<ClusterRequest, "ca"> & Pick<MachineRequest, "credentials">>;

/** The gates of the program that runs, which a stored delete cannot know. */
export interface RunningGates extends ClusterGates {
  readonly pools: Readonly<Record<string, PoolGates | undefined>>;
  /** By node. */
  readonly poolOf: Readonly<Record<string, string | undefined>>;
}

/** A probe's URL or arguments may be secret. */
export const sealGates = (gates: RunningGates, ca: KeyPair): string => seal(JSON.stringify(gates), sha256(ca.key));

export function runningGatesOf({ stack, clusterId = "", ca }: KeyedRequest): RunningGates | undefined {
  const sealed = readUpdateLog(stack).announced.find(({ scope }) => scope === clusterKey(clusterId))?.gates;
  return sealed && ca ? (tryParseJson(unseal(sealed, sha256(ca.key))) as RunningGates | undefined) : undefined;
}

function isAbout({ scope }: Announcement, { clusterId = "" }: KeyedRequest, { address }: RecordedMachine): boolean {
  return scope === clusterKey(clusterId) || scope === machineKeyIn(clusterId, address);
}

/**
 * Whether `names` includes this machine. A migrated program announces harms by machine, under the name of any resource
 * that works on it.
 */
function isNamed(names: readonly string[] = [], { credentials }: KeyedRequest, { name }: RecordedMachine): boolean {
  return credentials ? names.length > 0 : names.includes(name);
}

/** It is skipped, leaves in this update, or changes in the same batch as `own`. */
export function mayBeDown(step: KeyedRequest, own: string, other: RecordedMachine): boolean {
  return readUpdateLog(step.stack).announced.some((one) => {
    const batchOf = (wanted: string) => one.pending?.find(({ name }) => name === wanted)?.batch ?? NaN;
    return isAbout(one, step, other) && (isNamed(one.away, step, other) || batchOf(other.name) === batchOf(own));
  });
}

export function outlookOf(step: KeyedRequest): Outlook {
  const { announced } = readUpdateLog(step.stack);
  const erasedIn = ({ harms, deletedMachines = [] }: Announcement) => [
    ...harms.flatMap(({ node, kind }) => (kind === "reset" ? node : [])),
    ...deletedMachines,
  ];
  const gates = runningGatesOf(step);
  const isAhead = (one: Announcement) => erasedIn(one).length + (one.drains?.length ?? 0) > 0 || gates !== undefined;
  if (!announced.some(isAhead)) return {};
  const resources = stateSoFar(step);
  const machines: RecordedMachine[] = step.credentials
    ? appliedNodes(resources, step.credentials.ca)
    : findCluster(resources, step.clusterId ?? "").nodes.map(({ record }) => record);
  const named = (namesIn: (one: Announcement) => readonly string[] | undefined) =>
    [...new Map(machines.map((machine) => [machine.name, machine])).values()].filter((machine) =>
      announced.some((one) => isAbout(one, step, machine) && isNamed(namesIn(one), step, machine)),
    );
  const goingDown = named(({ harms, drains = [] }) => [
    ...drains,
    ...harms.flatMap(({ node, kind }) => (kind === "upgrade" ? node : [])),
  ]);
  const deleted = named(({ deletedMachines }) => deletedMachines);
  return {
    erased: named(erasedIn).map((machine) => ({ ...machine, isDeleted: deleted.includes(machine) })),
    drained: named(({ drains }) => drains),
    probed: goingDown.flatMap((machine) => {
      const probes = gates?.pools[gates.poolOf[machine.name] ?? ""]?.probes;
      return probes?.length ? { ...machine, probes } : [];
    }),
  };
}

export function sharedNotes({ stack, clusterId = "" }: KeyedRequest): Notes {
  const scoped = (key: string) => sha256(`${clusterId} ${key}`).slice(0, 16);
  return {
    has: (key, withinMs = Infinity) =>
      readUpdateLog(stack).noted.some((note) => note.key === scoped(key) && Date.now() - note.at < withinMs),
    add: (key) => addToUpdateLog(stack, { kind: "noted", key: scoped(key), at: Date.now() }),
  };
}
