import type { Harm } from "../../formats/harms";
import type { Wanted } from "../../operations/change";
import type { Cluster } from "../../operations/cluster";
import { requireDrainable } from "../../operations/drain";
import { settleManifests } from "../../operations/manifests";
import { pullInstallers } from "../../operations/pull";
import { rollOut } from "../../operations/rollout";
import type { NodeChange } from "../../operations/rollout";
import type { Session } from "../../operations/session";
import { snapshotBeforeUpgrade } from "../../operations/upgrade-cluster";
import { upgradeKubernetes } from "../../operations/upgrade-kubernetes";
import type { StackCluster } from "../../stack/stack-cluster";
import { WHOLE_CLUSTER } from "../inspect/owed";
import { repairDescription } from "../inspect/releases";
import type { Stray } from "../inspect/strays";
import { commandPolicy, targetsOf } from "../machines";
import type { NodeRepair } from "./node-plan";
import type { RepairPlan } from "./plan";

export interface Repair extends Session {
  readonly gates: Cluster;
  readonly cluster: StackCluster;
  readonly confirm?: readonly string[];
  /** Runs before each turn, and throws if an update has come in between. */
  readonly requireNoUpdate: () => Promise<void>;
}

/** One node at a time, each through the gates of an update. It does no more than the plan says, and stops at a failure. */
export async function carryOut(plan: RepairPlan, repair: Repair): Promise<void> {
  const { gates, cluster, confirm, talosctl, requireNoUpdate } = repair;
  const { kubernetes } = plan;
  const targets = await targetsOf(talosctl, cluster);
  const change = (name: string, wanted: Wanted, harms: readonly Harm[]): NodeChange => {
    const policy = commandPolicy(cluster, name, harms, confirm);
    // `comesLater` keeps each node from syncing the manifests, since the repair does that once at its end.
    return {
      node: targets.find(({ route }) => route.name === name)!,
      wanted,
      policy: { ...policy, provesLayout: true, comesLater: () => true },
    };
  };
  const removalOf = ({ name, address = "" }: Stray): NodeChange => {
    const { route } = gates.controlPlanes.find((node) => !node.route.skipped)!;
    const client = gates.controlPlanes[0]!.at({
      name,
      address,
      endpoint: route.endpoint ?? route.address,
      proxied: true,
    });
    const others = targets.flatMap(({ recorded }) => recorded);
    const role = "controlplane";
    const node = { client, role, recorded: [{ ...client.route, role, hostname: name }], others } as const;
    return { ...change(name, { removal: { remaining: others, onlyIfGone: true } }, ["remove"]), node };
  };
  // Upgrades go first, since any other reboot would start a Talos that is installed and waiting.
  const upgradeOf = ({ name, upgrade, dropsStaged }: NodeRepair) =>
    upgrade
      ? [
          change(
            name,
            {
              upgrade: { ...upgrade, isPulled: true },
              edit: dropsStaged ? (running) => Promise.resolve(running) : undefined,
            },
            ["upgrade"],
          ),
        ]
      : [];
  const restOf = ({ name, config, rejoins, upgrade }: NodeRepair) => {
    const reboot = rejoins && !upgrade;
    const wanted = { config: config && (() => Promise.resolve(config.text)), reboot, everyTaint: true };
    return [change(name, wanted, reboot || config?.reboots ? ["reboot"] : [])];
  };
  const roll = (changes: readonly NodeChange[]) =>
    rollOut(
      gates,
      changes.map((one) => [one]),
      { beforeBatch: requireNoUpdate, remedy: () => "Run the same command again to continue." },
    );

  await roll(plan.deadMembers.map(removalOf));
  const rebooting = targets.filter(({ route }) =>
    plan.nodes.some(({ name, reboots }) => reboots && name === route.name),
  );
  // A node that rejoins may be what the Kubernetes API is waiting for.
  if (!plan.nodes.some(({ rejoins }) => rejoins))
    await requireDrainable(
      gates,
      rebooting.flatMap(({ recorded }) => recorded),
    );
  await pullInstallers(
    gates,
    targets.flatMap(({ client, route }) => {
      const upgrade = plan.nodes.find(({ name }) => name === route.name)?.upgrade;
      return upgrade ? { client, image: upgrade.image } : [];
    }),
  );
  if (kubernetes ?? plan.nodes.some(({ upgrade }) => upgrade)) {
    await requireNoUpdate();
    await snapshotBeforeUpgrade(gates, "repair");
  }
  // An apply never moves Kubernetes, so such a node gets its config after that upgrade.
  await roll(
    plan.nodes.flatMap((node) => [
      ...upgradeOf(node),
      ...restOf(node.movesKubernetes ? { ...node, config: undefined } : node),
    ]),
  );
  if (kubernetes) {
    await requireNoUpdate();
    await upgradeKubernetes(gates, targets, kubernetes, commandPolicy(cluster, WHOLE_CLUSTER, ["kubernetes"], confirm));
  }
  await roll(plan.nodes.flatMap((node) => (node.movesKubernetes ? restOf({ ...node, rejoins: false }) : [])));
  if (plan.syncsManifests)
    await requireNoUpdate().then(() => settleManifests(gates, commandPolicy(cluster, WHOLE_CLUSTER, [], confirm).plan));
  for (const { request, record } of plan.releases) {
    const { applyRelease } = await import("../helm/apply-release.js");
    await requireNoUpdate();
    await applyRelease(request, repair, { restores: record, description: repairDescription(record) });
  }
}
