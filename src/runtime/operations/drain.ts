// Drains a node before it goes down, and lifts its cordon afterwards.
import { mapLimited } from "../support/concurrency";
import { TalosStackError } from "../support/errors";
import { NotYet } from "../support/wait";
import type { KubernetesApi } from "../tools/kubernetes/api";
import { covers, holdsForGood, idOf, listBudgets, sparesNoPod } from "../tools/kubernetes/budgets";
import { Eviction, mustLeave } from "../tools/kubernetes/eviction";
import { cordon, hasStandIn, isReady, listNodes, listPodsIn, uncordon } from "../tools/kubernetes/nodes";
import type { KubernetesNode } from "../tools/kubernetes/nodes";
import { lingeringClaims } from "../tools/kubernetes/storage/volumes";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { Cluster } from "./cluster";
import { answerOrRefuse } from "./gates/answer";
import { fits } from "./gates/identity";
import type { DeclaredNode } from "./gates/identity";

/** Cordons a node and evicts its pods. A failed drain leaves it cordoned and otherwise as it was. */
export function drainNode(cluster: Cluster, node: NodeClient): Promise<void> {
  // Asked once, since the address may pass to another machine while the pods leave.
  let name: string | undefined;
  return drain(cluster, node, async () => (name ??= await kubernetesNameOf(node)), false);
}

/**
 * Drains a machine whose Talos API does not answer. It gives up once the Node is not Ready, since pods can be stopped
 * only while their kubelet runs.
 */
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
  const detaching = await answerOrRefuse(
    cluster,
    { what: `${node.label} to drain`, timeout: "drain", refusal },
    async () => {
      const [api, name] = await Promise.all([cluster.kubernetes(), nameOf()]);
      const nodes = await listNodes(api);
      const own = nodes.find(({ metadata }) => metadata.name === name);
      // On the only node the pods have nowhere to go, and any disruption budget would block for ever.
      if (!own || nodes.length === 1 || (onlyWhileReady && !isReady(own))) return undefined;
      if (!isChecked) await refuseHeldPods(api, [name], ignoreBudgets, `${node.label} was not taken down.`);
      isChecked = true;
      await cordon(api, own);
      await eviction.attempt(api, own);
      // Only its kubelet can let go of a volume, and the driver's controller needs another Node to run on.
      return isReady(own) && hasStandIn(own, nodes) ? name : undefined;
    },
  );
  if (detaching && cluster.options.storageChecks !== false) await waitForDetach(cluster, node, detaching);
}

/** A volume that is attached when its node goes down cannot follow its pod for six minutes. */
async function waitForDetach(cluster: Cluster, node: NodeClient, name: string): Promise<void> {
  const question = {
    what: `the volumes of ${node.label}`,
    timeout: "drain",
    refusal: "It was not taken down.",
  } as const;
  await cluster.waitLong(`${node.label} to have its volumes detached`, async () => {
    const claims = await answerOrRefuse(cluster, question, async () =>
      lingeringClaims(await cluster.kubernetes(), name),
    );
    if (claims.length > 0)
      throw new NotYet(`${claims.slice(0, 5).join(", ")} is still attached (storageChecks: false skips this wait)`);
  });
}

/**
 * Checks all disruption budgets before the first of several drains, so that a rollout does not stop halfway for one
 * that never allows an eviction.
 */
export async function requireDrainable(cluster: Cluster, machines: readonly DeclaredNode[]): Promise<void> {
  const { withoutKubernetes, kubernetesAdvice = "", ignoreBudgets = [] } = cluster.options;
  if (withoutKubernetes || machines.length < 2 || cluster.controlPlanes.length === 0) return;
  const refusal = `No node was drained. ${kubernetesAdvice}`.trimEnd();
  await answerOrRefuse(cluster, { what: "the disruption budgets", timeout: "drain", refusal }, async () => {
    const api = await cluster.kubernetes();
    if (!(await listBudgets(api)).some(sparesNoPod)) return;
    await refuseHeldPods(api, nodeNamesOf(machines, await listNodes(api)), ignoreBudgets, "No node was drained.");
  });
}

export function nodeNamesOf(machines: readonly DeclaredNode[], nodes: readonly KubernetesNode[]): string[] {
  return nodes.filter((node) => machines.some((machine) => fits(node, machine))).map(({ metadata }) => metadata.name);
}

/** One line for each budget that holds a pod on these Nodes for good, and then the advice. */
export async function heldPods(api: KubernetesApi, nodeNames: readonly string[], ignored: readonly string[]) {
  const budgets = (await listBudgets(api)).filter((budget) => sparesNoPod(budget) && !ignored.includes(idOf(budget)));
  const namespaces = [...new Set(budgets.map(({ metadata }) => metadata.namespace))];
  const found = await mapLimited(namespaces, 4, async (namespace) => {
    const pods = (await listPodsIn(api, namespace)).filter(mustLeave);
    // Kubernetes may evict a pod that is not Ready whatever its budget says.
    const candidates = pods.filter((pod) => nodeNames.includes(pod.spec?.nodeName ?? "") && isReady(pod));
    return budgets.flatMap((budget) => {
      const pod = candidates.find((one) => covers(budget, one) && holdsForGood(budget, one, pods));
      const line = pod && `${idOf(pod)} cannot be evicted from ${pod.spec!.nodeName}`;
      return line
        ? { id: idOf(budget), line: `${line}: the disruption budget ${idOf(budget)} never allows an eviction.` }
        : [];
    });
  });
  const holders = found.flat();
  const advice =
    "Add a replica, or loosen the budget. To have such pods stopped all the same, add " +
    `${holders.map(({ id }) => id).join(", ")} to rollout.ignoreBudgets in the spec, or for a migrated program ` +
    "to ignoreBudgets in talos-stack.json.";
  return { lines: holders.map(({ line }) => line), advice };
}

async function refuseHeldPods(
  api: KubernetesApi,
  names: readonly string[],
  ignored: readonly string[],
  outcome: string,
) {
  const { lines, advice } = await heldPods(api, names, ignored);
  if (lines.length > 0) throw new TalosStackError([...lines, `${outcome} ${advice}`].join("\n"));
}

/** Lifts the cordon of a drain, also one from a run that was killed. */
export function undrainNode(cluster: Cluster, node: NodeClient, name: string): Promise<void> {
  return cluster.wait(`${node.label} to take pods again`, "health", async () =>
    uncordon(await cluster.kubernetes(), name),
  );
}

async function kubernetesNameOf(node: NodeClient): Promise<string> {
  const name = await node.kubernetesName();
  if (name === undefined) throw new NotYet("it does not know the name of its Node yet");
  return name;
}
