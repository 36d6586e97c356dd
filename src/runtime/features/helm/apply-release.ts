import { resolve } from "node:path";
import { parseAllDocuments } from "yaml";
import { keyedDigest, kubernetesAccess, probeAccessOf } from "../../formats/cluster/releases";
import type { ReleaseRecord, ReleaseRequest } from "../../formats/cluster/releases";
import type { Session } from "../../operations/session";
import { digestOfChart, idOf } from "../../spec/releases/release-plan";
import { TalosStackError } from "../../support/errors";
import { sha256OfFile } from "../../support/files";
import { sha256 } from "../../support/json";
import { withPrivateDirectory } from "../../support/private-files";
import { projectDirectory } from "../../support/project";
import type { StepLog } from "../../support/step-log";
import { waitFor } from "../../support/wait";
import { Helm } from "../../tools/helm";
import type { KubernetesApi } from "../../tools/kubernetes/api";
import { fetchChart, openValues } from "./charts";
import { deployRelease } from "./deploy";
import { INSTALLED_ONCE, managedBy, ownerOf } from "./hand-over";
import { InstalledRelease, lastGood } from "./installed-release";

export interface ReleaseOptions {
  /** The record of the last up. A release that still is as it says is left alone. */
  readonly previous?: ReleaseRecord;
  /** Deploys exactly what this record stands for once more, or nothing. */
  readonly restores?: ReleaseRecord;
  readonly description?: string;
}

/** Carries out a release's stored request, and gives its record. */
export function applyRelease(
  request: ReleaseRequest,
  session: Session,
  options: ReleaseOptions,
): Promise<ReleaseRecord> {
  return withPrivateDirectory((directory) =>
    session.log.step("helm", idOf(request.release), () => deploy(request, session, options, directory)),
  );
}

async function deploy(
  request: ReleaseRequest,
  { log, talosctl }: Session,
  options: ReleaseOptions,
  directory: string,
): Promise<ReleaseRecord> {
  const { release: plan, bundle } = request;
  const { previous, restores, description } = options;
  const opened = (plan.values ?? []).filter(({ encrypted }) => encrypted).map(({ text }) => sha256(text));
  const record = { version: 1, kind: "release", release: idOf(plan), opened } as const;
  const leftAlone = { ...record, revision: 0, digest: keyedDigest(request, plan), leftAlone: true } as const;
  const leaveInstalled = () => (log.progress(`${record.release} ${INSTALLED_ONCE}`), leftAlone);
  const known = previous ?? restores;
  // This goes by the stack's own record, since Helm's records may be deleted after a hand-over to Argo CD.
  if (plan.mode === "once" && known) return leaveInstalled();

  const helm = await Helm.open(talosctl.masker, log);
  const { api, kubeconfig } = kubernetesAccess(request);
  const installed = new InstalledRelease(helm, kubeconfig, plan);
  await awaitApi(api, installed.timeoutMs, log);
  if (plan.mode === "once" && lastGood(await installed.history())) return leaveInstalled();
  const owner = await ownerOf(api, plan, log);
  if (owner) {
    log.warn(`${record.release} ${managedBy(owner)}. Make changes there, and give it mode: once in the spec.`);
    return leftAlone;
  }

  const values = await openValues(helm, plan);
  const chart = await fetchChart(helm, plan.chart, { directory, bundle });
  // Of the data, so that neither a comment nor encrypting a file again makes a revision.
  const data = values.flatMap(({ text }) =>
    [...parseAllDocuments(text, { version: "1.1", logLevel: "silent" })].map((document): unknown => document.toJS()),
  );
  const digest = keyedDigest(request, [plan.chart.digest ?? (await sha256OfFile(chart.path)), data]);
  if (restores) requireSameChart(request, digest, restores);

  const revision = await deployRelease({
    ...{ api, log, installed, plan, chart, values, description },
    probeAccess: probeAccessOf(request, talosctl.masker),
    clusterProbes: request.probes,
    isKnown: known !== undefined && !known.leftAlone,
    settledRevision: previous?.digest === digest ? previous.revision : undefined,
    requireImages: bundle === undefined ? undefined : await imageCheck(resolve(projectDirectory(), bundle)),
  });
  return { ...record, revision, digest };
}

/** The request holds the values, but only names the chart, which may have been edited or published anew since. */
function requireSameChart({ release: { chart } }: ReleaseRequest, digest: string, record: ReleaseRecord): void {
  const files =
    chart.kind === "path" ? digestOfChart(resolve(projectDirectory(), chart.reference), chart.reference) : chart.digest;
  if ((record.leftAlone ?? digest === record.digest) && files === chart.digest) return;
  throw new TalosStackError(
    `The chart ${chart.reference} is not the one that the last up deployed as ${record.release}, so the release was left ` +
      "as it is. Put the chart back, or deploy the new one with pulumi up.",
  );
}

async function imageCheck(path: string) {
  const [{ readBundle }, { imagesIn, requireImages }] = await Promise.all([
    import("../airgap/bundle.js"),
    import("../airgap/images.js"),
  ]);
  const bundle = readBundle(path);
  return (manifests: string, more: readonly string[]) => requireImages(bundle, [...imagesIn(manifests), ...more]);
}

function awaitApi(api: KubernetesApi, timeoutMs: number, log: StepLog): Promise<void> {
  return waitFor({ what: "the Kubernetes API", timeoutMs, onProgress: log.progress }, () => api.requireReady());
}
