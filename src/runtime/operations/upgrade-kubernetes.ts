import { mapLimited } from "../support/concurrency";
import { TalosStackError } from "../support/errors";
import { compareVersions, minorOf, withoutV } from "../support/versions";
import { NotYet } from "../support/wait";
import { MachineConfig } from "../talos/machine-config";
import { releaseOf } from "../talos/support-matrix";
import { kubernetesUpgradeObstacle, talosctlObstacle } from "../talos/upgrade-paths";
import type { NodeClient } from "../tools/talosctl/node-client";
import { TalosctlError } from "../tools/talosctl/talosctl";
import type { ChangePolicy, Target } from "./change";
import type { Cluster } from "./cluster";
import { viewEtcd } from "./etcd";
import { takenOverObjects } from "./gates/taken-over";
import { waitForKubernetes } from "./health";
import { waitForProbes } from "./probes";
import { pruneConfirmed } from "./prune";
import { refuseAfterFailure } from "./phases/ask";
import { upgradeKubelets } from "./upgrade-kubelets";

/** The oldest version in any node's config, or undefined when every component is at `version`. */
export async function oldestBehind(
  cluster: Cluster,
  nodes: readonly Target[],
  version: string,
): Promise<string | undefined> {
  const configs = await mapLimited(nodes, 8, ({ client }) =>
    cluster.wait(`the config of ${client.label}`, "node", () => client.configs()),
  );
  const behind = configs
    .flatMap(({ running }) => Object.values(new MachineConfig(running).kubernetesVersions))
    .filter((running) => compareVersions(running, version) !== 0);
  for (const running of new Set(behind)) {
    const obstacle = kubernetesUpgradeObstacle(running, version);
    if (obstacle) throw new TalosStackError(`Kubernetes cannot be upgraded: ${obstacle}`);
  }
  return behind.sort(compareVersions)[0];
}

/** Runs `upgrade-k8s`, which goes through the components in order, skips what is done and so can be run again. */
export function upgradeKubernetes(cluster: Cluster, nodes: readonly Target[], version: string, policy: ChangePolicy) {
  return cluster.log.step("upgrade", undefined, async () => {
    policy.plan.allow("kubernetes");
    refuseAfterFailure(policy, "Kubernetes");
    if (policy.isPaused?.()) throw new TalosStackError("The update was paused before the upgrade of Kubernetes.");
    const takenOver = await takenOverObjects(cluster, policy.plan);
    if (takenOver) throw new TalosStackError(`Kubernetes was not upgraded: ${takenOver}`);
    cluster.log.status(`Kubernetes to ${version}`);
    const present = nodes.filter(({ client }) => !client.route.skipped);
    const skips = present.length < nodes.length;
    await runUpgradeK8s(
      cluster,
      version,
      `Kubernetes upgrades to ${version}`,
      skips ? ["--upgrade-kubelet=false"] : [],
    );
    if (skips) await upgradeKubelets(cluster, present, version, policy);
    const left = await oldestBehind(cluster, present, version);
    if (left)
      throw new TalosStackError(
        `upgrade-k8s ended, but a node's config is still at ${left}. Check that every node has a Node in Kubernetes.`,
      );
    await waitForKubernetes(cluster);
    await pruneConfirmed(cluster, policy.plan.confirmed);
    await waitForProbes(cluster);
  });
}

export async function runUpgradeK8s(
  cluster: Cluster,
  version: string,
  announcement: string,
  moreFlags: readonly string[] = [],
): Promise<void> {
  const leader = await cluster.wait("etcd to be healthy", "health", async () => {
    const { members, healthy } = await viewEtcd(cluster.controlPlanes);
    if (members.some(({ id }) => !healthy.has(id))) throw new NotYet("not every member is");
    return [...healthy.values()][0]!;
  });
  const obstacle = talosctlObstacle(leader.talosctl.binary.version, version, await leader.version());
  if (obstacle) throw new TalosStackError(`Kubernetes cannot be upgraded: ${obstacle}`);
  await waitForKubernetes(cluster);
  cluster.log.progress(`${announcement} through ${leader.label}`);
  await callUpgradeK8s(cluster, leader, version, moreFlags);
}

/**
 * What `upgrade-k8s --dry-run` finds, such as flags that the new version has removed. Even a dry run sends every control
 * plane its running config again, which takes the place of a staged one. So only an update may call this.
 */
export async function rehearseUpgradeK8s(cluster: Cluster, version: string): Promise<string | undefined> {
  const leader = cluster.controlPlanes.find(({ route }) => !route.skipped)!;
  const talos = await cluster.wait(`the version of ${leader.label}`, "node", () => leader.version(), leader);
  // It would find only that Talos has yet to be upgraded.
  if (minorOf(version) > (releaseOf(talos)?.kubernetes.newest ?? Infinity)) return undefined;
  for (const node of cluster.controlPlanes) {
    const { running, nextBoot = running } = await cluster.wait(
      `the config of ${node.label}`,
      "node",
      () => node.configs(),
      node,
    );
    if (nextBoot !== running) return undefined;
  }
  try {
    await callUpgradeK8s(cluster, leader, version, ["--dry-run", "--pre-pull-images=false"]);
    return undefined;
  } catch (error) {
    if (!(error instanceof TalosctlError)) throw error;
    // A worker may have an older Talos than the control planes.
    return /is not compatible with|too new to be used with Talos/.test(error.detail)
      ? undefined
      : `upgrade-k8s --dry-run finds: ${error.detail}`;
  }
}

async function callUpgradeK8s(cluster: Cluster, leader: NodeClient, version: string, moreFlags: readonly string[]) {
  // The repositories in use, or talosctl would switch a mirrored cluster to its defaults.
  const { kubernetesImages } = new MachineConfig((await leader.configs()).running);
  const repositories = Object.entries(kubernetesImages).map(
    ([name, image]) => `--${name}-image=${repositoryOf(image)}`,
  );
  const flags = [`--to=${withoutV(version)}`, "--with-docs=false", "--with-examples=false", ...repositories];
  // From 1.13 it would delete all that has left the manifests, also what has passed to Helm or GitOps.
  if (minorOf(leader.talosctl.binary.version) >= 13) flags.push("--manifests-no-prune");
  // It prints the difference of each manifest that it changes, Secrets too.
  await leader.run(["upgrade-k8s", ...flags, ...moreFlags], {
    timeoutMs: cluster.options.timeouts.upgrade,
    secretOutput: true,
  });
}

export function repositoryOf(image: string): string {
  return image.replace(/:[\w.-]+(@.*)?$/, "");
}
