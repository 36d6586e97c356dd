import { harmOfPhrase } from "../../formats/harms";
import type { Harm, NodeHarm } from "../../formats/harms";
import type { PlannedHarm } from "../../formats/plan-file";
import type { Spec } from "../../spec/schema";
import type { NodeAction, Plan } from "./plan";

/** The node's name. The plan names a replaced machine with its address. */
export const subjectOf = ({ name, remove, wipe }: NodeAction): string =>
  remove && !wipe ? name.replace(/ at \S+$/, "") : name;

export function harmsOfNode(action: NodeAction): NodeHarm[] {
  const { install, talos, kubernetes, reboot, remove, wipe, may = [] } = action;
  const certain = { install, upgrade: talos, kubernetes, reboot, remove, reset: wipe } satisfies {
    [K in Harm]?: unknown;
  };
  const kinds = (Object.keys(certain) as (keyof typeof certain)[]).filter((kind) => certain[kind]);
  return [...new Set([...kinds, ...may])].map((kind) => ({ node: subjectOf(action), kind }));
}

/** What the plan's own lines announce. */
export function harmsOf({ nodes, releases }: Pick<Plan, "nodes" | "releases">): NodeHarm[] {
  const uninstalled = releases.filter(({ action }) => action === "uninstall");
  return [
    ...nodes.flatMap(harmsOfNode),
    ...uninstalled.map(({ name }) => ({ node: name, kind: "uninstall" as const })),
  ];
}

/**
 * A phrase in `confirm` counts as announcing its harm. So a phrase that is added after the preview needs a new preview.
 */
export function harmsAllowedBy(confirm: readonly string[] = []): NodeHarm[] {
  return confirm.flatMap((phrase) => harmOfPhrase(phrase) ?? []);
}

/** As a plan file has them. */
export function harmsOfCluster(plan: Plan, { name, confirm }: Pick<Spec, "name" | "confirm">): PlannedHarm[] {
  return [...harmsOf(plan), ...harmsAllowedBy(confirm)].map((harm) => ({ cluster: name, ...harm }));
}
