// What a preview asks before it loads the rest of the plan, or decrypts anything.
import { upgradeTriggers } from "../../formats/cluster/requests";
import type { NodePlan } from "../../spec/node-plan";
import { releaseNameOf } from "../../spec/releases/chart-source";
import type { Spec } from "../../spec/schema";
import { isRecord, stableJson, tryParseJson } from "../../support/json";
import { COMMAND_TYPE } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import type { ClusterEntries } from "../cluster-entries";
import { staleEntries } from "./machines";

/** The cluster's Helm releases, as `NAMESPACE/NAME`. */
export function releaseEntries(resources: readonly StateResource[], { component }: ClusterEntries) {
  const entries = new Map<string, StateResource>();
  for (const resource of resources) {
    const { type, parent, outputs } = resource;
    if (type !== COMMAND_TYPE || !component || parent !== component.urn || resource.delete) continue;
    const record = typeof outputs?.stdout === "string" ? tryParseJson(outputs.stdout) : undefined;
    if (isRecord(record) && record.kind === "release") entries.set(String(record.release), resource);
  }
  return entries;
}

export function isUpgradeDue({ upgrade }: ClusterEntries, spec: Spec, nodes: readonly NodePlan[]): boolean {
  return stableJson(upgrade?.resource.inputs?.triggers ?? null) !== stableJson(upgradeTriggers(spec, nodes));
}

/** Whether, besides any change of a config, the up will bootstrap, upgrade, skip or delete. */
export function hasMoreThanApplies(
  resources: readonly StateResource[],
  entries: ClusterEntries,
  spec: Spec,
  nodes: readonly NodePlan[],
): boolean {
  const wanted = spec.releases.map((release) => `${release.namespace}/${releaseNameOf(release)}`);
  return (
    !entries.bootstrap ||
    nodes.some(({ skip }) => skip) ||
    isUpgradeDue(entries, spec, nodes) ||
    staleEntries(entries, nodes).length > 0 ||
    [...releaseEntries(resources, entries).keys()].some((id) => !wanted.includes(id))
  );
}
