// Several nodes in one process: an upgrade, or a command.
import { inPoolBatches } from "../spec/pools";
import { inBatches } from "../support/concurrency";
import { messageOf, TalosStackError } from "../support/errors";
import type { Role } from "../talos/node";
import type { ChangePolicy, Target, Wanted } from "./change";
import { changeNode } from "./change-node";
import type { Cluster } from "./cluster";
import { describeProgress, describeStanding } from "./rollout-report";

export interface NodeChange {
  readonly node: Target;
  readonly wanted: Wanted;
  readonly policy: ChangePolicy;
  /** What may mend a node that its upgrade has left unwell. Undefined when it has not been upgraded. */
  readonly cure?: () => Promise<Wanted | undefined>;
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

const namesOf = (changes: readonly NodeChange[]) => [...new Set(changes.map(({ node }) => node.client.route.name))];

/** The first batch with a failure is the last, and the error says where each node stands. */
export async function rollOut(
  cluster: Cluster,
  batches: readonly (readonly NodeChange[])[],
  { beforeBatch, settled = [], remedy }: RolloutOptions,
): Promise<void> {
  const all = namesOf(batches.flat());
  const due = all.filter((name) => !settled.includes(name));
  for (const [index, batch] of batches.entries()) {
    const standingWith = (failed: readonly string[]) => {
      const later = namesOf(batches.slice(index + 1).flat());
      const untouched = later.filter((name) => !failed.includes(name) && due.includes(name));
      return { done: all.filter((name) => ![...failed, ...untouched].includes(name)), failed, untouched };
    };
    const together = namesOf(batch);
    if (together.some((name) => due.includes(name))) cluster.log.standing(describeProgress(standingWith(together)));
    await beforeBatch?.(batch);
    const results = await Promise.allSettled(
      batch.map((change) => {
        const { node, policy } = change;
        const place = due.indexOf(node.client.route.name) + 1;
        return changeOrCure(cluster, change, {
          ...policy,
          count: place > 0 ? `${place}/${due.length}` : undefined,
          mayBeDown: (other) => together.includes(other.name) || (policy.mayBeDown?.(other) ?? other.skipped === true),
        });
      }),
    );
    const failed = namesOf(batch.filter((_, place) => results[place]!.status === "rejected"));
    if (failed.length === 0) continue;
    const reasons = results.flatMap((result) => (result.status === "rejected" ? messageOf(result.reason) : []));
    const standing = standingWith(failed);
    throw new TalosStackError(
      [...reasons, describeStanding(standing), remedy([...failed, ...standing.untouched])].join("\n"),
    );
  }
}

async function changeOrCure(cluster: Cluster, { node, wanted, cure }: NodeChange, policy: ChangePolicy) {
  try {
    await changeNode(cluster, node, wanted, policy);
  } catch (failure) {
    const remedy = await cure?.().catch(() => undefined);
    if (!remedy) throw failure;
    cluster.log.progress(
      `${node.client.label} gets the rest of its new config now, which may mend this: ${messageOf(failure)}`,
    );
    await changeNode(cluster, node, remedy, policy);
  }
}
