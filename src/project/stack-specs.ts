import { existsSync, lstatSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { SpecLayers } from "../runtime/spec/layers";
import { findSpecFile, loadSpec, specFilesIn } from "../runtime/spec/load";
import type { Spec } from "../runtime/spec/schema";
import { readTextFile } from "../runtime/support/files";
import { isRecord } from "../runtime/support/json";
import { shortStackName } from "../runtime/support/project";
import type { Answers, Platform } from "./answers";
import { BASE_FILE, extendingBase, factorOutBase } from "./base-spec";
import type { Companions } from "./companions";
import { newSpecText } from "./new-spec";
import type { ProjectFile } from "./plan";

type Model = Pick<Spec, "name" | "talosVersion" | "kubernetesVersion" | "contract" | "cni" | "podSubnets">;

/** An example spec for a further stack, which would otherwise read cluster.yaml and aim at its machines. */
export function furtherStackSpec(fullName: string, model: Model, platform: Platform, baseText?: string): ProjectFile {
  const stack = shortStackName(fullName);
  const { talosVersion, kubernetesVersion, contract, cni } = model;
  const name = `${model.name}-${stack}`.slice(-63).replace(/^[\W_]+|[\W_]+$/g, "");
  const dualStack = model.podSubnets.length > 1;
  const whole = newSpecText({ name, talosVersion, kubernetesVersion, contract, cni, dualStack }, { platform, stack });
  return { path: `cluster.${stack}.yaml`, content: baseText === undefined ? whole : extendingBase(whole, baseText) };
}

/** cluster.yaml serves one stack. Each other one that an update adds gets a spec of its own. */
export function specsForNewStacks(directory: string, answers: Answers, before: Answers): Companions {
  if (answers.origin === "migrated") return { files: [], notes: [] };
  const key = (stack: string) => shortStackName(stack).toLowerCase();
  const withSpec = specFilesIn(directory).flatMap(({ stack }) => (stack ? key(stack) : []));
  const without = answers.stacks.filter((stack) => !withSpec.includes(key(stack)));
  const added = without.filter((stack) => !before.stacks.map(key).includes(key(stack)));
  const needy = added.length === without.length ? added.slice(1) : added;
  if (needy.length === 0) return { files: [], notes: [] };
  const model = loadSpec({ directory, stack: before.stacks[0] });
  const split = splitSpec(directory, before.stacks[0]);
  const baseText = split?.base ?? sharedBase(directory, before.stacks[0]);
  const examples = needy.map((stack) => furtherStackSpec(stack, model, answers.platform, baseText));
  const notes = [
    ...(split ? [`What the stacks share has moved from ${split.path} to ${BASE_FILE}. That changes no cluster.`] : []),
    ...examples.map(({ path }) => `${path} is an example. Edit it before that stack's first up.`),
  ];
  // The base first, so that a spec never lacks the file that it extends.
  const moved = split
    ? [
        { path: BASE_FILE, content: split.base },
        { path: split.path, content: split.own },
      ]
    : [];
  return { files: [...moved, ...examples], notes };
}

function splitSpec(directory: string, stack: string | undefined) {
  const file = findSpecFile({ directory, stack });
  if (existsSync(join(directory, BASE_FILE)) || lstatSync(file).isSymbolicLink()) return undefined;
  const parts = factorOutBase(readTextFile(file));
  const ending = readFileSync(file).includes("\r\n") ? "\r\n" : "\n";
  return parts && { path: basename(file), base: parts.base, own: parts.own.replace(/\r?\n/g, ending) };
}

/** The text of base.yaml, if the stack extends it and it names no machines that a further stack would inherit. */
function sharedBase(directory: string, stack: string | undefined): string | undefined {
  const { layers } = new SpecLayers(readTextFile(findSpecFile({ directory, stack })), "cluster.yaml", directory);
  const isShared = ({ document: { data } }: (typeof layers)[number]) =>
    isRecord(data) && !["nodes", "endpoint", "vip"].some((key) => key in data);
  const at = layers.findIndex(({ path }) => path === BASE_FILE);
  return at > 0 && layers.slice(at).every(isShared) ? readTextFile(join(directory, BASE_FILE)) : undefined;
}
