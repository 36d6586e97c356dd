import { applyConfig } from "../../operations/apply-config";
import type { Cluster } from "../../operations/cluster";
import { FollowUp } from "../../operations/follow-up";
import { prepareForChange, prepareForDowntime, verifyNode } from "../../operations/health";
import { settleManifests } from "../../operations/manifests";
import { settleLabels } from "../../operations/node-labels";
import { requireOurs } from "../../operations/reach";
import { rebootNode } from "../../operations/reboot";
import type { Session } from "../../operations/session";
import { snapshotBeforeUpgrade } from "../../operations/upgrade-cluster";
import { soak } from "../../operations/soak";
import { upgradeKubernetes } from "../../operations/upgrade-kubernetes";
import { upgradeTalos } from "../../operations/upgrade-talos";
import type { NodeClient } from "../../tools/talosctl/node-client";
import { repairDescription } from "../inspect/releases";
import type { NodeRepair } from "./node-plan";
import type { RepairPlan } from "./plan";

export interface Repair extends Session {
  readonly cluster: Cluster;
  /** Every node of the stack. */
  readonly nodes: readonly NodeClient[];
  /** Runs before each turn, and throws if an update has come in between. */
  readonly requireNoUpdate: () => Promise<void>;
}

/** One node at a time, each through the gates of an up. It does no more than the plan says, and stops at a failure. */
export async function carryOut(plan: RepairPlan, repair: Repair): Promise<void> {
  const { cluster, nodes, requireNoUpdate } = repair;
  const { kubernetes } = plan;
  const turns = [
    ...(kubernetes || plan.nodes.some(({ upgrade }) => upgrade)
      ? [() => snapshotBeforeUpgrade(cluster, "repair")]
      : []),
    // An apply never moves Kubernetes, so such a node gets its config after that upgrade.
    ...plan.nodes.map((node) => () => mendNode(cluster, node.movesKubernetes ? { ...node, config: undefined } : node)),
    ...(kubernetes ? [() => upgradeKubernetes(cluster, nodes, kubernetes)] : []),
    ...plan.nodes
      .filter(({ movesKubernetes }) => movesKubernetes)
      .map((node) => () => mendNode(cluster, { ...node, dropsStaged: false, upgrade: undefined, rejoins: false })),
    ...(plan.syncsManifests ? [() => settleManifests(cluster)] : []),
    ...plan.releases.map(({ request, record }) => async () => {
      const { applyRelease } = await import("../helm/apply-release.js");
      await applyRelease(request, repair, { restores: record, description: repairDescription(record) });
    }),
  ];
  for (const turn of turns) {
    await requireNoUpdate();
    await turn();
  }
}

async function mendNode(cluster: Cluster, repair: NodeRepair): Promise<void> {
  const { client: node, role, upgrade, config } = repair;
  const step = <T>(work: () => Promise<T>) => cluster.log.step("repair", node.route.name, work);
  const beforeReboot = () => prepareForDowntime(cluster, node, role);
  const beforeChange = () => prepareForChange(cluster, node, role);
  await step(async () => {
    await cluster.wait(`${node.label} to answer`, "node", () => requireOurs(node), node);
    if (repair.dropsStaged) await applyConfig(cluster, node, (await node.configs()).running, { onReboot: "refuse" });
  });
  // First, since any other reboot would start the Talos that waits.
  if (upgrade) await upgradeTalos(cluster, node, role, upgrade);
  await step(async () => {
    const { beforeSend } = new FollowUp(node, () => Promise.resolve(cluster));
    const onReboot = config?.reboots ? "reboot" : "refuse";
    const result =
      config &&
      (await applyConfig(cluster, node, config.text, {
        onReboot,
        beforeChange,
        beforeReboot,
        beforeSend,
        triesNetwork: true,
      }));
    if (!repair.rejoins || upgrade || result === "rebooted") return;
    await beforeReboot();
    cluster.log.progress(`${node.label} reboots to join again`);
    await rebootNode(cluster, node);
  });
  await verifyNode(cluster, node, role);
  if (role === "worker" && !cluster.options.withoutKubernetes) await settleLabels(cluster, node);
  await soak(cluster, node, role);
}
