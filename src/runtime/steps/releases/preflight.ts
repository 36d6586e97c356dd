import { fetchChart, renderRelease } from "../../features/helm/charts";
import { InstalledRelease, lastGood } from "../../features/helm/installed-release";
import { keyedDigest, kubernetesAccess } from "../../formats/cluster/releases";
import type { PreflightRecord, PreflightRequest } from "../../formats/cluster/releases";
import type { Session } from "../../operations/session";
import type { ReleasePlan } from "../../spec/releases/release-plan";
import { findCluster } from "../../stack/cluster-entries";
import { stateSoFar } from "../../stack/running-update";
import { messageOf } from "../../support/errors";
import { withPrivateDirectory } from "../../support/private-files";
import { Helm } from "../../tools/helm";
import { releaseOwners } from "../../tools/kubernetes/gitops";
import { parseRecord } from "../../formats/version";
import type { Handler } from "../handler";

/** Finds what would stop a release or starve a node of an image, while no node has been touched. */
export const handlePreflight: Handler<PreflightRequest> = (request, context) =>
  context.log.step("preflight", undefined, async () => {
    const { airgap, releases } = request;
    const previous = parseRecord(context.previous) as PreflightRecord | undefined;
    const checked = releases.map((release) => keyedDigest(request, release));
    const due = releases.filter((_, index) => airgap ?? !previous?.checked.includes(checked[index]!));
    const cluster = findCluster(stateSoFar(request), request.clusterId);
    const check = () => checkReleases(request, due, cluster.bootstrap !== undefined, context);
    if (airgap) {
      const { checkAirgap } = await import("../../features/airgap/check.js");
      await checkAirgap(airgap, check, cluster.upgrade?.record, cluster.bootstrap && kubernetesAccess(request).api);
    } else {
      await check();
    }
    return JSON.stringify({ version: 1, kind: "preflight", checked } satisfies PreflightRecord);
  });

/** Behind an air gap, gives each release's manifests. */
async function checkReleases(
  request: PreflightRequest,
  releases: readonly ReleasePlan[],
  isBootstrapped: boolean,
  { log, talosctl }: Session,
): Promise<string[]> {
  if (releases.length === 0) return [];
  const { airgap } = request;
  const helm = await Helm.open(talosctl.masker, log);
  const { api, kubeconfig } = kubernetesAccess(request);
  // This up may be the one that mends the API server. Each release checks again in its turn.
  const unanswered = (error: unknown) => log.warn(`The installed releases are not checked yet: ${messageOf(error)}`);
  const askForOwners = () => api.requireReady().then(() => releaseOwners(api));
  const owners = isBootstrapped ? await askForOwners().catch((error: unknown) => void unanswered(error)) : undefined;
  return withPrivateDirectory(async (directory) => {
    const manifests: string[] = [];
    for (const release of releases) {
      const installed = new InstalledRelease(helm, kubeconfig, release);
      const history = owners ? await installed.history() : [];
      const current = lastGood(history);
      const isLeftAlone = (release.mode === "once" && current !== undefined) || owners?.has(installed.id) === true;
      if (isLeftAlone && !airgap) continue;
      const chart = await fetchChart(helm, release.chart, { directory, bundle: airgap?.bundle });
      if (current && !isLeftAlone) await installed.requireUpgradableTo(chart, installed.standing(history)!);
      if (airgap) manifests.push(await renderRelease(helm, release, chart, airgap.kubernetesVersion));
    }
    return manifests;
  });
}
