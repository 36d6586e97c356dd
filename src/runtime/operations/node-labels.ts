import { NotYet } from "../support/wait";
import { MachineConfig } from "../talos/machine-config";
import type { Taint } from "../talos/node-labels";
import { claimLabels, claimsOf, editLabels, labelEdits } from "../tools/kubernetes/node-labels";
import type { LabelEdits, LabelledNode } from "../tools/kubernetes/node-labels";
import { getNode } from "../tools/kubernetes/nodes";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { Cluster } from "./cluster";

export interface SettleOptions {
  /** The node's running config, where the caller has read it. */
  readonly running?: MachineConfig;
  readonly nodeName?: string;
  /** Leaves out a NoExecute taint that no apply has just asked for, since it evicts pods and no plan named it. */
  readonly sparePods?: boolean;
}

/** Puts what is owed on the Node, once it has registered. Gives what it did. */
export async function settleLabels(cluster: Cluster, node: NodeClient, options: SettleOptions = {}): Promise<string[]> {
  const attempt = async () => {
    const config = options.running ?? (await runningConfig(node));
    const found = config.role === "worker" && (await kubernetesNodeOf(cluster, node, options.nodeName));
    if (!found) return { done: [], spared: [] };
    const owed = labelEdits(found, config);
    const isSpared = ({ key, effect }: Taint) =>
      options.sparePods && effect === "NoExecute" && !claimsOf(found).due.includes(key);
    const edits = { ...owed, setTaints: owed.setTaints.filter((taint) => !isSpared(taint)) };
    await editLabels(await cluster.kubernetes(), found, config, edits);
    return { done: describeLabelEdits(edits), spared: owed.setTaints.filter(isSpared) };
  };
  const { done, spared } = await cluster.wait(`the labels and taints of ${node.label}`, "health", attempt, node);
  if (done.length > 0) cluster.log.progress(`The Node of ${node.label} was updated in Kubernetes: ${done.join(", ")}`);
  for (const { key } of spared) {
    cluster.log.warn(
      `${node.label} lacks the taint ${key} of its config. It would evict pods, so it is still owed: ` +
        `talos-stack repair ${node.route.name} sets it.`,
    );
  }
  return done;
}

/** Notes on the Node what came from the config that is about to be replaced, so that a run after a kill knows too. */
export async function noteLabels(
  cluster: Cluster,
  node: NodeClient,
  running: MachineConfig,
  wanted: MachineConfig,
): Promise<void> {
  const found = await kubernetesNodeOf(cluster, node);
  if (found) await claimLabels(await cluster.kubernetes(), found, running, wanted);
}

async function runningConfig(node: NodeClient): Promise<MachineConfig> {
  return new MachineConfig((await node.configs()).running);
}

/** Undefined for a node whose kubelet registers none. */
async function kubernetesNodeOf(cluster: Cluster, node: NodeClient, known?: string): Promise<LabelledNode | undefined> {
  const identity = known === undefined ? node.kubernetesIdentity() : { name: known, registers: true };
  const [api, { name, registers }] = await Promise.all([cluster.kubernetes(), identity]);
  if (name === undefined) throw new NotYet("it has no Node name yet");
  if (!registers) return undefined;
  const found = await getNode(api, name);
  if (!found) throw new NotYet(`there is no Node ${name}`);
  return found;
}

export function describeLabelEdits({ labels, setTaints, removeTaints }: LabelEdits): string[] {
  return [
    ...Object.entries(labels).map(([key, value]) => `${value === null ? "removal of " : ""}label ${key}`),
    ...setTaints.map(({ key }) => `taint ${key}`),
    ...removeTaints.map((key) => `removal of taint ${key}`),
  ];
}
