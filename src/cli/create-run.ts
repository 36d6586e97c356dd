import { relative, resolve } from "node:path";
import { type Answers, mergeAnswers, type Platform, resolveAnswers } from "../project/answers";
import { BASE_FILE } from "../project/base-spec";
import { createProject, defaultName, planProject, type ProjectPlan, requireEmptyDirectory } from "../project/create";
import { hasExampleAddresses, newSpecText } from "../project/new-spec";
import { firstSteps } from "../project/next-steps";
import { commandsOf } from "../project/package-managers";
import { describePlan } from "../project/plan";
import { patchesBeside } from "../project/spec-patches";
import { checkSpecText } from "../runtime/spec/load";
import { InputError, ProblemsError } from "../runtime/support/errors";
import { readTextFile } from "../runtime/support/files";
import { shellWord } from "../runtime/support/shell";
import { answersFromFlags } from "./answer-options";
import type { CreateFlags } from "./create";
import { parseDisks, parseNodes } from "./node-flags";

const DEFAULT_DIRECTORY = "talos-cluster";

export async function runCreate(
  givenDirectory: string | undefined,
  givenFlags: CreateFlags,
  foundTalosctl: Promise<string | undefined>,
): Promise<void> {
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
  return { directory: directory || (flags.name ? defaultName(flags.name) : DEFAULT_DIRECTORY), flags };
}

function specFromFlags(directory: string, flags: CreateFlags, platform: Platform, talosctl?: string): string {
  const controlPlanes = parseNodes("--control-plane", flags.controlPlane ?? [], platform !== "hcloud");
  const workers = parseNodes("--worker", flags.worker ?? [], platform !== "hcloud");
  const problems = [...controlPlanes.problems, ...workers.problems];
  const names = [...controlPlanes.nodes, ...workers.nodes].map(({ name }) => name);
  for (const name of new Set(names.filter((name, index) => names.indexOf(name) < index))) {
    problems.push({ message: `Two nodes are named ${name}.`, fix: "Give each its own name." });
  }
  const { disks, problems: diskProblems } = parseDisks(flags.installDisk ?? [], names);
  problems.push(...diskProblems);
  if (flags.vipLink && !flags.vip) problems.push({ message: "--vip-link has no VIP.", fix: "Add --vip ADDRESS." });
  if ((flags.vip || flags.endpoint) && platform === "hcloud") {
    const message = `${flags.vip ? "--vip" : "--endpoint"} does not go with --platform hcloud.`;
    problems.push({ message, fix: "Drop it: index.ts makes a load balancer and uses its address." });
  }
  if (problems.length > 0) throw new ProblemsError(problems);
  const name = flags.name?.trim() ?? defaultName(directory);
  const cluster = { ...flags, name, disks, controlPlanes: controlPlanes.nodes, workers: workers.nodes };
  const text = newSpecText(cluster, { platform, talosctl });
  try {
    checkSpecText(text, "cluster.yaml");
  } catch (error) {
    // Without their lines, which are those of a file that was never written.
    if (!(error instanceof ProblemsError)) throw error;
    throw new ProblemsError(
      error.problems.map(({ message, fix }) => ({ message, fix })),
      { cause: error },
    );
  }
  return text;
}

function specFromFile(file: string) {
  const specText = readTextFile(file);
  return { specText, specLabel: file, patches: patchesBeside(file, checkSpecText(specText, file)) };
}

function summary({ directory, answers, changes }: ProjectPlan, flags: CreateFlags): string[] {
  const path = relative(process.cwd(), directory);
  const examples = changes.filter(
    (change) =>
      "content" in change && change.path.startsWith("cluster.") && hasExampleAddresses(String(change.content)),
  );
  const shared = changes.some((change) => change.path === BASE_FILE) ? BASE_FILE : "cluster.yaml";
  const steps = [
    ...(path ? [`cd ${shellWord(/^(\.\.|-)/.test(path) ? directory : path)}`] : []),
    ...(flags.install ? [] : [`${commandsOf(answers.packageManager).program} install`]),
    ...firstSteps(answers),
  ];
  return [
    `Created ${directory}.`,
    ...examples.map(({ path }) => `${path} has example addresses (192.0.2.x). Edit them before the first up.`),
    ...(answers.platform === "metal" && !flags.installDisk
      ? [`Check installDisk in ${shared}: Talos wipes that disk.`]
      : []),
    ...(answers.platform === "proxmox" ? ["Check proxmox.hosts and proxmox.gateway in cluster.yaml."] : []),
    ...(answers.platform === "hcloud" ? [`Set hcloud.snapshot in ${shared}. A preview names the image for it.`] : []),
    "",
    "Next:",
    ...steps.map((step) => `  ${step}`),
  ];
}
