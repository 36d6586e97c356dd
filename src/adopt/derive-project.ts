import { phrasesFor } from "../runtime/spec/rendered/report";
import type { Spec } from "../runtime/spec/schema";
import { mapLimited } from "../runtime/support/concurrency";
import { InputError, messageOf, TalosStackError } from "../runtime/support/errors";
import { stableJson } from "../runtime/support/json";
import { minorOf } from "../runtime/support/versions";
import { SECRETS_KEY } from "../runtime/talos/cluster-keys";
import type { MachineConfig } from "../runtime/talos/machine-config";
import type { SecretsBundle } from "../runtime/talos/pki/secrets-bundle";
import { OLDEST_CONTRACT, SUPPORT_MATRIX } from "../runtime/talos/support-matrix";
import { validateConfig } from "../runtime/tools/talosctl/configs";
import { type Talosctl, TalosctlError } from "../runtime/tools/talosctl/talosctl";
import { differences, editsBetween } from "./config-edits";
import type { AdoptedNode } from "./derive-spec";
import { checked, type SpecDraft, Drafter, withPhrases } from "./drafts";
import { holderOf, type Inheritance } from "./inheritance";
import { withoutChanges } from "./keep/contributions";
import { Keeper, type Kept } from "./keep/keeper";
import { type NodeEdits, type PatchFile, patchFilesOf } from "./patch-files";

export interface DerivedProject {
  readonly specText: string;
  readonly spec: Spec;
  readonly patches: readonly PatchFile[];
  readonly edits: readonly NodeEdits[];
  /** The operator's own patches, which `specText` does not list yet. */
  readonly kept?: Kept;
}

const AT_ONCE = 4;
const MOST_ROUNDS = 5;

/** A spec and patches that talosctl has rendered to each node's live config. Control planes come first in `nodes`. */
export async function deriveProject(
  talosctl: Talosctl,
  bundle: SecretsBundle,
  nodes: readonly AdoptedNode[],
  inherited: Inheritance = {},
): Promise<DerivedProject> {
  const keeper = inherited.patches && new Keeper(talosctl, inherited.patches, nodes);
  const wasSecret = holderOf([...(inherited.secrets ?? []), ...(keeper?.secretValues() ?? [])]);
  const drafter = new Drafter(talosctl, bundle, { gates: inherited.gates, wasSecret });
  const closest = await closestDraft(talosctl, drafter, nodes, inherited.contract);
  await keeper?.examine(closest.spec, closest.baseOf);
  const whole = new Set<string>();
  for (let round = 1; ;) {
    const draft = keeper ? await draftBeside(keeper, drafter, closest, nodes) : closest;
    const bases = await mapLimited(nodes, AT_ONCE, (node) => draft.unpatched(node));
    const edits = nodes.map((node, index) => {
      const changes = keeper?.changesOf(node) ?? [];
      const wanted = changes.length > 0 ? withoutChanges(node.config, changes, bases[index]!) : node.config;
      return { ...node, pool: draft.spec.nodes[node.name]!.pool, edits: editsBetween(bases[index]!, wanted, whole) };
    });
    const patches = patchFilesOf(edits, wasSecret);
    const attempts = await mapLimited(nodes, AT_ONCE, (node) => renderWithKept(draft, node, patches, keeper));
    const rendered = attempts.filter((config) => config !== undefined);
    if (rendered.length < nodes.length) continue;
    const left = nodes.flatMap((node, index) =>
      differences(rendered[index]!, node.config).map((path) => ({ node, path })),
    );
    if (left.length === 0) {
      await mapLimited([...nodes.entries()], AT_ONCE, ([index, node]) =>
        requireValid(talosctl, node, rendered[index]!),
      );
      const specText = withPhrases(draft.specText, phrasesOf(draft, nodes, bases, rendered));
      return { specText, spec: checked(specText), patches, edits, kept: keeper?.result(specText) };
    }
    if (keeper?.adjust(left)) continue;
    if (round++ === MOST_ROUNDS) {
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

/** The draft whose keys leave to the kept patches what those give. */
async function draftBeside(keeper: Keeper, drafter: Drafter, closest: SpecDraft, nodes: readonly AdoptedNode[]) {
  const beside = await mapLimited(nodes, AT_ONCE, async (node) => ({
    ...node,
    unkept: withoutChanges(node.config, keeper.changesOf(node), await closest.baseOf(node.role)),
  }));
  return drafter.draftOf(beside, minorOf(closest.spec.contract));
}

/** Undefined if talosctl refuses a kept patch at its place among the others, which is then given up. */
async function renderWithKept(draft: SpecDraft, node: AdoptedNode, derived: readonly PatchFile[], keeper?: Keeper) {
  const kept = keeper?.placementOf(node) ?? [];
  try {
    return await draft.render(node, [...derived, ...kept]);
  } catch (error) {
    if (!(error instanceof TalosctlError) || kept.length === 0) throw error;
    let count = 1;
    const renders = () => draft.render(node, [...derived, ...kept.slice(0, count)]).catch(() => undefined);
    while (count < kept.length && (await renders())) count++;
    return void keeper!.refuse(kept[count - 1]!.patch, error);
  }
}

/** The checks are for configs that have never run. These do, so the first preview must not be refused for them. */
function phrasesOf(
  { spec, plans }: SpecDraft,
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
  return [...new Set([...spec.confirm, ...phrasesFor(renderings), ...(holdsKey ? [`replace ${SECRETS_KEY}`] : [])])];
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

/** A config does not record its contract. The best is the one that leaves least to patch. */
async function closestDraft(
  talosctl: Talosctl,
  drafter: Drafter,
  nodes: readonly AdoptedNode[],
  { likely, newest: limit = Infinity }: Inheritance["contract"] = {},
) {
  const first = nodes[0]!;
  const newest = Math.min(minorOf(first.version), minorOf(talosctl.binary.version));
  if (newest < OLDEST_CONTRACT) {
    throw new InputError(
      `${first.name} runs Talos ${first.version}. Upgrade it to 1.${OLDEST_CONTRACT} or later first.`,
    );
  }
  const contracts = SUPPORT_MATRIX.map(({ talos }) => talos).filter((minor) => minor <= newest);
  const scored = await mapLimited(contracts.reverse(), AT_ONCE, async (contract) => {
    const draft = drafter.draftOf(nodes, contract);
    const config = await draft.unpatched(first);
    // Of equals, the old tool's word counts first. Contracts 1.12 and 1.13 differ only in an empty section.
    const hasSection = (one: MachineConfig) => one.get("hostNetwork") !== undefined;
    const doubts = [contract > limit, contract !== likely, hasSection(config) !== hasSection(first.config)];
    const doubt = doubts.reduce((sum, holds, index) => sum + Number(holds) / 2 ** (index + 1), 0);
    return { draft, distance: config.changesTo(first.config).length + doubt };
  });
  return scored.sort((a, b) => a.distance - b.distance)[0]!.draft;
}

/** Every up validates before it sends, and this talosctl may be stricter than the node was. */
async function requireValid(talosctl: Talosctl, { name }: AdoptedNode, config: MachineConfig): Promise<void> {
  await validateConfig(talosctl, config.text).catch((error: unknown) => {
    throw new InputError(
      `The live config of ${name} does not pass talosctl ${talosctl.binary.version}, so no up could send it. ` +
        `Mend it with talosctl edit machineconfig, and run this again. ${messageOf(error)}`,
      { cause: error },
    );
  });
}
