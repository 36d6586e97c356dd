import { stringify } from "yaml";
import { checkSpecText } from "../runtime/spec/load";
import { configSettingsOf, planNodes } from "../runtime/spec/node-plan";
import { phrasesFor } from "../runtime/spec/rendered/report";
import type { Spec } from "../runtime/spec/schema";
import { mapLimited } from "../runtime/support/concurrency";
import { InputError, messageOf, ProblemsError, TalosStackError } from "../runtime/support/errors";
import { stableJson } from "../runtime/support/json";
import { minorOf } from "../runtime/support/versions";
import { SECRETS_KEY } from "../runtime/talos/cluster-keys";
import { MachineConfig } from "../runtime/talos/machine-config";
import type { Role } from "../runtime/talos/node";
import type { SecretsBundle } from "../runtime/talos/pki/secrets-bundle";
import { OLDEST_CONTRACT, SUPPORT_MATRIX } from "../runtime/talos/support-matrix";
import { generateConfig, patchConfig, validateConfig } from "../runtime/tools/talosctl/configs";
import type { Talosctl } from "../runtime/tools/talosctl/talosctl";
import { differences, editsBetween } from "./config-edits";
import { type AdoptedNode, deriveSpecText } from "./derive-spec";
import { type NodeEdits, type PatchFile, patchFilesOf } from "./patch-files";

export interface DerivedProject {
  readonly specText: string;
  readonly spec: Spec;
  readonly patches: readonly PatchFile[];
  readonly edits: readonly NodeEdits[];
}

const AT_ONCE = 4;
const MOST_ROUNDS = 5;

/** A spec and patches that talosctl has rendered to each node's live config. Control planes come first in `nodes`. */
export async function deriveProject(
  talosctl: Talosctl,
  bundle: SecretsBundle,
  nodes: readonly AdoptedNode[],
): Promise<DerivedProject> {
  const draft = await closestDraft(talosctl, bundle, nodes);
  const bases = await mapLimited(nodes, AT_ONCE, (node) => draft.render(node, []));
  const whole = new Set<string>();
  for (let round = 1; ; round++) {
    const edits = nodes.map((node, index) => ({
      ...node,
      pool: draft.spec.nodes[node.name]!.pool,
      edits: editsBetween(bases[index]!, node.config, whole),
    }));
    const patches = patchFilesOf(edits);
    const rendered = await mapLimited(nodes, AT_ONCE, (node) => draft.render(node, patches));
    const left = nodes.flatMap((node, index) =>
      differences(rendered[index]!, node.config).map((path) => ({ node, path })),
    );
    if (left.length === 0) {
      await mapLimited([...nodes.entries()], AT_ONCE, ([index, node]) =>
        requireValid(talosctl, node, rendered[index]!),
      );
      const specText = withPhrases(draft.specText, phrasesOf(draft, nodes, bases, rendered));
      return { specText, spec: checked(specText), patches, edits };
    }
    if (round === MOST_ROUNDS) {
      throw new TalosStackError(
        [
          "No patches were found that give exactly the live configs, so nothing was written. They differ in:",
          ...left.slice(0, 20).map(({ node, path }) => `  ${node.name}: ${path.join(".")}`),
        ].join("\n"),
      );
    }
    // Talos's merge has quirks, such as erasing a field that a patch leaves out. Each round writes more out in full.
    for (const key of left.flatMap(({ path }) => nextWider(path, whole))) whole.add(key);
  }
}

/** The checks are for configs that have never run. These do, so the first preview must not be refused for them. */
function phrasesOf(
  { spec, plans }: ReturnType<typeof draftFor>,
  nodes: readonly AdoptedNode[],
  bases: readonly MachineConfig[],
  rendered: readonly MachineConfig[],
): string[] {
  const renderings = nodes.map(({ name }, index) => {
    const node = plans.get(name)!;
    return { spec, node, members: [node], unpatched: bases[index]!, config: rendered[index]! };
  });
  // A patch of that document holds the cluster's own key, which `validate` cannot tell from another.
  const holdsKey = renderings.some(
    ({ unpatched, config }) =>
      stableJson(unpatched.get("secretsEncryption")) !== stableJson(config.get("secretsEncryption")),
  );
  return [...new Set([...phrasesFor(renderings), ...(holdsKey ? [`replace ${SECRETS_KEY}`] : [])])];
}

function withPhrases(specText: string, phrases: readonly string[]): string {
  if (phrases.length === 0) return specText;
  const comment =
    "# The cluster runs with things that the checks would refuse in a new one. To see why, take a phrase out and run\n" +
    "# talos-stack validate.\n";
  return `${specText}\n${comment}${stringify({ confirm: phrases }, { lineWidth: 0 })}`;
}

/** The longest start of a path that is not yet written in full, up to a whole section or document. */
function nextWider(path: readonly string[], whole: ReadonlySet<string>): string[] {
  const shortest = /^(machine|cluster)$/.test(path[0]!) ? 2 : 1;
  const starts = path.map((_, index) => path.slice(0, path.length - index)).filter(({ length }) => length >= shortest);
  return starts
    .map(stableJson)
    .filter((key) => !whole.has(key))
    .slice(0, 1);
}

/** A spec under one contract, and its renderings. */
function draftFor(talosctl: Talosctl, bundle: SecretsBundle, nodes: readonly AdoptedNode[], contract: number) {
  const specText = deriveSpecText(nodes, contract);
  const spec = checked(specText);
  const plans = new Map(planNodes(spec).map((plan) => [plan.name, plan]));
  const bases: Partial<Record<Role, Promise<string>>> = {};
  const render = async ({ name, role }: AdoptedNode, files: readonly PatchFile[]) => {
    const base = await (bases[role] ??= generateConfig(talosctl, bundle, role, configSettingsOf(spec)));
    const { pool } = spec.nodes[name]!;
    const own = ["all", role, ...(pool ? [`pool/${pool}`] : []), `node/${name}`].flatMap((folder) =>
      files.filter((file) => file.folder === folder),
    );
    const texts = [...plans.get(name)!.generated, ...own.map(({ text }) => text)];
    return new MachineConfig(await patchConfig(talosctl, base, texts));
  };
  return { specText, spec, plans, render };
}

/** A config does not record its contract. The best is the one that leaves least to patch, and of equals the newest. */
async function closestDraft(talosctl: Talosctl, bundle: SecretsBundle, nodes: readonly AdoptedNode[]) {
  const first = nodes[0]!;
  const newest = Math.min(minorOf(first.version), minorOf(talosctl.binary.version));
  if (newest < OLDEST_CONTRACT) {
    throw new InputError(
      `${first.name} runs Talos ${first.version}. Upgrade it to 1.${OLDEST_CONTRACT} or later first.`,
    );
  }
  const contracts = SUPPORT_MATRIX.map(({ talos }) => talos).filter((minor) => minor <= newest);
  const scored = await mapLimited(contracts.reverse(), AT_ONCE, async (contract) => {
    const draft = draftFor(talosctl, bundle, nodes, contract);
    return { draft, distance: (await draft.render(first, [])).changesTo(first.config).length };
  });
  return scored.sort((a, b) => a.distance - b.distance)[0]!.draft;
}

function checked(specText: string): Spec {
  try {
    return checkSpecText(specText, "cluster.yaml");
  } catch (error) {
    if (!(error instanceof ProblemsError)) throw error;
    const lines = error.problems.map(({ message, fix }) => `  ${message} ${fix}`);
    throw new InputError(
      ["The cluster cannot be written as a cluster.yaml, so nothing was written:", ...lines].join("\n"),
      { cause: error },
    );
  }
}

/** Every up validates before it sends, and this talosctl may be stricter than the node was. */
async function requireValid(talosctl: Talosctl, { name }: AdoptedNode, config: MachineConfig): Promise<void> {
  await validateConfig(talosctl, config.text).catch((error: unknown) => {
    throw new InputError(
      `The live config of ${name} does not pass talosctl ${talosctl.binary.version}, so no up could send it. ` +
        `Mend it with talosctl edit machineconfig, and adopt the cluster again. ${messageOf(error)}`,
      { cause: error },
    );
  });
}
