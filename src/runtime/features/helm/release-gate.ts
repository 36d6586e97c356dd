import { parseAllDocuments } from "yaml";
import { isRecord } from "../../support/json";
import type { StepLog } from "../../support/step-log";
import { parseDuration, waitFor } from "../../support/wait";
import type { KubernetesApi } from "../../tools/kubernetes/api";
import { checkProbe, describeProbe, lookAtProbes } from "../../tools/kubernetes/probes";
import type { Probe, ProbeAccess } from "../../tools/kubernetes/probes";

interface PodList {
  readonly items: { status?: Record<string, unknown> }[];
}

interface ContainerStatus {
  readonly image: string;
  readonly state?: { readonly waiting?: { readonly reason?: string } };
}

export async function passingProbes(access: ProbeAccess, probes: readonly Probe[]): Promise<Probe[]> {
  const results = await lookAtProbes(access, probes);
  return probes.filter((_, index) => results[index] === undefined);
}

/** Those that name one of a release's own workloads. */
export function probesOfManifests(probes: readonly Probe[], manifests: string, namespace: string): Probe[] {
  const workloads = [...parseAllDocuments(manifests, { logLevel: "silent", uniqueKeys: false })].flatMap((document) => {
    const { kind, metadata } = (document.toJS() ?? {}) as { kind?: string; metadata?: Record<string, string> };
    return isRecord(metadata) ? [`${kind} ${metadata.namespace ?? namespace}/${metadata.name}`] : [];
  });
  return probes.filter((probe) => workloads.includes(describeProbe(probe)));
}

export async function awaitProbes(access: ProbeAccess, probes: readonly Probe[], usualMs: number, log: StepLog) {
  for (const probe of probes) {
    const timeoutMs = parseDuration(probe.timeout ?? "") ?? usualMs;
    await waitFor({ what: describeProbe(probe), timeoutMs, onProgress: log.progress }, () => checkProbe(access, probe));
  }
}

/** The images that pods of this namespace wait for in vain. helm itself reports only a timeout. */
export async function unpullableImages(api: KubernetesApi, namespace: string): Promise<string[]> {
  const pods = await api.send<PodList>("GET", `/api/v1/namespaces/${namespace}/pods`).catch(() => undefined);
  const containers = (pods?.items ?? []).flatMap(({ status = {} }) =>
    [status.initContainerStatuses, status.containerStatuses].flatMap((list) => (list ?? []) as ContainerStatus[]),
  );
  const waiting = containers.filter(({ state }) => /ErrImagePull|ImagePullBackOff/.test(state?.waiting?.reason ?? ""));
  return [...new Set(waiting.map(({ image }) => image))];
}
