// Which Helm releases Flux or Argo CD manage, by the rules that each has for a release's name and namespace.
import { sha256 } from "../../support/json";
import { NotYet } from "../../support/wait";
import type { KubernetesApi } from "./api";
import { servedGroups } from "./discovery";

interface Metadata {
  readonly name: string;
  readonly namespace: string;
}

export interface HelmRelease {
  readonly metadata: Metadata;
  readonly spec?: {
    readonly releaseName?: string;
    readonly targetNamespace?: string;
    readonly storageNamespace?: string;
    readonly kubeConfig?: object;
  };
}

interface ArgoSource {
  readonly chart?: string;
  readonly helm?: { readonly releaseName?: string; readonly namespace?: string };
}

export interface Application {
  readonly metadata: Metadata;
  readonly spec?: {
    readonly destination?: { readonly server?: string; readonly name?: string; readonly namespace?: string };
    readonly source?: ArgoSource;
    readonly sources?: readonly ArgoSource[];
  };
  readonly status?: { readonly sourceType?: string; readonly sourceTypes?: readonly string[] };
}

/** By each release's `NAMESPACE/NAME`, words such as "Flux's HelmRelease apps/web". Throws when it cannot tell. */
export async function releaseOwners(api: KubernetesApi): Promise<Map<string, string>> {
  const groups = await servedGroups(api);
  const [flux, argo] = await Promise.all([
    listIfServed<HelmRelease>(api, groups, "helm.toolkit.fluxcd.io", "helmreleases"),
    listIfServed<Application>(api, groups, "argoproj.io", "applications"),
  ]);
  const owned = (ids: string[], kind: string, { namespace, name }: Metadata) =>
    ids.map((id) => [id, `${kind} ${namespace}/${name}`] as const);
  return new Map([
    ...flux.flatMap((one) => owned(releasesOfFlux(one), "Flux's HelmRelease", one.metadata)),
    ...argo.flatMap((one) => owned(releasesOfArgo(one), "Argo CD's Application", one.metadata)),
  ]);
}

/** Argo Workflows and Argo Rollouts share Argo CD's group, so the group alone does not say that the resource exists. */
async function listIfServed<T>(api: KubernetesApi, groups: Map<string, string>, group: string, resource: string) {
  if (!groups.has(group)) return [];
  const path = `/apis/${group}/${groups.get(group)}`;
  const resources = (await api.send<{ resources?: { name: string }[] }>("GET", path))?.resources;
  if (!Array.isArray(resources)) throw new NotYet(`GET ${path} gave no list`);
  return resources.some(({ name }) => name === resource) ? api.list<T>(`${path}/${resource}`) : [];
}

/** A suspended one counts too, since it goes on from whatever it finds. One with a kubeconfig is for another cluster. */
export function releasesOfFlux({ metadata, spec = {} }: HelmRelease): string[] {
  if (spec.kubeConfig) return [];
  const full = firstText(spec.releaseName) ?? [spec.targetNamespace, metadata.name].filter(Boolean).join("-");
  const name = full.length > 53 ? `${full.slice(0, 40)}-${sha256(full).slice(0, 12)}` : full;
  // It writes the objects in the one namespace, and Helm's records in the other.
  const namespaces = [spec.targetNamespace, spec.storageNamespace].map((given) => firstText(given, metadata.namespace));
  return [...new Set(namespaces)].map((namespace) => `${namespace}/${name}`);
}

export function releasesOfArgo({ metadata, spec = {}, status = {} }: Application): string[] {
  const { server, name: cluster, namespace } = spec.destination ?? {};
  if (server?.replace(/\/+$/, "") !== "https://kubernetes.default.svc" && cluster !== "in-cluster") return [];
  const [sources, types] = spec.sources?.length
    ? [spec.sources, status.sourceTypes]
    : [[spec.source ?? {}], [status.sourceType]];
  return sources.flatMap(({ chart, helm }, index) => {
    // That a folder in git holds a chart shows only in the status.
    if (!chart && !helm && types?.[index] !== "Helm") return [];
    return `${firstText(helm?.namespace, namespace, "default")}/${firstText(helm?.releaseName, metadata.name)}`;
  });
}

/** Both programs take an empty string for a missing one. */
const firstText = (...texts: (string | undefined)[]) => texts.find(Boolean);
