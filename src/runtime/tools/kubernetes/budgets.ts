import type { KubernetesApi } from "./api";
import type { Pod } from "./nodes";

export interface Requirement {
  readonly key: string;
  readonly operator: "In" | "NotIn" | "Exists" | "DoesNotExist" | "Gt" | "Lt";
  readonly values?: readonly string[];
}

/** A PodDisruptionBudget. */
export interface Budget {
  readonly metadata: Pick<Pod["metadata"], "name" | "namespace" | "ownerReferences">;
  readonly spec?: {
    readonly selector?: { matchLabels?: Record<string, string>; matchExpressions?: readonly Requirement[] } | null;
  };
  readonly status?: { readonly expectedPods?: number; readonly desiredHealthy?: number };
}

/** `namespace/name`. */
export const idOf = ({ metadata }: Pick<Budget, "metadata">): string => `${metadata.namespace}/${metadata.name}`;

export function listBudgets(api: KubernetesApi): Promise<Budget[]> {
  return api.list("/apis/policy/v1/poddisruptionbudgets");
}

/** An empty selector takes every pod of the namespace, and a missing one takes none. */
export function covers({ metadata, spec }: Budget, pod: Pod): boolean {
  if (!spec?.selector || metadata.namespace !== pod.metadata.namespace) return false;
  const { matchLabels = {}, matchExpressions = [] } = spec.selector;
  const { labels } = pod.metadata;
  return (
    Object.entries(matchLabels).every(([key, value]) => labels?.[key] === value) &&
    matchExpressions.every((requirement) => meets(labels, requirement))
  );
}

export function meets(labels: Record<string, string> = {}, { key, operator, values = [] }: Requirement): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  const [isIn, exists] = [values.some((one) => one === value), value !== undefined];
  const excess = Number(value) - Number(values[0]);
  return { In: isIn, NotIn: !isIn, Exists: exists, DoesNotExist: !exists, Gt: excess > 0, Lt: excess < 0 }[operator];
}

function wantsEveryPod({ status: { expectedPods = 0, desiredHealthy = 0 } = {} }: Budget): boolean {
  return expectedPods > 0 && desiredHealthy >= expectedPods;
}

/** From one drain until Ceph is clean again, Rook protects the OSDs of every other host with such a budget. */
export function isRooksHold(budget: Budget): boolean {
  return wantsEveryPod(budget) && budget.metadata.ownerReferences?.[0]?.kind === "CephCluster";
}

/** It wants all of its pods up, so no wait can make it allow an eviction. */
export function sparesNoPod(budget: Budget): boolean {
  return wantsEveryPod(budget) && !isRooksHold(budget);
}

/**
 * Whether such a budget holds this pod for good. An operator may lift its budget once the Node is cordoned, as
 * Longhorn does, or move the one pod that it covers, as databases do with their primary when they have a replica.
 * `neighbours` are the pods of its namespace.
 */
export function holdsForGood(budget: Budget, pod: Pod, neighbours: readonly Pod[]): boolean {
  const ownerOf = ({ metadata }: Pod) => metadata.ownerReferences?.[0];
  const owner = ownerOf(pod);
  if (!owner) return true;
  if (!["ReplicaSet", "StatefulSet", "Cluster"].includes(owner.kind)) return false;
  const siblings = neighbours.filter(
    (other) => ownerOf(other)?.kind === owner.kind && ownerOf(other)?.name === owner.name,
  );
  return siblings.every((sibling) => covers(budget, sibling));
}
