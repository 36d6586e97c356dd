// Which backups stay. It goes by the files' names alone, so that a folder and a bucket follow the same rules.
import { readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileTimestamp, parseBackupName, timeOfStamp } from "../../formats/backup-file";
import type { BackupName } from "../../formats/backup-file";
import { sha256 } from "../../support/json";
import { DAY_MS } from "../../talos/pki/certificate";

/** A rollback reads these, however old they are. */
const KEPT_FOR_EVER = ["before-migration", "before-conversion"];

const ATTEMPT = /^\.(\d{8}T\d{9}Z)\.([0-9a-f]{12})\.attempt$/;
const DRAFT = /^\.\d{8}T\d{9}Z-.*\.tmp$/;
/** A change that is taken up again after this long starts anew. */
const LONGEST_PAUSE_MS = 7 * DAY_MS;

/** The name of an empty file which says that the snapshot of this time came before an attempt at `change`. */
export const attemptName = (time: Date, change: string): string =>
  `.${fileTimestamp(time)}.${sha256(change).slice(0, 12)}.attempt`;

/**
 * Keeps the newest `keep` files of each reason and kind, so that the snapshots of a much retried upgrade never push
 * out the nightly backups, and backups taken while the cluster is down never push out its last snapshots. Of each of
 * the last `keep` changes it also keeps the first snapshot, since only that one is from before the change.
 *
 * Files that are named after `written`, the time of what was just saved, neither count nor go: some clock is wrong, or
 * another backup is running.
 */
export function staleAmong(names: readonly string[], keep: number, written: Date): string[] {
  const files = names
    .toSorted()
    .reverse()
    .flatMap((name) => parseBackupName(name) ?? [])
    .filter(({ reason, time }) => !KEPT_FOR_EVER.includes(reason) && time <= written);
  const newest = <T extends { reason: string }>(candidates: readonly T[]) =>
    candidates.filter((one, index) => candidates.slice(0, index).filter((f) => f.reason === one.reason).length < keep);
  const snapshots = files.filter(({ isSnapshot }) => isSnapshot);
  const attempts = attemptsByChange(names, written);
  const changes = newest(
    attempts.flatMap((series) => {
      const first = snapshots.findLast(({ time }) => series.some((attempt) => +attempt.time === +time));
      return first ? [{ ...first, series }] : [];
    }),
  );
  const backupOf = ({ time, reason }: BackupName) => `${+time} ${reason}`;
  const kept = new Set(
    [...newest(snapshots), ...newest(files.filter(({ isSnapshot }) => !isSnapshot)), ...changes].map(backupOf),
  );
  return [
    ...files.filter((file) => !kept.has(backupOf(file))),
    ...attempts.filter((series) => !changes.some((change) => change.series === series)).flat(),
  ].map(({ name }) => name);
}

/** The change that was tried last comes first. */
function attemptsByChange(names: readonly string[], written: Date) {
  const all: { name: string; time: Date; change: string }[][] = [];
  for (const name of names.toSorted().reverse()) {
    const [, stamp, change] = ATTEMPT.exec(name) ?? [];
    if (!stamp || !change || timeOfStamp(stamp) > written) continue;
    const attempt = { name, time: timeOfStamp(stamp), change };
    const series = all.findLast(([later]) => later!.change === change);
    if (series && +series.at(-1)!.time - +attempt.time <= LONGEST_PAUSE_MS) series.push(attempt);
    else all.push([attempt]);
  }
  return all;
}

export function pruneBackups(folder: string, keep: number, written = new Date()): void {
  const names = readdirSync(folder);
  const abandoned = (name: string) =>
    Date.now() - (statSync(join(folder, name), { throwIfNoEntry: false })?.mtimeMs ?? Infinity) > DAY_MS;
  const drafts = names.filter((name) => DRAFT.test(name) && abandoned(name));
  for (const name of [...staleAmong(names, keep, written), ...drafts]) rmSync(join(folder, name), { force: true });
}
