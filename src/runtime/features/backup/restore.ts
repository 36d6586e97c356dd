import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileTimestamp, makeBackupDirectory } from "../../formats/backup-file";
import type { Backup } from "../../formats/backup-file";
import { changedEntries, entryStamps } from "../../stack/entry-stamps";
import { renamedState } from "../../stack/renamed-state";
import { hasCode, InputError, messageOf, TalosStackError } from "../../support/errors";
import { writeFileAtomic } from "../../support/files";
import { shortStackName } from "../../support/project";
import { backendOf, checkpointFiles } from "../../tools/pulumi/backend";
import { exportStack } from "../../tools/pulumi/cli";
import { refuseLockedStack } from "../../tools/pulumi/locks";
import { qualifiedName, requirePulumiProject } from "../../tools/pulumi/project";
import { presentProvider, readConfigValue, setSecretConfig, stackConfigFile } from "../../tools/pulumi/stack-config";
import { providerOf, resourcesOf, withProvider } from "../../tools/pulumi/state";
import type { StackState } from "../../tools/pulumi/state";
import { decryptBackup } from "./backup-key";
import { laterRotation, withLiveKeys } from "./live-keys";
import type { KeyedState } from "./live-keys";
import { requireOwnBackup } from "./ownership";
import { backUpStack, exportPlaintext, inNewStack, replaceState } from "./stack-backup";
import type { StackPlace } from "../../tools/pulumi/project";

export interface RestoreOptions {
  readonly force?: boolean;
  /** For a stack that does not exist yet. */
  readonly secretsProvider?: string;
  /** The stack's state, if the caller has just read it. */
  readonly current?: StackState;
}

export interface RestorePlan extends RestoreOptions {
  readonly backup: Backup;
  readonly place: StackPlace;
  /** `current` is there only for a stack that is `readable`. */
  readonly found: "readable" | "damaged" | "absent";
  /** The backup's, decrypted, under the stack's present name. */
  readonly state: StackState;
  readonly warnings: readonly string[];
  /** Whether the backup's CAs could be held against the stack's present ones. */
  readonly knowsLiveKeys: boolean;
}

export interface Restored {
  /** Where the state from before is, if there was one. */
  readonly kept?: string;
  /** The config's keys that were set from the backup. */
  readonly configKeys: readonly string[];
}

/** Checks and decrypts all that a restore needs. It changes nothing. */
export async function planRestore(backup: Backup, place: StackPlace, options: RestoreOptions): Promise<RestorePlan> {
  const { found, current } = options.current ? { found: "readable" as const, ...options } : await readPresent(place);
  if (found !== "absent" && options.secretsProvider) {
    throw new InputError(
      `--secrets-provider is for a new stack, and ${place.stack} exists. Nothing was changed. ` +
        "Restore without it, and then run pulumi stack change-secrets-provider.",
    );
  }
  const [name] =
    found === "absent" ? [futureName(place)] : await Promise.all([qualifiedName(place), refuseLockedStack(place)]);
  requireOwnBackup(backup, name, current, options.force);
  const state = renamedState(await decryptBackup(backup, () => Promise.resolve(providerOf(current))), name);
  const isDeployed = current && resourcesOf(current).length > 0;
  const present = isDeployed ? await exportPlaintext(place).catch(unlessUnreadable) : undefined;
  const keyed = present
    ? withLiveKeys(state, present, backup.path, options.force)
    : withUncheckedKeys(state, backup, options);
  return { ...options, backup, place, found, current, ...keyed, knowsLiveKeys: present !== undefined };
}

/**
 * Lets a restore go on when the stack's secrets no longer decrypt, since that is a reason to restore. Any other failure
 * stops it, because the present keys are then unknown.
 */
function unlessUnreadable(error: unknown): undefined {
  if (hasCode(error, "null-secrets") || hasCode(error, "undecryptable")) return undefined;
  throw error;
}

function withUncheckedKeys(state: StackState, backup: Backup, { force }: RestoreOptions): KeyedState {
  const later = laterRotation(backup);
  if (!later) return { state, warnings: [] };
  const stale = `The CAs were rotated after ${backup.path} was taken, as ${later} shows, so the nodes no longer trust the ones in it.`;
  if (force) return { state, warnings: [stale] };
  throw new InputError(
    `${stale} Nothing was changed. Restore a backup from after the rotation, or restore ${later} and run the rotation again. ` +
      "To rebuild every node with the old CAs, pass --force.",
  );
}

async function readPresent({ directory, stack }: StackPlace): Promise<Pick<RestorePlan, "found" | "current">> {
  try {
    return { found: "readable", current: await exportStack(stack, { cwd: directory }) };
  } catch (error) {
    if (hasCode(error, "no-such-stack")) return { found: "absent" };
    if (hasCode(error, "damaged-state") && (await backendOf(directory)).kind !== "service") return { found: "damaged" };
    throw error;
  }
}

/** Pulumi Cloud tells its default organization only once the stack exists. */
function futureName({ directory, stack }: StackPlace): string {
  const organization = stack.includes("/") ? stack.split("/")[0]! : "organization";
  return `${organization}/${requirePulumiProject(directory).name}/${shortStackName(stack)}`;
}

/** Replaces the stack's state, and keeps what was there. No resource is touched. */
export async function restoreStack(plan: RestorePlan, reason = "before-restore"): Promise<Restored> {
  const { place, backup } = plan;
  if (plan.found === "absent") {
    const fill = async () => {
      const [name, empty] = await Promise.all([
        qualifiedName(place),
        exportStack(place.stack, { cwd: place.directory }),
      ]);
      requireOwnBackup(backup, name, empty, plan.force);
      await put({ ...plan, current: empty, state: renamedState(plan.state, name) });
    };
    await inNewStack(place, plan.secretsProvider, fill).catch((error: unknown) => failWith(error, newKeyAdvice(place)));
    return { configKeys: await restoreConfig(plan) };
  }
  // No lock spans an export and an import, and the operator may have taken a while to answer.
  await refuseLockedStack(place);
  const kept = plan.current ? await keepState(place, plan.current, reason) : await keepDamagedState(place);
  await put(plan).catch((error: unknown) => failWith(error, `The state from before this attempt is in ${kept}.`));
  return { kept, configKeys: await restoreConfig(plan) };
}

async function put({ place, current, state }: RestorePlan): Promise<void> {
  const provider = (await presentProvider(place, current)) ?? providerOf(state);
  await replaceState(place, withProvider(state, provider));
}

function newKeyAdvice(place: StackPlace): string {
  return (
    `No stack was made. If ${stackConfigFile(place)} names a key or a passphrase that is lost, ` +
    "delete secretsprovider, encryptedkey and encryptionsalt from it."
  );
}

function failWith(error: unknown, more: string): never {
  const Failure = error instanceof InputError ? InputError : TalosStackError;
  throw new Failure(`${messageOf(error)}\n${more}`, { cause: error });
}

async function keepState(place: StackPlace, planned: StackState, reason: string): Promise<string> {
  const { path, state } = await backUpStack(place, reason);
  if (changedEntries(entryStamps(planned), entryStamps(state)).length === 0) return path;
  throw new InputError(`Stack ${place.stack} was updated in the meantime, so it was left alone. Run this again.`);
}

/** An import copies the checkpoint over its `.bak`, which may be the newest whole state, so both are kept. */
async function keepDamagedState(place: StackPlace): Promise<string> {
  const files = checkpointFiles(await backendOf(place.directory), place);
  if (files.length === 0) return `the backend, beside the stack's checkpoint, as a .bak file until the next update`;
  const start = join(makeBackupDirectory(place.directory, place.stack), `${fileTimestamp(new Date())}-damaged-`);
  for (const file of files) writeFileAtomic(start + basename(file), readFileSync(file), 0o600);
  return start + basename(files[0]!);
}

/** A new stack has a new key, under which the secrets in a config file from git do not open. */
async function restoreConfig({ backup, place, current, found }: RestorePlan): Promise<string[]> {
  if (found === "damaged" || (current && resourcesOf(current).length > 0)) return [];
  const keys: string[] = [];
  for (const [key, value] of Object.entries(backup.config ?? {})) {
    if (
      await readConfigValue(place, key).then(
        () => true,
        () => false,
      )
    )
      continue;
    await setSecretConfig(place, key, value).catch((error: unknown) => {
      throw new TalosStackError(
        `The state is restored, but ${key} could not be set in the config. ${messageOf(error)}`,
        {
          cause: error,
        },
      );
    });
    keys.push(key);
  }
  return keys;
}
