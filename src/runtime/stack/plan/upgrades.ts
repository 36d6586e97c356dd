import { versionsOf } from "../../formats/cluster/records";
import { lastImageOf, readUpgradeTriggers } from "../../formats/cluster/requests";
import { isConfirmed } from "../../spec/confirm";
import type { NodePlan } from "../../spec/node-plan";
import { downgradePhrase } from "../../talos/downgrades";
import { schematicIdOf } from "../../talos/image-names";
import { KUBERNETES_IMAGES } from "../../talos/machine-config";
import { isAt } from "../../talos/setting-places";
import { imageChanges } from "./image-changes";
import { isUpgradeDue } from "./due";
import { isUnknownAt } from "./input";
import type { PlanInput } from "./input";
import type { Move, NodeAction, PlannedChange } from "./plan";

export type NodeUpgrade = Pick<NodeAction, "talos" | "kubernetes">;

/** What the upgrade step does to a machine of the cluster, which had this name at the last upgrade. */
export function upgradeOf(input: PlanInput, node: NodePlan, lastName: string): NodeUpgrade & { lacks?: string } {
  const upgrade = distanceOf(input, node, lastName);
  // The upgrade's triggers list images by node name. When nodes only swap names the triggers stay the same, and it does
  // not run.
  if (!upgrade.talos || lastName === node.name || isUpgradeDue(input.entries, input.spec, input.nodes)) return upgrade;
  return { lacks: upgrade.talos.to };
}

function distanceOf(input: PlanInput, node: NodePlan, lastName: string): NodeUpgrade {
  const { entries, spec } = input;
  if (!entries.bootstrap || !entries.upgrade) return {};
  const { record, resource } = entries.upgrade;
  const move = (from: string | undefined, to: string) => (from === to ? undefined : { from, to });
  const last = versionsOf(record, lastName);
  const kubernetes = move(last.kubernetesVersion, spec.kubernetesVersion);
  const image = lastImageOf(record, resource.inputs?.triggers, lastName);
  const explained = (talos: Move | undefined) => {
    const changes = imageChanges(input, image, node.installerImage);
    return talos && changes.length > 0 ? { ...talos, image: changes } : talos;
  };
  if (last.talosVersion !== node.talosVersion)
    return { talos: explained(move(last.talosVersion, node.talosVersion)), kubernetes };
  if (hasUnknownImage(input, node)) return { kubernetes };

  const identityOf = (reference = "") => schematicIdOf(reference) ?? reference;
  const isSame = identityOf(image) === identityOf(node.installerImage);
  return { talos: isSame ? undefined : explained(move(image, node.installerImage)), kubernetes };
}

/**
 * Whether a confirmed downgrade may take this node back. An upgrade that stopped halfway stores nothing, so the node
 * may run a later Talos than the stack says.
 */
export function goesBackIfAhead({ entries, spec }: PlanInput, { talosVersion }: NodePlan): boolean {
  if (!entries.bootstrap || !isConfirmed(spec.confirm, downgradePhrase(talosVersion))) return false;
  return !readUpgradeTriggers(entries.upgrade?.resource.inputs?.triggers)?.downgrades.includes(talosVersion);
}

export function hasUnknownImage(input: PlanInput, { name, pool }: NodePlan): boolean {
  return isUnknownAt(input, "installerImage", `nodes/${name}/installerImage`, `pools/${pool}/installerImage`);
}

/** The image names in a config follow an upgrade, which has its own line. */
export function apartFromUpgrade(
  changes: readonly PlannedChange[],
  { talos, kubernetes }: NodeUpgrade,
): PlannedChange[] {
  const upgraded = [
    ...(talos ? (["installerImage"] as const) : []),
    ...(kubernetes ? Object.values(KUBERNETES_IMAGES) : []),
  ];
  return changes.filter(({ path }) => !isAt(path.split("."), ...upgraded));
}
