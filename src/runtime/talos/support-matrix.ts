import { minorOf } from "../support/versions";

export interface TalosRelease {
  /** Minor versions throughout: 14 is Talos 1.14, and 37 is Kubernetes 1.37. */
  readonly talos: number;
  readonly kubernetes: { readonly oldest: number; readonly newest: number };
  /** The oldest Talos that this release's installer upgrades. */
  readonly upgradesFrom: number;
  readonly defaultKubernetes: string;
}

const release = (talos: number, oldest: number, newest: number, upgradesFrom: number, defaultKubernetes: string) => ({
  talos,
  kubernetes: { oldest, newest },
  upgradesFrom,
  defaultKubernetes,
});

export const SUPPORT_MATRIX: readonly TalosRelease[] = [
  release(7, 25, 30, 4, "v1.30.5"),
  release(8, 26, 31, 5, "v1.31.4"),
  release(9, 27, 32, 8, "v1.32.4"),
  release(10, 28, 33, 8, "v1.33.6"),
  release(11, 29, 34, 9, "v1.34.1"),
  release(12, 30, 35, 10, "v1.35.2"),
  release(13, 31, 36, 11, "v1.36.3"),
  release(14, 32, 37, 12, "v1.37.0"),
];

export const NEWEST_TALOS = "v1.14.1";
export const OLDEST_CONTRACT = 7;
/** The newest layout that the table of settings describes. */
export const NEWEST_CONTRACT = 14;
/** Older ones take `-o -` for a file name, and would write the cluster's keys there. */
export const OLDEST_TALOSCTL = 12;
export const TALOSCTL_PLATFORMS = ["linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64"] as const;
/** Stash came with 3.208; before 3.226 a replacement trigger also fired on a mere change of dependencies. */
export const OLDEST_PULUMI = "3.226.0";
export const NEWEST_TESTED_SDK = "3.279.0";

export function releaseOf(talosVersion: string): TalosRelease | undefined {
  return SUPPORT_MATRIX.find(({ talos }) => talos === minorOf(talosVersion));
}
