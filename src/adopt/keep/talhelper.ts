import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { parseDocument } from "yaml";
import { InputError } from "../../runtime/support/errors";
import { canonicalHost } from "../../runtime/support/hosts";
import { mapOf, recordsOf, textsOf } from "../../runtime/support/json";
import { sameHost } from "../node-lookup";
import type { KnownNode, Listed, OwnPatch, OwnPatches, Variable } from "./own-patches";
import { readDecrypted, readPatchFile, type Translation, withEnding } from "./patch-file";

type TalhelperFields = Record<string, unknown>;

/** In talhelper's order, in which the last wins. */
const ENV_FILES = ["talenv.yaml", "talenv.sops.yaml", "talenv.yml", "talenv.sops.yml"];
/** What envsubst acts on. */
const DOLLAR = /\$\$\{?|\$\{([^}\n]*)\}|\$([A-Za-z_]\w*)/g;
const GO_TEMPLATE = /\{\{/;

/** `config` is a talconfig.yaml, with every value as text. */
export async function readTalhelper(file: string, config: TalhelperFields): Promise<OwnPatches> {
  const folder = dirname(file);
  const variables = await readVariables(folder);
  const valueOf = (name: string) => {
    const inherited = process.env[name];
    // Whoever keeps a value out of every file has a reason, unless it is a version.
    if (!variables.has(name) && inherited)
      variables.set(name, { name, value: inherited, isSecret: !/version$/i.test(name) });
    return variables.get(name)?.value as string | undefined;
  };
  const filled = (text: unknown) =>
    textsOf([text])
      .join()
      .replace(DOLLAR, (typed, braced?: string, bare?: string) => valueOf(braced ?? bare ?? "") ?? typed);
  const translate = (text: string) => fromEnvsubst(text, (name) => valueOf(name) !== undefined);

  const patches = new Map<string, OwnPatch>();
  const read = async (owner: TalhelperFields, place: string, stem: string): Promise<OwnPatch[]> => {
    const list: OwnPatch[] = [];
    for (const [index, entry] of textsOf(owner.patches).entries()) {
      const path = entry.startsWith("@") ? resolve(folder, filled(entry.slice(1).trim())) : undefined;
      const label = `${place}patches[${index}]`;
      const key = path ?? label;
      if (!patches.has(key)) {
        const inline = () => {
          const translated = translate(entry.endsWith("\n") ? entry : `${entry}\n`);
          return {
            label,
            path: withEnding(`patches/inline/${stem}-${index + 1}`, translated.isTemplate),
            ...translated,
          };
        };
        patches.set(key, path ? await readPatchFile(folder, path, translate) : inline());
      }
      list.push(patches.get(key)!);
    }
    return list;
  };
  const global = await read(config, "", "all");
  const byRole = {
    controlplane: await read(mapOf(config.controlPlane), "controlPlane.", "controlplane"),
    worker: await read(mapOf(config.worker), "worker.", "worker"),
  };
  const nodes: { names: string[]; addresses: string[]; overrides: boolean; own: OwnPatch[] }[] = [];
  for (const [index, node] of recordsOf(config.nodes).entries()) {
    const [names, addresses] = [node.hostname, node.ipAddress].map((text) =>
      filled(text)
        .trim()
        .split(/\s*,\s*/),
    ) as [string[], string[]];
    const own = await read(node, `nodes[${index}].`, `node-${names[0]!.replace(/[^\w.-]+/g, "-") || index}`);
    nodes.push({ names, addresses: addresses.map(canonicalHost), overrides: node.overridePatches === "true", own });
  }

  const listFor = ({ name, address, role }: KnownNode): Listed[] => {
    const node =
      nodes.find(({ names }) => names.some((other) => sameHost(other, name))) ??
      nodes.find(({ addresses }) => addresses.includes(address));
    const as = (scope: Listed["scope"], list: readonly OwnPatch[] = []) => list.map((patch) => ({ patch, scope }));
    return [...as("role", node?.overrides ? [] : byRole[role]), ...as("node", node?.own), ...as("all", global)];
  };
  return { all: [...patches.values()], listFor, variablesOf: (node) => (node ? [] : [...variables.values()]) };
}

async function readVariables(folder: string): Promise<Map<string, Variable>> {
  const variables = new Map<string, Variable>();
  for (const label of ENV_FILES.filter((name) => existsSync(join(folder, name)))) {
    const { text, encrypted } = await readDecrypted(join(folder, label), label);
    // It is read as a dotenv file, which may have either separator.
    const yaml = text.replace(/^(?:export +)?(\w+) *= */gm, "$1: ");
    const document = parseDocument(yaml, { schema: "failsafe", logLevel: "silent" });
    if (document.errors.length > 0) throw new InputError(`${label} is not a list of NAME: value lines. Mend it.`);
    for (const [name, value] of Object.entries(mapOf(document.toJS())))
      if (typeof value === "string") variables.set(name, { name, value, isSecret: encrypted !== undefined });
  }
  return variables;
}

/** talhelper drops comments before it substitutes, so what stands in one stays as it is. */
function fromEnvsubst(text: string, isSet: (name: string) => boolean): Translation {
  const isComment = (line: string) => /^\s*#/.test(line);
  const lines = text.split("\n");
  const code = lines.filter((line) => !isComment(line)).map((line) => line.replace(/\s#\s.*/, ""));
  if (code.some((line) => GO_TEMPLATE.test(line))) return { text, obstacle: "it is a Go template" };
  const names = code.flatMap((line) => [...line.matchAll(DOLLAR)].flatMap(([, braced, bare]) => braced ?? bare ?? []));
  if (names.some((name) => !/^\w+$/.test(name)))
    return { text, obstacle: "it has a variable with a default or another operator" };
  const unset = names.find((name) => !isSet(name));
  if (unset) return { text, obstacle: `neither a talenv file nor the environment sets ${unset}` };
  const isTemplate = names.length > 0;
  const convert = (typed: string, braced?: string, bare?: string) => {
    const name = braced ?? bare;
    if (name !== undefined) return names.includes(name) ? `\${${name}}` : typed;
    return isTemplate && typed === "$${" ? typed : typed.slice(1);
  };
  return { text: lines.map((line) => (isComment(line) ? line : line.replace(DOLLAR, convert))).join("\n"), isTemplate };
}
