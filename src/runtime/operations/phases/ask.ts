// The gates before an act. No caller chooses among them.
import type { Harm } from "../../formats/harms";
import { TalosStackError } from "../../support/errors";
import { lookAtProbes } from "../../tools/kubernetes/probes";
import type { ChangePolicy } from "../change";
import { lookBeforeChange } from "../gates/ahead";
import { planLeaving, requireEtcdCanRisk, requireEtcdCanSpare } from "../gates/quorum";
import { requireUnchangedMachine } from "../gates/recorded-machine";
import { requireWorkloadsCanSpare } from "../gates/spare";
import { guardRename, guardReplacement } from "../gates/stranded-data";
import { requireApi } from "../health";
import { probeAccess, probesOf } from "../probes";
import { guardData } from "../remove";
import { readVitals } from "../vitals";
import { holdsKubernetesDown, takesDown } from "./act";
import type { Act, Turn } from "./turn";

const FRESH_IDENTITY_MS = 1_000;

function harmOf(act: Act): Harm | undefined {
  if (act.kind === "remove") {
    const { reset, leaver, isMember, nodeName } = act.departure;
    return reset && leaver.alive ? "reset" : isMember || nodeName !== undefined ? "remove" : undefined;
  }
  if (act.kind === "shutdown") return "drain";
  return act.kind === "install" || act.kind === "reboot" || act.kind === "upgrade" ? act.kind : undefined;
}

/**
 * The checks before a node's first act. They are not repeated later, so that a node which has begun its turn finishes
 * it.
 */
export async function beginTurn(turn: Turn, first: Act): Promise<void> {
  const { cluster, client, node, policy } = turn;
  if (policy.isPaused?.()) throw new TalosStackError(`The update was paused before ${client.label}.`);
  // A first update has no data to lose. In a destroy this checks nothing, since there is no plan to look at.
  if (policy.bootstrap !== "pending") await lookBeforeChange(cluster, policy);
  if (turn.isVouchedUnwell) {
    const probes = probesOf(cluster);
    const reasons = await lookAtProbes(probeAccess(cluster, client.route.name), probes);
    turn.greenProbes = probes.filter((_, index) => reasons[index] === undefined);
  }
  if (!["apply", "network", "reboot", "pull", "upgrade"].includes(first.kind) || !(await turn.isFounded())) return;
  const running = "change" in first ? first.change?.running : undefined;
  const looking = cluster.wait(
    `the health of ${client.label}`,
    "node",
    () => readVitals(client, node.role, running),
    client,
  );
  // A worker's config does not stop the API, so its change need not wait for that answer.
  if (node.role === "worker") await looking;
  // Only a config is ever taken back.
  if ("change" in first) turn.wasServing = isServing(turn);
  [turn.before] = await Promise.all([looking, node.role === "controlplane" && turn.wasServing]);
}

async function isServing(turn: Turn): Promise<boolean> {
  try {
    if (!(await turn.usesKubernetes())) return false;
    await requireApi(turn.cluster);
    return true;
  } catch {
    return false;
  }
}

/**
 * Checks all of the node's remaining acts at once, so that it is not left halfway for a harm that the plan did not
 * announce.
 */
export function requireAnnounced({ policy }: Turn, acts: readonly Act[]): void {
  for (const harm of acts.flatMap((act) => harmOf(act) ?? [])) policy.plan.allow(harm);
}

export function refuseAfterFailure({ failedNodes }: ChangePolicy, subject: string): void {
  const [failed] = failedNodes?.() ?? [];
  if (failed) throw new TalosStackError(`${subject} was left as it is, because ${failed} has failed in this update.`);
}

export async function ask(turn: Turn, act: Act): Promise<void> {
  const { cluster, client, node, policy, identity } = turn;
  refuseAfterFailure(policy, client.label);
  const predecessor = act.kind === "install" && act.vacancy && turn.wanted.install?.predecessor;
  if (predecessor) await guardReplacement(turn, { ...predecessor, name: client.route.name });
  if ("change" in act && act.change) await guardRename(turn, act.change);
  // A first config is tied to its machine by the fingerprint.
  if (act.kind === "install" || act.kind === "snapshot" || act.kind === "pull") return;

  if (act.kind === "remove") {
    const { isMember, leaver, nodeName } = act.departure;
    if (isMember) await planLeaving(cluster, act.departure.client, leaver);
    if (leaver.alive && nodeName !== undefined) await requireWorkloadsCanSpare(turn);
    await guardData(turn, act.departure);
  } else if (takesDown(turn, act)) {
    if (await turn.isFounded()) await requireSpare(turn);
  } else if ("change" in act && (await turn.isFounded())) {
    const takesEffect = act.kind !== "stage" && act.change!.changes.length > 0;
    if (takesEffect && node.role === "controlplane") await requireEtcdCanRisk(cluster, client);
  }
  // The identity is checked last, since the other gates may wait for minutes. A recent answer is reused only for an
  // apply, which can be taken back.
  const isFresh = act.kind === "apply" && Date.now() - turn.identifiedAt < FRESH_IDENTITY_MS;
  if (identity && !isFresh) await requireUnchangedMachine(cluster, { ...node, client }, identity, policy);
}

async function requireSpare(turn: Turn): Promise<void> {
  const { cluster, client, node } = turn;
  const { withoutKubernetes, kubernetesAdvice = "" } = cluster.options;
  if (node.role === "controlplane") await requireEtcdCanSpare(cluster, client);
  if (cluster.controlPlanes.length === 0 && !withoutKubernetes) {
    throw new TalosStackError(
      `${client.label} has to be drained, and this stack records no control plane to do that through, so it was left as it is. ${kubernetesAdvice}`,
    );
  }
  if (holdsKubernetesDown(turn)) return;
  await requireWorkloadsCanSpare(turn);
}
