import { NotYet } from "../../support/wait";
import type { KubernetesApi } from "./api";

interface Group {
  readonly name: string;
  readonly preferredVersion: { readonly version: string };
}

/** The API groups that the cluster has, each with its preferred version. A 404 for a group could come from a proxy. */
export async function servedGroups(api: KubernetesApi): Promise<Map<string, string>> {
  const groups = (await api.send<{ groups?: Group[] }>("GET", "/apis"))?.groups;
  if (!Array.isArray(groups)) throw new NotYet("GET /apis gave no list");
  return new Map(groups.map(({ name, preferredVersion }) => [name, preferredVersion.version]));
}
