import { NotYet } from "../../support/wait";
import type { KubernetesApi } from "./api";

interface Group {
  readonly name: string;
  readonly versions: readonly { readonly groupVersion: string }[];
  readonly preferredVersion: { readonly version: string };
}

/** A 404 for a group could come from a proxy, so only this list tells that one is missing. */
async function listGroups(api: KubernetesApi): Promise<Group[]> {
  const groups = (await api.send<{ groups?: Group[] }>("GET", "/apis"))?.groups;
  if (!Array.isArray(groups)) throw new NotYet("GET /apis gave no list");
  return groups;
}

/** The API groups that the cluster has, each with its preferred version. */
export async function servedGroups(api: KubernetesApi): Promise<Map<string, string>> {
  return new Map((await listGroups(api)).map(({ name, preferredVersion }) => [name, preferredVersion.version]));
}

/** The objects of a resource in all namespaces, and none where the cluster does not serve it. */
export async function listIfServed(api: KubernetesApi, groupVersion: string, resource: string): Promise<unknown[]> {
  const versions = (await listGroups(api)).flatMap((group) => group.versions);
  if (!versions.some((version) => version.groupVersion === groupVersion)) return [];
  const served = (await api.send<{ resources?: { name: string }[] }>("GET", `/apis/${groupVersion}`))?.resources;
  if (!Array.isArray(served)) throw new NotYet(`GET /apis/${groupVersion} gave no list`);
  return served.some(({ name }) => name === resource) ? api.list(`/apis/${groupVersion}/${resource}`) : [];
}
