// The plan from two versions of the files. It takes the older one as deployed, under throwaway secrets.
import { existsSync } from "node:fs";
import { basename } from "node:path";
import { isStandIn } from "../../spec/from-code";
import { findSpecFile, loadSpec, readSpec, specFilesIn } from "../../spec/load";
import { renderBaseConfigs } from "../../spec/node-config";
import { configSettingsOf, planNodes } from "../../spec/node-plan";
import type { Spec } from "../../spec/schema";
import { machinesAfter, madeUpAddress, withMachines } from "../../stack/machines/as-passed";
import type { MachinePlatform } from "../../stack/machines/machine";
import type { PlanResult } from "../../stack/plan/cluster";
import { planFromFiles } from "../../stack/plan/from-files";
import type { PlanSource } from "../../stack/plan/from-files";
import { nodeAction } from "../../stack/plan/plan";
import type { Plan } from "../../stack/plan/plan";
import { InputError } from "../../support/errors";
import { shortStackName } from "../../support/project";
import { loadSettings } from "../../talos/settings";
import { requireContract } from "../../tools/talosctl/binary";
import { throwawaySecrets } from "../../tools/talosctl/configs";
import { Talosctl } from "../../tools/talosctl/talosctl";
import { validateSpec } from "../validate";
import { withFilesAt } from "./files-at-ref";
import { stateOfSpec } from "./state-of-spec";
import { encryptedChanges, unreadBy, unreadChanges, withoutEncrypted } from "./unread";

export interface PlanAgainst extends PlanResult {
  /** What this plan cannot know, as sentences. */
  readonly unknown: string[];
}

const PROGRAM_FILE = /^(?!sdks\/)(.*\.[cm]?[jt]s|package\.json|Pulumi\.ya?ml)$/;

export async function planAgainst(ref: string, source: PlanSource): Promise<PlanAgainst> {
  if (!source.file && specFilesIn(source.directory).length === 0)
    throw new InputError("--against compares two versions of a spec file, and this project has none.");
  return withFilesAt(ref, source.directory, async ({ directory, changed }) => {
    const opening = Talosctl.open(source.directory);
    // The spec's own problems come first.
    opening.catch(() => {});
    const spec = loadSpec(source);
    const talosctl = await opening;
    requireContract(talosctl.binary, spec.contract);
    const result = await planBetween(talosctl, ref, { ...source, directory }, source, spec);
    return {
      ...result,
      plan: result.plan && withDeletedMachines(result.plan, source),
      unknown: [...result.unknown, ...programChanges(changed, source.stack)],
    };
  });
}

async function planBetween(
  talosctl: Talosctl,
  ref: string,
  before: PlanSource,
  source: PlanSource,
  spec: Spec,
): Promise<PlanAgainst> {
  const readable = withoutEncrypted(spec);
  if (!hadSpec(before, source)) {
    const unknown = [`Stack ${source.stack} has no spec at ${ref}, so this is the plan of its first up.`];
    return { ...(await planFromFiles(talosctl, [], source, readable)), unknown };
  }
  const { spec: former } = readSpec(before);
  if (!former) {
    // An invalid spec at the ref is not refused, since this may be the edit that mends it.
    const { problems, warnings } = await validateSpec(source, withoutEncrypted);
    return { problems, warnings, unknown: [`The spec at ${ref} is not valid, so there is nothing to compare with.`] };
  }
  const addressed = withMadeUpAddresses(withoutEncrypted(former));
  // The files of an older project have no machine settings, and its machines are whatever the spec first says.
  const machines = (platform: MachinePlatform) =>
    machinesAfter({ ...addressed, [platform]: former[platform] ?? spec[platform] }, platform);
  const deployed = withMachines(addressed, machines).spec;
  const bundle = await throwawaySecrets(talosctl, deployed.contract);
  const configs = await renderBaseConfigs(talosctl, bundle, configSettingsOf(deployed));
  const facts = { stack: source.stack, spec: deployed, nodes: planNodes(deployed), bundle };
  const result = await planFromFiles(
    talosctl,
    stateOfSpec(facts, configs, before.directory),
    source,
    readable,
    machines,
  );
  if (result.plan) return withUnreadChanges({ ...result, plan: result.plan }, former, spec);

  // A config may render only with its encrypted patches, which cannot be read here. A problem that the ref had too is
  // therefore not blamed on this edit.
  if (!Object.keys(former.nodes).some((name) => unreadBy(former, name).length > 0)) return { ...result, unknown: [] };
  const old = new Set((await validateSpec(before, withoutEncrypted)).problems.map(({ message }) => message));
  const problems = result.problems.filter(({ message }) => !old.has(message));
  const unknown = ["The configs do not render without the encrypted files, so there is no plan before the deploy."];
  unknown.push(...encryptedChanges(former, spec).map(unreadNote));
  return { ...result, problems, unknown: problems.length < result.problems.length ? unknown : [] };
}

const unreadNote = (file: string) => `${file} has changed, and reading it takes a key or a value from the program.`;

/**
 * Whether the stack had a spec at the ref. A stack that is new in talos-stack.json had none, although it would find
 * another stack's cluster.yaml there.
 */
function hadSpec(before: PlanSource, source: PlanSource): boolean {
  if (source.file) return existsSync(findSpecFile(before));
  const key = (stack: unknown) => shortStackName(String(stack)).toLowerCase();
  const isListed = ({ directory }: PlanSource) => {
    const stacks = loadSettings(directory).answers?.stacks;
    return !Array.isArray(stacks) || stacks.some((stack) => key(stack) === key(source.stack));
  };
  const files = specFilesIn(before.directory);
  if (files.some(({ stack }) => stack !== undefined && key(stack) === key(source.stack))) return true;
  const hasOwnFileNow = !/^cluster\.ya?ml$/i.test(basename(findSpecFile(source)));
  return files.some(({ stack }) => stack === undefined) && (!hasOwnFileNow || isListed(before));
}

/** Makes up the addresses that come from code, since the plan looks for them in the state. */
function withMadeUpAddresses(spec: Spec): Spec {
  const nodes = Object.entries(spec.nodes).map(([name, node], index) => {
    const address = isStandIn(node.address) ? madeUpAddress(index) : node.address;
    return [name, { ...node, address }] as const;
  });
  return { ...spec, nodes: Object.fromEntries(nodes) };
}

function withUnreadChanges(result: PlanResult & { plan: Plan }, former: Spec, spec: Spec): PlanAgainst {
  const actions = new Map(result.plan.nodes.map((action) => [action.name, action]));
  const files = new Set(encryptedChanges(former, spec));
  for (const name of Object.keys(spec.nodes).filter((name) => Object.hasOwn(former.nodes, name))) {
    const changed = unreadChanges(former, spec, name);
    if (changed.length === 0) continue;
    changed.forEach((file) => files.add(file));
    const action = actions.get(name) ?? nodeAction(name);
    const note = `may be changed or rebooted by ${changed.join(", ")}`;
    actions.set(name, { ...action, notes: [...action.notes, note] });
  }
  const skipped = Object.keys(former.nodes).filter((name) => former.nodes[name]!.skip);
  const unknown = [
    ...[...files].sort().map(unreadNote),
    ...skipped.map((name) => `${name} was skipped, and only the stack knows what it has missed.`),
  ];
  return { ...result, plan: { ...result.plan, nodes: [...actions.values()] }, unknown };
}

/**
 * On these platforms the program deletes a removed node's machine. A real state would show that, even where an older
 * spec does not say so.
 */
function withDeletedMachines(plan: Plan, { directory }: PlanSource): Plan {
  if (!["hcloud", "proxmox"].includes(String(loadSettings(directory).answers?.platform))) return plan;
  return { ...plan, nodes: plan.nodes.map((node) => (node.remove ? { ...node, deletesMachine: true } : node)) };
}

function programChanges(changed: readonly string[], stack: string): string[] {
  const ownConfig = [".yaml", ".yml"].map((ending) => `Pulumi.${shortStackName(stack)}${ending}`);
  const program = changed.filter((path) => PROGRAM_FILE.test(path) || ownConfig.includes(path));
  return [
    ...program.map((path) => `${path} has changed, and this plan does not run the program.`),
    ...(changed.some((path) => path.startsWith("sdks/talos-stack/"))
      ? ["The runtime has changed, and this plan renders both versions of the files with the new one."]
      : []),
  ];
}
