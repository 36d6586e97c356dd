import { compareVersions, minorOf } from "../support/versions";
import { tagOf } from "./image-names";
import type { MachineConfig } from "./machine-config";
import { releaseOf, SUPPORT_MATRIX } from "./support-matrix";

export interface Versions {
  readonly talosVersion: string;
  readonly kubernetesVersion: string;
}

/** A downgrade has its own rules. */
export function talosUpgradeObstacle(from: string, to: string): string | undefined {
  const oldest = releaseOf(to)?.upgradesFrom ?? minorOf(to) - 1;
  return minorOf(from) < oldest ? `Talos ${to} upgrades from 1.${oldest} or later, not from ${from}.` : undefined;
}

/** Talos 1.11 brings etcd 3.6, which may not start on the data of an etcd before 3.5.20. */
const FIRST_WITH_ETCD_3_6 = 11;
const FIRST_SAFE_FOR_ETCD_3_6 = "v1.9.6";
/** Its etcd 3.5.26 also removes the stale members that 3.6 would bring back. */
const LAST_WITH_ETCD_3_5 = "v1.10.9";

/** Talos 1.14 brings etcd 3.7, which joins only members of 3.6.11 or later. */
const FIRST_WITH_ETCD_3_7 = 14;
/** By Talos's minor version: its first release with etcd 3.6.11, and the one to advise. */
const BEFORE_ETCD_3_7: Partial<Record<number, { first: string; last: string }>> = {
  12: { first: "v1.12.8", last: "v1.12.11" },
  13: { first: "v1.13.1", last: "v1.13.9" },
};

/** The release to go through on the way to etcd 3.7, if one is needed. A patch that is not known needs one. */
function stopBeforeEtcd37(from: string, to: string): string | undefined {
  const releases = BEFORE_ETCD_3_7[minorOf(from.replace(/\.x$/, ""))];
  return !releases || minorOf(to) < FIRST_WITH_ETCD_3_7 || compareVersions(from, releases.first) >= 0
    ? undefined
    : releases.last;
}

/** For a control plane. */
export function etcdUpgradeObstacle(from: string, to: string): string | undefined {
  const stop = stopBeforeEtcd37(from, to);
  if (stop)
    return `The etcd 3.7 of Talos ${to} needs members of 3.6.11 or later, and Talos ${from} has an older one. Upgrade to ${stop} first.`;
  if (compareVersions(from, FIRST_SAFE_FOR_ETCD_3_6) >= 0 || minorOf(to) < FIRST_WITH_ETCD_3_6) return undefined;
  return `The etcd 3.6 or later of Talos ${to} may not start on the data of Talos ${from}. Upgrade to ${LAST_WITH_ETCD_3_5} first.`;
}

export function dropsEtcd35(from: string, to: string): boolean {
  return minorOf(from) < FIRST_WITH_ETCD_3_7 && minorOf(to) >= FIRST_WITH_ETCD_3_7;
}

/** From 1.14 on, Talos starts etcd with flags that 3.5 does not have. */
export function pinnedEtcdObstacle(
  config: MachineConfig,
  talosVersion: string,
): { message: string; fix: string; phrase: string } | undefined {
  const pinned = /^v?3\.[0-5]\.\d+/.exec(tagOf(config.textOf("etcdImage") ?? "") ?? "")?.[0];
  if (!pinned || config.role !== "controlplane" || !(minorOf(talosVersion) >= FIRST_WITH_ETCD_3_7)) return undefined;
  return {
    message: `cluster.etcd.image pins etcd ${pinned}, which Talos ${talosVersion} cannot start.`,
    fix: "Remove that image. On a running cluster, do so in an up of its own under Talos 1.13 or 1.12, since etcd cannot skip 3.6.",
    phrase: `accept etcd ${pinned}`,
  };
}

export function kubernetesUpgradeObstacle(from: string, to: string): string | undefined {
  if (compareVersions(to, from) < 0) return `Kubernetes ${from} to ${to} is a downgrade. Keep ${from} or later.`;
  return minorOf(to) - minorOf(from) > 1 ? `Kubernetes ${from} to ${to} skips 1.${minorOf(from) + 1}.` : undefined;
}

/** `upgrade-k8s` knows only the Kubernetes and the Talos versions of its own release. */
export function talosctlObstacle(
  talosctlVersion: string,
  kubernetesVersion: string,
  talosVersion?: string,
): string | undefined {
  if (talosVersion && minorOf(talosVersion) > minorOf(talosctlVersion)) {
    return `talosctl ${talosctlVersion} cannot upgrade Kubernetes on Talos ${talosVersion}, which it does not know. Install talosctl 1.${minorOf(talosVersion)} or later.`;
  }
  const newest = releaseOf(talosctlVersion)?.kubernetes.newest ?? Infinity;
  if (minorOf(kubernetesVersion) <= newest) return undefined;
  return `talosctl ${talosctlVersion} knows Kubernetes up to 1.${newest}, not ${kubernetesVersion}. Install a newer one.`;
}

/** Why one up cannot go from these versions to those, with the ups that can. */
export function upgradeObstacle(from: Versions, to: Versions): string | undefined {
  const obstacles = [
    talosUpgradeObstacle(from.talosVersion, to.talosVersion),
    etcdUpgradeObstacle(from.talosVersion, to.talosVersion),
    kubernetesUpgradeObstacle(from.kubernetesVersion, to.kubernetesVersion),
    // The OS goes first, so it meets the old Kubernetes.
    runs(minorOf(to.talosVersion), minorOf(from.kubernetesVersion)) ||
    compareVersions(from.talosVersion, to.talosVersion) >= 0
      ? undefined
      : `Talos ${to.talosVersion} does not run Kubernetes ${from.kubernetesVersion}, which the cluster has until Talos is upgraded.`,
  ].filter((obstacle) => obstacle !== undefined);
  if (obstacles.length === 0) return undefined;
  const steps = upgradePath(from, to).map(
    (step, index) => `  ${index + 1}. talosVersion: ${step.talosVersion}, kubernetesVersion: ${step.kubernetesVersion}`,
  );
  return [...obstacles, ...(steps.length > 0 ? ["Go there with one up for each of these:", ...steps] : [])].join("\n");
}

function runs(talos: number, kubernetes: number): boolean {
  const range = SUPPORT_MATRIX.find((release) => release.talos === talos)?.kubernetes;
  return !range || (kubernetes >= range.oldest && kubernetes <= range.newest);
}

/** The longest allowed stride each time, with a stop before etcd 3.6 and 3.7. Empty when there is no way forward. */
export function upgradePath(from: Versions, to: Versions): Versions[] {
  if (
    compareVersions(to.talosVersion, from.talosVersion) < 0 ||
    compareVersions(to.kubernetesVersion, from.kubernetesVersion) < 0
  )
    return [];
  const [lastTalos, lastKubernetes] = [minorOf(to.talosVersion), minorOf(to.kubernetesVersion)];
  const steps: Versions[] = [];
  let [talos, kubernetes] = [minorOf(from.talosVersion), minorOf(from.kubernetesVersion)];
  const beforeNewEtcd = minorOf(LAST_WITH_ETCD_3_5);
  const crosses = compareVersions(from.talosVersion, LAST_WITH_ETCD_3_5) < 0 && lastTalos > beforeNewEtcd;
  if (crosses && talos === beforeNewEtcd)
    steps.push({ talosVersion: LAST_WITH_ETCD_3_5, kubernetesVersion: from.kubernetesVersion });
  while (talos < lastTalos || kubernetes < lastKubernetes) {
    let nextTalos = crosses && talos < beforeNewEtcd ? beforeNewEtcd : lastTalos;
    while (
      nextTalos > talos &&
      (talosUpgradeObstacle(`v1.${talos}.0`, `v1.${nextTalos}.0`) || !runs(nextTalos, kubernetes))
    )
      nextTalos--;
    const nextKubernetes = kubernetes < lastKubernetes && runs(nextTalos, kubernetes + 1) ? kubernetes + 1 : kubernetes;
    if (nextTalos === talos && nextKubernetes === kubernetes) return [];
    [talos, kubernetes] = [nextTalos, nextKubernetes];
    steps.push({
      talosVersion:
        crosses && talos === beforeNewEtcd ? LAST_WITH_ETCD_3_5 : nameOf(talos, from.talosVersion, to.talosVersion),
      kubernetesVersion: nameOf(kubernetes, from.kubernetesVersion, to.kubernetesVersion),
    });
  }
  const last = [from, ...steps].findLast(
    (step) => minorOf(step.talosVersion.replace(/\.x$/, "")) < FIRST_WITH_ETCD_3_7,
  );
  const stop = last && stopBeforeEtcd37(last.talosVersion, to.talosVersion);
  if (!stop) return steps;
  return last === from
    ? [{ talosVersion: stop, kubernetesVersion: from.kubernetesVersion }, ...steps]
    : steps.map((step) => (step.talosVersion === last.talosVersion ? { ...step, talosVersion: stop } : step));
}

function nameOf(minor: number, first: string, last: string): string {
  return [last, first].find((version) => minorOf(version) === minor) ?? `v1.${minor}.x`;
}
