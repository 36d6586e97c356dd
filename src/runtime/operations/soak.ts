import { setTimeout as sleep } from "node:timers/promises";
import { TalosStackError } from "../support/errors";
import { formatDuration, NotYet } from "../support/wait";
import type { Role } from "../talos/node";
import { isReady, listNodes } from "../tools/kubernetes/nodes";
import { checkProbe } from "../tools/kubernetes/probes";
import type { Probe } from "../tools/kubernetes/probes";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { Cluster } from "./cluster";
import { healthyMemberId } from "./etcd";
import { requireKubernetesOn } from "./health";
import { probeAccess } from "./probes";

const LOOK_EVERY_MS = 10_000;

/**
 * Holds a rollout until a node that has passed its gate, and the cluster with it, have been healthy for `rollout.soak`
 * on end. A failed check starts that time again, for as long as the health timeout lasts.
 */
export async function soak(cluster: Cluster, node: NodeClient, role: Role, probes: readonly Probe[]): Promise<void> {
  const { soakMs, timeouts } = cluster.options;
  if (!soakMs) return;
  await cluster.log.step("soak", node.route.name, async () => {
    const bootId = await cluster.wait(`the boot id of ${node.label}`, "node", () => node.bootId(), node);
    const stayHealthy = async () => {
      for (const end = Date.now() + soakMs; ; await sleep(Math.max(0, Math.min(LOOK_EVERY_MS, end - Date.now())))) {
        const isLast = Date.now() >= end;
        if ((await node.bootId()) !== bootId)
          throw new TalosStackError(`${node.label} rebooted by itself during its soak. Its console shows why.`);
        await requireHealthy(cluster, node, role);
        for (const probe of probes) await checkProbe(probeAccess(cluster, node.route.name), probe);
        if (isLast) return;
      }
    };
    cluster.log.status("soak");
    cluster.log.progress(`${node.label} soaks for ${formatDuration(soakMs)}`);
    await cluster.wait(
      `${node.label} to stay healthy for ${formatDuration(soakMs)}`,
      timeouts.health,
      stayHealthy,
      node,
    );
  });
}

async function requireHealthy(cluster: Cluster, node: NodeClient, role: Role): Promise<void> {
  if (role === "controlplane") await healthyMemberId(node);
  if (cluster.options.withoutKubernetes) return;
  const api = await cluster.kubernetes();
  await api.requireReady();
  const [nodes, name] = await Promise.all([listNodes(api), requireKubernetesOn(cluster, node, role)]);
  // Without a CNI no Node is Ready.
  if (nodes.some(isReady) && nodes.some((own) => own.metadata.name === name && !isReady(own)))
    throw new NotYet("its Node is not Ready");
}
