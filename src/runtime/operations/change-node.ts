// The one way in which a node is changed, for both APIs and for every command.
import { UnrecordedConfigs } from "../formats/unrecorded-configs";
import { hasCode } from "../support/errors";
import type { ChangePolicy, Outcome, Target, Wanted } from "./change";
import type { Cluster } from "./cluster";
import { withPoolGates } from "./connection";
import { allowOnlyCure } from "./gates/etcd-space";
import { carryOut, drain, takesDown } from "./phases/act";
import { ask, beginTurn, requireAnnounced } from "./phases/ask";
import { identify } from "./phases/identify";
import { observe } from "./phases/observe";
import { prepare } from "./phases/prepare";
import { Turn } from "./phases/turn";

/** It reads the node before each act and checks the effect, so it can be run again after a failure or a kill. */
export function changeNode(cluster: Cluster, node: Target, wanted: Wanted, policy: ChangePolicy): Promise<Outcome> {
  const turn = new Turn(withPoolGates(cluster, node.poolGates), node, wanted, policy);
  return cluster.log.inTurn(`${policy.count ?? ""} ${node.client.route.name}`.trim(), () => withNote(turn));
}

/** A note outlives a failure or a kill, for as long as the node may have a config that the stack has not recorded. */
async function withNote(turn: Turn): Promise<Outcome> {
  const { cluster, node, wanted } = turn;
  if (!wanted.config) return takeTurn(turn);
  const notes = new UnrecordedConfigs(cluster.log.workDirectory);
  const { route } = wanted.movesFrom ?? node.client;
  const wasNoted = notes.has(route.address);
  try {
    const outcome = await takeTurn(turn, () => notes.add(route));
    notes.remove(route.address);
    return outcome;
  } catch (error) {
    // The config that an undo brings back may be that of an earlier failure.
    if (hasCode(error, "undone") && !wasNoted) notes.remove(route.address);
    throw error;
  }
}

async function takeTurn(turn: Turn, beforeSending?: () => void): Promise<Outcome> {
  const { cluster, node } = turn;
  await cluster.log.step(turn.phase, node.client.route.name, async () => {
    // The machine that answers is the recorded one.
    const machine = await identify(turn);
    // Whatever can fail without harm is done before the node is touched.
    let acts = await prepare(turn, machine);
    await allowOnlyCure(turn, acts);
    // The node's health is read now, to tell afterwards whether the change has made it worse.
    if (acts[0]) await beginTurn(turn, acts[0]);
    while (acts.length > 0) {
      requireAnnounced(turn, acts);
      const act = acts[0]!;
      await ask(turn, act);
      if (takesDown(turn, act)) {
        await drain(turn, act);
        // A drain can take minutes, in which another member may have failed, or another machine got the address.
        await ask(turn, act);
      }
      if ("change" in act && act.change) beforeSending?.();
      // Talos may answer that a change needs a reboot after all.
      acts = [...(await carryOut(turn, act)), ...acts.slice(1)];
    }
  });
  // The node's health is checked even if nothing was sent, or a second run would pass over the node that failed the
  // first. A config that has made the node worse is taken back.
  return observe(turn);
}
