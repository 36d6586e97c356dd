// Can the workloads do without this node? etcd has its own gate.
import { mapLimited } from "../../support/concurrency";
import { TalosStackError } from "../../support/errors";
import { NotYet, WaitTimeout } from "../../support/wait";
import type { RecordedMachine } from "../../talos/machine-identity";
import { hasOurDrain, isReady, listNodes } from "../../tools/kubernetes/nodes";
import type { KubernetesNode } from "../../tools/kubernetes/nodes";
import { storageShortfalls } from "../../tools/kubernetes/storage";
import { howToConfirm, unwellPhrase } from "../change";
import type { Cluster } from "../cluster";
import type { Turn } from "../phases/turn";
import { waitForProbes } from "../probes";
import { fits } from "./identity";

const HANDSHAKE_PATIENCE_MS = 5_000;
const MOST_NAMED = 4;

/** Waits until no other node is down, storage is whole and the probes pass. */
export async function requireWorkloadsCanSpare(turn: Turn): Promise<void> {
  const { cluster, client, policy } = turn;
  const { name } = client.route;
  if (turn.isVouchedUnwell || turn.isEtcdFull) return;
  let advice = cluster.options.kubernetesAdvice ?? "";
  try {
    const own = await cluster.wait(`the other nodes to be up before ${client.label} goes down`, "health", async () => {
      const { down, ...found } = await lookAround(turn);
      if (down.length === 0) return found;
      advice = policy.awayAdvice;
      throw new NotYet(`${down.map((other) => other.name).join(", ")} ${down.length > 1 ? "are" : "is"} down`);
    });
    // The node's own drain may be why storage or a probe fails, and then only the node's return can mend that.
    if (own.isOutOfService || turn.isDrained) return;
    advice = "";
    await waitForStorage(cluster);
    await waitForProbes(cluster, name);
  } catch (error) {
    if (!(error instanceof WaitTimeout)) throw error;
    const cure = `If this change is the cure, ${howToConfirm(policy.plan, unwellPhrase(name))}.`;
    const lines = [`${client.label} was not taken down.`, advice, cure].filter(Boolean);
    throw new TalosStackError(`${error.message}\n${lines.join(" ")}`, { cause: error });
  }
}

async function lookAround({ cluster, client, node, policy }: Turn) {
  const others = node.others.filter(({ address }) => address !== client.route.address);
  const unexcused = (down: RecordedMachine[]) => down.filter((other) => !(policy.mayBeDown?.(other) ?? other.skipped));
  if (cluster.options.withoutKubernetes) {
    const present = unexcused(others);
    const answers = await mapLimited(present, 16, (other) =>
      client.at(other).presence(undefined, HANDSHAKE_PATIENCE_MS),
    );
    return { down: present.filter((_, index) => answers[index]!.state !== "ours"), isOutOfService: false };
  }
  const [nodes, name] = await Promise.all([cluster.kubernetes().then(listNodes), client.kubernetesName()]);
  const own = nodes.find(({ metadata }) => metadata.name === name);
  // A Node that is not Ready serves nothing, so taking it down costs nothing. Without a CNI, no Node is Ready.
  if (!own || !isReady(own)) return { down: [], isOutOfService: true };
  return { down: unexcused(downAmong(others, nodes)), isOutOfService: hasOurDrain(own) };
}

/** A machine that has no Node runs no pods, and one that has come back under another name has a Ready one too. */
export function downAmong(machines: readonly RecordedMachine[], nodes: readonly KubernetesNode[]): RecordedMachine[] {
  return machines.filter((machine) => {
    const own = nodes.filter((node) => fits(node, machine));
    return own.length > 0 && !own.some(isReady);
  });
}

export async function waitForStorage(cluster: Cluster): Promise<void> {
  const { storageChecks = true, withoutKubernetes } = cluster.options;
  if (!storageChecks || withoutKubernetes) return;
  // Only a rebuild gets the long storage timeout. An API that does not answer gets the health timeout.
  const look = () =>
    cluster.wait("the state of the storage", "health", async () => {
      const api = await cluster.kubernetes();
      return storageShortfalls(api, await listNodes(api));
    });
  await cluster.waitLong("storage to have its redundancy", async () => {
    const short = await look();
    const more = short.length > MOST_NAMED ? `; and ${short.length - MOST_NAMED} more` : "";
    if (short.length > 0) throw new NotYet(short.slice(0, MOST_NAMED).join("; ") + more);
  });
}
