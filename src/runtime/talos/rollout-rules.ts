/** The keys that a spec has under `rollout`, and a migrated program in talos-stack.json. */
export interface RolloutRules {
  /** Disruption budgets, as NAMESPACE/NAME, whose pods a drain stops although they never allow it. */
  readonly ignoreBudgets?: readonly string[];
  /** `keep` leaves a config on the node that it has made worse. */
  readonly onFailure?: "undo" | "keep";
  readonly rebootMode?: "kexec" | "powercycle";
  /** False leaves out the waits for Longhorn, Ceph and CloudNativePG, and for volumes to detach. */
  readonly storageChecks?: boolean;
}

/** None has a default, which would change every stored request. */
export function rolloutRulesOf({ ignoreBudgets, onFailure, rebootMode, storageChecks }: RolloutRules): RolloutRules {
  return { ignoreBudgets, onFailure, rebootMode, storageChecks };
}
