import { realpathSync } from "node:fs";
import { relative } from "node:path";
import { commandsOf, requirePackageManager } from "../project/package-managers";
import { confirm } from "../runtime/cli/confirm";
import { findCodeScope } from "../runtime/features/remnants/code-scope";
import { locateProject } from "../runtime/features/remnants/project-tree";
import { ExitCode } from "../runtime/support/errors";
import { shellWord } from "../runtime/support/shell";
import { Migration } from "./carry-out";
import type { StackOutcome } from "./carry-out";
import { refuseDirtyTree } from "./clean-tree";
import { notePath } from "./migration-note";
import { describeMigration, planMigration } from "./migration-plan";
import type { MigrationPlan } from "./migration-plan";
import { printLines, printWarnings } from "./print";
import { Journal } from "./undo/journal";
import { recoverInterrupted } from "./undo/recover";

export interface MigrateOptions {
  readonly stack?: readonly string[];
  readonly codeOnly?: boolean;
  readonly install: boolean;
  readonly allowDirty?: boolean;
  readonly yes?: boolean;
  readonly dryRun?: boolean;
}

/** Gives the exit code. */
export async function migrate(given: string, options: MigrateOptions): Promise<number> {
  const directory = realpathSync(locateProject(given));
  const found = findCodeScope(directory);
  const journal = new Journal(found.root);
  return journal.exclusively(async () => {
    const scope = (await recoverInterrupted(journal, options)) ? findCodeScope(directory) : found;
    const plan = await planMigration(scope, options.codeOnly ?? false, options.stack ?? []);
    if (!plan) {
      printLines([
        `Nothing to migrate: the code${options.codeOnly ? " is" : " and the stacks are"} free of the old Talos provider.`,
      ]);
      return ExitCode.done;
    }
    printWarnings(plan.warnings);
    if (options.dryRun) {
      printLines([...describeMigration(plan, true), "This was a dry run. Nothing was changed."]);
      return ExitCode.done;
    }
    if (options.install) requirePackageManager(plan.manager);
    if (!options.allowDirty) await refuseDirtyTree(journal, [directory, ...scope.packages.map((m) => m.directory)]);
    printLines(describeMigration(plan, false), process.stderr);
    if (plan.stacks.length > 0) {
      await confirm(`Migrate ${plan.stacks.map(({ stack }) => `stack ${stack}`).join(" and ")}?`, options.yes);
    }
    const outcomes = await new Migration(plan, journal, options.install).carryOut();
    printLines(report(plan, outcomes, options));
    return outcomes ? ExitCode.done : ExitCode.finding;
  });
}

function report(plan: MigrationPlan, outcomes: StackOutcome[] | undefined, options: MigrateOptions): string[] {
  const { scope, manager, otherStacks } = plan;
  const shown = (path: string) => relative(process.cwd(), path);
  const isProved = outcomes !== undefined && outcomes.length > 0;
  const steps = [
    !options.install && !isProved && `Install the dependencies: ${commandsOf(manager).program} install`,
    (options.codeOnly || !outcomes) &&
      "Migrate the stacks, whose updates are blocked until then: create-talos-stack migrate",
    otherStacks.length > 0 &&
      `If ${otherStacks.join(", ")} still use(s) the old provider: create-talos-stack migrate --stack NAME`,
    isProved && "Commit and push the changes now, sdks/ included: the old code no longer runs on a migrated stack.",
    ...(outcomes ?? []).map(
      ({ stack }) =>
        "See whether the nodes have what the stack says, which they lack after an upgrade by hand: " +
        `${commandsOf(manager).exec} talos-stack diff --stack ${shellWord(stack)}`,
    ),
    isProved &&
      "For upgrades by one line, pools, canaries and Helm, go on to a TalosCluster: create-talos-stack convert --prepare",
    `Read ${shown(notePath(scope.directory))}. To undo all of this: create-talos-stack rollback`,
  ];
  return [
    ...(plan.isOld ? ["The code now uses talos-stack."] : []),
    ...(outcomes ? [] : ["No stack was migrated, because the proof needs the runtime to be installed."]),
    ...(outcomes ?? []).flatMap(({ stack, backup, logs, remarks }) => [
      `Stack ${stack} is migrated, and its proof passed. No node was changed.`,
      ...[...remarks, `backup: ${shown(backup)}`, `log: ${shown(logs)}`].map((line) => `  ${line}`),
    ]),
    "Next steps:",
    ...steps.flatMap((step) => (step ? `  ${step}` : [])),
  ];
}
