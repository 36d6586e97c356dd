// How a config reaches a running node. The plan and the executor both ask here, so the two agree.
import type { Effect } from "../talos/change-classes";

export interface RebootPolicy {
  /** What to do with a change that takes effect only at a boot. */
  readonly onReboot: "reboot" | "stage" | "refuse";
  /** Treats every change as one that needs a boot. */
  readonly always?: boolean;
}

/**
 * A change that would break the node is only ever staged. `takesStaged` says that an earlier staged config is now put
 * into effect.
 */
export function applyOf(
  changes: readonly { readonly effect: Effect }[],
  { onReboot, always }: RebootPolicy,
  takesStaged = false,
): "live" | RebootPolicy["onReboot"] | undefined {
  if (changes.length === 0 && !takesStaged) return undefined;
  if (changes.some(({ effect }) => effect === "breaks")) return "stage";
  return always || takesStaged || changes.some(({ effect }) => effect === "reboot") ? onReboot : "live";
}
