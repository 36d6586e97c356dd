import { NotYet } from "../../support/wait";
import type { KubernetesApi } from "./api";

export interface KubernetesNode {
  readonly metadata: {
    readonly name: string;
    readonly labels?: Record<string, string>;
    readonly annotations?: Record<string, string>;
  };
  readonly spec?: { readonly unschedulable?: boolean; readonly taints?: readonly { key: string; effect: string }[] };
  readonly status?: {
    readonly conditions?: readonly { type: string; status: string; lastTransitionTime?: string }[];
    readonly addresses?: readonly { address: string }[];
    readonly nodeInfo?: {
      readonly kubeletVersion?: string;
      readonly osImage?: string;
      readonly systemUUID?: string;
      readonly bootID?: string;
    };
  };
}

export interface Pod {
  readonly metadata: {
    readonly name: string;
    readonly namespace: string;
    readonly uid?: string;
    readonly deletionTimestamp?: string;
    readonly labels?: Record<string, string>;
    readonly annotations?: Record<string, string>;
    readonly ownerReferences?: readonly { kind: string; name?: string }[];
  };
  readonly spec?: {
    readonly nodeName?: string;
    readonly volumes?: readonly { name: string; persistentVolumeClaim?: { claimName: string }; ephemeral?: object }[];
  };
  readonly status?: KubernetesNode["status"] & { readonly phase?: string };
}

/**
 * Marks a cordon as ours, so that a later run can lift it and an operator's own cordon stays.
 * Its value says whether the Node was Ready before, and whether it keeps its pods.
 */
const CORDON_MARK = "talos-stack/cordoned";
const UNDRAINED = ",undrained";

const nodePath = (name: string) => `/api/v1/nodes/${encodeURIComponent(name)}`;

export function isReady({ status }: KubernetesNode | Pod): boolean {
  return status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;
}

/** In milliseconds. NaN unless it is Ready. */
export function readySince({ status }: KubernetesNode): number {
  const ready = status?.conditions?.find(({ type, status }) => type === "Ready" && status === "True");
  return Date.parse(ready?.lastTransitionTime ?? "");
}

/** Its kubelet has stopped reporting. */
export function isSilent({ status }: KubernetesNode): boolean {
  return status?.conditions?.some(({ type, status }) => type === "Ready" && status === "Unknown") ?? false;
}

export function talosVersionOf({ status }: KubernetesNode): string | undefined {
  return /^Talos \((v[^)]+)\)/.exec(status?.nodeInfo?.osImage ?? "")?.[1];
}

export function addressesOf({ status }: KubernetesNode): string[] {
  return status?.addresses?.map(({ address }) => address) ?? [];
}

export function listNodes(api: KubernetesApi): Promise<KubernetesNode[]> {
  return api.list("/api/v1/nodes");
}

export function getNode(api: KubernetesApi, name: string): Promise<KubernetesNode | undefined> {
  return api.send("GET", nodePath(name));
}

/** Gives whether there was one. */
export async function deleteNode(api: KubernetesApi, name: string): Promise<boolean> {
  return (await api.send("DELETE", nodePath(name))) !== undefined;
}

export async function cordon(api: KubernetesApi, node: KubernetesNode, { drains = true } = {}): Promise<void> {
  const hasKeptPods = hasOurCordon(node) && !hasOurDrain(node);
  if (node.spec?.unschedulable && !(drains && hasKeptPods)) return;
  const annotations = { [CORDON_MARK]: (isReady(node) ? "ready" : "not-ready") + (drains ? "" : UNDRAINED) };
  await api.send("PATCH", nodePath(node.metadata.name), { metadata: { annotations }, spec: { unschedulable: true } });
}

export function hasOurCordon({ metadata, spec }: KubernetesNode): boolean {
  return spec?.unschedulable === true && metadata.annotations?.[CORDON_MARK] !== undefined;
}

/** Its pods may have left, which a cordon for the shutdown of the whole cluster does not make them do. */
export function hasOurDrain(node: KubernetesNode): boolean {
  return hasOurCordon(node) && !node.metadata.annotations![CORDON_MARK]!.endsWith(UNDRAINED);
}

/** Whether another Node can take whatever ran on this one. */
export function hasStandIn(own: KubernetesNode, nodes: readonly KubernetesNode[]): boolean {
  const barsOf = ({ spec }: KubernetesNode) =>
    (spec?.taints ?? []).flatMap(({ key, effect }) => (effect === "PreferNoSchedule" ? [] : key));
  const isOpen = (other: KubernetesNode) =>
    isReady(other) && !other.spec?.unschedulable && barsOf(other).every((key) => barsOf(own).includes(key));
  return nodes.some((other) => other !== own && isOpen(other));
}

/** It has our cordon, and is not yet as ready as it was before. */
export function isRecovering(node: KubernetesNode): boolean {
  return node.metadata.annotations?.[CORDON_MARK]?.startsWith("ready") === true && !isReady(node);
}

/** Lifts our own cordon once the Node is as ready as it was. Without a CNI it never was. */
export async function uncordon(api: KubernetesApi, name: string): Promise<void> {
  const node = await getNode(api, name);
  if (node?.metadata.annotations?.[CORDON_MARK] === undefined) return;
  if (isRecovering(node)) throw new NotYet(`Node ${name} is not Ready`);
  const patch = { metadata: { annotations: { [CORDON_MARK]: null } }, spec: { unschedulable: null } };
  await api.send("PATCH", nodePath(name), patch);
}

export function listPods(api: KubernetesApi, nodeName: string): Promise<Pod[]> {
  const selector = encodeURIComponent(`spec.nodeName=${nodeName}`);
  return api.list(`/api/v1/pods?fieldSelector=${selector}`);
}

export function listPodsIn(api: KubernetesApi, namespace: string): Promise<Pod[]> {
  return api.list(`/api/v1/namespaces/${namespace}/pods`);
}

/** Throws `NotYet` unless a control plane component is Ready with these versions, which are annotations of its pod. */
export function requireStaticPod(pods: readonly Pod[], component: string, versions: Record<string, string>): void {
  const pod = pods.find(
    ({ metadata }) => metadata.namespace === "kube-system" && metadata.labels?.["k8s-app"] === component,
  );
  if (!pod || Object.entries(versions).some(([key, version]) => pod.metadata.annotations?.[key] !== version)) {
    throw new NotYet(`its ${component} has not started with the current config`);
  }
  if (!isReady(pod)) throw new NotYet(`its ${component} is not Ready`);
}
