import { mapLimited } from "../support/concurrency";
import { messageOf, TalosStackError } from "../support/errors";
import { isDowngrade } from "../talos/downgrades";
import { refuseBreakingBoot } from "./apply-config";
import type { Target } from "./change";
import type { Cluster } from "./cluster";
import { dropIfDead } from "./dead-workers";
import type { DepartingWorker } from "./dead-workers";
import { requireDrainable } from "./drain";
import { viewEtcd } from "./etcd";
import { lookBeforeChange } from "./gates/ahead";
import { requireKubernetesCanMove } from "./gates/kubernetes-upgrade";
import { requireRecorded } from "./gates/recorded-machine";
import { pullInstallers } from "./pull";
import { reachNode } from "./reach";
import { inRolloutOrder, rollOut } from "./rollout";
import type { NodeChange } from "./rollout";
import { REMEDY } from "./rollout-report";
import { saveEtcdSnapshot } from "./snapshots/etcd-snapshot";
import { configChanges, cureOf, unwellAmong } from "./upgrade-configs";
import type { EditedNode } from "./upgrade-configs";
import { requireUpgradeFits } from "./upgrade-fit";
import { refuseStalledProxy, upgradeKubelets } from "./upgrade-kubelets";
import { oldestBehind, rehearseUpgradeK8s, upgradeKubernetes } from "./upgrade-kubernetes";
import { distanceFromTarget } from "./upgrade-talos";

export interface UpgradingNode extends EditedNode {
  /** The plan has no Talos upgrade for it, so it stays as it is even if it is behind. */
  readonly keepsTalos?: boolean;
  readonly image: string;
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
  const { behind, downgraded, movesKubernetes } = await prepareUpgrade(cluster, nodes, target);
  if (behind.length > 0 || movesKubernetes)
    await snapshotBeforeUpgrade(cluster, `${target.talosVersion} ${target.kubernetesVersion}`);
  if (movesKubernetes) for (const worker of target.departing ?? []) await dropIfDead(cluster, worker);
  await rollTalos(cluster, nodes, { behind, downgraded }, target);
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

/** All that can fail before any node is drained for its upgrade, with the config that has to go first. */
async function prepareUpgrade(cluster: Cluster, nodes: readonly UpgradingNode[], target: UpgradeTarget) {
  const { kubernetesVersion, lastKubernetesVersion, skipped = [], departing = [] } = target;
  let hasSent = false;
  const check = <T>(work: () => Promise<T>) =>
    cluster.log.step("preflight", undefined, work).catch((error: unknown) => {
      const outcome = hasSent
        ? "the nodes only got the config changes that must come before it"
        : "this run changed no node";
      throw new TalosStackError(`${messageOf(error)}\nThe upgrade did not start, and ${outcome}.`, { cause: error });
    });
  const send = async (changes: readonly (NodeChange & { readonly node: UpgradingNode })[]) => {
    hasSent ||= changes.length > 0;
    const batches = batchesOf(
      changes.map(({ node }) => node),
      target,
    );
    const changeOf = (node: UpgradingNode) => changes.find((change) => change.node === node)!;
    await rollOut(
      cluster,
      batches.map((batch) => batch.map(changeOf)),
      { remedy: () => REMEDY },
    );
  };

  const running = await check(() => mapLimited(nodes, 8, (node) => inspect(cluster, node, versionFor(node, target))));
  const behind = nodes.filter((_, index) => running[index]);
  const clients = behind.map(({ client }) => client);
  // First, since the checks below need a cluster that works.
  const unwell = await unwellAmong(
    cluster,
    nodes.filter((node) => !behind.includes(node)),
  );
  await send(await configChanges(cluster, unwell, () => true));

  const movesKubernetes = await check(async () => {
    for (const node of behind) node.policy.plan.allow("upgrade");
    await mapLimited(clients, 8, (client) => refuseBreakingBoot(cluster, client));
    await lookBeforeChange(cluster, nodes[0]!.policy);
    await requireDrainable(
      cluster,
      behind.map(({ client, recorded }) => recorded[0] ?? client.route),
    );
    if (lastKubernetesVersion !== kubernetesVersion)
      await refuseStalledProxy(
        cluster,
        skipped.map(({ client }) => client),
      );
    // An interrupted upgrade-k8s can leave every config new, and the kubelets or the manifests old.
    const isBehind = (await oldestBehind(cluster, nodes, kubernetesVersion)) !== undefined;
    if (isBehind)
      await requireKubernetesCanMove(cluster, {
        version: kubernetesVersion,
        nodes: nodes.map((node) => ({ ...node, upgradesTalos: behind.includes(node), isEdited: !!node.config })),
        departing: departing.map(({ record }) => record),
        isPartial: skipped.length > 0 || target.catchesUp,
        plan: nodes[0]!.policy.plan,
      });
    return isBehind || lastKubernetesVersion !== kubernetesVersion;
  });

  // The older Talos may not read what the edit takes out.
  const goesBack = (node: UpgradingNode) =>
    behind.includes(node) && isDowngrade(running[nodes.indexOf(node)]!, versionFor(node, target));
  await send(await configChanges(cluster, movesKubernetes ? nodes : behind, goesBack));

  if (behind.length > 0) {
    cluster.log.status("the nodes pull their installers");
    await check(async () => {
      await pullInstallers(cluster, behind);
      // The dry run of `upgrade-k8s` needs an answer from every Node.
      const isWhole = skipped.length + departing.length === 0 && !target.catchesUp;
      const finding = movesKubernetes && isWhole && (await rehearseUpgradeK8s(cluster, kubernetesVersion));
      if (finding) throw new TalosStackError(finding);
    });
  }
  return { behind, downgraded: behind.filter(goesBack), movesKubernetes };
}

const versionFor = (node: UpgradingNode, target: UpgradeTarget) => node.talosVersion ?? target.talosVersion;

const batchesOf = (nodes: readonly UpgradingNode[], { workerBatchSize }: UpgradeTarget) =>
  inRolloutOrder(nodes, ({ batchSize }) => batchSize ?? workerBatchSize);

/** The version of a node that has yet to be upgraded. */
async function inspect(cluster: Cluster, node: UpgradingNode, version: string): Promise<string | undefined> {
  const { client, image, policy } = node;
  if ((await reachNode(cluster, client)).state === "maintenance") {
    throw new TalosStackError(
      `${client.label} is in maintenance mode. If it was reset or replaced, give its machine key a new value.`,
    );
  }
  await requireRecorded(cluster, node, policy);
  if (node.keepsTalos) return undefined;
  const read = () => distanceFromTarget(client, { version, image }, policy.plan, cluster.controlPlanes);
  const distance = await cluster.wait(`the version of ${client.label}`, "node", read, client);
  if (distance) await requireUpgradeFits(cluster, client, image);
  return distance?.running;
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
  { behind, downgraded }: Record<"behind" | "downgraded", readonly UpgradingNode[]>,
  target: UpgradeTarget,
): Promise<void> {
  // A node that has the version already gets a turn too, since it may be the one that failed its health check last
  // time.
  const changeOf = (node: UpgradingNode): NodeChange => {
    const { image, policy } = node;
    if (!behind.includes(node)) return { node, wanted: {}, policy };
    const upgrade = { version: versionFor(node, target), image, isPulled: true };
    const cure = async () =>
      (await distanceFromTarget(node.client, upgrade, policy.plan)) ? undefined : cureOf(cluster, node);
    return { node, wanted: { upgrade }, policy, cure };
  };
  let started = 0;
  return rollOut(
    cluster,
    batchesOf(nodes, target).map((batch) => batch.map(changeOf)),
    {
      beforeBatch(batch) {
        for (const { node, wanted } of batch) {
          const verb = downgraded.some(({ client }) => client === node.client) ? "downgrades" : "upgrades";
          const what = `${node.client.route.name} ${verb} to Talos ${wanted.upgrade?.version}`;
          if (wanted.upgrade) cluster.log.progress(`Node ${++started} of ${behind.length}: ${what}`);
        }
      },
      settled: nodes.filter((node) => !behind.includes(node)).map(({ client }) => client.route.name),
      remedy: () => REMEDY,
    },
  );
}
