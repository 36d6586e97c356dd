import { mapLimited } from "../support/concurrency";
import { messageOf, TalosStackError } from "../support/errors";
import { refuseBreakingBoot } from "./apply-config";
import type { ChangePolicy, Target } from "./change";
import type { Cluster } from "./cluster";
import { dropIfDead } from "./dead-workers";
import type { DepartingWorker } from "./dead-workers";
import { requireDrainable } from "./drain";
import { viewEtcd } from "./etcd";
import { withExtensionServices } from "./extension-services";
import type { ServicePatches } from "./extension-services";
import { requireRecorded } from "./gates/recorded-machine";
import { reachNode } from "./reach";
import { inRolloutOrder, rollOut } from "./rollout";
import type { NodeChange } from "./rollout";
import { REMEDY } from "./rollout-report";
import { saveEtcdSnapshot } from "./snapshots/etcd-snapshot";
import { requireUpgradeFits } from "./upgrade-fit";
import { refuseStalledProxy, upgradeKubelets } from "./upgrade-kubelets";
import { oldestBehind, upgradeKubernetes } from "./upgrade-kubernetes";
import { distanceFromTarget } from "./upgrade-talos";

export interface UpgradingNode extends Target {
  readonly policy: ChangePolicy;
  /** The plan has no Talos upgrade for it, so it stays as it is even if it is behind. */
  readonly keepsTalos?: boolean;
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
  readonly skipped?: readonly Target[];
  /** The cluster's Kubernetes stays, and `nodes` include workers that were skipped when it last moved. */
  readonly catchesUp?: boolean;
}

/** Talos on control planes one at a time, then on workers in batches, then Kubernetes. The first failure stops the rest. */
export async function upgradeCluster(
  cluster: Cluster,
  nodes: readonly UpgradingNode[],
  target: UpgradeTarget,
): Promise<void> {
  const { policy } = nodes[0]!;
  const { skipped = [] } = target;
  const { behind, kubernetesBehind } = await cluster.log
    .step("preflight", undefined, async () => {
      const distances = await mapLimited(nodes, 8, (node) => inspect(cluster, node, versionFor(node, target)));
      const behind = nodes.filter((_, index) => distances[index]);
      for (const node of behind) node.policy.plan.allow("upgrade");
      await mapLimited(behind, 8, ({ client }) => refuseBreakingBoot(cluster, client));
      await requireDrainable(
        cluster,
        behind.map(({ client }) => client),
      );
      if (target.lastKubernetesVersion !== target.kubernetesVersion)
        await refuseStalledProxy(
          cluster,
          skipped.map(({ client }) => client),
        );
      return {
        behind,
        kubernetesBehind: await oldestBehind(cluster, nodes, target.kubernetesVersion),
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
    ? cluster.log.step("upgrade", undefined, () => upgradeKubelets(cluster, nodes, target.kubernetesVersion, policy))
    : upgradeKubernetes(cluster, [...nodes, ...skipped], target.kubernetesVersion, policy);
  await upgrading.catch((error: unknown) => {
    throw new TalosStackError(
      `${messageOf(error)}\nEvery node is on Talos ${target.talosVersion}, and Kubernetes may be partly upgraded. ` +
        "talos-stack status shows where each node stands, and the next pulumi up resumes there.",
      { cause: error },
    );
  });
}

const versionFor = (node: UpgradingNode, target: UpgradeTarget) => node.talosVersion ?? target.talosVersion;

async function inspect(cluster: Cluster, node: UpgradingNode, version: string): Promise<string | undefined> {
  const { client, image, policy } = node;
  if ((await reachNode(cluster, client)).state === "maintenance") {
    throw new TalosStackError(
      `${client.label} is in maintenance mode. If it was reset or replaced, give its machine key a new value.`,
    );
  }
  await requireRecorded(cluster, node, policy);
  if (node.keepsTalos) return undefined;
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

function rollTalos(
  cluster: Cluster,
  nodes: readonly UpgradingNode[],
  behind: readonly UpgradingNode[],
  target: UpgradeTarget,
): Promise<void> {
  // One that is there already has a turn too, as it may be the one that failed its gate last time.
  const changeOf = (node: UpgradingNode): NodeChange => {
    const { client, image, services, policy } = node;
    const edit = services && ((running: string) => withExtensionServices(client.talosctl, running, services));
    const upgrade = behind.includes(node) ? { version: versionFor(node, target), image } : undefined;
    return { node, wanted: { edit, upgrade }, policy };
  };
  const batches = inRolloutOrder(nodes, ({ batchSize }) => batchSize ?? target.workerBatchSize);
  let started = 0;
  return rollOut(
    cluster,
    batches.map((batch) => batch.map(changeOf)),
    {
      beforeBatch(batch) {
        for (const { node, wanted } of batch) {
          const what = `${node.client.route.name} upgrades to Talos ${wanted.upgrade?.version}`;
          if (wanted.upgrade) cluster.log.progress(`Node ${++started} of ${behind.length}: ${what}`);
        }
      },
      settled: nodes.filter((node) => !behind.includes(node)).map(({ client }) => client.route.name),
      remedy: () => REMEDY,
    },
  );
}
