import type { NodePlan } from "../../spec/node-plan";
import type { ReleasePlan } from "../../spec/releases/release-plan";
import type { Spec } from "../../spec/schema";
import type { SecretsBundle } from "../../talos/pki/secrets-bundle";
import type { StateResource } from "../../tools/pulumi/state";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import type { ClusterEntries } from "../cluster-entries";
import type { OpenState } from "../read";

/** All that the plan of a `TalosCluster` is made from. */
export interface PlanInput {
  readonly stack: string;
  readonly file?: string;
  readonly spec: Spec;
  readonly nodes: readonly NodePlan[];
  readonly releases: readonly ReleasePlan[];
  /** The places in the spec whose values a preview does not know yet, such as `nodes/w-1/address`. */
  readonly unknown: readonly string[];
  /** Absent before the first up. */
  readonly bundle?: SecretsBundle;
  readonly resources: readonly StateResource[];
  readonly entries: ClusterEntries;
  readonly state: OpenState;
  readonly talosctl: Talosctl;
}

export function isUnknownAt({ unknown }: PlanInput, ...places: string[]): boolean {
  return unknown.some((path) => places.some((place) => `${path}/`.startsWith(`${place}/`)));
}
