import { NotYet } from "../support/wait";
import type { Role } from "../talos/node";
import { getNode, listPods, requireStaticPod } from "../tools/kubernetes/nodes";
import { checkProbe, describeProbe } from "../tools/kubernetes/probes";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { Cluster } from "./cluster";
import { undrainNode } from "./drain";
import { waitForEtcdMember } from "./etcd";
import { wantedPodVersions } from "./vitals";

/** The gate after each step of a rollout. It also runs for a node that needed nothing, so a retry cannot skip it. */
export async function verifyNode(cluster: Cluster, node: NodeClient, role: Role): Promise<void> {
  if (role === "controlplane") await waitForEtcdMember(cluster, node);
  await waitForBoot(cluster, node);
  if (cluster.options.withoutKubernetes)
    return cluster.wait(`Kubernetes on ${node.label}`, "health", () => requireKubelet(node), node);
  await waitForKubernetes(cluster);
  await cluster.wait(`Kubernetes on ${node.label}`, "health", () => requireKubernetesOn(cluster, node, role), node);
  await undrainNode(cluster, node);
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
export async function requireKubernetesOn(cluster: Cluster, node: NodeClient, role: Role): Promise<void> {
  const [api, { name, registers }] = await Promise.all([
    cluster.kubernetes(),
    node.kubernetesIdentity(),
    requireKubelet(node),
  ]);
  if (name === undefined) throw new NotYet("it does not know the name of its Node yet");
  if (!registers) return;
  if (!(await getNode(api, name))) throw new NotYet(`there is no Node ${name}; if it was removed earlier, reboot it`);
  if (role === "worker") return;
  const [pods, wanted] = await Promise.all([listPods(api, name), wantedPodVersions(node)]);
  for (const [component, versions] of wanted) requireStaticPod(pods, component, versions);
}

export function waitForKubernetes(cluster: Cluster): Promise<void> {
  return cluster.wait("the Kubernetes API", "health", async () => (await cluster.kubernetes()).requireReady());
}

export async function waitForProbes(cluster: Cluster, probes = cluster.options.probes ?? []): Promise<void> {
  for (const probe of probes) {
    await cluster.wait(describeProbe(probe), "health", async () => checkProbe(await cluster.kubernetes(), probe));
  }
}
