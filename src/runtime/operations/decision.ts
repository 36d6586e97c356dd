// How a config reaches a running node. The plan and the executor both ask here, so the two agree.
import type { Effect } from "../talos/change-classes";

export interface RebootPolicy {
  /** What to do with a change that takes effect only at a boot. */
  readonly onReboot: "reboot" | "stage" | "refuse";
  /** Treats every change as one that needs a boot. */
  readonly always?: boolean;
}

/** What breaks a node is staged at most. `takesStaged` says that a config which waits is now put into effect. */
export function applyOf(
  changes: readonly { readonly effect: Effect }[],
  { onReboot, always }: RebootPolicy,
  takesStaged = false,
): "live" | RebootPolicy["onReboot"] | undefined {
  if (changes.length === 0 && !takesStaged) return undefined;
  if (changes.some(({ effect }) => effect === "breaks")) return "stage";
  return always || takesStaged || changes.some(({ effect }) => effect === "reboot") ? onReboot : "live";
}
