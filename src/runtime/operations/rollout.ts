// Several nodes in one process: an upgrade, or a command.
import { inPoolBatches } from "../spec/pools";
import { inBatches } from "../support/concurrency";
import { messageOf, TalosStackError } from "../support/errors";
import type { Role } from "../talos/node";
import type { ChangePolicy, Target, Wanted } from "./change";
import { changeNode } from "./change-node";
import type { Cluster } from "./cluster";
import { describeStanding } from "./rollout-report";

export interface NodeChange {
  readonly node: Target;
  readonly wanted: Wanted;
  readonly policy: ChangePolicy;
}

export interface RolloutOptions {
  /** Throws to stop the rollout. */
  readonly beforeBatch?: (batch: readonly NodeChange[]) => Promise<void> | void;
  /** The nodes that needed nothing, and so count as done before their turn. */
  readonly settled?: readonly string[];
  /** How to go on with the nodes that are left. */
  readonly remedy: (left: readonly string[]) => string;
}

/** Control planes one at a time, then workers pool by pool. */
export function inRolloutOrder<T extends { readonly role: Role; readonly pool?: string }>(
  nodes: readonly T[],
  batchSizeOf: (node: T) => number,
): T[][] {
  const ofRole = (wanted: Role) => nodes.filter(({ role }) => role === wanted);
  return [...inBatches(ofRole("controlplane"), 1), ...inPoolBatches(ofRole("worker"), batchSizeOf)];
}

/** The first batch with a failure is the last, and the error says where each node stands. */
export async function rollOut(
  cluster: Cluster,
  batches: readonly (readonly NodeChange[])[],
  { beforeBatch, settled = [], remedy }: RolloutOptions,
): Promise<void> {
  const namesOf = (changes: readonly NodeChange[]) => [...new Set(changes.map(({ node }) => node.client.route.name))];
  for (const [index, batch] of batches.entries()) {
    await beforeBatch?.(batch);
    const results = await Promise.allSettled(
      batch.map(({ node, wanted, policy }) => changeNode(cluster, node, wanted, policy)),
    );
    const failed = namesOf(batch.filter((_, place) => results[place]!.status === "rejected"));
    if (failed.length === 0) continue;
    const reasons = results.flatMap((result) => (result.status === "rejected" ? messageOf(result.reason) : []));
    const untouched = namesOf(batches.slice(index + 1).flat()).filter(
      (name) => ![...failed, ...settled].includes(name),
    );
    const left = [...failed, ...untouched];
    const done = namesOf(batches.flat()).filter((name) => !left.includes(name));
    throw new TalosStackError([...reasons, describeStanding({ done, failed, untouched }), remedy(left)].join("\n"));
  }
}
