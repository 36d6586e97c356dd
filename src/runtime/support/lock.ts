import { statSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf, explainFullDisk } from "./errors";
import { makeDirectory } from "./files";
import { NotYet, waitFor } from "./wait";

const STALE_MS = 20_000;

/** Runs `work` while no other process on this machine holds the lock. A killed holder's lock lapses in 20 seconds. */
export async function withLock<T>(path: string, timeoutMs: number, work: () => Promise<T>): Promise<T> {
  const { lock } = (await import("proper-lockfile")).default;
  makeDirectory(dirname(path));
  const release = await waitFor({ what: `the lock ${path}.lock`, timeoutMs, longestPauseMs: 250 }, () =>
    lock(path, { realpath: false, stale: STALE_MS, update: 2000 }).catch((error: unknown) => {
      throw codeOf(error) === "ELOCKED"
        ? new NotYet("another process holds it", { cause: error })
        : explainFullDisk(error, path);
    }),
  );
  try {
    return await work();
  } finally {
    await release();
  }
}

export function isLocked(path: string): boolean {
  const stats = statSync(`${path}.lock`, { throwIfNoEntry: false });
  return stats !== undefined && Date.now() - stats.mtimeMs < STALE_MS;
}
