import { TalosStackError } from "../../support/errors";
import { MachineConfig } from "../../talos/machine-config";
import { identitiesDiffer } from "../../talos/machine-identity";
import type { NodeClient } from "../../tools/talosctl/node-client";
import { glanceAt } from "../apply-config";
import type { Glance } from "../apply-config";
import type { Removal } from "../change";
import { findSameMachine } from "../gates/identity";
import { lastingPresence } from "../gates/liveness";
import { readIdentity, refuseIfElsewhere, requireRecorded, verdictOn } from "../gates/recorded-machine";
import { locateMover } from "../move";
import { reachNode } from "../reach";
import type { Turn } from "./turn";

export type IdentifiedMachine =
  | { readonly state: "ours"; readonly glance?: Glance }
  | { readonly state: "maintenance"; readonly fingerprint: string; readonly blank?: NodeClient }
  /** Only for a node that leaves. `displaced`: another machine has its address. `kept`: it stays as it is. */
  | { readonly state: "gone" | "displaced" | "kept" };

const FRESH_GLANCE_MS = 1_000;

export async function identify(turn: Turn): Promise<IdentifiedMachine> {
  const { cluster, node, wanted, policy } = turn;
  if (wanted.removal) return identifyLeaver(turn, wanted.removal);
  // It is rendered while the machine is asked who it is.
  const rendering = wanted.config?.().then((text) => (turn.config = new MachineConfig(text)));
  rendering?.catch(() => {});
  if (wanted.movesFrom && rendering)
    turn.client = (await locateMover(cluster, node, wanted.movesFrom, await rendering, policy)) ?? node.client;

  const reached = await reachNode(cluster, turn.client, "node", wanted.install?.maintenanceAddress);
  if (reached.state === "ours") {
    const askedAt = Date.now();
    const glancing = rendering && glanceAt(turn.client);
    const identity = await readIdentity(cluster, turn.client);
    turn.identifiedAt = Date.now();
    // A node that was slow to say who it is may have been rebooting, or another machine may have had its address.
    const freshGlance = () => (Date.now() - askedAt < FRESH_GLANCE_MS ? glancing : undefined);
    const running = freshGlance()?.then(({ stored }) => stored?.running);
    const occasion = { identity, config: await rendering, running, isDestroy: wanted.destroy !== undefined };
    turn.identity = await requireRecorded(cluster, { ...node, client: turn.client }, policy, occasion);
    return { ...reached, glance: await freshGlance() };
  }
  if (wanted.destroy) return { state: "kept" };
  await rendering;
  if (wanted.install) return reached;
  // It may have moved, and left its address to a new machine.
  await refuseIfElsewhere(cluster, node, policy);
  throw new TalosStackError(
    `${node.client.label} was part of the cluster and is now in maintenance mode, where anyone could be answering, so nothing was sent. ` +
      `If it was reset or replaced, say so: ${policy.reinstallAdvice(node.client.route.name)}.`,
  );
}

async function identifyLeaver(turn: Turn, { remaining, replaced, onlyIfGone }: Removal): Promise<IdentifiedMachine> {
  const { cluster, node, policy, client } = turn;
  if ((await lastingPresence(cluster, client)).state !== "ours") {
    if (!replaced) await refuseIfElsewhere(cluster, node, policy, { isRemoval: true });
    return { state: "gone" };
  }
  if (onlyIfGone) return { state: "kept" };
  const identity = await readIdentity(cluster, client);
  const suspects = remaining.filter((other) => !other.skipped && !identitiesDiffer(other.identity, identity));
  const owner = await findSameMachine(cluster, client, suspects);
  if (owner) {
    cluster.log.progress(`${client.label} stays: it also answers for a listed node, ${owner.name}`);
    return { state: "kept" };
  }
  // If another machine answers at a replaced node's address, the removal goes on without it. A refusal could never be
  // resolved, since the node's name now belongs to its successor.
  if (replaced && (await verdictOn(cluster, node, { identity })).is !== "recorded") return { state: "displaced" };
  turn.identity = await requireRecorded(cluster, node, policy, { identity, isRemoval: true });
  return { state: "ours" };
}
