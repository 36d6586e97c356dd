import type { Platform } from "../project/answers";
import { defaultName } from "../project/create";
import { newSpecText } from "../project/new-spec";
import { patchesBeside } from "../project/spec-patches";
import { checkSpecText } from "../runtime/spec/load";
import { ProblemsError } from "../runtime/support/errors";
import { readTextFile } from "../runtime/support/files";
import type { CreateFlags } from "./create-flags";
import { parseDisks, parseNodes } from "./node-flags";

export function specFromFlags(directory: string, flags: CreateFlags, platform: Platform, talosctl?: string): string {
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

export function specFromFile(file: string) {
  const specText = readTextFile(file);
  return { specText, specLabel: file, patches: patchesBeside(file, checkSpecText(specText, file)) };
}
