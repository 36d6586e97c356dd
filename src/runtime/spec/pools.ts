// A pool holds what its nodes share. The nearest value wins: the node's, the pool's, then the cluster's.
import { inBatches } from "../support/concurrency";
import { isRecord, withoutUndefined } from "../support/json";
import type { Spec, SpecNode, SpecPool } from "./schema";

export function poolOf<P>(pools: Record<string, P> | undefined, name: unknown): P | undefined {
  return typeof name === "string" && pools && Object.hasOwn(pools, name) ? pools[name] : undefined;
}

/** Before the schema sees a spec, since every node must have a role. */
export function withRolesOfPools(data: unknown): unknown {
  if (!isRecord(data) || !isRecord(data.nodes) || !isRecord(data.pools)) return data;
  const { pools } = data;
  const fill = ([name, node]: [string, unknown]): [string, unknown] => {
    const pool = isRecord(node) && node.role === undefined && poolOf(pools, String(node.pool).trim());
    return [name, isRecord(pool) ? { ...(node as object), role: pool.role } : node];
  };
  return { ...data, nodes: Object.fromEntries(Object.entries(data.nodes).map(fill)) };
}

/**
 * Gives each node its pool's values. `image`, `patches` and `vars` add up over three levels and stay where they were
 * written: see `imageOf` and `userPatchesOf`. So doing this twice changes nothing.
 */
export function withPoolsResolved<
  S extends { pools?: Record<string, Partial<SpecPool>>; nodes: Record<string, Partial<SpecNode>> },
>(spec: S): S {
  const resolve = ([name, node]: [string, Partial<SpecNode>]) => {
    const pool = poolOf(spec.pools, node.pool);
    if (!pool) return [name, node] as const;
    const { batchSize, probes, soak, image, patches, vars, installerImage, ...shared } = pool;
    const resolved = {
      ...withoutUndefined({ ...shared, installerImage: node.image ? undefined : installerImage }),
      ...withoutUndefined(node),
      labels: { ...pool.labels, ...node.labels },
      taints: { ...pool.taints, ...node.taints },
    };
    return [name, resolved] as const;
  };
  return { ...spec, nodes: Object.fromEntries(Object.entries(spec.nodes).map(resolve)) };
}

export function batchSizeOf({ pools, rollout }: Pick<Spec, "pools" | "rollout">, pool: string | undefined): number {
  return poolOf(pools, pool)?.batchSize ?? rollout.workerBatchSize;
}

/** Pool after pool, each where its first worker is listed. Workers of no pool count as one more. */
export function inPoolBatches<W extends { readonly pool?: string }>(
  workers: readonly W[],
  sizeOf: (first: W) => number,
): W[][] {
  const pools = new Map<string | undefined, W[]>();
  for (const worker of workers) if (!pools.get(worker.pool)?.push(worker)) pools.set(worker.pool, [worker]);
  return [...pools.values()].flatMap((members) => inBatches(members, sizeOf(members[0]!)));
}
