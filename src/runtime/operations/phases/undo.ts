// A config that has made its node worse is taken back, with no gate and no drain: the node is out of service already.
import { messageOf, TalosStackError } from "../../support/errors";
import { encryptionKeysOf, isSameKey } from "../../talos/cluster-keys";
import { sendConfig } from "../apply-config";
import type { ConfigTransition } from "../apply-config";
import { requireUnchangedMachine } from "../gates/recorded-machine";
import { verifyNode } from "../health";
import { rebootNode } from "../reboot";
import { isOld, Unwell, waitUntilSettled } from "../settling";
import { readVitals } from "../vitals";
import type { Ailment } from "../vitals";
import type { Turn } from "./turn";

/** Gives the error that ends the node's turn, which says what has become of the node. */
export async function undo(turn: Turn, failure: unknown): Promise<unknown> {
  const { cluster, client } = turn;
  const change = turn.done.flatMap((act) => ("change" in act && act.kind !== "stage" && act.change) || []).at(-1);
  if (!change || turn.did("upgrade") || !(await isWorse(turn, failure))) return failure;
  const ended = (outcome: string, code?: "undone") =>
    new TalosStackError(`${messageOf(failure)}\n${outcome}`, { cause: failure, code });
  const obstacle = obstacleTo(turn, change);
  if (obstacle) return ended(`${client.label} keeps its new config, ${obstacle}.`);

  try {
    cluster.log.progress(`${client.label} gets its former config back`);
    await cluster.log.step("undo", client.route.name, () => takeBack(turn, change));
  } catch (error) {
    return ended(`Taking the config back has not finished: ${messageOf(error)}\nRun talos-stack repair to finish it.`);
  }
  return ended(
    `The new config did this, so ${client.label} has its former one back, and is as healthy as before.`,
    "undone",
  );
}

async function isWorse({ before, wasServing }: Turn, failure: unknown): Promise<boolean> {
  if (!before) return false;
  if (failure instanceof Unwell) return !isOld(failure.ailment, before);
  // Talos sees nothing wrong, so the failure is in Kubernetes. The change is to blame only if Kubernetes answered
  // before it.
  return before.ailments.length === 0 && wasServing;
}

function obstacleTo({ cluster, wanted }: Turn, { running, wanted: sent }: ConfigTransition): string | undefined {
  if (cluster.options.onFailure === "keep")
    return "because onFailure is keep. To give it the former one, run talos-stack repair";
  if (wanted.movesFrom) return "because the former one has another address. Correct the config, and run pulumi up";
  const former = encryptionKeysOf(running);
  return encryptionKeysOf(sent).every((key) => former.some((other) => isSameKey(key, other)))
    ? undefined
    : "because a Secret may be encrypted with its new key by now. Correct the config, and run pulumi up";
}

export async function takeBack(turn: Turn, { running, stored }: ConfigTransition): Promise<void> {
  const { client, node, policy } = turn;
  // Its kubeconfig may name the endpoint of the new config.
  const cluster = turn.cluster.with({ withoutKubernetes: !(await turn.hasKubernetes()) });
  const hasRebooted = turn.did("reboot");
  await requireUnchangedMachine(cluster, node, turn.identity!, policy);
  const broken = await readVitals(client, node.role).catch(() => undefined);
  if (!(await sendConfig(cluster, client, stored.running, hasRebooted ? "staged" : "no-reboot")))
    throw new TalosStackError("it needs a reboot, which the plan did not announce.");
  if (hasRebooted) await rebootNode(cluster, client);

  const isExcused = (ailment: Ailment) => isOld(ailment, turn.before);
  const { ailments: left } = await waitUntilSettled(cluster, client, {
    role: node.role,
    config: running,
    before: broken,
    hasRebooted,
    isExcused,
  });
  if (left.length === 0) await verifyNode(cluster, client, node.role);
  cluster.log.did(client.route.name, "config taken back");
  await turn.followUp.settle(cluster, turn);
}
