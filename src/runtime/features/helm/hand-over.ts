// When a release is no longer the stack's to change.
import type { ReleasePlan } from "../../spec/releases/release-plan";
import { idOf } from "../../spec/releases/release-plan";
import type { StepLog } from "../../support/step-log";
import { parseDuration, waitFor } from "../../support/wait";
import type { KubernetesApi } from "../../tools/kubernetes/api";
import { releaseOwners } from "../../tools/kubernetes/gitops";

/** The Flux or Argo CD object that manages the release, if any. A read that fails is repeated, and then throws. */
export async function ownerOf(api: KubernetesApi, plan: ReleasePlan, log: StepLog): Promise<string | undefined> {
  const what = `an answer to whether Flux or Argo CD manages ${idOf(plan)}`;
  const wait = { what, timeoutMs: parseDuration(plan.timeout)!, onProgress: log.progress };
  return (await waitFor(wait, () => releaseOwners(api))).get(idOf(plan));
}

/** Both complete a sentence that starts with the release. */
export const managedBy = (owner: string): string => `is managed by ${owner}, so it is left alone`;
export const INSTALLED_ONCE = "has mode: once, so it is left alone";
