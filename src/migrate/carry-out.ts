import { rmSync } from "node:fs";
import { join, relative } from "node:path";
import { install } from "../project/package-managers";
import { applyPlan } from "../project/plan";
import { RUNTIME_NAME } from "../project/runtime-package";
import { replaceState } from "../runtime/features/backup/stack-backup";
import { fileTimestamp, writeBackup } from "../runtime/formats/backup-file";
import { entryStamps } from "../runtime/stack/entry-stamps";
import { messageOf, TalosStackError } from "../runtime/support/errors";
import { findUp } from "../runtime/support/files";
import { shortStackName } from "../runtime/support/project";
import { StepLog } from "../runtime/support/step-log";
import { requirePulumiProject } from "../runtime/tools/pulumi/project";
import { resourcesOf, unwrapSecrets } from "../runtime/tools/pulumi/state";
import { planNote } from "./migration-note";
import { rewriteStack } from "./migration-plan";
import type { MigrationPlan } from "./migration-plan";
import { stepInAll } from "./print";
import { refusePendingTalosChanges } from "./proof/baseline";
import { previewStack } from "./proof/preview";
import type { Preview } from "./proof/preview";
import { prove } from "./proof/prove";
import { refuseChangedState } from "./stack-preflight";
import type { StackToMigrate } from "./stack-preflight";
import { installedAt, installedProvider, saveProvider } from "./undo/installed-packages";
import { JOURNAL_VERSION } from "./undo/journal";
import type { Journal, JournalledRun } from "./undo/journal";
import { recordFiles, settleFiles } from "./undo/saved-files";
import { restoreAfter } from "./undo/undo";

export interface StackOutcome {
  readonly stack: string;
  readonly backup: string;
  readonly logs: string;
  /** What the proof allowed, and what the next update will do. */
  readonly remarks: readonly string[];
}

/** The log of a run that has no stack. A stack's name cannot start with a plus. */
const NO_STACK = "+code";

/** One run of a plan. It ends migrated and proved, or with the state and the files as they were. */
export class Migration {
  private readonly logs: StepLog[];

  constructor(
    private readonly plan: MigrationPlan,
    private readonly journal: Journal,
    private readonly mayInstall: boolean,
  ) {
    const project = plan.scope.directory;
    const logs = plan.stacks.map(
      (s) => new StepLog({ stack: s.stack, project, mask: s.mask, clusterId: clusterIdOf(s) }),
    );
    this.logs = logs.length > 0 ? logs : [new StepLog({ stack: NO_STACK, project })];
  }

  /** Undefined when the code is converted but the stacks must wait for an install. */
  async carryOut(): Promise<StackOutcome[] | undefined> {
    const { scope, stacks } = this.plan;
    const baselines: (Preview | undefined)[] = [];
    for (const [index, stack] of stacks.entries()) {
      baselines.push(
        await this.logs[index]!.step("baseline", undefined, () => this.baseline(stack, this.logs[index]!)),
      );
    }
    const { run, changes, note } = await this.step("backup", "Backing up", () => this.backUp());
    try {
      await this.step("codemod", "Converting the code", () => applyPlan(scope.directory, changes));
      if (this.mayInstall && (this.plan.isOld || !this.hasRuntime() || installedProvider(scope))) {
        this.journal.save(Object.assign(run, { installed: true }));
        await this.step("install", "Installing", () => this.install());
      }
      const outcomes: StackOutcome[] = [];
      const canProve = this.hasRuntime();
      for (const [index, stack] of canProve ? stacks.entries() : []) {
        const remarks = await this.moveStack(stack, run, index, baselines[index]);
        outcomes.push({
          stack: stack.stack,
          backup: join(scope.root, run.stacks[index]!.backup),
          logs: this.logs[index]!.directory,
          remarks,
        });
      }
      applyPlan(scope.directory, canProve ? note : this.planNote([]));
      this.journal.save({ ...run, status: "done", files: settleFiles(scope.root, run.files) });
      return canProve || stacks.length === 0 ? outcomes : undefined;
    } catch (error) {
      throw await restoreAfter(
        error,
        this.journal,
        run,
        this.logs,
        "The state and the files were restored to what they were.",
      );
    }
  }

  private step<T>(phase: string, title: string, work: () => T | Promise<T>): Promise<T> {
    return stepInAll(this.logs, phase, title, work);
  }

  private hasRuntime(): boolean {
    const { directory } = this.plan.scope;
    return installedAt(RUNTIME_NAME, directory) !== undefined || findUp([".pnp.cjs"], directory) !== undefined;
  }

  private async baseline(stack: StackToMigrate, log: StepLog): Promise<Preview | undefined> {
    const { isOld, scope } = this.plan;
    const goOn = (reason: string) =>
      void log.warn(
        `The old provider cannot be run (${reason}), so stack ${stack.stack} goes on with an empty baseline.`,
      );
    if (!isOld) return goOn("the code is already converted");
    if (!installedProvider(scope) && !findUp([".pnp.cjs"], scope.directory))
      return goOn("its package is not installed");
    log.progress(`Previewing stack ${stack.stack} with the old provider`);
    const preview = await previewStack(stack.directory, stack.stack, stack.plaintext);
    if ("failure" in preview) {
      log.output("baseline", preview.failure);
      return goOn(`its preview failed; see ${join(log.directory, "baseline.log")}`);
    }
    refusePendingTalosChanges(stack.stack, preview);
    return preview;
  }

  private planNote(stacks: Parameters<typeof planNote>[0]["stacks"]) {
    const { scope, manager } = this.plan;
    return planNote({ directory: scope.directory, manager, journal: this.journal.directory, stacks });
  }

  private backUp() {
    const { scope, stacks, changes } = this.plan;
    const { root, directory } = scope;
    const backups = stacks.map(({ stack, organization, stored, defaults }) => {
      const project = requirePulumiProject(directory).name;
      const fullName = `${organization}/${project}/${shortStackName(stack)}`;
      const subject = { directory, project, stack: fullName, reason: "before-migration" };
      return { stack, defaults, backup: writeBackup(stored, subject).path };
    });
    const note = this.planNote(backups);
    const run: JournalledRun = {
      version: JOURNAL_VERSION,
      id: fileTimestamp(new Date()),
      status: "started",
      project: relative(root, directory),
      files: recordFiles(scope, [...changes, ...note]),
      stacks: backups.map(({ stack, backup }) => ({ stack, backup: relative(root, backup) })),
      installed: false,
      oldPackage: saveProvider(scope),
    };
    this.journal.save(run);
    return { run, changes, note };
  }

  private async install(): Promise<void> {
    const { scope, manager, changes } = this.plan;
    // Pulumi looks for plugins in every node_modules below the program, and so would find the bridge there.
    for (const folder of changes.some(({ action }) => action === "remove") ? scope.generatedSdks : []) {
      rmSync(folder, { recursive: true, force: true });
    }
    await install(scope.root, manager).catch((error: unknown) => {
      throw new TalosStackError(`${messageOf(error)} Mend that, or pass --no-install and install by hand.`, {
        cause: error,
      });
    });
  }

  private async moveStack(
    stack: StackToMigrate,
    run: JournalledRun,
    index: number,
    baseline?: Preview,
  ): Promise<string[]> {
    const log = this.logs[index]!;
    log.progress(`Rewriting the state of stack ${stack.stack}`);
    const { state, renamed, notes } = await log.step("rewrite", undefined, () => Promise.resolve(rewriteStack(stack)));
    await log.step("import", undefined, async () => {
      await refuseChangedState(stack);
      run.stacks[index]!.imported = { at: new Date().toISOString(), stamps: entryStamps(state) };
      this.journal.save(run);
      await replaceState(stack, state);
    });
    log.progress(`Proving stack ${stack.stack} with a preview`);
    const exceptions = await log.step("proof", undefined, () => prove(stack, state, { baseline, renamed }));
    return [...exceptions.map((line) => `allowed: ${line}`), ...notes];
  }
}

function clusterIdOf({ plaintext }: StackToMigrate): string | undefined {
  const secrets = resourcesOf(plaintext).find(({ type }) => /^talos:.*Secrets$/.test(type))?.outputs?.machineSecrets;
  return (unwrapSecrets(secrets) as { cluster?: { id?: string } } | undefined)?.cluster?.id;
}
