import { NotYet } from "../support/wait";
import type { Role } from "../talos/node";
import { getNode, listPods, requireStaticPod } from "../tools/kubernetes/nodes";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { Cluster } from "./cluster";
import { undrainNode } from "./drain";
import { waitForEtcdMember } from "./etcd";
import type { Settled } from "./settling";
import { wantedPodVersions } from "./vitals";

/** What a caller has just seen of the node, and need not be asked again. */
type Known = Partial<Pick<Settled, "hasBooted" | "isKubeletUp" | "nodeName">>;

/**
 * The gate after each step of a rollout. It also runs for a node that needed nothing, so a retry cannot skip it.
 * Gives the name of its Node, where it has one. `meanwhile` runs each time that Kubernetes is not well yet, and ends
 * the wait if it throws.
 */
export async function verifyNode(
  cluster: Cluster,
  node: NodeClient,
  role: Role,
  known: Known = {},
  meanwhile?: () => Promise<void>,
) {
  if (role === "controlplane") await waitForEtcdMember(cluster, node);
  const { withoutKubernetes } = cluster.options;
  // Kubernetes is asked at the same time as the boot is checked, which saves a round when all is well.
  const glance = withoutKubernetes ? undefined : requireKubernetesOn(cluster, node, role, known);
  const [seen] = await Promise.all([glance?.catch(() => undefined), known.hasBooted || waitForBoot(cluster, node)]);
  const what = `Kubernetes on ${node.label}`;
  if (withoutKubernetes) return cluster.wait(what, "health", () => requireKubelet(node), node).then(() => undefined);
  const notYet = async (error: unknown) => {
    await meanwhile?.();
    throw error;
  };
  await cluster.wait("the Kubernetes API", "health", () => requireApi(cluster).catch(notYet));
  const look = () => requireKubernetesOn(cluster, node, role).catch(notYet);
  const name = seen ?? (await cluster.wait(what, "health", look, node));
  if (name !== undefined) await undrainNode(cluster, node, name);
  return name;
}

async function requireKubelet(node: NodeClient): Promise<void> {
  if (!(await node.service("kubelet")).healthy) throw new NotYet("its kubelet is not healthy");
}

/** From Talos 1.14 the API answers while the install is still pending, so only the stage shows that it is done. */
export function waitForBoot(cluster: Cluster, node: NodeClient): Promise<void> {
  return cluster.wait(
    `${node.label} to finish booting`,
    "health",
    async () => {
      const stage = await node.stage();
      if (stage !== "running") throw new NotYet(`its stage is ${stage}; on a new node, check installDisk`);
    },
    node,
  );
}

/** The shared endpoint answers as long as any API server does, so a bad flag would otherwise reach every node. */
export async function requireKubernetesOn(cluster: Cluster, node: NodeClient, role: Role, known: Known = {}) {
  const [api, { name, registers }] = await Promise.all([
    cluster.kubernetes(),
    known.nodeName === undefined ? node.kubernetesIdentity() : { name: known.nodeName, registers: true },
    known.isKubeletUp || requireKubelet(node),
  ]);
  if (name === undefined) throw new NotYet("it does not know the name of its Node yet");
  if (!registers) return undefined;
  if (!(await getNode(api, name))) throw new NotYet(`there is no Node ${name}; if it was removed earlier, reboot it`);
  if (role === "worker") return name;
  const [pods, wanted] = await Promise.all([listPods(api, name), wantedPodVersions(node)]);
  for (const [component, versions] of wanted) requireStaticPod(pods, component, versions);
  return name;
}

export function waitForKubernetes(cluster: Cluster, patienceMs?: number): Promise<void> {
  const timeout = patienceMs === undefined ? "health" : Math.min(patienceMs, cluster.options.timeouts.health);
  return cluster.wait("the Kubernetes API", timeout, () => requireApi(cluster));
}

export async function requireApi(cluster: Cluster): Promise<void> {
  await (await cluster.kubernetes()).requireReady();
}
