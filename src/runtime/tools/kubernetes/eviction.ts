import { NotYet } from "../../support/wait";
import type { KubernetesApi } from "./api";
import { covers, idOf, listBudgets, sparesNoPod } from "./budgets";
import { isReady, isSilent, listPods } from "./nodes";
import type { KubernetesNode, Pod } from "./nodes";

export function mustLeave({ metadata, status }: Pod): boolean {
  const isStatic = metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined;
  const isDaemon = metadata.ownerReferences?.some(({ kind }) => kind === "DaemonSet") ?? false;
  return !isStatic && !isDaemon && status?.phase !== "Succeeded" && status?.phase !== "Failed";
}

export const podPath = ({ metadata }: Pod) => `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`;

/** The emptying of one cordoned Node, over as many attempts as it takes. */
export class Eviction {
  /** As with kubectl, only the pods that were there at first: one that tolerates the cordon comes back for ever. */
  private awaited?: Set<string | undefined>;

  constructor(
    private readonly ignoredBudgets: readonly string[],
    private readonly warn: (message: string) => void,
  ) {}

  /** Asks each pod to leave, as its disruption budget allows. Throws `NotYet` until all that can stop are gone. */
  async attempt(api: KubernetesApi, node: KubernetesNode): Promise<void> {
    const present = (await listPods(api, node.metadata.name)).filter(mustLeave);
    if (!this.awaited) this.nameUnowned(present);
    const awaited = (this.awaited ??= new Set(present.map(({ metadata }) => metadata.uid)));
    const pods = present.filter(({ metadata }) => awaited.has(metadata.uid));
    const staying = (await Promise.all(pods.map((pod) => this.whyStaying(api, node, pod)))).filter(
      (why) => why !== undefined,
    );
    if (staying.length === 0) return;
    throw new NotYet(
      staying
        .sort((a, b) => b.length - a.length)
        .slice(0, 5)
        .join("; "),
    );
  }

  private nameUnowned(pods: readonly Pod[]): void {
    const unowned = pods.filter(({ metadata }) => !metadata.ownerReferences?.length && !metadata.deletionTimestamp);
    if (unowned.length > 0)
      this.warn(
        `The drain evicts pods that have no controller, so nothing will start them again: ${unowned.map(idOf).join(", ")}.`,
      );
  }

  private async whyStaying(api: KubernetesApi, node: KubernetesNode, pod: Pod): Promise<string | undefined> {
    const { name, namespace, deletionTimestamp } = pod.metadata;
    if (deletionTimestamp) {
      // Only its kubelet ends a pod. The timestamp is the end of its grace period.
      const cannotStop = isSilent(node) || (!isReady(node) && Date.parse(deletionTimestamp) < Date.now());
      return cannotStop ? undefined : `${idOf(pod)} is stopping`;
    }
    const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace } };
    const { status, message } = await api.call("POST", `${podPath(pod)}/eviction`, eviction);
    if (status < 300 || status === 404 || (await this.deleteDespiteBudget(api, pod))) return `${idOf(pod)} is stopping`;
    return `${idOf(pod)} cannot be evicted (${message})`;
  }

  /** A listed budget still counts while it only waits for another replica. The pod gets its grace period. */
  private async deleteDespiteBudget(api: KubernetesApi, pod: Pod): Promise<boolean> {
    if (!this.ignoredBudgets.some((id) => id.startsWith(`${pod.metadata.namespace}/`))) return false;
    const budgets = (await listBudgets(api)).filter((budget) => covers(budget, pod));
    if (budgets.length === 0 || !budgets.every((b) => this.ignoredBudgets.includes(idOf(b)) && sparesNoPod(b)))
      return false;
    await api.send("DELETE", podPath(pod));
    this.warn(`${idOf(pod)} was stopped despite its disruption budget, as ignoreBudgets allows.`);
    return true;
  }
}
