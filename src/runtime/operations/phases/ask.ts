// The gates before an act. No caller chooses among them.
import type { Harm } from "../../formats/harms";
import { TalosStackError } from "../../support/errors";
import type { ChangePolicy } from "../change";
import { planLeaving, requireEtcdCanRisk, requireEtcdCanSpare } from "../gates/quorum";
import { requireUnchangedMachine } from "../gates/recorded-machine";
import { readVitals } from "../vitals";
import type { Act, Turn } from "./turn";

function harmOf(act: Act): Harm | undefined {
  if (act.kind === "remove") {
    const { reset, leaver, isMember, nodeName } = act.departure;
    return reset && leaver.alive ? "reset" : isMember || nodeName !== undefined ? "remove" : undefined;
  }
  return act.kind === "install" || act.kind === "reboot" || act.kind === "upgrade" ? act.kind : undefined;
}

/** Before a node's first act, so that one which has begun is finished. */
export async function beginTurn(turn: Turn, first: Act): Promise<void> {
  const { cluster, client, node, policy } = turn;
  if (policy.isPaused?.()) throw new TalosStackError(`The update was paused before ${client.label}.`);
  if (!["apply", "network", "reboot", "upgrade"].includes(first.kind) || !(await turn.isFounded())) return;
  const running = "change" in first ? first.change?.running : undefined;
  const answers = async () => (await turn.usesKubernetes()) && (await cluster.with({}).kubernetes()).requireReady();
  const [vitals, isServing] = await Promise.all([
    cluster.wait(`the health of ${client.label}`, "node", () => readVitals(client, node.role, running), client),
    // Only a config is ever taken back.
    "change" in first &&
      answers().then(
        () => true,
        () => false,
      ),
  ]);
  turn.before = { ...vitals, wasServing: isServing && vitals.ailments.length === 0 };
}

/** For all that is still to come, so that no node is left halfway for what was known at the start. */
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
  // A first config is tied to its machine by the fingerprint.
  if (act.kind === "install" || act.kind === "snapshot") return;

  if (act.kind === "remove") {
    if (act.departure.isMember) await planLeaving(cluster, act.departure.client, act.departure.leaver);
  } else if (act.kind === "reboot" || act.kind === "upgrade") {
    if (await turn.isFounded()) await requireSpare(turn);
  } else if (act.kind !== "reset" && (await turn.isFounded())) {
    await turn.usesKubernetes();
    const takesEffect = act.kind !== "stage" && act.change.changes.length > 0;
    if (takesEffect && node.role === "controlplane") await requireEtcdCanRisk(cluster, client);
  }
  // Last, since the other gates may wait.
  if (identity) await requireUnchangedMachine(cluster, { ...node, client }, identity, policy);
}

async function requireSpare({ cluster, client, node }: Turn): Promise<void> {
  const { withoutKubernetes, kubernetesAdvice = "" } = cluster.options;
  if (node.role === "controlplane") await requireEtcdCanSpare(cluster, client);
  if (cluster.controlPlanes.length > 0 || withoutKubernetes) return;
  throw new TalosStackError(
    `${client.label} has to be drained, and this stack records no control plane to do that through, so it was left as it is. ${kubernetesAdvice}`,
  );
}
