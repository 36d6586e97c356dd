// An update that changes the contract changes nothing else, so that any difference on a node is a fault.
import type { NodePlan } from "../../spec/node-plan";
import { listNames } from "../../spec/patches";
import type { Spec } from "../../spec/schema";
import type { Problem } from "../../support/errors";
import { minorOf } from "../../support/versions";
import { describeSettings } from "../../talos/layouts";
import { NEWEST_CONTRACT } from "../../talos/support-matrix";
import type { ClusterEntries } from "../cluster-entries";
import type { ConfigEdit } from "./config-edit";

const NEWEST = `v1.${NEWEST_CONTRACT}`;

/** Going back to the former contract is allowed too, so that a rollout which has stopped can be reverted. */
export function contractProblems(entries: ClusterEntries, spec: Spec, nodes: readonly NodePlan[]): Problem[] {
  const last = entries.upgrade?.record;
  if (!last || last.contract === spec.contract) return [];
  const lead = `The contract is ${spec.contract}, and the cluster has ${last.contract}.`;
  if (![last, spec].some(({ contract }) => minorOf(contract) === NEWEST_CONTRACT)) {
    const fix = `Keep contract: ${last.contract}, which newer Talos versions read too. To move the cluster once it runs Talos ${NEWEST}, run talos-stack upgrade-contract ${NEWEST}.`;
    return [{ message: `${lead} A cluster can move only to ${NEWEST}.`, fix }];
  }
  const present = entries.nodes.map(({ record }) => record);
  const differs = (some: readonly { name: string; address: string }[], others: typeof some) =>
    some.filter(({ name, address }) => !others.some((one) => one.name === name && one.address === address));
  const changed = [...differs(nodes, present), ...differs(present, nodes)].map(({ name }) => name);
  const skipped = nodes.filter(({ skip }) => skip).map(({ name }) => name);
  const others = [
    ...(["talosVersion", "kubernetesVersion"] as const).flatMap((key) =>
      last[key] === spec[key] ? [] : `changes ${key}`,
    ),
    ...(changed.length > 0 ? [`adds, moves or removes ${listNames([...new Set(changed)])}`] : []),
    ...(skipped.length > 0 ? [`skips ${listNames(skipped)}`] : []),
  ];
  if (others.length === 0) return [];
  return [
    {
      message: `${lead} An update that changes the contract must change nothing else, but this one ${others.join(" and ")}.`,
      fix: `Keep contract: ${last.contract} and its patches while you make those changes. Then change the contract in a separate update.`,
    },
  ];
}

/** `edits` are by node name. */
export function layoutProblems(edits: ReadonlyMap<string, ConfigEdit>): Problem[] {
  const nodesBySettings = new Map<string, string[]>();
  for (const [name, { otherSettings = [] }] of edits) {
    const settings = describeSettings(otherSettings);
    if (settings) nodesBySettings.set(settings, [...(nodesBySettings.get(settings) ?? []), name]);
  }
  return [...nodesBySettings].map(([settings, names]) => ({
    message: `An update that changes the contract must change nothing else, but this one changes ${settings} on ${listNames(names)}.`,
    fix:
      `Start from the files of the last update, and run talos-stack upgrade-contract ${NEWEST}, which also turns the new ` +
      "layout's own defaults off. Make any other change in an update before or after it.",
  }));
}
