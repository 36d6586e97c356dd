import type { Message } from "../api/protocol";
import { STATIC_PODS } from "../components";
import { imageTag } from "../machine-config";
import type { SimulatedNode } from "../node";

/** An object that should exist, and the collection that it belongs in. */
export interface Wanted {
  collection: string;
  object: Message;
}

export interface Workload {
  kind: "Deployment" | "DaemonSet";
  namespace: string;
  name: string;
  replicas: number;
  ready: number;
}

const CONTROL_PLANE = "node-role.kubernetes.io/control-plane";
const ownedBy = (kind: string, name: string) => [{ apiVersion: "apps/v1", kind, name, uid: name, controller: true }];

export function configuredLabels({ config, isControlPlane }: SimulatedNode): Record<string, string> {
  return { ...(isControlPlane && { [CONTROL_PLANE]: "" }), ...config!.labels };
}

export function configuredTaints({ config, isControlPlane }: SimulatedNode): Message[] {
  const byDefault = !config!.document("KubeNodeConfig") && !config!.cluster.allowSchedulingOnControlPlanes;
  const taints = { ...(isControlPlane && byDefault && { [CONTROL_PLANE]: "NoSchedule" }), ...config!.taints };
  return Object.entries(taints).map(([key, text]) => {
    const [effect, value] = text.split(":").reverse();
    return { key, value, effect };
  });
}

/** The Node as its kubelet makes it. Only from Talos 1.14 does a worker's get the config's taints by itself. */
export function registration(node: SimulatedNode): Message {
  const { config, nodename: name } = node;
  const kubelet = config!.document("KubeletConfig")?.config ?? config!.machine.kubelet?.extraConfig;
  const own: Message[] = kubelet?.registerWithTaints ?? [];
  const configured = node.minor >= 14 || node.isControlPlane ? configuredTaints(node) : [];
  const taints = [...own, ...configured.filter(({ key }) => !own.some((taint) => taint.key === key))];
  return { metadata: { name, labels: { "kubernetes.io/hostname": name } }, spec: { taints } };
}

export function nodeStatus(node: SimulatedNode): Message {
  return {
    addresses: [
      { type: "InternalIP", address: node.addresses.ip },
      { type: "Hostname", address: node.nodename },
    ],
    conditions: [{ type: "Ready", status: node.kubeletReady ? "True" : "False" }],
    nodeInfo: {
      kubeletVersion: imageTag(node.config!.image("kubelet")),
      osImage: `Talos (${node.version})`,
      bootID: node.bootId,
    },
  };
}

function pod(node: SimulatedNode, namespace: string, app: string, image = "app", metadata: Message = {}): Wanted {
  const { nodename: hostname, addresses } = node;
  return {
    collection: `/api/v1/namespaces/${namespace}/pods`,
    object: {
      metadata: { name: `${app}-${hostname}`, labels: { "k8s-app": app, node: hostname }, ...metadata },
      // Without a grace period a deleted pod goes at once, and no kubelet has to confirm it.
      spec: { nodeName: hostname, terminationGracePeriodSeconds: 0, containers: [{ name: app, image }] },
      status: { phase: "Running", hostIP: addresses.ip, conditions: [{ type: "Ready", status: "True" }] },
    },
  };
}

/** The pods that a drain must leave alone. */
export function systemPods(node: SimulatedNode): Wanted[] {
  const mirror = (name: (typeof STATIC_PODS)[number]) =>
    pod(node, "kube-system", name, node.config!.image(name), {
      annotations: { "kubernetes.io/config.mirror": "static", ...node.components.run(name).annotations },
    });
  return [
    pod(node, "kube-system", "agent", undefined, { ownerReferences: ownedBy("DaemonSet", "agent") }),
    ...(node.isControlPlane ? STATIC_PODS.map(mirror) : []),
  ];
}

/** The pod that a drain must evict. */
export const appPod = (node: SimulatedNode) =>
  pod(node, "default", "app", undefined, { ownerReferences: ownedBy("ReplicaSet", "app") });

/** One budget blocks an eviction, as it waits for a replica that is down; a second one for the same pod makes it an error. */
export function budgets({ faults, nodename: hostname }: SimulatedNode): Wanted[] {
  return Array.from({ length: faults.drain ? { blocked: 1, error: 2 }[faults.drain] : 0 }, (_, index) => ({
    collection: "/apis/policy/v1/namespaces/default/poddisruptionbudgets",
    object: {
      metadata: { name: `${hostname}-${index}` },
      spec: { minAvailable: 1, selector: { matchLabels: { node: hostname } } },
      status: { observedGeneration: 1, disruptionsAllowed: 0, currentHealthy: 1, desiredHealthy: 1, expectedPods: 2 },
    },
  }));
}

export function workloadObject({ kind, namespace, name, replicas, ready }: Workload): Wanted {
  const labels = { workload: name };
  const template = { metadata: { labels }, spec: { containers: [{ name, image: name }] } };
  const counts =
    kind === "Deployment"
      ? { replicas, updatedReplicas: replicas, readyReplicas: ready, availableReplicas: ready }
      : {
          desiredNumberScheduled: replicas,
          currentNumberScheduled: replicas,
          updatedNumberScheduled: replicas,
          numberMisscheduled: 0,
          numberReady: ready,
          numberAvailable: ready,
        };
  return {
    collection: `/apis/apps/v1/namespaces/${namespace}/${kind.toLowerCase()}s`,
    object: {
      metadata: { name },
      spec: { ...(kind === "Deployment" && { replicas }), selector: { matchLabels: labels }, template },
      status: { observedGeneration: 1, ...counts },
    },
  };
}
