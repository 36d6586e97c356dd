import { inPoolBatches } from "../spec/pools";
import { inBatches, mapLimited } from "../support/concurrency";
import { messageOf, TalosStackError } from "../support/errors";
import type { Role } from "../talos/node";
import type { NodeClient } from "../tools/talosctl/node-client";
import { refuseBreakingBoot } from "./apply-config";
import type { Cluster } from "./cluster";
import { dropIfDead } from "./dead-workers";
import type { DepartingWorker } from "./dead-workers";
import { viewEtcd } from "./etcd";
import { addExtensionServices } from "./extension-services";
import type { ServicePatches } from "./extension-services";
import { verifyNode } from "./health";
import { reachNode } from "./reach";
import { describeStanding } from "./rollout-report";
import { saveEtcdSnapshot } from "./snapshots/etcd-snapshot";
import { soak } from "./soak";
import { requireUpgradeFits } from "./upgrade-fit";
import { refuseStalledProxy, upgradeKubelets } from "./upgrade-kubelets";
import { oldestBehind, upgradeKubernetes } from "./upgrade-kubernetes";
import { distanceFromTarget, upgradeTalos } from "./upgrade-talos";

export interface UpgradingNode {
  readonly client: NodeClient;
  readonly role: Role;
  readonly image: string;
  readonly services?: ServicePatches;
  /** Replaces the target's, for a canary. */
  readonly talosVersion?: string;
  readonly pool?: string;
  readonly batchSize?: number;
}

export interface UpgradeTarget {
  readonly talosVersion: string;
  readonly kubernetesVersion: string;
  /** As of the last upgrade that finished. */
  readonly lastKubernetesVersion: string;
  readonly workerBatchSize: number;
  readonly departing?: readonly DepartingWorker[];
  readonly skipped?: readonly NodeClient[];
  /** The cluster's Kubernetes stays, and `nodes` include workers that were skipped when it last moved. */
  readonly catchesUp?: boolean;
}

/** Talos on control planes one at a time, then on workers in batches, then Kubernetes. The first failure stops the rest. */
export async function upgradeCluster(
  cluster: Cluster,
  nodes: readonly UpgradingNode[],
  target: UpgradeTarget,
): Promise<void> {
  const clients = nodes.map(({ client }) => client);
  const { skipped = [] } = target;
  const { behind, kubernetesBehind } = await cluster.log
    .step("preflight", undefined, async () => {
      const distances = await mapLimited(nodes, 8, (node) => inspect(cluster, node, versionFor(node, target)));
      const behind = nodes.filter((_, index) => distances[index]);
      await mapLimited(behind, 8, ({ client }) => refuseBreakingBoot(cluster, client));
      if (target.lastKubernetesVersion !== target.kubernetesVersion) await refuseStalledProxy(cluster, skipped);
      return {
        behind,
        kubernetesBehind: await oldestBehind(cluster, clients, target.kubernetesVersion),
      };
    })
    .catch((error: unknown) => {
      throw new TalosStackError(`${messageOf(error)}\nThe upgrade did not start, and this run changed no node.`, {
        cause: error,
      });
    });

  if (behind.length > 0 || kubernetesBehind)
    await snapshotBeforeUpgrade(cluster, `${target.talosVersion} ${target.kubernetesVersion}`);
  // An interrupted upgrade-k8s can leave every config new, and the kubelets or the manifests old.
  const movesKubernetes = kubernetesBehind !== undefined || target.lastKubernetesVersion !== target.kubernetesVersion;
  if (movesKubernetes) for (const worker of target.departing ?? []) await dropIfDead(cluster, worker);
  await rollTalos(cluster, nodes, behind, target);
  if (!movesKubernetes) return;
  const upgrading = target.catchesUp
    ? cluster.log.step("upgrade", undefined, () => upgradeKubelets(cluster, clients, target.kubernetesVersion))
    : upgradeKubernetes(cluster, [...clients, ...skipped], target.kubernetesVersion);
  await upgrading.catch((error: unknown) => {
    throw new TalosStackError(
      `${messageOf(error)}\nEvery node is on Talos ${target.talosVersion}, and Kubernetes may be partly upgraded. ` +
        "talos-stack status shows where each node stands, and the next pulumi up resumes there.",
      { cause: error },
    );
  });
}

const versionFor = (node: UpgradingNode, target: UpgradeTarget) => node.talosVersion ?? target.talosVersion;

async function inspect(
  cluster: Cluster,
  { client, image }: UpgradingNode,
  version: string,
): Promise<string | undefined> {
  if ((await reachNode(cluster, client)).state === "maintenance") {
    throw new TalosStackError(
      `${client.label} is in maintenance mode. If it was reset or replaced, give its machine key a new value.`,
    );
  }
  const read = () => distanceFromTarget(client, { version, image });
  const distance = await cluster.wait(`the version of ${client.label}`, "node", read, client);
  if (distance) await requireUpgradeFits(cluster, client, image);
  return distance;
}

export async function snapshotBeforeUpgrade(cluster: Cluster, target: string): Promise<string> {
  const { healthy } = await cluster.wait("a healthy etcd to take a snapshot of", "health", () =>
    viewEtcd(cluster.controlPlanes),
  );
  const path = await saveEtcdSnapshot([...healthy.values()][0]!, {
    stack: cluster.options.stack,
    reason: "before-upgrade",
    change: target,
  });
  cluster.log.progress(`etcd snapshot: ${path}`);
  return path;
}

async function rollTalos(
  cluster: Cluster,
  nodes: readonly UpgradingNode[],
  behind: readonly UpgradingNode[],
  target: UpgradeTarget,
): Promise<void> {
  const ofRole = (wanted: Role) => nodes.filter(({ role }) => role === wanted);
  const batches = [
    ...inBatches(ofRole("controlplane"), 1),
    ...inPoolBatches(ofRole("worker"), ({ batchSize }) => batchSize ?? target.workerBatchSize),
  ];
  const names = (list: readonly UpgradingNode[]) => list.map(({ client }) => client.route.name);
  const done = new Set(nodes.filter((node) => !behind.includes(node)));
  let started = 0;
  for (const batch of batches) {
    const results = await Promise.allSettled(
      batch.map(async (node) => {
        const { client, role, image, services } = node;
        const version = versionFor(node, target);
        const count = done.has(node) ? undefined : `${++started} of ${behind.length}`;
        if (count) cluster.log.progress(`Node ${count}: ${client.route.name} upgrades to Talos ${version}`);
        if (services) await addExtensionServices(cluster, client, services);
        // One that is there already may be the one that failed its gate last time.
        if (!count) return verifyNode(cluster, client, role);
        await upgradeTalos(cluster, client, role, { version, image });
        await soak(cluster, client, role);
        done.add(node);
      }),
    );
    const failed = batch.filter((_, index) => results[index]!.status === "rejected");
    if (failed.length === 0) continue;
    const reasons = results.flatMap((result) => (result.status === "rejected" ? [messageOf(result.reason)] : []));
    const others = nodes.filter((node) => !failed.includes(node));
    const standing = {
      done: names(others.filter((node) => done.has(node))),
      failed: names(failed),
      untouched: names(others.filter((node) => !done.has(node))),
    };
    throw new TalosStackError([...reasons, describeStanding(standing)].join("\n"));
  }
}
