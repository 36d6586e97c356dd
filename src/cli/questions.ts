import { resolve } from "node:path";
import { type Answers, mergeAnswers, requireRegion, resolveAnswers } from "../project/answers";
import { defaultName, requireEmptyDirectory } from "../project/create";
import { CNIS } from "../project/new-spec";
import { specSchema } from "../runtime/spec/schema";
import { messageOf, ProblemsError } from "../runtime/support/errors";
import { answersFromFlags } from "./answer-options";
import type { CreateFlags } from "./create-flags";
import { askDisks, askVipLink, lookAtMachines, sharedPlatform } from "./machine-questions";
import { parseNodes } from "./node-flags";
import { type Check, prompts } from "./prompts";

/** Asks for what the flags left open, and gives the answers as flags. */
export async function askQuestions(givenDirectory: string | undefined, given: CreateFlags, suggestion: string) {
  const ask = await prompts();
  const { text, select } = ask;
  const flags: { -readonly [Key in keyof CreateFlags]: CreateFlags[Key] } = { ...given };
  const directory = givenDirectory || (await text("Folder for the project", suggestion, checkDirectory));
  flags.platform ??= await select("Where do the machines come from?", {
    metal: "they are there already, in maintenance mode",
    hcloud: "create them on Hetzner Cloud",
    proxmox: "create them on Proxmox VE",
  });

  if (!flags.spec) {
    const withAddress = flags.platform.trim().toLowerCase() !== "hcloud";
    const nodes = async (question: string, prefix: string) => {
      const read = (answer: string) => numbered(answer, prefix, withAddress);
      const check: Check = (answer) => parseNodes("", read(answer), withAddress).problems[0]?.fix;
      return read(await text(question, "", check));
    };
    const what = withAddress ? "Addresses" : "Names";
    flags.name ??= await text(
      "Cluster name",
      defaultName(directory),
      (name) => specSchema.shape.name.safeParse(name).error?.issues[0]?.message,
    );
    flags.controlPlane ??= await nodes(`${what} of the control planes, with spaces between (empty: an example)`, "cp");
    if (flags.controlPlane.length > 0) flags.worker ??= await nodes(`${what} of the workers (empty: none)`, "w");
    const controlPlanes = parseNodes("", flags.controlPlane, withAddress);
    const workers = parseNodes("", flags.worker ?? [], withAddress);
    const all = [...controlPlanes.nodes, ...workers.nodes];
    // The other platforms make their machines, each with one empty disk.
    const exist = flags.platform.trim().toLowerCase() === "metal";
    const isWellFormed = controlPlanes.problems.length + workers.problems.length === 0;
    const machines = await lookAtMachines(exist && isWellFormed ? all : [], ask);
    if (exist) flags.installDisk ??= await askDisks(all, machines, ask);
    flags.imagePlatform ??= sharedPlatform(machines);
    if (withAddress && flags.controlPlane.length > 1 && !flags.endpoint && !flags.vip) {
      const check: Check = (address) =>
        specSchema.shape.vip.safeParse({ address, link: "eth0" }).error?.issues[0]?.message;
      flags.vip = (await text("A free address for the control planes to share (empty: none)", "", check)) || undefined;
      if (flags.vip) flags.vipLink ??= await askVipLink(controlPlanes.nodes, machines, ask);
    }
    flags.cni ??= await select("Pod network", CNIS);
  }
  flags.ci ??= await select("CI", { none: "can be added later", github: "GitHub Actions", gitlab: "GitLab CI" });
  const words = async (question: string, fallback: string, key: "stacks" | "runners") =>
    wordsIn(await text(question, fallback, (answer) => refusalOf({ [key]: wordsIn(answer) })));
  const stacks = "The stacks, one for each cluster, in the order of their deploys (this cluster is the first)";
  flags.stack ??= await words(stacks, "prod", "stacks");
  if (!flags.organization) {
    const check: Check = (backend) => refusalOf({ ...answersFromFlags(flags), backend });
    const question = "The URL of a Pulumi backend, such as s3://bucket?region=eu-central-1 (empty: Pulumi Cloud)";
    flags.backend ??= await text(question, "", check);
  }
  if (flags.ci.trim().toLowerCase() !== "none")
    flags.runner ??= await words("Labels of a CI runner that reaches the nodes (empty: a hosted one)", "", "runners");
  return { directory, flags };
}

const wordsIn = (answer: string) => answer.split(/[\s,]+/).filter(Boolean);

function refusalOf(answers: Partial<Answers>): string | undefined {
  try {
    return void requireRegion(resolveAnswers(mergeAnswers({}, answers)));
  } catch (error) {
    return error instanceof ProblemsError ? error.problems[0]!.fix : messageOf(error);
  }
}

/** Bare addresses get names: cp-1, cp-2. */
function numbered(answer: string, prefix: string, withAddress: boolean): string[] {
  return wordsIn(answer).map((word, index) =>
    !withAddress || word.includes("=") ? word : `${prefix}-${index + 1}=${word}`,
  );
}

function checkDirectory(directory: string): string | undefined {
  try {
    return void requireEmptyDirectory(resolve(directory));
  } catch (error) {
    return messageOf(error);
  }
}
