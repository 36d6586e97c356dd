// `upgrade-k8s` needs an answer from every Node. Around a skipped one, the kubelets are upgraded here.
import { TalosStackError } from "../support/errors";
import { compareVersions } from "../support/versions";
import { NotYet } from "../support/wait";
import { MachineConfig } from "../talos/machine-config";
import { getNode, isReady, listNodes } from "../tools/kubernetes/nodes";
import { patchConfig } from "../tools/talosctl/configs";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { ChangePolicy, Target } from "./change";
import { changeNode } from "./change-node";
import { firstAnswer } from "./cluster";
import type { Cluster } from "./cluster";
import { fits } from "./gates/identity";

/** One node at a time. The API servers must be at `version` already. */
export async function upgradeKubelets(
  cluster: Cluster,
  nodes: readonly Target[],
  version: string,
  policy: ChangePolicy,
) {
  for (const node of nodes) {
    const { client } = node;
    const edit = (running: string) => withKubelet(client, new MachineConfig(running), version);
    await changeNode(
      cluster.with({ soakMs: 0 }),
      { ...node, poolGates: undefined },
      { edit },
      { ...policy, onReboot: "refuse" },
    );
    await cluster.wait(
      `the kubelet of ${client.label}`,
      "health",
      () => requireKubeletAt(cluster, client, version),
      client,
    );
  }
}

async function withKubelet({ talosctl }: NodeClient, config: MachineConfig, version: string) {
  const from = config.kubernetesVersions.kubelet;
  if (from === undefined || compareVersions(from, version) === 0) return undefined;
  // The repository and a variant such as -slim stay.
  const image = config.kubernetesImages.kubelet!.replace(/@.*/, "").replace(`:${from}`, `:${version}`);
  const patch = config.hasDocument("kubelet")
    ? { apiVersion: "v1alpha1", kind: "KubeletConfig", image }
    : { machine: { kubelet: { image } } };
  return patchConfig(talosctl, config.text, [JSON.stringify(patch)]);
}

async function requireKubeletAt(cluster: Cluster, node: NodeClient, version: string): Promise<void> {
  const identity = await node.kubernetesIdentity();
  if (!identity.registers) return;
  const reported = (await getNode(await cluster.kubernetes(), identity.name))?.status?.nodeInfo?.kubeletVersion;
  if (!reported || compareVersions(reported, version) !== 0) throw new NotYet(`its Node shows ${reported ?? "none"}`);
}

/** A DaemonSet's rollout stops at a Node that is down. Only the operator knows that its pods have really stopped. */
export async function refuseStalledProxy(cluster: Cluster, skipped: readonly NodeClient[]): Promise<void> {
  if (skipped.length === 0) return;
  const down = await cluster.wait("the Kubernetes API", "health", async () => {
    // If the config turns kube-proxy off, a DaemonSet that is left from earlier is in no manifest, and the upgrade does
    // not wait for it.
    const { running } = await firstAnswer(cluster.controlPlanes, (node) => node.configs());
    if (!new MachineConfig(running).isOn("proxyEnabled")) return [];
    const api = await cluster.kubernetes();
    if (!(await api.send("GET", "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy"))) return [];
    return (await listNodes(api)).filter((node) => !isReady(node) && skipped.some(({ route }) => fits(node, route)));
  });
  if (down.length === 0) return;
  const names = down.map(({ metadata }) => metadata.name).join(" ");
  throw new TalosStackError(
    `A Kubernetes upgrade waits for kube-proxy on every Node, and the skipped ${names} is not Ready. Make sure that ` +
      `the machine is off, and run: kubectl delete node ${names}\nIt registers again when it boots.`,
  );
}
