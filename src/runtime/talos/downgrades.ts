import { compareVersions, minorOf } from "../support/versions";

export const isDowngrade = (from: string, to: string): boolean => compareVersions(to, from) < 0;

/** The entry of `confirm` that lets nodes go back to this release. */
export const downgradePhrase = (version: string): string => `downgrade to ${version}`;

/** The minor version of the etcd 3 that a release of Talos brings. */
export function etcdMinorOf(talosVersion: string): number {
  const minor = minorOf(talosVersion);
  return minor >= 14 ? 7 : minor >= 11 ? 6 : 5;
}

export const ETCD_WAY_BACK =
  "Workers can go back: give the lower talosVersion to them or their pool alone. Control planes can take another " +
  "patch release of their own minor version. To take them back too, set the lower talosVersion, boot them blank, " +
  "and run talos-stack recover --edited with the snapshot from before the upgrade.";

/** Talos's installer refuses a host that is more than one minor version ahead. */
export function downgradeObstacle(from: string, to: string): string | undefined {
  if (minorOf(from) - minorOf(to) <= 1) return undefined;
  return `Talos goes back by one minor version at most, so go to a release of 1.${minorOf(from) - 1} first.`;
}

/** What a preview can say, which does not know whether the nodes are back already or how far etcd has come. */
export function downgradeCaveat(from: string, to: string): string | undefined {
  const etcd =
    etcdMinorOf(from) > etcdMinorOf(to) &&
    `Once every member has run etcd 3.${etcdMinorOf(from)}, no control plane can go back to ${to}. ${ETCD_WAY_BACK}`;
  return [downgradeObstacle(from, to), etcd].filter(Boolean).join(" ") || undefined;
}
