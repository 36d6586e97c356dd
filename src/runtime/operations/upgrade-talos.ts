import { TalosStackError } from "../support/errors";
import { compareVersions, minorOf, parseVersion } from "../support/versions";
import { downgradeObstacle, downgradePhrase, ETCD_WAY_BACK, etcdMinorOf, isDowngrade } from "../talos/downgrades";
import { schematicIdOf, tagOf } from "../talos/image-names";
import { MachineConfig } from "../talos/machine-config";
import type { Role } from "../talos/node";
import { EMPTY_SCHEMATIC } from "../talos/schematics";
import { dropsEtcd35, etcdUpgradeObstacle, pinnedEtcdObstacle, talosUpgradeObstacle } from "../talos/upgrade-paths";
import { storageMinor } from "../tools/talosctl/etcd-status";
import { schematicAmong } from "../tools/talosctl/machine-facts";
import type { NodeClient } from "../tools/talosctl/node-client";
import { howToConfirm } from "./change";
import type { Permissions } from "./change";
import type { Cluster } from "./cluster";
import { throughBoot } from "./reboot";
import { checkKernelArgs, lendKernelArgs, requireUpgradeFits } from "./upgrade-fit";
import type { KernelArgsPlan } from "./upgrade-fit";

export interface TalosTarget {
  readonly version: string;
  readonly image: string;
}

/** Undefined when the node is at its target. Throws when it cannot go there. */
export async function distanceFromTarget(
  node: NodeClient,
  { version, image }: TalosTarget,
  plan: Omit<Permissions, "allow">,
  controlPlanes: readonly NodeClient[] = [],
): Promise<{ readonly running: string } | undefined> {
  const running = await node.version();
  if (schematicIdOf(image) === EMPTY_SCHEMATIC) await refuseUndeclaredLoss(node);
  if (isDowngrade(running, version)) await requireWayBack(node, running, version, plan, controlPlanes);
  else if (compareVersions(running, version) !== 0) {
    const obstacle = talosUpgradeObstacle(running, version) ?? (await etcdObstacle(node, running, version));
    if (obstacle) throw new TalosStackError(`${node.label} cannot be upgraded: ${obstacle}`);
  } else if (await runsImage(node, running, image)) return undefined;
  return { running };
}

async function runsImage(node: NodeClient, running: string, image: string): Promise<boolean> {
  const wanted = schematicIdOf(image);
  if (wanted !== undefined) return (await runningSchematic(node)) === wanted;
  // Other images leave no trace on the node but their name in its config, whose tag lags until the config step.
  const configured = new MachineConfig((await node.configs()).running).installerImage ?? "";
  const lags = parseVersion(tagOf(configured) ?? "") && compareVersions(tagOf(configured)!, running) !== 0;
  const repository = (reference: string) => reference.replace(/(:[\w.-]+)?(@.*)?$/, "");
  return configured === image || (!!lags && repository(configured) === repository(image));
}

async function requireWayBack(
  node: NodeClient,
  from: string,
  to: string,
  plan: Omit<Permissions, "allow">,
  controlPlanes: readonly NodeClient[],
) {
  const obstacle = downgradeObstacle(from, to) ?? (await etcdWayBack(node, from, to, controlPlanes));
  if (obstacle) throw new TalosStackError(`${node.label} cannot go back from Talos ${from} to ${to}. ${obstacle}`);
  if (plan.confirmed(downgradePhrase(to))) return;
  throw new TalosStackError(
    `${node.label} runs Talos ${from}, so ${to} is a downgrade. Keep ${from}, or ${howToConfirm(plan, downgradePhrase(to))}.`,
  );
}

/** etcd converts its data once every member runs the new minor version, and the older one then does not start on it. */
export async function etcdWayBack(
  node: NodeClient,
  from: string,
  to: string,
  controlPlanes: readonly NodeClient[] = [],
): Promise<string | undefined> {
  if (etcdMinorOf(from) === etcdMinorOf(to)) return undefined;
  const config = new MachineConfig((await node.configs()).running);
  if (config.role !== "controlplane" || config.textOf("etcdImage")) return undefined;
  // The new Talos may be why its own etcd is down. All members convert together, so any other can tell.
  const stored = await storageMinor(node).catch((error: unknown) =>
    Promise.any(controlPlanes.map(storageMinor)).catch(() => Promise.reject(error as Error)),
  );
  if (stored <= etcdMinorOf(to)) return undefined;
  return `Its etcd has data of version 3.${stored}, on which the etcd 3.${etcdMinorOf(to)} of that Talos does not start. ${ETCD_WAY_BACK}`;
}

/** A worker has no etcd, and a config that names etcd's image keeps its version. */
async function etcdObstacle(node: NodeClient, from: string, to: string): Promise<string | undefined> {
  const obstacle = etcdUpgradeObstacle(from, to);
  if (!obstacle && !dropsEtcd35(from, to)) return undefined;
  const config = new MachineConfig((await node.configs()).running);
  const pinned = pinnedEtcdObstacle(config, to);
  if (pinned) return `${pinned.message} ${pinned.fix}`;
  return config.role === "controlplane" && !config.textOf("etcdImage") ? obstacle : undefined;
}

/**
 * Refuses an upgrade to the plain installer that would drop extensions. A machine that booted from a disk image can
 * have some that no config ever named.
 */
async function refuseUndeclaredLoss(node: NodeClient): Promise<void> {
  const schematic = await runningSchematic(node);
  if (schematic === EMPTY_SCHEMATIC) return;
  const configured = new MachineConfig((await node.configs()).running).installerImage ?? "";
  if (schematicIdOf(configured) !== EMPTY_SCHEMATIC) return;
  throw new TalosStackError(
    `${node.label} runs extensions or kernel arguments (schematic ${schematic}) that were never declared, and the upgrade would drop them. ` +
      "Name them under image in the spec, or name an installer image that has them.",
  );
}

async function runningSchematic(node: NodeClient): Promise<string> {
  return schematicAmong(await node.get("extensions"));
}

/** Upgrades a node that is drained. */
export async function upgradeTalos(cluster: Cluster, node: NodeClient, role: Role, target: TalosTarget): Promise<void> {
  const kernelArgs = await requireUpgradeFits(cluster, node, target.image);
  cluster.log.progress(`${node.label} switches to ${target.image}`);
  const flags = await upgradeFlags(cluster, node, role, kernelArgs);
  await lendKernelArgs(cluster, node, kernelArgs);
  const timeoutMs = cluster.options.timeouts.upgrade;
  await throughBoot(cluster, node, "upgrade", () =>
    node.run(["upgrade", `--image=${target.image}`, ...flags], { timeoutMs }),
  );
  await requireBooted(cluster, node, target);
  await checkKernelArgs(cluster, node, kernelArgs);
}

async function upgradeFlags(
  cluster: Cluster,
  node: NodeClient,
  role: Role,
  { fromConfig }: KernelArgsPlan,
): Promise<string[]> {
  const running = await cluster.wait(`the version of ${node.label}`, "node", () => node.version(), node);
  const countsOneDown =
    cluster.options.allowQuorumLoss === true || cluster.controlPlanes.some(({ route }) => route.skipped);
  const hasNewCall = minorOf(node.talosctl.binary.version) >= 13;
  return [
    "--wait=false",
    ...(cluster.options.rebootMode === "powercycle" ? ["--reboot-mode=powercycle"] : []),
    ...(hasNewCall ? ["--drain=false"] : []),
    ...(hasNewCall && fromConfig ? ["--legacy"] : []),
    // Talos 1.7 wipes its data, etcd's too, in an upgrade unless told not to.
    ...(minorOf(running) <= 7 ? ["--preserve"] : []),
    // The older upgrade call wants every member healthy, also one that our own gate has counted as down.
    ...(role === "controlplane" && countsOneDown ? ["--force"] : []),
  ];
}

/** Talos falls back to the old OS when the new one fails to boot, and talosctl calls that a success. */
async function requireBooted(cluster: Cluster, node: NodeClient, { version, image }: TalosTarget): Promise<void> {
  const wanted = schematicIdOf(image);
  const [running, schematic] = await cluster.wait(
    `the version of ${node.label}`,
    "node",
    () => Promise.all([node.version(), wanted === undefined ? undefined : runningSchematic(node)]),
    node,
  );
  if (compareVersions(running, version) === 0 && schematic === wanted) return;
  const found = compareVersions(running, version) === 0 ? `schematic ${schematic}` : `Talos ${running}`;
  throw new TalosStackError(`${node.label} came back on ${found}, not on ${image}. Its console or dmesg shows why.`);
}
