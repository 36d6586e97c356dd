// What a running program tells its deletes. Pulumi runs the same stored delete for a removal, a rename, a `--replace`
// and a destroy, and an export taken during an update may be stale. The program outlives them and shares their disk.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf, TalosStackError } from "../support/errors";
import { isRecord, tryParseJson } from "../support/json";
import { isRunning } from "../support/private-files";
import { projectDirectory } from "../support/project";
import type { NodeRecord } from "./cluster/records";
import type { MachineRecord } from "./compat/records";
import { ofKnownVersion } from "./version";

/** All that a delete may learn from a state. No delete changes any of it but its own entry. */
export interface StateFacts {
  readonly clusters: readonly StoredCluster[];
  readonly resets: readonly StoredReset[];
  /** The URNs of each `machine.Secrets` that is protected. */
  readonly protectedSecrets: readonly string[];
}

export interface StoredCluster {
  readonly key: string;
  readonly isProtected: boolean;
  readonly bootstrapped: boolean;
  /** `replaced` marks the old half of a replacement, which an earlier update failed to delete. */
  readonly nodes: readonly { readonly record: NodeRecord; readonly replaced: boolean }[];
}

/** The entry of a `ConfigurationApply` whose delete resets the machine. */
export interface StoredReset {
  readonly urn: string;
  readonly id?: string;
  /** See `machineKey`. */
  readonly machine: string;
  readonly replaced: boolean;
}

/** The optional fields of what is declared are filled in as they resolve. Under `--target` some never do. */
export interface DeclaredCluster {
  key?: string;
  bootstrapped?: boolean;
  readonly nodes: readonly RosterNode[];
  readonly releases: readonly { readonly id: string; resolved?: boolean }[];
}

export interface RosterNode {
  readonly name: string;
  address?: string;
  machine?: string;
  record?: NodeRecord;
}

export interface DeclaredApply {
  readonly name: string;
  /** See `machineKey`. */
  machine?: string;
  /** Left out when it is a secret. */
  address?: string;
  /** The id of its reset entry. */
  resetId?: string;
  record?: MachineRecord;
}

export interface DeclaredSecrets {
  urn?: string;
  cluster?: string;
}

export interface Roster {
  readonly version: 1;
  readonly pid: number;
  /** Its present name. A stored request has the name of the last update that changed it. */
  readonly stack: string;
  readonly before: StateFacts;
  readonly clusters: readonly DeclaredCluster[];
  readonly applies: readonly DeclaredApply[];
  readonly secrets: readonly DeclaredSecrets[];
  /** A resource failed under `--continue-on-error`, so what the program declares inside an `apply` may be missing. */
  readonly hasFailures: boolean;
  /** The program has let Pulumi go on to its deletes. Pulumi ends a program whose update fails sooner, and runs none. */
  readonly isDeleting: boolean;
}

/** A delete's stack as it was stored, and the key of its cluster or, for the compatible API, of its machine. */
export interface RosterQuery {
  readonly stack: string;
  readonly key: string;
}

/** No stack's name has a space, so this is none of the stacks' own folders. */
export const rosterDirectory = (): string => join(projectDirectory(), ".talos-stack", "running programs");

export function keysOf({ clusters, resets }: StateFacts): string[] {
  return [...clusters.map(({ key }) => key), ...resets.map(({ machine }) => machine)];
}

export function rosterFiles(): { path: string; roster: Roster }[] {
  const directory = rosterDirectory();
  const names = existsSync(directory) ? readdirSync(directory).filter((name) => name.endsWith(".json")) : [];
  return names.flatMap((name) => {
    const path = join(directory, name);
    const roster = readRoster(path);
    return roster ? [{ path, roster }] : [];
  });
}

function readRoster(path: string): Roster | undefined {
  let roster: unknown;
  try {
    roster = ofKnownVersion(tryParseJson(readFileSync(path, "utf8")), path);
  } catch (error) {
    // The program of another stack has just ended.
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
  if (isRecord(roster) && isRecord(roster.before)) return roster as unknown as Roster;
  throw new TalosStackError(`${path} is damaged, so nothing was done. If no update is running, remove that file.`);
}

/** The roster of the program that this delete belongs to. Undefined when no program runs, as in a destroy. */
export function findRoster({ stack, key }: RosterQuery): Roster | undefined {
  const all = rosterFiles().filter(({ roster }) => roster.isDeleting || isRunning(roster.pid));
  const holding = all.filter(({ roster }) => keysOf(roster.before).includes(key));
  const files = holding.length > 0 ? holding : all.filter(({ roster }) => roster.stack === stack);
  if (files.length === 0) return undefined;
  const running = files.filter(({ roster }) => isRunning(roster.pid));
  if (running.length === 1) return running[0]!.roster;
  const paths = files.map(({ path }) => `\n  ${path}`).join("");
  throw new TalosStackError(
    running.length === 0
      ? "The program of an update was killed before its deletes had ended, so there is no telling what it wanted, and nothing was done. " +
          `Run pulumi up again. To destroy the stack instead, first remove:${paths}`
      : "Two updates of this cluster seem to be running, so nothing was done. " +
          `Run this again when the other has ended. If there is no other, first remove:${paths}`,
  );
}
