// A folder of patches that no known tool describes.
import { basename, dirname, relative } from "node:path";
import { foreignValuesIn, isForeignTemplate } from "../../runtime/spec/foreign-syntax";
import { dataOf, parsePatch } from "../../runtime/spec/patch-values";
import { InputError } from "../../runtime/support/errors";
import { isRecord, listOf, mapOf } from "../../runtime/support/json";
import { valuesOfSecretPatches } from "../inheritance";
import { sameHost } from "../node-lookup";
import { Environment } from "./envsubst";
import { filesBelow } from "./list-files";
import type { KnownNode, Listed, OwnPatch, OwnPatches } from "./own-patches";
import { readPatchFiles, type Translation } from "./patch-file";
import { placesFilledIn, VAULT_REFERENCE, withPlaceholdersMarked } from "./placeholders";

const PATCH_FILE = /\.(ya?ml(\.tpl)?|json|patch)$/i;
const ROLES = { controlplane: /^(control-?planes?|controllers?|masters?|cps?)$/i, worker: /^workers?$/i };
const EVERY_NODE = /^(all|global|common|shared)$/i;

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

/** A script or a manifest inside a patch has variables of its own, so only those in other places count. */
function translate(text: string, file: string, environment: Environment): Translation {
  const isBroken = parsePatch(text).documents.some(({ errors }) => errors.length > 0);
  const placeholders = isBroken ? [text] : foreignValuesIn({ source: file, text }).map((at) => at.placeholder ?? "");
  if (placeholders.some((at) => VAULT_REFERENCE.test(at))) return { text, obstacle: "it has a reference to a vault" };
  if (placeholders.some((at) => /\{[{%]/.test(at))) return { text, obstacle: "it is a template for another tool" };
  return placeholders.some((at) => at.includes("$")) ? environment.translate(text) : { text };
}

export async function readPatchFolder(folder: string): Promise<OwnPatches> {
  const environment = new Environment();
  const files = filesBelow(folder, (name) => /^\.|^node_modules$/.test(name));
  const read = await readPatchFiles(
    folder,
    files.filter((file) => PATCH_FILE.test(file) || isForeignTemplate(file)),
    (text, file) => translate(text, file, environment),
  );
  const all = read.filter(({ text, obstacle }) => obstacle ?? looksLikePatch(withPlaceholdersMarked(text)));
  if (all.length === 0)
    throw new InputError(`${folder} holds no Talos patch. Give --keep a talconfig.yaml, a topf.yaml or their folder.`);
  const others = files
    .map((file) => relative(folder, file))
    .filter((label) => !/\.md$/i.test(label) && !all.some((patch) => patch.label === label));
  return {
    all,
    listFor: (node) => listByPath(all, node),
    variablesOf: (node) => (node ? [] : [...environment.variables.values()]),
    secrets: valuesOfSecretPatches(read.flatMap((file) => (file.wasEncrypted && !all.includes(file) ? file.text : []))),
    secretPlaces: read.flatMap((file) => (file.obstacle || !all.includes(file) ? placesFilledIn(file.text) : [])),
    notes: others.length > 0 ? [`Left out, for not being a patch in valid YAML or JSON: ${others.join(", ")}.`] : [],
  };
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
