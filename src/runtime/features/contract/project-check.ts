// Renders each kind of node from the files as they are and as they would be, with throwaway secrets.
import { renderBaseConfigs, renderNodeConfig, patchesOfNode } from "../../spec/node-config";
import { groupNodes } from "../../spec/node-groups";
import { configSettingsOf, planNodes } from "../../spec/node-plan";
import type { NodePlan } from "../../spec/node-plan";
import { tryRendering } from "../../spec/patch-errors";
import { distinct, listNames, toPatch } from "../../spec/patches";
import { judgeRenderings } from "../../spec/rendered/report";
import type { Spec } from "../../spec/schema";
import { mapLimited } from "../../support/concurrency";
import type { Problem } from "../../support/errors";
import { describeSettings, differingSettings } from "../../talos/layouts";
import { MachineConfig } from "../../talos/machine-config";
import type { SecretsBundle } from "../../talos/pki/secrets-bundle";
import { throwawaySecrets } from "../../tools/talosctl/configs";
import { TalosctlError } from "../../tools/talosctl/talosctl";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { NEW_CONTRACT } from "./patch-file";
import { keyOfPatch } from "./project-patches";
import type { ContractPlan } from "./project-plan";

/** What `validate` or the plan would refuse in the converted project. */
export async function checkConversion(talosctl: Talosctl, plan: ContractPlan): Promise<Problem[]> {
  const bundle = await throwawaySecrets(talosctl, NEW_CONTRACT);
  const found = await mapLimited([...plan.project.specs], 2, ([file, spec]) =>
    checkSpec(talosctl, bundle, file, spec, convertedSpec(spec, plan)),
  );
  return distinct(found.flat());
}

function convertedSpec(spec: Spec, { project, texts, added }: ContractPlan): Spec {
  const converted = (list: readonly unknown[]) =>
    list.map((entry) => {
      const patch = toPatch(entry, "");
      return { ...patch, text: texts.get(keyOfPatch(project.directory, patch)) ?? patch.text };
    });
  const each = <T extends { patches: unknown[] }>(group: Record<string, T>) =>
    Object.fromEntries(Object.entries(group).map(([name, one]) => [name, { ...one, patches: converted(one.patches) }]));
  const { all, controlplane, worker } = spec.patches;
  const patches = {
    all: [...converted(added.all), ...converted(all)],
    controlplane: [...converted(added.controlplane), ...converted(controlplane)],
    worker: converted(worker),
  };
  return { ...spec, contract: NEW_CONTRACT, patches, pools: each(spec.pools), nodes: each(spec.nodes) };
}

/** What could not be decrypted is left out on both sides. */
const readable = (spec: Spec): NodePlan[] =>
  planNodes(spec).map((node) => ({ ...node, patches: node.patches.filter(({ encrypted }) => !encrypted) }));

async function checkSpec(talosctl: Talosctl, bundle: SecretsBundle, file: string, before: Spec, after: Spec) {
  const basesOf = (spec: Spec) => renderBaseConfigs(talosctl, bundle, configSettingsOf(spec));
  const [oldBases, newBases] = await Promise.all([
    before.contract !== after.contract && basesOf(before),
    basesOf(after),
  ]);
  const nodes = new Map(readable(after).map((node) => [node.name, node]));
  const results = await mapLimited(groupNodes(before, readable(before)), 4, async ({ members }) => {
    const [old, node] = [members[0]!, nodes.get(members[0]!.name)!];
    const [was, { config, unpatched, errors }] = await Promise.all([
      oldBases && renderFormer(talosctl, oldBases[old.role], old),
      tryRendering(talosctl, after.contract, node, newBases),
    ]);
    if (!config || errors.length > 0) return { problems: errors.map(({ patch, ...problem }) => problem) };
    const differing = was ? differingSettings(was, config) : [];
    const difference = {
      file,
      message: `${listNames(members.map(({ name }) => name))} would get another ${describeSettings(differing)} than under ${before.contract}.`,
      fix: "Make the patches say what they did, since an update that changes the contract changes nothing else.",
    };
    const rendering = { spec: after, node, members: [node], unpatched, config };
    return { problems: differing.length > 0 ? [difference] : [], rendering };
  });
  const renderings = results.flatMap(({ rendering }) => rendering ?? []);
  return [
    ...results.flatMap(({ problems }) => problems),
    ...judgeRenderings(after, renderings, talosctl.masker).problems,
  ];
}

/** Undefined where the patches did not apply under the former contract either, so that no node can have them. */
function renderFormer(talosctl: Talosctl, base: string, node: NodePlan): Promise<MachineConfig | undefined> {
  return renderNodeConfig(talosctl, { base, patches: patchesOfNode(node) }).then(
    (text) => new MachineConfig(text),
    (error: unknown) => (error instanceof TalosctlError ? undefined : Promise.reject(error as Error)),
  );
}
