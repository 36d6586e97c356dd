// topf's layout, and any other folder of patches.
import { existsSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { listFiles } from "../../runtime/features/remnants/project-tree";
import { dataOf, parsePatch } from "../../runtime/spec/patch-values";
import { InputError } from "../../runtime/support/errors";
import { canonicalHost } from "../../runtime/support/hosts";
import { isRecord, listOf, mapOf, recordsOf, textsOf } from "../../runtime/support/json";
import { sameHost } from "../node-lookup";
import type { KnownNode, Listed, OwnPatch, OwnPatches, Variable, VariableValue } from "./own-patches";
import { readPatchFile, type Translation } from "./patch-file";

const PATCH_FILE = /\.(ya?ml(\.tpl)?|json|patch)$/i;
const MOST_FILES = 2000;
const ROLES = { controlplane: /^(control-?planes?|controllers?|masters?|cps?)$/i, worker: /^workers?$/i };
const EVERY_NODE = /^(all|global|common|shared)$/i;

/** The Go template's fields that have a counterpart here. */
const BUILT_IN: Record<string, string> = {
  ClusterName: "cluster.name",
  "Node.Host": "node.name",
  "Node.IP": "node.address",
};

function patchFilesIn(folder: string): string[] {
  const isHidden = (file: string) => /(^|\/)\./.test(relative(folder, file));
  const files = existsSync(folder) ? listFiles(folder).filter((file) => PATCH_FILE.test(file) && !isHidden(file)) : [];
  if (files.length <= MOST_FILES) return files;
  throw new InputError(`${folder} holds more than the limit of ${MOST_FILES} patches. Name the patches' own folder.`);
}

/** A whole config, a secrets bundle and a Kubernetes manifest are none. */
export function looksLikePatch(text: string): boolean {
  const documents = parsePatch(text).documents.filter(({ errors }) => errors.length === 0);
  const data = documents.map(dataOf).filter((item) => item !== null && item !== undefined);
  const isPatch = (item: unknown) =>
    isRecord(item)
      ? item.apiVersion === "v1alpha1" ||
        (Object.keys(item).every((key) => /^(machine|cluster|version|debug|persist)$/.test(key)) &&
          isRecord(item.machine ?? item.cluster) &&
          !mapOf(item.machine).token)
      : listOf(item).length > 0 && listOf(item).every((step) => isRecord(step) && "op" in step && "path" in step);
  return data.length > 0 && data.every(isPatch);
}

/** Takes plain references to the data and the node, and nothing that computes. */
export function fromGoTemplate(text: string): Translation {
  let obstacle: string | undefined;
  const converted = text
    .replace(/\$(?=\{(?!\{))/g, () => "$$")
    .replace(/\{\{(.*?)\}\}/gs, (typed, inner: string) => {
      const field = /^\s*\.([\w.]+)\s*(?:\|\s*quote\s*)?$/.exec(inner)?.[1] ?? "";
      const name = BUILT_IN[field] ?? /^(?:Node\.)?Data\.(.+)/.exec(field)?.[1];
      if (!name) obstacle = "its Go template does more than insert data, the cluster's name, or a node's host or IP";
      return name ? `\${${name}}` : typed;
    });
  return obstacle || !text.includes("{{") ? { text, obstacle } : { text: converted, isTemplate: true };
}

function translatorOf(file: string): (text: string) => Translation {
  return (text) => {
    if (/\bref\+[a-z\d]+:\/\//.test(text)) return { text, obstacle: "it has a reference that vals resolves" };
    return /\.tpl$/i.test(file) ? fromGoTemplate(text) : { text };
  };
}

async function readAll(folder: string, files: readonly string[]): Promise<OwnPatch[]> {
  const patches: OwnPatch[] = [];
  // One by one, since sops may ask for a key.
  for (const file of files) patches.push(await readPatchFile(folder, file, translatorOf(file)));
  return patches;
}

/** `config` is a topf.yaml, with every value as text. */
export async function readTopf(file: string, config: Record<string, unknown>, isSecret: boolean): Promise<OwnPatches> {
  const folder = resolve(dirname(file), textsOf([config.patchesDir])[0] ?? ".");
  const all = await readAll(
    folder,
    ["all", "control-plane", "worker", "node"].flatMap((name) => patchFilesIn(join(folder, name))),
  );
  const entryOf = ({ name, address }: KnownNode) =>
    recordsOf(config.nodes).find(({ host }) => sameHost(String(host), name)) ??
    recordsOf(config.nodes).find(({ ip }) => canonicalHost(String(ip)) === address);
  const below = (name: string, scope: Listed["scope"]) =>
    all.filter(({ label }) => label.startsWith(`${name}/`)).map((patch) => ({ patch, scope }));
  return {
    all,
    listFor: (node) => [
      ...below("all", "all"),
      ...below(node.role === "worker" ? "worker" : "control-plane", "role"),
      ...below(`node/${textsOf([entryOf(node)?.host])[0] ?? node.name}`, "node"),
    ],
    variablesOf: (node) =>
      Object.entries(mapOf(node ? entryOf(node)?.data : config.data)).map(([name, value]): Variable => ({
        name,
        value: value as VariableValue,
        isSecret,
      })),
  };
}

export async function readPatchFolder(folder: string): Promise<OwnPatches> {
  const read = await readAll(folder, patchFilesIn(folder));
  const all = read.filter(({ text, obstacle, isTemplate }) => obstacle ?? isTemplate ?? looksLikePatch(text));
  if (all.length === 0)
    throw new InputError(`${folder} holds no Talos patch. Give --keep a talconfig.yaml, a topf.yaml or their folder.`);
  return { all, listFor: (node) => listByPath(all, node), variablesOf: () => [] };
}

/** A folder's or a file's name may say whom a patch is for. The wider ones go first. */
function listByPath(patches: readonly OwnPatch[], { name, role }: KnownNode): Listed[] {
  const listed = patches.flatMap((patch): Listed[] => {
    const folders = dirname(patch.label).split("/");
    const words = [...folders, basename(patch.label).replace(/(\.sops)?\.(ya?ml(\.tpl)?|json|patch)$/i, "")];
    if (words.some((word) => sameHost(word, name))) return [{ patch, scope: "node" }];
    if (folders.some((word) => /^nodes?$/i.test(word))) return [];
    const roles = Object.entries(ROLES).filter(([, pattern]) => words.some((word) => pattern.test(word)));
    if (roles.length > 0) return roles.some(([own]) => own === role) ? [{ patch, scope: "role" }] : [];
    return [{ patch, scope: words.some((word) => EVERY_NODE.test(word)) ? "all" : "unknown" }];
  });
  const order = ["all", "unknown", "role", "node"];
  return listed.sort((a, b) => order.indexOf(a.scope) - order.indexOf(b.scope));
}
