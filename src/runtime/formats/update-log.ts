// What the program of an update tells its steps, and what they tell each other. The program starts it anew before any
// step runs. It is left in place, since after a failure Pulumi ends the program while other steps are still at work.
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { MigratedGates } from "../spec/probe-checks";
import { codeOf, explainFullDisk } from "../support/errors";
import { writeFileAtomic } from "../support/files";
import { tryParseJson } from "../support/json";
import { workDirectory } from "../support/project";
import type { RecordedMachine } from "../talos/machine-identity";
import type { NodeRoute } from "../talos/node";
import type { StateResource } from "../tools/pulumi/state";
import type { TalosctlBinary } from "../tools/talosctl/binary";
import type { NodeHarm } from "./harms";

export interface Announcement {
  readonly kind: "announced";
  /** The `clusterKey` of a `TalosCluster`, or the `machineKey` of a migrated program's node. */
  readonly scope: string;
  readonly harms: readonly NodeHarm[];
  /** The nodes that are certain to be drained, apart from a `TalosCluster`'s upgrade, which asks each node first. */
  readonly drains?: readonly string[];
  /** The nodes that are skipped, or leave. */
  readonly away?: readonly string[];
  /** See `sealGates`. */
  readonly gates?: string;
  /** The installer that a migrated program's node can pull already. */
  readonly installer?: string;
  /** A migrated program's apply changes this machine's config. */
  readonly isEdited?: boolean;
  /** The version that a migrated program upgrades Kubernetes to, through this machine. */
  readonly kubernetes?: string;
  /** The nodes whose machines Pulumi deletes once they have left the cluster. */
  readonly deletedMachines?: readonly string[];
  /** Those that the spec has and does not skip. */
  readonly controlPlanes?: readonly NodeRoute[];
  /** The nodes whose configs change, with their places in the rollout. */
  readonly pending?: readonly { readonly name: string; readonly batch: number }[];
}

export interface Phrases {
  readonly kind: "phrases";
  /** A `clusterKey`. Without one, they are a migrated program's. */
  readonly scope?: string;
  readonly confirm: readonly string[];
  /** The file that holds `confirm`. */
  readonly place: string;
}

/** What the stored config of a node says of its machine, for a record that has no identity. */
export interface StandIn extends Pick<RecordedMachine, "role" | "hostname" | "isNamedByTalos" | "configDigest"> {
  /** The nonce of its record, or a migrated node's `machineKey`. */
  readonly key: string;
}

export type UpdateEntry =
  | Announcement
  | Phrases
  /** The entries that hold plain records, from before the update. */
  | { readonly kind: "state"; readonly resources: readonly StateResource[] }
  | { readonly kind: "finished"; readonly operation: string; readonly name?: string; readonly record: string }
  | { readonly kind: "failed"; readonly cluster: string; readonly node: string }
  | { readonly kind: "standIns"; readonly machines: readonly StandIn[] }
  /** A migrated program's, from its talos-stack.json. */
  | { readonly kind: "gates"; readonly gates: MigratedGates }
  /** The talosctl that an earlier step has checked, while its file has this stamp. */
  | { readonly kind: "talosctl"; readonly stamp: string; readonly binary: TalosctlBinary }
  /** What one step has done or found for all. */
  | { readonly kind: "noted"; readonly key: string; readonly at: number }
  | { readonly kind: "paused" };

const pathOf = (stack: string) => join(workDirectory(stack), "update.jsonl");
const lineOf = (entry: UpdateEntry) => `${JSON.stringify(entry)}\n`;

export function startUpdateLog(stack: string, resources: readonly StateResource[]): void {
  writeFileAtomic(pathOf(stack), lineOf({ kind: "state", resources }), 0o600);
}

export function addToUpdateLog(stack: string, ...entries: UpdateEntry[]): void {
  const path = pathOf(stack);
  try {
    appendFileSync(path, entries.map(lineOf).join(""), { mode: 0o600 });
  } catch (error) {
    throw explainFullDisk(error, path);
  }
}

export type UpdateLog = { readonly [Kind in UpdateEntry["kind"]]: Extract<UpdateEntry, { kind: Kind }>[] };

/** Without the file nothing was announced. A line that is still being written is left out. */
export function readUpdateLog(stack: string): UpdateLog {
  const log: UpdateLog = {
    announced: [],
    phrases: [],
    state: [],
    finished: [],
    failed: [],
    standIns: [],
    gates: [],
    talosctl: [],
    noted: [],
    paused: [],
  };
  try {
    for (const line of readFileSync(pathOf(stack), "utf8").split("\n")) {
      const entry = tryParseJson(line) as UpdateEntry | undefined;
      if (entry) (log[entry.kind] as UpdateEntry[]).push(entry);
    }
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
  }
  return log;
}
