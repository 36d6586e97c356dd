import { mapLimited } from "../support/concurrency";
import type { Problem } from "../support/errors";
import { minorOf } from "../support/versions";
import type { MachineConfig } from "../talos/machine-config";
import type { SecretsBundle } from "../talos/pki/secrets-bundle";
import { throwawaySecrets } from "../tools/talosctl/configs";
import type { Talosctl } from "../tools/talosctl/talosctl";
import { isConfirmed, unlessConfirmed } from "./confirm";
import type { RefusableAct } from "./confirm";
import { foreignValuesIn, isLeftIn, misplacedPatch } from "./foreign-syntax";
import { renderBaseConfigs } from "./node-config";
import { groupNodes } from "./node-groups";
import type { NodeGroup } from "./node-groups";
import { configSettingsOf, planNodes } from "./node-plan";
import type { NodePlan } from "./node-plan";
import { LAST_CONTRACT_WITH_SECTIONS, olderContractProblem } from "./patch-advice";
import { tryRendering } from "./patch-errors";
import type { PatchAttempt, PatchError } from "./patch-errors";
import { distinct, syntaxProblems } from "./patches";
import { namesakes } from "./rendered/names";
import { judgeRenderings } from "./rendered/report";
import type { Spec } from "./schema";

const MOST_WARNINGS = 30;

export interface PatchCheck {
  readonly problems: Problem[];
  /** Each is one line, which names its file and what to do. */
  readonly warnings: string[];
  /**
   * By node name, for each node whose patches apply. Nodes with the same role and patches may share one rendering,
   * whose `node` is then a stand-in with a hostname, disk, labels and taints of its own.
   */
  readonly rendered: ReadonlyMap<string, { readonly node: NodePlan; readonly config: MachineConfig }>;
}

/** Renders the nodes' configs, and holds them against talosctl, the spec, and what would be refused on the node. */
export async function checkPatches(
  talosctl: Talosctl,
  spec: Spec,
  nodes: readonly NodePlan[],
  bundle?: SecretsBundle,
): Promise<PatchCheck> {
  if (nodes.length === 0) return { problems: [], warnings: [], rendered: new Map() };
  const secrets = bundle ?? (await throwawaySecrets(talosctl, spec.contract));
  const checked = [...nodes, ...namesakes(nodes, otherNodes(spec, nodes))];
  const attempt = async (under: Spec) => {
    const bases = await renderBaseConfigs(talosctl, secrets, configSettingsOf(under));
    return mapLimited(groupNodes(under, checked), 4, async (group) => {
      const result = await tryRendering(talosctl, under.contract, group.node, bases);
      return { ...group, ...result, ...explained(spec, group, result) };
    });
  };
  const attempts = await attempt(spec);
  let errors = distinctErrors(attempts);
  if (minorOf(spec.contract) > minorOf(LAST_CONTRACT_WITH_SECTIONS) && errors.some(({ patch }) => patch)) {
    // Offered only when it is seen to help, and to break nothing.
    const remaining = distinctErrors(await attempt({ ...spec, contract: LAST_CONTRACT_WITH_SECTIONS }));
    const isIn = (list: PatchError[]) => (a: PatchError) => list.some((b) => a.file === b.file && a.line === b.line);
    const cured = errors.filter((error) => !isIn(remaining)(error));
    if (cured.length > 0 && remaining.every(isIn(errors)))
      errors = [olderContractProblem(cured, spec.contract), ...errors.filter(isIn(remaining))];
  }
  const valid = attempts.flatMap(({ config, ...rest }) =>
    config && rest.errors.length === 0 ? [{ ...rest, config, spec }] : [],
  );
  const judged = judgeRenderings(spec, valid, talosctl.masker);
  const warnings = [
    ...[...attempts.flatMap(({ notes }) => notes), ...judged.warnings].map(warningLine),
    ...attempts.flatMap((result) =>
      result.warnings.map((warning) => `talosctl ${talosctl.binary.version} says: ${warning}`),
    ),
  ];
  const misplaced = [...new Set(checked.flatMap(({ patches }) => patches))].flatMap(
    (patch) => misplacedPatch(patch) ?? [],
  );
  return {
    problems: distinct([
      ...misplaced.flatMap((act) => unlessConfirmed(spec.confirm, act)),
      ...errors.map(({ patch, ...problem }) => problem),
      ...judged.problems,
    ]),
    warnings: capped([...new Set(warnings)]),
    rendered: new Map(
      attempts.flatMap(({ node, members, config }) =>
        config ? members.map(({ name }) => [name, { node, config }] as const) : [],
      ),
    ),
  };
}

function otherNodes(spec: Spec, nodes: readonly NodePlan[]): NodePlan[] {
  const names = new Set(nodes.map(({ name }) => name));
  return names.size === Object.keys(spec.nodes).length ? [] : planNodes(spec).filter(({ name }) => !names.has(name));
}

/** Another tool's syntax takes the place of the errors that it causes, and is refused where it causes none. */
function explained({ confirm }: Spec, { node }: NodeGroup, { errors, config }: PatchAttempt) {
  const foreign = node.patches
    .filter((patch) => syntaxProblems(patch).length === 0)
    .flatMap(foreignValuesIn)
    .filter(({ act }) => !isConfirmed(confirm, act.phrase));
  const causes = (error: PatchError) =>
    foreign.filter(({ patch, act, isHarmless }) => patch === error.patch && (!isHarmless || act.line === error.line));
  const fatal = new Set(errors.flatMap(causes));
  const rest = foreign.filter((found) => !fatal.has(found) && (!config || isLeftIn(config, found)));
  const plain = ({ phrase, ...problem }: RefusableAct): PatchError => problem;
  return {
    errors: [
      ...errors.filter((error) => causes(error).length === 0),
      ...[...fatal].map(({ act }) => plain(act)),
      ...rest.flatMap(({ act, isHarmless, isOwned }) =>
        isHarmless ? [] : isOwned ? plain(act) : unlessConfirmed(confirm, act),
      ),
    ] as PatchError[],
    notes: rest.filter(({ isHarmless }) => isHarmless).map(({ act }) => plain(act)),
  };
}

function distinctErrors(attempts: readonly Pick<PatchAttempt, "errors">[]): PatchError[] {
  const all = attempts.flatMap(({ errors }) => errors);
  return [...new Map(all.map((error) => [JSON.stringify([error.file, error.line, error.message]), error])).values()];
}

function warningLine({ file, line, message, fix }: Problem): string {
  return `${file === undefined ? "" : `${file}:${line ?? 1}: `}${message} ${fix}`;
}

function capped(warnings: string[]): string[] {
  const more = warnings.length - MOST_WARNINGS;
  return more > 1
    ? [...warnings.slice(0, MOST_WARNINGS), `There are ${more} more warnings about the patches.`]
    : warnings;
}
