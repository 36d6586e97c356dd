import { realpathSync } from "node:fs";
import { join, relative } from "node:path";
import { actsOnNodes } from "../convert/migrated-stack";
import { RUNTIME_NAME } from "../project/runtime-package";
import { confirm } from "../runtime/cli/confirm";
import { findCodeScope, isWithin } from "../runtime/features/remnants/code-scope";
import type { CodeScope } from "../runtime/features/remnants/code-scope";
import { importsIn } from "../runtime/features/remnants/file-remnants";
import { locateProject, readExactText, SCRIPT_FILE } from "../runtime/features/remnants/project-tree";
import { CLUSTER_TYPE } from "../runtime/formats/cluster/records";
import { InputError } from "../runtime/support/errors";
import { exportStack } from "../runtime/tools/pulumi/cli";
import { listedName, listStacks } from "../runtime/tools/pulumi/project";
import { describeUrn, resourcesOf } from "../runtime/tools/pulumi/state";
import { stacksInNote } from "./migration-note";
import { printLines, printWarnings } from "./print";
import { usesRuntime } from "./proof/judge";
import { Journal } from "./undo/journal";
import type { JournalledRun } from "./undo/journal";
import { planUndo, undo } from "./undo/undo";
import type { UndoPlan } from "./undo/undo";

export interface RollbackOptions {
  readonly install: boolean;
  readonly yes?: boolean;
}

/** Takes back this project's conversion, or else every migration of it: its stacks, its files and its dependencies. */
export async function rollback(given: string, options: RollbackOptions): Promise<void> {
  const scope = findCodeScope(realpathSync(locateProject(given)));
  const journal = new Journal(scope.root);
  await journal.exclusively(async () => {
    const runs = runsOf(scope.directory, journal);
    const plan = await planUndo(journal, runs);
    for (const project of new Set(runs.map((run) => run.project))) {
      await refuseUncoveredStacks(
        join(journal.root, project),
        runs.filter((run) => run.project === project),
      );
    }
    const isConversion = runs.every(({ kind }) => kind);
    const warnings = changesSince(plan, scope, isConversion ? "conversion" : "migration");
    printWarnings(warnings);
    const stacks = plan.stacks.map(({ stack }) => `stack ${stack}`);
    if (stacks.length + warnings.length > 0)
      await confirm(`Roll back ${[...stacks, "the files"].join(" and ")}?`, options.yes);
    const needsInstall = !isConversion || runs.some(({ installed }) => installed);
    const installs = options.install && needsInstall;
    printWarnings(await undo(journal, plan, installs));
    printLines([
      `Rolled back ${[...stacks, "the files"].join(" and ")}. No node was changed.`,
      ...(isConversion
        ? ["The project is on the compatible API again. Another rollback takes the migration back."]
        : []),
      ...(installs || !needsInstall ? [] : ["Install the dependencies before you run Pulumi."]),
      ...(stacks.length > 0 ? ["Run pulumi preview before the next update."] : []),
    ]);
  });
}

/** Projects that are installed together share manifests and a lock file, so their runs go back in reverse order. */
function runsOf(directory: string, journal: Journal): JournalledRun[] {
  const all = journal.active();
  const isOwn = ({ project }: JournalledRun) => isWithin(directory, join(journal.root, project));
  if (!all.some(isOwn)) {
    throw new InputError(
      `There is no migration to roll back: ${journal.directory} has no record of one. Records stay in the checkout ` +
        'that ran it. For another way, see "Rollback by hand" in MIGRATION.md or in the migration guide.',
    );
  }
  // A conversion goes back by itself, and leaves the migration before it.
  const migrated = all.findLastIndex((run) => isOwn(run) && !run.kind);
  const converted = all.findIndex((run, index) => index > migrated && isOwn(run));
  const runs = all.slice(converted >= 0 ? converted : all.findIndex(isOwn));
  const later = runs.find((run) => !isOwn(run));
  if (!later) return runs;
  throw new InputError(
    `${join(journal.root, later.project)} shares this project's packages and was migrated after it. Nothing was changed. ` +
      `Roll that one back first, or all of them with: create-talos-stack rollback ${journal.root}`,
  );
}

/** The old program cannot run a stack that holds the runtime's entries, so none may be left behind. */
async function refuseUncoveredStacks(directory: string, runs: readonly JournalledRun[]): Promise<void> {
  const imported = runs.flatMap(({ stacks }) => stacks.filter((s) => s.imported));
  // A conversion of the code alone is taken back without Pulumi, as it was made.
  if (imported.length === 0 && stacksInNote(directory).length === 0) return;
  const isConversion = runs.every(({ kind }) => kind);
  const listed = await listStacks(directory);
  const covered = imported.map(({ stack }) => listedName(stack, listed));
  for (const { name } of listed) {
    if (covered.includes(name)) continue;
    const resources = resourcesOf(await exportStack(name, { cwd: directory }));
    if (isConversion) {
      if (!resources.some(({ type }) => type === CLUSTER_TYPE) || resources.some(actsOnNodes)) continue;
      throw new InputError(
        `Stack ${name} runs a TalosCluster, and this checkout has no backup of it from before a conversion. ` +
          "Nothing was changed. Restore its old state first, with talos-stack restore and the backup from the checkout " +
          "that converted it.",
      );
    }
    if (!resources.some(({ inputs }) => usesRuntime(inputs))) continue;
    throw new InputError(
      `Stack ${name} runs on talos-stack, and this checkout has no backup of it from before a migration. ` +
        "Nothing was changed. Restore its old state first, with talos-stack restore and the backup from the checkout " +
        "that migrated it. If it was created after the migration, it cannot go back to the old provider.",
    );
  }
}

function changesSince({ runs, stacks, edited }: UndoPlan, { root, files }: CodeScope, run: string): string[] {
  const recorded = new Set(runs.flatMap((one) => one.files.map(({ path }) => join(root, path))));
  const restoresCode = runs.some((one) => !one.kind && one.files.some(({ path }) => SCRIPT_FILE.test(path)));
  const stranded = files.filter(
    (path) =>
      restoresCode &&
      SCRIPT_FILE.test(path) &&
      !recorded.has(path) &&
      importsIn(readExactText(path).text, [RUNTIME_NAME]).length > 0,
  );
  return [
    ...stacks
      .filter(({ since }) => since.length > 0)
      .map(({ stack, since }) =>
        [
          `Stack ${stack} has changed since the ${run}. The state will forget this, and the nodes will keep it:`,
          ...since.map(({ change, urn }) => `  ${change}  ${describeUrn(urn)}`),
        ].join("\n"),
      ),
    ...edited.map(
      (path) =>
        `${path} has changed since the ${run}${run === "conversion" ? " was prepared" : ""}. It goes back too, and a copy is kept.`,
    ),
    ...stranded.map(
      (path) => `${relative(root, path)} has come to import ${RUNTIME_NAME} since the migration. Change it by hand.`,
    ),
  ];
}
