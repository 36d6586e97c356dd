import { existsSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { valuesOfPatch } from "../../runtime/spec/patch-values";
import { InputError } from "../../runtime/support/errors";
import { canonicalHost } from "../../runtime/support/hosts";
import { mapOf, recordsOf, textsOf } from "../../runtime/support/json";
import { sameHost } from "../node-lookup";
import { filesBelow } from "./list-files";
import type { KnownNode, Listed, OwnPatches, Variable, VariableValue } from "./own-patches";
import { readPatchFiles, type Translation } from "./patch-file";
import { placesFilledIn, VAULT_REFERENCE } from "./placeholders";

const FOLDERS = ["all", "control-plane", "worker", "node"];
/** topf looks for this anywhere in a name, so it also applies a patch.yaml.bak. */
const PATCH_NAME = /\.ya?ml/;
/** Our templates have these names built in. */
const TAKEN = /^(node|cluster|stack)$/;

/** `config` is a topf.yaml, with every value as text. */
export async function readTopf(file: string, config: Record<string, unknown>, isSecret: boolean): Promise<OwnPatches> {
  const given = textsOf([config.patchesDir, config.configDir]).find(Boolean) ?? ".";
  const folder = resolve(dirname(file), given);
  if (!existsSync(folder)) throw new InputError(`${file} names ${given} for its patches, which does not exist.`);
  const nodes = recordsOf(config.nodes);
  const data = mapOf(config.data);

  // topf keeps the cluster's data apart from a node's. Here a node's variable hides the cluster's of the same name.
  const nameOf = (key: string, ofNode: boolean) =>
    TAKEN.test(key) || (ofNode && key in data) ? `${ofNode ? "node" : "cluster"}_${key}` : key;
  // A node is named as in Kubernetes, which has no domain and no capitals.
  const hostIsName = nodes.every(({ host }) => !/[.:A-Z]/.test(String(host)));
  const builtIn = new Map([
    ["ClusterName", "cluster.name"],
    ["Node.Host", hostIsName ? "node.name" : "node_host"],
    ["Node.IP", "node.address"],
  ]);
  const variableFor = (field: string) => {
    const [, ofNode, key, below] = /^(Node\.)?Data\.(\w+)(.*)/.exec(field) ?? [];
    return key ? nameOf(key, ofNode !== undefined) + below! : builtIn.get(field);
  };
  const allData = [data, ...nodes.map((node) => mapOf(node.data))].flatMap((some) => Object.entries(some));
  const fetched = allData.filter(([, value]) => VAULT_REFERENCE.test(JSON.stringify(value))).map(([key]) => key);
  const usesFetched = (text: string) => [...text.matchAll(/\.Data\.(\w+)/g)].some(([, key]) => fetched.includes(key!));

  const translate = (text: string, path: string): Translation => {
    if (!path.endsWith(".tpl")) {
      const hasReference = valuesOfPatch(text).some((value) => value.text.search(VAULT_REFERENCE) === 0);
      return hasReference ? { text, obstacle: "it has a reference that vals resolves" } : { text };
    }
    if (usesFetched(text)) return { text, obstacle: "its data has a reference that vals resolves" };
    if (config.nodesProvider && /\.Node\.Data\b/.test(text))
      return { text, obstacle: "a node's data may come from the nodesProvider, which is not run" };
    return fromGoTemplate(text, variableFor);
  };
  const files = FOLDERS.flatMap((name) => filesBelow(join(folder, name), (entry) => entry === ".git"));
  const all = await readPatchFiles(
    folder,
    files.filter((path) => PATCH_NAME.test(basename(path))),
    translate,
  );
  const hasSecretData = isSecret || fetched.length > 0 || Boolean(config.nodesProvider);
  const maySpillSecrets = (text: string) =>
    VAULT_REFERENCE.test(text) || /\{\{[^}]*\b(expand)?env\b/.test(text) || (hasSecretData && /\.Data\b/.test(text));

  const entryOf = ({ name, address }: KnownNode) =>
    nodes.find(({ host }) => sameHost(String(host), name)) ??
    nodes.find(({ ip, host }) => canonicalHost(String(ip ?? host)) === address);
  const listed = (scope: Listed["scope"], fits: (parts: string[]) => boolean) =>
    all.filter(({ label }) => fits(label.split("/"))).map((patch) => ({ patch, scope }));
  return {
    all,
    listFor: (node) => {
      const host = entryOf(node)?.host;
      return [
        ...listed("all", ([top]) => top === "all"),
        ...listed("role", ([top]) => top === (node.role === "worker" ? "worker" : "control-plane")),
        ...listed("node", ([top, name]) => top === "node" && (host ? name === host : sameHost(name!, node.name))),
      ];
    },
    variablesOf: (node) => {
      const owner = node ? entryOf(node) : config;
      const variables = Object.entries(mapOf(owner?.data)).map(([key, value]): Variable => ({
        name: nameOf(key, node !== undefined),
        value: value as VariableValue,
        isSecret,
      }));
      if (typeof owner?.host !== "string" || hostIsName) return variables;
      return [...variables, { name: "node_host", value: owner.host, isSecret }];
    },
    secretPlaces: all.flatMap(({ text, obstacle }) => (obstacle && maySpillSecrets(text) ? placesFilledIn(text) : [])),
    notes: all.length > 0 ? [] : [`${folder} has no patch in ${FOLDERS.join("/, ")}/, so none was kept.`],
  };
}

/** Takes plain references to the data and the node, and nothing that computes. */
function fromGoTemplate(text: string, variableFor: (field: string) => string | undefined): Translation {
  let obstacle: string | undefined;
  const converted = text
    .replace(/\$(?=\{(?!\{))/g, () => "$$")
    .replace(/\{\{(.*?)\}\}/gs, (typed, inner: string) => {
      const name = variableFor(/^\s*\.([\w.]+)\s*(?:\|\s*quote\s*)?$/.exec(inner)?.[1] ?? "");
      if (!name) obstacle = "its Go template does more than insert data, the cluster's name, or a node's host or IP";
      return name ? `\${${name}}` : typed;
    });
  return obstacle || !text.includes("{{") ? { text, obstacle } : { text: converted, isTemplate: true };
}
