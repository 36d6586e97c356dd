// What a reviewer should know of an update as a whole, and no node's own line says.
import type { NodePlan } from "../../spec/node-plan";
import { batchSizeOf, inPoolBatches } from "../../spec/pools";
import type { PlanInput } from "./input";
import type { PlannedNode } from "./nodes";
import type { NodeAction, Remark } from "./plan";

/** The nodes that change at the same time, in order. */
export function batchesOf({ spec, nodes }: PlanInput, actions: readonly NodeAction[]): string[][] {
  const changing = new Set(
    actions.flatMap(({ name, install, talos, apply }) => ((install ?? talos ?? apply) ? name : [])),
  );
  const ofRole = (wanted: NodePlan["role"]) => nodes.filter(({ role }) => role === wanted);
  return [
    ...ofRole("controlplane").map((node) => [node]),
    ...inPoolBatches(ofRole("worker"), ({ pool }) => batchSizeOf(spec, pool)),
  ]
    .map((batch) => batch.map(({ name }) => name).filter((name) => changing.has(name)))
    .filter((batch) => batch.length > 0);
}

const ON_REMOVE = {
  reset: "onRemove becomes reset: nothing happens now, and a later removal ERASES the node's data",
  keep: "onRemove becomes keep: nothing happens now, and a later removal keeps the node's data",
  delete:
    "onRemove becomes delete: nothing happens now, and the plan of a later removal says that the machine is deleted",
};
const SPARED = "only Talos's own partitions are wiped; user volumes and other disks stay as they are";

export const isOnRemove = (setting: string): boolean => setting.startsWith("onRemove: ");

export function remarksOf(input: PlanInput, planned: readonly PlannedNode[], actions: readonly NodeAction[]): Remark[] {
  const turning = Object.entries(ON_REMOVE).map(([value, text]) => ({
    nodes: planned.flatMap(({ action, settings }) => (settings?.includes(`onRemove: ${value}`) ? action.name : [])),
    text,
  }));
  const wiped = {
    nodes: actions.flatMap(({ name, wipe, deletesMachine }) => (wipe && !deletesMachine ? name : [])),
    text: SPARED,
  };
  return [...[wiped, ...turning].filter(({ nodes }) => nodes.length > 0), ...controlPlaneRemarks(input)];
}

function controlPlaneRemarks({ entries, nodes }: PlanInput): Remark[] {
  const was = entries.nodes.filter(({ resource, record }) => !resource.delete && record.role === "controlplane").length;
  const is = nodes.filter(({ role }) => role === "controlplane").length;
  // An adopted cluster has no entries before its first update.
  if (!entries.bootstrap || was === 0 || was === is) return [];
  const spare = Math.floor((is - 1) / 2);
  const survives =
    spare === 0 ? "stops if any of them fails" : `keeps working if ${spare} of them fail${spare === 1 ? "s" : ""}`;
  return [
    { nodes: [], text: `goes from ${was} control plane${was === 1 ? "" : "s"} to ${is}, and etcd then ${survives}` },
  ];
}
