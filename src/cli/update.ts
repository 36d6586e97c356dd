import { type Command, Option } from "commander";
import type { UpdatePlan } from "../project/update";
import { printJson } from "../runtime/cli/program";
import { ExitCode, messageOf, TalosStackError } from "../runtime/support/errors";
import { findUp } from "../runtime/support/files";
import { addAnswerOptions, type AnswerFlags, answersFromFlags } from "./answer-options";
import { clusterOptions } from "./create-flags";

interface UpdateFlags extends AnswerFlags {
  readonly force?: boolean;
  readonly install: boolean;
  readonly dryRun?: boolean;
  readonly json?: boolean;
}

export function addUpdateCommand(program: Command): void {
  const command = program
    .command("update")
    .description("Rewrite a project's managed files, and change its answers")
    .argument("[dir]", "the project's folder", ".");
  addAnswerOptions(command)
    .option("--no-projen", "stop managing the project from .projenrc.ts")
    .option("--force", "overwrite or remove managed files that were edited")
    .option("--no-install", "do not install after the runtime has changed")
    .option("--dry-run", "list the changes and write nothing")
    .option("--json", "print the result as JSON")
    .addOption(new Option("-y, --yes").hideHelp())
    .action(runUpdate);

  const refuse = (option: Option, file: string) =>
    command.addOption(option.hideHelp()).on(`option:${option.name()}`, () => {
      command.error(
        `error: ${option.long} belongs in ${file}, which is yours and which update never changes. Edit it there.`,
      );
    });
  for (const option of [...clusterOptions(), new Option("--spec <file>")]) refuse(option, "cluster.yaml");
  refuse(new Option("--platform <name>"), "index.ts");
}

async function runUpdate(directory: string, flags: UpdateFlags): Promise<void> {
  const { describeKept } = await import("../project/manifest.js");
  const { describePlan } = await import("../project/plan.js");
  const { planUpdate } = await import("../project/update.js");

  const plan = await planUpdate({ directory, answers: answersFromFlags(flags), force: flags.force });
  const left = flags.dryRun ? dryRunNotes(plan) : await carryOut(plan, flags);
  const { changes, kept } = plan;
  const notes = [...plan.notes, ...left];

  if (flags.json)
    printJson({ version: 1, changes: changes.map(({ action, path }) => ({ action, path })), kept, notes });
  else {
    const lines = [...describePlan(changes), ...kept.map((file) => `${describeKept(file)} --force discards it.`)];
    if (lines.length > 0 || !plan.needsProjen)
      process.stdout.write(`${lines.join("\n") || "Everything is up to date."}\n`);
    for (const note of notes) process.stderr.write(`note: ${note}\n`);
  }
  if (kept.length > 0) process.exitCode = ExitCode.finding;
}

function dryRunNotes({ needsProjen }: UpdatePlan): string[] {
  return needsProjen ? ["The managed files are not listed, since your .projenrc.ts decides them."] : [];
}

/** Gives the steps that are left to the user. */
async function carryOut(plan: UpdatePlan, flags: UpdateFlags): Promise<string[]> {
  const { commandsOf, install, requirePackageManager, runVisibly } = await import("../project/package-managers.js");
  const { applyPlan } = await import("../project/plan.js");
  const { directory, packageDirectory } = plan.layout;
  const { packageManager } = plan.answers;
  const { program, exec, reinstall } = commandsOf(packageManager);
  const needsInstall =
    plan.needsInstall || (plan.needsProjen && !findUp(["node_modules/create-talos-stack"], directory));
  const remaining = `Run ${reinstall}${plan.needsProjen ? `, then ${exec} projen,` : ""} before the next up.`;
  if (needsInstall && flags.install) requirePackageManager(packageManager);

  applyPlan(directory, plan.changes);
  if (needsInstall && !flags.install) return [remaining];
  try {
    if (needsInstall) await install(packageDirectory, packageManager, { runtimeChanged: true });
  } catch (error) {
    throw new TalosStackError(`${messageOf(error)} The files are updated. ${remaining}`, { cause: error });
  }
  if (plan.needsProjen) {
    const [runner = program, ...args] = exec.split(" ");
    const env = { ...process.env, ...(flags.force && { TALOS_STACK_FORCE: "1" }) };
    await runVisibly(runner, [...args, "projen", ...(flags.install ? [] : ["--no-post"])], { cwd: directory, env });
  }
  return [];
}
