import { join } from "node:path";
import { planRestore, restoreStack } from "../../runtime/features/backup/restore";
import type { RestorePlan } from "../../runtime/features/backup/restore";
import type { StackPlace } from "../../runtime/tools/pulumi/project";
import { isOldEntry } from "../../runtime/features/remnants/state-remnants";
import { readBackup } from "../../runtime/formats/backup-file";
import { changedEntries, entryStamps } from "../../runtime/stack/entry-stamps";
import type { EntryChange } from "../../runtime/stack/entry-stamps";
import { StepLog } from "../../runtime/support/step-log";
import { exportStack } from "../../runtime/tools/pulumi/cli";
import { resourcesOf } from "../../runtime/tools/pulumi/state";
import { releaseOwnLock } from "../../runtime/tools/pulumi/locks";
import { reinstall } from "./installed-packages";
import type { Journal, Run } from "./journal";
import { editedFiles, keepCopies, restoreFiles } from "./saved-files";

export interface StackToRestore extends StackPlace {
  readonly restore: RestorePlan;
  /** What updates have done since the migration. A restore forgets it. */
  readonly since: readonly EntryChange[];
}

export interface UndoPlan {
  readonly runs: readonly Run[];
  readonly stacks: readonly StackToRestore[];
  /** Edited since, and about to be overwritten or removed. */
  readonly edited: readonly string[];
}

/** Checks all that the undoing needs, so that it does not stop halfway for a reason that could be known. */
export async function planUndo(journal: Journal, runs: readonly Run[]): Promise<UndoPlan> {
  const stacks: StackToRestore[] = [];
  for (const run of runs.toReversed()) {
    for (const { stack, backup: file, imported } of run.stacks) {
      const place = { directory: join(journal.root, run.project), stack };
      if (!imported || stacks.some((other) => other.directory === place.directory && other.stack === stack)) continue;
      if (run.status !== "done") await releaseOwnLock(place, imported.at);
      const current = await exportStack(stack, { cwd: place.directory });
      // The import never happened, or the state has been put back since.
      if (resourcesOf(current).some(isOldEntry)) continue;
      const restore = await planRestore(readBackup(join(journal.root, file)), place, { current });
      stacks.push({ ...place, restore, since: changedEntries(imported.stamps, entryStamps(current)) });
    }
  }
  return { runs, stacks, edited: editedFiles(journal.root, runs) };
}

/** State goes first: with the old state and the new code the guard blocks every update, so a kill does no harm. */
export async function undo(
  journal: Journal,
  { runs, stacks, edited }: UndoPlan,
  mayInstall: boolean,
): Promise<string[]> {
  const warnings: string[] = [];
  const mark = (status: Run["status"]) => {
    for (const run of runs.toReversed()) journal.save(Object.assign(run, { status }));
  };
  mark("undoing");
  for (const stack of stacks) {
    const log = new StepLog({ stack: stack.stack, project: stack.directory });
    log.progress(`Restoring the state of stack ${stack.stack}`);
    const imported = runs
      .flatMap((run) => run.stacks)
      .findLast((s) => join(journal.root, s.backup) === stack.restore.backup.path);
    imported!.imported!.at = new Date().toISOString();
    mark("undoing");
    await log.step("rollback", undefined, () => restoreStack(stack.restore, "before-rollback"));
  }
  if (edited.length > 0) {
    warnings.push(
      `The later versions of ${edited.join(", ")} are kept in ${keepCopies(journal, runs.at(-1)!.id, edited)}.`,
    );
  }
  const restore = () => runs.toReversed().forEach(({ files }) => restoreFiles(journal.root, files));
  restore();
  const warning = await reinstall(journal.root, runs, mayInstall);
  // An install may rewrite a lock file, or make one.
  restore();
  mark("undone");
  return warning ? [...warnings, warning] : warnings;
}
