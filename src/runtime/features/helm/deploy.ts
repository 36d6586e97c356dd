import type { Patch } from "../../spec/patches";
import type { ReleasePlan } from "../../spec/releases/release-plan";
import { InputError, messageOf, TalosStackError } from "../../support/errors";
import type { StepLog } from "../../support/step-log";
import { NotYet, waitFor } from "../../support/wait";
import type { KubernetesApi } from "../../tools/kubernetes/api";
import type { Probe, ProbeAccess } from "../../tools/kubernetes/probes";
import { valuesArguments } from "./charts";
import type { Chart } from "./charts";
import { lastGood } from "./installed-release";
import type { InstalledRelease, Revision } from "./installed-release";
import { awaitProbes, passingProbes, probesOfManifests, unpullableImages } from "./release-gate";

export interface Deployment {
  readonly api: KubernetesApi;
  readonly probeAccess: ProbeAccess;
  readonly log: StepLog;
  readonly installed: InstalledRelease;
  readonly plan: ReleasePlan;
  readonly chart: Chart;
  readonly values: readonly Patch[];
  /** The spec's own probes, which may name workloads of releases that are still to come. */
  readonly clusterProbes: readonly Probe[];
  /** Whether this stack installed the release before. */
  readonly isKnown: boolean;
  /** The revision that has this very chart and these values, if there is one. */
  readonly settledRevision?: number;
  /** For the new revision, in place of Helm's own. */
  readonly description?: string;
  /** Behind an air gap: throws unless the bundle has these images, and those that the manifests name. */
  readonly requireImages?: (manifests: string, more: readonly string[]) => void;
}

/** Installs or upgrades a release and verifies it. A failure is undone, unless the plan keeps it. Gives its revision. */
export async function deployRelease(deployment: Deployment): Promise<number> {
  const { api, log, installed, plan, chart, values } = deployment;
  const history = await settledHistory(deployment);
  const before = lastGood(history);
  if (before) await installed.requireUpgradableTo(chart, installed.standing(history)!);
  if (before && !deployment.isKnown && !plan.values && (await installed.hasValues(before))) {
    throw new InputError(
      `The release ${installed.id} exists with values that the spec would drop, so it was left as it is. Put them ` +
        `in the spec (helm get values ${plan.name} --namespace ${plan.namespace}), or say so with values: {}`,
    );
  }
  await prepareNamespace(deployment);
  if (before && before === history.at(-1) && before.revision === deployment.settledRevision) {
    await awaitProbes(deployment.probeAccess, plan.probes, installed.timeoutMs, log);
    return before.revision;
  }

  const healthy = await passingProbes(deployment.probeAccess, deployment.clusterProbes);
  const stuckBefore = await unpullableImages(api, plan.namespace);
  const stuck = async () =>
    (await unpullableImages(api, plan.namespace)).filter((image) => !stuckBefore.includes(image));
  log.progress(`${before ? "upgrading" : "installing"} ${installed.id}: ${chart.name} ${chart.version}`);
  try {
    await installed.upgrade(chart, valuesArguments(values), before, deployment.description);
    const needsManifests = deployment.requireImages ?? deployment.clusterProbes.length > healthy.length;
    const manifests = needsManifests ? await installed.manifests() : "";
    deployment.requireImages?.(manifests, []);
    const own = probesOfManifests(deployment.clusterProbes, manifests, plan.namespace);
    await awaitProbes(
      deployment.probeAccess,
      [...new Set([...plan.probes, ...own, ...healthy])],
      installed.timeoutMs,
      log,
    );
    deployment.requireImages?.("", await stuck());
  } catch (error) {
    const images = await stuck();
    const pulls = images.length > 0 ? `\nThe nodes cannot pull ${images.join(", ")}.` : "";
    throw new TalosStackError(`${installed.id}: ${messageOf(error)}${pulls}\n${await undo(deployment, history)}`, {
      cause: error,
    });
  }
  log.did(installed.id, `${before ? "upgraded to" : "installed as"} ${chart.name} ${chart.version}`);
  return (await installed.history()).at(-1)!.revision;
}

/** Waits out a helm that is at work on the release, and unlocks one whose helm was killed. */
async function settledHistory({ installed, plan, log }: Deployment): Promise<Revision[]> {
  const isPending = (revision?: Revision) => revision?.status.startsWith("pending-") ?? false;
  // A killed install may have been serving ever since, so it is rolled back to itself, never uninstalled.
  const targetOf = (revisions: readonly Revision[]) => installed.standing(revisions) ?? revisions.at(-1)!;
  // A pre-hook, the wait and a post-hook may each take the whole timeout.
  const longestRun = 3 * installed.timeoutMs;
  const what = `another helm to finish with ${installed.id}`;
  const history = await waitFor({ what, timeoutMs: longestRun + 60_000, onProgress: log.progress }, async () => {
    const revisions = await installed.history();
    const last = revisions.at(-1);
    if (!isPending(last) || Date.now() - Date.parse(last!.updated) > longestRun) return revisions;
    const remedy = `helm rollback ${plan.name} ${targetOf(revisions).revision} --namespace ${plan.namespace}`;
    throw new NotYet(`it is ${last!.status}. If that helm was killed, this ends the wait: ${remedy}`);
  });
  const last = history.at(-1);
  if (last?.status === "uninstalling") {
    const remedy = `helm uninstall ${plan.name} --namespace ${plan.namespace}`;
    throw new TalosStackError(`${installed.id} is being uninstalled. If that has stopped, finish it with: ${remedy}`);
  }
  if (!isPending(last)) return history;
  log.warn(`${installed.id} was left ${last!.status} by a helm that did not finish, which is put right first.`);
  // With no wait, since the upgrade that follows may be what makes it healthy.
  await installed.rollBack(targetOf(history), { wait: false });
  return installed.history();
}

/** Not helm's `--create-namespace`: Talos enforces pod security by the labels, so they must come before any pod. */
async function prepareNamespace({ api, plan, installed, log }: Deployment): Promise<void> {
  const metadata = { name: plan.namespace, labels: plan.namespaceLabels };
  const what = `the namespace ${plan.namespace}`;
  await waitFor({ what, timeoutMs: installed.timeoutMs, onProgress: log.progress }, async () => {
    const existing = await api.send("PATCH", `/api/v1/namespaces/${plan.namespace}`, { metadata });
    if (!existing) await api.send("POST", "/api/v1/namespaces", { metadata });
  });
}

/** Says what state the release is in afterwards. It uninstalls only what this very run installed. */
async function undo({ installed, plan }: Deployment, historyBefore: readonly Revision[]): Promise<string> {
  const before = lastGood(historyBefore);
  const look = `Look at it with: helm history ${plan.name} --namespace ${plan.namespace}`;
  try {
    const last = (await installed.history()).at(-1);
    if (last?.revision === historyBefore.at(-1)?.revision) return "The release is as it was.";
    if (plan.onFailure === "keep")
      return `It stays at revision ${last?.revision}, since it has onFailure: keep. The next pulumi up tries again. ${look}`;
    if (before) await installed.rollBack(before);
    else if (historyBefore.length === 0) await installed.uninstall();
    else return `It has no good revision to roll back to. ${look}`;
    return before ? `It was rolled back to revision ${before.revision}.` : "The failed install was removed again.";
  } catch (error) {
    return `The rollback failed too: ${messageOf(error)}\n${look}`;
  }
}
