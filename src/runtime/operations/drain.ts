// Is it drained?
import { mapLimited } from "../support/concurrency";
import { TalosStackError } from "../support/errors";
import { NotYet } from "../support/wait";
import type { KubernetesApi } from "../tools/kubernetes/api";
import { covers, holdsForGood, idOf, listBudgets, sparesNoPod } from "../tools/kubernetes/budgets";
import { Eviction, mustLeave } from "../tools/kubernetes/eviction";
import { cordon, isReady, listNodes, listPodsIn, uncordon } from "../tools/kubernetes/nodes";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { Cluster } from "./cluster";
import { answerOrRefuse } from "./gates/answer";

/** Cordons a node and evicts its pods. A failed drain leaves it cordoned and otherwise as it was. */
export function drainNode(cluster: Cluster, node: NodeClient): Promise<void> {
  // Asked once, since the address may pass to another machine while the pods leave.
  let name: string | undefined;
  return drain(cluster, node, async () => (name ??= await kubernetesNameOf(node)), false);
}

/** For a machine whose Talos API does not answer. Pods stop only while their kubelet runs, so a dead Node is done. */
export function drainWhileReady(cluster: Cluster, node: NodeClient, name: string): Promise<void> {
  return drain(cluster, node, () => Promise.resolve(name), true);
}

async function drain(cluster: Cluster, node: NodeClient, nameOf: () => Promise<string>, onlyWhileReady: boolean) {
  const { withoutKubernetes, kubernetesAdvice = "", ignoreBudgets = [] } = cluster.options;
  if (withoutKubernetes) return;
  const refusal =
    "The drain failed, so the node was not taken down; it may be cordoned. Clear what blocks it, then run pulumi up " +
    `again. ${kubernetesAdvice}`.trimEnd();
  const eviction = new Eviction(ignoreBudgets, (message) => cluster.log.warn(message));
  let isChecked = false;
  await answerOrRefuse(cluster, { what: `${node.label} to drain`, timeout: "drain", refusal }, async () => {
    const [api, name] = await Promise.all([cluster.kubernetes(), nameOf()]);
    const nodes = await listNodes(api);
    const own = nodes.find(({ metadata }) => metadata.name === name);
    // On the only node the pods have nowhere to go, and any disruption budget would block for ever.
    if (!own || nodes.length === 1 || (onlyWhileReady && !isReady(own))) return;
    if (!isChecked) await refuseHeldPods(api, [name], ignoreBudgets, `${node.label} was not taken down.`);
    isChecked = true;
    await cordon(api, own);
    await eviction.attempt(api, own);
  });
}

/** Before the first of several drains, so that a rollout does not stop halfway for a budget that was there all along. */
export async function requireDrainable(cluster: Cluster, nodes: readonly NodeClient[]): Promise<void> {
  const { withoutKubernetes, kubernetesAdvice = "", ignoreBudgets = [] } = cluster.options;
  if (withoutKubernetes || nodes.length < 2 || cluster.controlPlanes.length === 0) return;
  const refusal = `No node was drained. ${kubernetesAdvice}`.trimEnd();
  await answerOrRefuse(cluster, { what: "the disruption budgets", timeout: "drain", refusal }, async () => {
    const api = await cluster.kubernetes();
    if (!(await listBudgets(api)).some(sparesNoPod)) return;
    await refuseHeldPods(api, await mapLimited(nodes, 8, kubernetesNameOf), ignoreBudgets, "No node was drained.");
  });
}

async function refuseHeldPods(
  api: KubernetesApi,
  nodeNames: readonly string[],
  ignored: readonly string[],
  outcome: string,
) {
  const budgets = (await listBudgets(api)).filter((budget) => sparesNoPod(budget) && !ignored.includes(idOf(budget)));
  const found = await mapLimited(budgets, 8, async (budget) => {
    const pods = (await listPodsIn(api, budget.metadata.namespace)).filter(mustLeave);
    // Kubernetes may evict a pod that is not Ready whatever its budget says.
    const held = pods.filter(
      (pod) => nodeNames.includes(pod.spec?.nodeName ?? "") && isReady(pod) && covers(budget, pod),
    );
    const pod = held.find((candidate) => holdsForGood(budget, candidate, pods));
    return pod ? [{ budget: idOf(budget), pod }] : [];
  });
  const holders = found.flat();
  if (holders.length === 0) return;
  throw new TalosStackError(
    [
      ...holders.map(
        ({ budget, pod }) =>
          `${idOf(pod)} cannot be evicted from ${pod.spec!.nodeName}: the disruption budget ${budget} never allows an eviction.`,
      ),
      `${outcome} Add a replica, or loosen the budget. To have such pods stopped all the same, add ` +
        `${holders.map(({ budget }) => budget).join(", ")} to rollout.ignoreBudgets in the spec, or for a migrated program ` +
        "to ignoreBudgets in talos-stack.json.",
    ].join("\n"),
  );
}

/** Lifts the cordon of a drain, also one from a run that was killed. */
export function undrainNode(cluster: Cluster, node: NodeClient): Promise<void> {
  return cluster.wait(`${node.label} to take pods again`, "health", async () => {
    const [api, name] = await Promise.all([cluster.kubernetes(), kubernetesNameOf(node)]);
    await uncordon(api, name);
  });
}

async function kubernetesNameOf(node: NodeClient): Promise<string> {
  const name = await node.kubernetesName();
  if (name === undefined) throw new NotYet("it does not know the name of its Node yet");
  return name;
}
