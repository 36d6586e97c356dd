import { existsSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { type Document, isScalar, isSeq, visit } from "yaml";
import { InputError } from "../../runtime/support/errors";
import { canonicalHost } from "../../runtime/support/hosts";
import { mapOf, recordsOf, textsOf } from "../../runtime/support/json";
import { valuesOfSecretPatches } from "../inheritance";
import { sameHost } from "../node-lookup";
import { Environment } from "./envsubst";
import type { KnownNode, Listed, OwnPatch, OwnPatches } from "./own-patches";
import { type Decrypted, readDecrypted, readPatchFile, type Translation, withEnding } from "./patch-file";

type TalhelperFields = Record<string, unknown>;
type PatchLists = Record<"patches" | "extraManifests", OwnPatch[]>;

/** In talhelper's order, in which the last wins. */
const ENV_FILES = ["talenv.yaml", "talenv.sops.yaml", "talenv.yml", "talenv.sops.yml"];

const isTrue = (value: unknown) => /^(true|yes|on|y)$/i.test(String(value));

/** `config` is a talconfig.yaml, with every value as text. */
export async function readTalhelper(
  file: string,
  config: TalhelperFields,
  { text, encrypted, document }: Decrypted & { document: Document },
): Promise<OwnPatches> {
  const folder = dirname(file);
  const environment = await readEnvironment(folder);
  // Also for the keys that become no patch, since their variables' values must not be written in plain text either.
  environment.use(text);
  const requireVariables = () => requireAllSet(environment, basename(file));
  requireVariables();
  const filled = (value: unknown) => environment.fill(textsOf([value]).join());
  const pathOf = (entry: string) => resolve(folder, filled(entry.replace(/^@/, "").trim()));
  const comments = commentsOnEntries(document);

  const patches = new Map<string, OwnPatch>();
  const inline = (entry: string, label: string, name: string): OwnPatch => {
    const heading =
      comments
        .get(entry)
        ?.replace(/^(?=.)/gm, "#")
        .concat("\n") ?? "";
    const translated = environment.translate(heading + entry.replace(/\n?$/, "\n"));
    const path = withEnding(`patches/inline/${name}`, translated.isTemplate);
    return { label, path, ...translated, ...(encrypted && { wasEncrypted: { text: encrypted, isCurrent: false } }) };
  };
  const read = async (owner: TalhelperFields, place: string, stem: string): Promise<PatchLists> => {
    const lists: PatchLists = { patches: [], extraManifests: [] };
    for (const key of ["patches", "extraManifests"] as const) {
      for (const [index, entry] of entriesOf(owner[key], `${basename(file)}: ${place}${key}`).entries()) {
        const isFile = key === "extraManifests" || entry.startsWith("@");
        const id = isFile ? pathOf(entry) : `${place}${key}[${index}]`;
        if (!patches.has(id) && !isFile) patches.set(id, inline(entry, id, `${stem}-${index + 1}`));
        if (!patches.has(id)) {
          const patch = await readPatchFile(folder, id, key === "patches" ? environment.translate : withoutEnvsubst);
          patches.set(id, { ...patch, comment: encrypted ? undefined : comments.get(entry) });
        }
        lists[key].push(patches.get(id)!);
      }
    }
    return lists;
  };
  const global = await read({ patches: config.patches }, "", "all");
  const byRole = {
    controlplane: await read(mapOf(config.controlPlane), "controlPlane.", "controlplane"),
    worker: await read(mapOf(config.worker), "worker.", "worker"),
  };
  const nodes: { names: string[]; addresses: string[]; keys: TalhelperFields; own: PatchLists }[] = [];
  for (const [index, keys] of recordsOf(config.nodes).entries()) {
    const [names, addresses] = [keys.hostname, keys.ipAddress].map((value) =>
      filled(value)
        .trim()
        .split(/\s*,\s*/),
    ) as [string[], string[]];
    const own = await read(keys, `nodes[${index}].`, `node-${names[0]!.replace(/[^\w.-]+/g, "-") || index}`);
    nodes.push({ names, addresses: addresses.map(canonicalHost), keys, own });
  }

  // These files become no patch, and the nodes' configs hold their text.
  const sealed = encrypted ? [text] : [];
  for (const { contents, skipEnvsubst } of recordsOf(config.inlineManifests)) {
    if (typeof contents !== "string" || !contents.startsWith("@")) continue;
    const manifest = await readDecrypted(pathOf(contents), relative(folder, pathOf(contents)));
    if (!isTrue(skipEnvsubst)) environment.use(manifest.text);
    if (manifest.encrypted) sealed.push(manifest.text);
  }
  requireVariables();

  const listFor = ({ name, address, role }: KnownNode): Listed[] => {
    const node =
      nodes.find(({ names }) => names.some((other) => sameHost(other, name))) ??
      nodes.find(({ addresses }) => addresses.includes(address));
    const as = (scope: Listed["scope"], list: readonly OwnPatch[] = []) => list.map((patch) => ({ patch, scope }));
    return [
      ...as("role", isTrue(node?.keys.overridePatches) ? [] : byRole[role].patches),
      ...as("node", node?.own.patches),
      ...as("all", global.patches),
      ...as("node", node?.own.extraManifests),
      ...as("role", isTrue(node?.keys.overrideExtraManifests) ? [] : byRole[role].extraManifests),
    ];
  };
  return {
    all: [...patches.values()],
    listFor,
    variablesOf: (node) => (node ? [] : [...environment.variables.values()]),
    secrets: valuesOfSecretPatches(sealed),
  };
}

async function readEnvironment(folder: string): Promise<Environment> {
  const environment = new Environment();
  for (const label of ENV_FILES.filter((name) => existsSync(join(folder, name)))) {
    const { text, encrypted } = await readDecrypted(join(folder, label), label);
    environment.addFile(label, text, encrypted !== undefined);
  }
  return environment;
}

/** talhelper refuses this too. Without a value, a secret would not be recognised in the nodes' configs. */
function requireAllSet({ unset }: Environment, label: string): void {
  if (unset.size === 0) return;
  throw new InputError(
    `${label} or a file that it names uses ${[...unset].join(", ")}, which neither a talenv file beside it nor the ` +
      "environment sets. Set the values as you do for talhelper. For another env file, run this through sops exec-env.",
  );
}

function entriesOf(list: unknown, where: string): string[] {
  if (list === undefined || list === null || (typeof list === "string" && /^(null|~|)$/i.test(list))) return [];
  if (Array.isArray(list) && textsOf(list).length === list.length) return textsOf(list);
  throw new InputError(`${where} is not a list of texts. Write a file as - "@./patch.yaml", and a patch after - |-.`);
}

/** For `extraManifests`, which talhelper appends as documents. */
const withoutEnvsubst = (text: string): Translation =>
  text.includes("{{") ? { text, obstacle: "it is a Go template" } : { text };

/** What stands above or beside an entry of a list, by the entry's text, and without the # of each line. */
function commentsOnEntries(document: Document): Map<string, string> {
  const comments = new Map<string, string>();
  visit(document, {
    Pair: (_, { key, value: list }) => {
      if (!isScalar(key) || !/^(patches|extraManifests)$/.test(String(key.value)) || !isSeq(list)) return;
      for (const [index, item] of list.items.entries()) {
        if (!isScalar(item)) continue;
        const lines = [index === 0 && list.commentBefore, item.commentBefore, item.comment].filter(Boolean);
        if (lines.length > 0) comments.set(String(item.value), lines.join("\n"));
      }
    },
  });
  return comments;
}
