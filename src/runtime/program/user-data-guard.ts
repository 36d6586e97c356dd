// A provider replaces all its machines at once, and does so before the cluster's plan, which waits for their addresses.
// So a resource that would follow a changing config is stopped on its way to the engine.
import { unlessConfirmed, userDataPhrase } from "../spec/confirm";
import { findCluster } from "../stack/cluster-entries";
import { unignoredUserData } from "../stack/user-data";
import { ProblemsError } from "../support/errors";
import type { SecretsBundle } from "../talos/pki/secrets-bundle";
import { nameOfUrn } from "../tools/pulumi/state";
import { guardedState, orStopProgram } from "./program";
import { perRun, screenResources } from "./sdk-internals";

const guard = perRun(() => ({ clusterIds: new Set<string>(), confirm: [] as string[], hasRefused: false }));

export function notePhrases(confirm: readonly string[]): void {
  guard().confirm.push(...confirm);
}

/** Call it before a config of these secrets is handed out. It guards only a `TalosCluster` that the stack has already. */
export async function guardUserData(bundle: SecretsBundle): Promise<void> {
  const [resources, own] = [await guardedState(), guard()];
  if (own.clusterIds.has(bundle.cluster.id)) return;
  own.clusterIds.add(bundle.cluster.id);
  if (!findCluster(resources, bundle.cluster.id).component) return;
  screenResources((resource) => {
    const problems = unignoredUserData([resource], bundle).flatMap((line) =>
      unlessConfirmed(own.confirm, {
        message: `${line}. It takes a machine config, which every upgrade changes, and most clouds replace a machine whose user data changes.`,
        fix: "Give that option to every resource that takes a config.",
        phrase: userDataPhrase(nameOfUrn(resource.urn)),
      }),
    );
    if (problems.length === 0) return true;
    if (!own.hasRefused) void orStopProgram(Promise.reject(new ProblemsError(problems)));
    own.hasRefused = true;
    return false;
  });
}
