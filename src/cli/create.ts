import { resolve } from "node:path";
import { type Command, Option } from "commander";
import type { Answers, Platform } from "../project/answers";
import { InputError } from "../runtime/support/errors";
import { addAnswerOptions, answersFromFlags } from "./answer-options";
import { clusterOptions, type CreateFlags } from "./create-flags";

const DEFAULT_DIRECTORY = "talos-cluster";

export function addCreateCommand(program: Command): void {
  const cluster = clusterOptions();
  const spec = new Option("--spec <file>", "a finished cluster.yaml, instead of the flags above");
  program.argument("[dir]", "a new or empty folder").optionsGroup("Cluster:");
  for (const option of [...cluster, spec.conflicts(cluster.map((other) => other.attributeName()))]) {
    program.addOption(option);
  }
  program.option("--platform <name>", "metal, hcloud or proxmox (default: metal)");
  addAnswerOptions(program)
    .option("--no-install", "do not install the dependencies")
    .option("--no-git", "do not start a git repository")
    .option("-y, --yes", "ask nothing and take the defaults; with no nodes, write an example")
    .option("--dry-run", "list the files and write nothing")
    // In `--dry-run migrate` the flag would be read as this command's, and the migration would be real.
    .hook("preSubcommand", (_program, command) => {
      const stray = program.options.find((option) => program.getOptionValueSource(option.attributeName()) === "cli");
      if (stray) program.error(`error: put ${stray.long} after the command: ${command.name()} ${stray.long}`);
    })
    .helpCommand(true)
    .action(runCreate);
}

async function runCreate(givenDirectory: string | undefined, givenFlags: CreateFlags): Promise<void> {
  // talosctl answers while the rest loads.
  const foundTalosctl = (await import("../project/talosctl-pin.js")).localTalosctlVersion();
  const { mergeAnswers, resolveAnswers } = await import("../project/answers.js");
  const { createProject, planProject, requireEmptyDirectory } = await import("../project/create.js");
  const { describePlan } = await import("../project/plan.js");
  const { specFromFile, specFromFlags } = await import("./create-spec.js");
  const { summary } = await import("./create-summary.js");

  // Before any question, so that nobody answers them in vain.
  if (givenDirectory) requireEmptyDirectory(resolve(givenDirectory));
  resolveAnswers(mergeAnswers({}, answersOf(givenFlags)));
  const { directory, flags } = await withMissingAnswers(givenDirectory, givenFlags);

  const talosctl = await foundTalosctl;
  const answers = answersOf(flags);
  const { platform } = resolveAnswers(mergeAnswers({}, answers));
  const spec = flags.spec
    ? specFromFile(flags.spec)
    : { specText: specFromFlags(directory, flags, platform, talosctl), isGenerated: true };
  const plan = await planProject({ directory, answers, talosctl, ...spec });

  if (!flags.dryRun) await createProject(plan, flags);
  const lines = flags.dryRun ? describePlan(plan.changes) : summary(plan, flags);
  process.stdout.write(`${lines.join("\n")}\n`);
  for (const note of plan.notes) process.stderr.write(`note: ${note}\n`);
}

function answersOf(flags: CreateFlags): Partial<Answers> {
  return { ...answersFromFlags(flags), platform: flags.platform as Platform | undefined };
}

async function withMissingAnswers(directory: string | undefined, flags: CreateFlags) {
  if (!flags.yes && process.stdin.isTTY && process.stderr.isTTY) {
    const { askQuestions } = await import("./questions.js");
    return askQuestions(directory, flags, flags.name ?? DEFAULT_DIRECTORY);
  }
  if (!flags.yes && !directory && !flags.name) {
    throw new InputError(
      "There is no terminal to ask in. Name a folder or pass --name, or take the defaults with --yes.",
    );
  }
  if (!flags.yes && !flags.spec && !flags.controlPlane?.length) {
    throw new InputError(
      "There is no terminal to ask in. Pass --control-plane NAME=ADDRESS or --spec FILE, or --yes for an example cluster.",
    );
  }
  const { defaultName } = await import("../project/create.js");
  return { directory: directory || (flags.name ? defaultName(flags.name) : DEFAULT_DIRECTORY), flags };
}
