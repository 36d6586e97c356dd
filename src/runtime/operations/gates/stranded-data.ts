// Volumes are tied to the name of a Node. Would this change part that name from the machine that has their data?
import { WaitTimeout } from "../../support/wait";
import type { MachineConfig } from "../../talos/machine-config";
import { etcdNameOf } from "../../talos/node";
import type { ConfigTransition } from "../apply-config";
import type { Turn } from "../phases/turn";
import { dataAtRisk, RENAMED, REPLACED, requireNoLastCopy } from "./data";
import type { Doomed } from "./data";

const PATIENCE_MS = 10_000;

function registeredName(config: MachineConfig): string | undefined {
  const override = config.map("kubeletArgs")["hostname-override"];
  return (typeof override === "string" ? override : config.textOf("hostname"))?.toLowerCase();
}

/** A machine with another hostname registers as another Node. */
export async function guardRename(turn: Turn, { running, wanted }: ConfigTransition): Promise<void> {
  const { cluster, client, policy } = turn;
  const next = registeredName(wanted);
  if (next === registeredName(running) || !(await turn.isFounded()) || !(await turn.usesKubernetes())) return;
  const nodeName = await cluster.wait(`the Node of ${client.label}`, "node", () => client.kubernetesName(), client);
  if (nodeName === undefined || (next !== undefined && [next, etcdNameOf(next)].includes(nodeName))) return;
  await requireNoLastCopy(cluster, { ...client.route, nodeName }, policy.plan, RENAMED);
}

/** A blank machine takes over the Node of `predecessor`, whose pods would then start without their data. */
export async function guardReplacement({ cluster, node, policy }: Turn, predecessor: Doomed): Promise<void> {
  if (node.role === "controlplane" && !cluster.options.withoutKubernetes) {
    // The endpoint may be the address of the dead machine, so that only its successor brings Kubernetes back.
    const patience = Math.min(PATIENCE_MS, cluster.options.timeouts.health);
    const look = async () => dataAtRisk(await cluster.kubernetes(), [predecessor], policy.plan);
    try {
      await cluster.wait("the cluster's volumes", patience, look);
    } catch (error) {
      if (!(error instanceof WaitTimeout)) throw error;
      return cluster.log.warn(
        `Kubernetes does not answer, so ${predecessor.name} is replaced without a check of its volumes. ` +
          "Any that were on the old machine are not on the new one.",
      );
    }
  }
  await requireNoLastCopy(cluster, predecessor, policy.plan, REPLACED);
}
