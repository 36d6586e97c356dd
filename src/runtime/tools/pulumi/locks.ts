// No command of Pulumi's shows a stack's lock, so each kind of backend is asked in its own way.
import { readdirSync, readFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { hasCode, InputError, messageOf, TalosStackError } from "../../support/errors";
import { tryParseJson } from "../../support/json";
import { isRunning } from "../../support/private-files";
import { shellWord } from "../../support/shell";
import { NotYet, waitFor } from "../../support/wait";
import { backendOf, lockFolders } from "./backend";
import type { Backend } from "./backend";
import { lockHoldersIn, runPulumi } from "./cli";
import type { Lock } from "./cli";
import { listedName, listStacks } from "./project";
import type { StackPlace } from "./project";

async function locksOf(place: StackPlace): Promise<Lock[]> {
  const backend = await backendOf(place.directory);
  if (backend.kind === "files") return fileLocks(backend, place);
  if (backend.kind === "bucket") return bucketLocks(place);
  const stacks = await listStacks(place.directory);
  const name = listedName(place.stack, stacks);
  return stacks.some((stack) => stack.name === name && stack.updateInProgress) ? [{}] : [];
}

function fileLocks(backend: Backend, place: StackPlace): Lock[] {
  return lockFolders(backend, place).flatMap((folder) =>
    readdirSync(folder)
      .filter((name) => name.endsWith(".json"))
      .map((name) => ({ ...(tryParseJson(readFileSync(join(folder, name), "utf8")) as Lock) })),
  );
}

/** A rename takes the lock first, and then refuses a name that is taken. To the stack's own name it changes nothing. */
async function bucketLocks({ directory, stack }: StackPlace): Promise<Lock[]> {
  try {
    await runPulumi(["stack", "rename", `--stack=${stack}`, "--", stack], { cwd: directory });
    return [];
  } catch (error) {
    if (hasCode(error, "stack-exists")) return [];
    if (hasCode(error, "stack-locked")) return lockHoldersIn(error);
    if (hasCode(error, "no-such-stack")) throw error;
    throw new TalosStackError(
      `Whether stack ${stack} is locked could not be told, so nothing more was done. The check needs the right to ` +
        `write to the bucket. ${messageOf(error)}`,
      { cause: error },
    );
  }
}

export async function refuseLockedStack(place: StackPlace, consequence = "its state was left alone"): Promise<void> {
  const [lock] = await locksOf(place);
  if (!lock) return;
  const owner = lock.pid ? ` by ${lock.username}@${lock.hostname} (pid ${lock.pid}) since ${lock.timestamp}` : "";
  throw new InputError(
    `Stack ${place.stack} is locked${owner}, so ${consequence}. Wait for that update to end. ` +
      `If it was killed, run: pulumi cancel --stack ${shellWord(place.stack)}`,
    { code: "stack-locked" },
  );
}

/** A plain refresh settles a pending update or delete. It keeps a pending create unless it can ask about it. */
export function settleAdvice(stack?: string): string {
  const named = stack === undefined ? "" : ` --stack ${shellWord(stack)}`;
  return `If it was killed, run pulumi refresh --clear-pending-creates${named}, and then pulumi up${named}.`;
}

/** An import of ours that was killed leaves its lock, and one that outlived us must end first. */
export async function releaseOwnLock(place: StackPlace, importStartedAt: string): Promise<void> {
  const isOurs = (lock: Lock) => {
    // A bucket's lock is timed in whole seconds.
    const delay = Date.parse(lock.timestamp ?? "") - Date.parse(importStartedAt);
    return lock.hostname === hostname() && delay > -1000 && delay < 120_000;
  };
  await waitFor({ what: `the import into stack ${place.stack} to end`, timeoutMs: 120_000 }, async () => {
    const locks = await locksOf(place);
    // A cancel removes every lock of the stack.
    if (locks.length === 0 || !locks.every(isOurs)) return;
    if (locks.some(({ pid }) => isRunning(pid!))) throw new NotYet("its process still holds the stack's lock");
    await runPulumi(["cancel", "--yes", `--stack=${place.stack}`], { cwd: place.directory });
  });
}
