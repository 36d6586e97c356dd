import { join } from "node:path";
import { planRestore, restoreStack } from "../../runtime/features/backup/restore";
import type { RestorePlan } from "../../runtime/features/backup/restore";
import type { StackPlace } from "../../runtime/tools/pulumi/project";
import { isOldEntry } from "../../runtime/features/remnants/state-remnants";
import { readBackup } from "../../runtime/formats/backup-file";
import { changedEntries, entryStamps } from "../../runtime/stack/entry-stamps";
import type { EntryChange } from "../../runtime/stack/entry-stamps";
import { InputError, messageOf, TalosStackError } from "../../runtime/support/errors";
import { StepLog } from "../../runtime/support/step-log";
import { exportStack } from "../../runtime/tools/pulumi/cli";
import { resourcesOf } from "../../runtime/tools/pulumi/state";
import { releaseOwnLock } from "../../runtime/tools/pulumi/locks";
import { stepInAll } from "../print";
import { reinstall } from "./installed-packages";
import type { Journal, JournalledRun } from "./journal";
import { editedFiles, keepCopies, restoreFiles } from "./saved-files";

export interface StackToRestore extends StackPlace {
  readonly restore: RestorePlan;
  /** What updates have done since the migration. A restore forgets it. */
  readonly since: readonly EntryChange[];
}

export interface UndoPlan {
  readonly runs: readonly JournalledRun[];
  readonly stacks: readonly StackToRestore[];
  /** Edited since, and about to be overwritten or removed. */
  readonly edited: readonly string[];
}

/** Checks all that the undoing needs, so that it does not stop halfway for a reason that could be known. */
export async function planUndo(journal: Journal, runs: readonly JournalledRun[]): Promise<UndoPlan> {
  const stacks: StackToRestore[] = [];
  for (const run of runs.toReversed()) {
    for (const { stack, backup: file, imported } of run.stacks) {
      const place = { directory: join(journal.root, run.project), stack };
      if (!imported || stacks.some((other) => other.directory === place.directory && other.stack === stack)) continue;
      // With its migration, a converted stack goes all the way back.
      const isMigration = (other: JournalledRun) => !other.kind && other.project === run.project;
      if (
        run.kind &&
        runs.filter(isMigration).some((other) => other.stacks.some((one) => one.imported && one.stack === stack))
      )
        continue;
      if (run.status !== "done") await releaseOwnLock(place, imported.at);
      const current = await exportStack(stack, { cwd: place.directory });
      // The import never happened, or the state has been put back since.
      const { marker } = imported;
      const entries = resourcesOf(current);
      if (marker ? !entries.some(({ urn }) => urn === marker) : entries.some(isOldEntry)) continue;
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
  const mark = (status: JournalledRun["status"]) => {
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

/** Takes back a run that has failed, and gives the error to end with. `restored` says what went back. */
export async function restoreAfter(
  error: unknown,
  journal: Journal,
  run: JournalledRun,
  stepLogs: readonly StepLog[],
  restored: string,
): Promise<Error> {
  const logs = `The steps are logged in ${stepLogs.map(({ directory }) => directory).join(" and ")}.`;
  const Failure = error instanceof InputError ? InputError : TalosStackError;
  try {
    const title = run.files.length > 0 ? "Restoring the state and the files" : "Restoring the state";
    const warnings = await stepInAll(stepLogs, "restore", title, async () => {
      // Whatever the install did to the manifests is ours, and no edit of the operator's.
      const plan = await planUndo(journal, [run]);
      const updated = plan.stacks.find(({ since }) => since.length > 0);
      if (updated) throw new TalosStackError(`somebody has updated stack ${updated.stack} in the meantime.`);
      const edited = plan.edited.filter((path) => !/(^|\/)(package\.json|[^/]*lock[^/]*)$/.test(path));
      return undo(journal, { ...plan, edited }, run.installed && run.oldPackage !== undefined);
    });
    warnings.forEach((warning) => stepLogs[0]!.warn(warning));
    return new Failure(`${messageOf(error)}\n${restored} ${logs}`, { cause: error });
  } catch (second) {
    return new TalosStackError(
      `${messageOf(error)}\nThe automatic restore did not finish: ${messageOf(second)}\n` +
        `Do not run pulumi up. Run create-talos-stack rollback. ${logs}`,
      { cause: second },
    );
  }
}
