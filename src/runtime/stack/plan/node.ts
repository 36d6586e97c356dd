// What happens to one node, for both APIs. The plan asks before an update and the step during it, so the two agree.
import type { RebootPolicy } from "../../operations/decision";

/** A node as its record has it, or as its request wants it. */
export interface NodeState {
  /** Of all that decides its config. */
  readonly digest?: string;
  readonly machine?: string;
  /** Rises with each up until the cluster is bootstrapped. */
  readonly attempt?: number;
  readonly skipped?: boolean;
  /** Its config waits for its next boot. */
  readonly staged?: boolean;
}

export interface VisitDecision {
  /** If false, the node is not contacted, and its new record repeats what the former one said of it. */
  readonly visits: boolean;
  /**
   * Whether it may get its first config if it is in maintenance mode. That mode has no authentication, so a node that
   * should have a config already is never sent one there.
   */
  readonly mayInstall: boolean;
  /** The config that waits on it is now put into effect. */
  readonly takesStaged: boolean;
}

export function rebootPolicyOf(reboot: "drain" | "stage" | "refuse"): RebootPolicy {
  return { onReboot: reboot === "drain" ? "reboot" : reboot };
}

/** For a node whose Command runs. `stored` is the record of the same machine, if the stack has one. */
export function decideNode(stored: NodeState | undefined, wanted: NodeState, policy: RebootPolicy): VisitDecision {
  if (wanted.skipped) return { visits: false, mayInstall: false, takesStaged: false };
  // A node's first `machine` key does not replace it. But adding one is how an operator says that the node was reset.
  const isFirstKey = stored?.machine === undefined && wanted.machine !== undefined;
  const mayInstall = !stored || stored.attempt !== wanted.attempt || isFirstKey;
  const takesStaged = stored?.staged === true && policy.onReboot !== "stage";
  // A new timeout, stack name or certificate changes the request, and is nothing that the node needs to hear of.
  const visits = mayInstall || takesStaged || stored.skipped === true || stored.digest !== wanted.digest;
  return { visits, mayInstall, takesStaged };
}
