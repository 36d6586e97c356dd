import { realpathSync, rmSync } from "node:fs";
import { join, relative } from "node:path";
import { printLines } from "../migrate/print";
import { chooseStacks } from "../migrate/stack-preflight";
import { Journal } from "../migrate/undo/journal";
import { recoverInterrupted } from "../migrate/undo/recover";
import { forgetUntouched } from "../migrate/undo/saved-files";
import { readIfPresent } from "../project/plan";
import { confirm } from "../runtime/cli/confirm";
import { type CodeScope, findCodeScope } from "../runtime/features/remnants/code-scope";
import { locateProject } from "../runtime/features/remnants/project-tree";
import { mapLimited } from "../runtime/support/concurrency";
import { hasCode, InputError } from "../runtime/support/errors";
import { isHost } from "../runtime/support/hosts";
import { routeTo } from "../runtime/talos/node";
import { exportStack } from "../runtime/tools/pulumi/cli";
import { refuseLockedStack } from "../runtime/tools/pulumi/locks";
import { requirePulumiProject } from "../runtime/tools/pulumi/project";
import { resourcesOf } from "../runtime/tools/pulumi/state";
import { Talosctl } from "../runtime/tools/talosctl/talosctl";
import { carryOut } from "./carry-out";
import { GUIDE_FILE, GUIDE_MARKER } from "./guide";
import { actsOnNodes, type MigratedStack, readMigratedStack } from "./migrated-stack";
import { planStack, type StackPlan } from "./plan-stack";
import { planProjectChanges } from "./project-changes";

export interface ConvertOptions {
  readonly stack?: readonly string[];
  readonly prepare?: boolean;
  readonly node?: readonly string[];
  readonly without?: readonly string[];
  readonly plainCredentials?: boolean;
  readonly install: boolean;
  readonly yes?: boolean;
  readonly dryRun?: boolean;
}

export async function convert(given: string, options: ConvertOptions): Promise<void> {
  const directory = realpathSync(locateProject(given));
  requirePulumiProject(directory);
  const invalid = options.node?.find((text) => !isHost(routeTo(text).address));
  if (invalid !== undefined) throw new InputError(`--node ${invalid} is not an IP address or a DNS name.`);
  if (!findCodeScope(directory).main) {
    throw new InputError(
      `${directory} is not a TypeScript or JavaScript project. Take its cluster over with create-talos-stack adopt --from-stack.`,
    );
  }
  const journal = new Journal(findCodeScope(directory).root);
  await journal.exclusively(async () => {
    await recoverInterrupted(journal, options);
    const scope = findCodeScope(directory);
    const { chosen, all, others } = await chooseStacks(directory, options.stack ?? []);
    const read = await mapLimited(chosen, 2, (stack) =>
      readMigratedStack({ directory, stack }).catch((error: unknown) => {
        if (!hasCode(error, "no-such-stack")) throw error;
        throw new InputError(`There is no stack ${stack}. The stacks are: ${all.join(", ")}.`, { cause: error });
      }),
    );
    const stacks = read.filter((stack) => stack !== undefined);
    if (stacks.length === 0)
      return printLines([`Nothing to convert: ${chosen.join(", ")} has no cluster on the compatible API.`]);
    if (options.node && stacks.length > 1) throw new InputError("--node names one cluster's node. Add --stack NAME.");
    if (!options.prepare) return convertStacks(scope, journal, stacks, others, options);
    const { prepare } = await import("./prepare.js");
    await prepare(scope, journal, { stacks, listed: all }, options);
  });
}

async function convertStacks(
  { directory }: CodeScope,
  journal: Journal,
  stacks: readonly MigratedStack[],
  others: readonly string[],
  options: ConvertOptions,
): Promise<void> {
  // The program and this command have to agree on every byte of a request.
  if ((await planProjectChanges(directory)).changes.length > 0) {
    throw new InputError(
      "This project is not prepared, or by another release. Nothing was changed. Run create-talos-stack convert --prepare " +
        "first, or if you have, create-talos-stack update.",
    );
  }
  const talosctl = await Talosctl.open(directory);
  const plans: StackPlan[] = [];
  for (const stack of stacks) {
    printLines([`Previewing the program of stack ${stack.stack}, and reading its nodes`], process.stderr);
    await refuseLockedStack(stack);
    plans.push(await planStack(talosctl, stack, options));
  }
  const described = plans.flatMap(({ stack, lines }) => [`Stack ${stack}:`, ...lines.map((line) => `  ${line}`)]);
  if (options.dryRun) {
    return printLines([
      ...described,
      ...plans.flatMap(({ remarks }) => remarks),
      "The nodes match the spec, nothing is owed, and the program keeps its dependencies. Only the preview of the new state is left.",
      "This was a dry run. Nothing was changed.",
    ]);
  }
  printLines(described, process.stderr);
  await confirm(`Convert ${plans.map(({ stack }) => `stack ${stack}`).join(" and ")}?`, options.yes);
  forgetUntouched(journal);
  for (const plan of plans) {
    const { backup, allowed } = await carryOut(plan, journal, talosctl.masker.mask);
    printLines([
      `Stack ${plan.stack} is converted, and its proof passed. No node was changed.`,
      ...[...allowed.map((line) => `allowed: ${line}`), ...plan.remarks].map((line) => `  ${line}`),
      `  backup: ${relative(process.cwd(), backup)}`,
    ]);
  }

  // A stack that cannot be read may well be one of them.
  const isLeft = (stack: string) =>
    exportStack(stack, { cwd: directory }).then(
      (state) => resourcesOf(state).some(actsOnNodes),
      () => true,
    );
  const left = (await mapLimited(others, 2, async (stack) => ((await isLeft(stack)) ? stack : []))).flat();
  const guide = join(directory, GUIDE_FILE);
  if (left.length === 0 && readIfPresent(guide)?.includes(GUIDE_MARKER)) rmSync(guide);
  printLines([
    "Next steps:",
    "  Commit and push the changes now: the program as it was no longer runs on a converted stack.",
    ...left.map(
      (stack) => `  Updates of stack ${stack} are refused until you run: create-talos-stack convert --stack ${stack}`,
    ),
    "  To upgrade, raise a version in the spec and run pulumi up. To undo the conversion: create-talos-stack rollback",
  ]);
}
