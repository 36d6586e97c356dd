// From 1.13, Talos lists the objects that its bootstrap manifests have ever made in a ConfigMap, and prunes by it.
import { NotYet } from "../../support/wait";
import type { KubernetesApi } from "./api";

const INVENTORY = "/api/v1/namespaces/kube-system/configmaps/talos-bootstrap-manifests-inventory";

export interface InventoryEntry {
  readonly key: string;
  /** Empty for the core group. */
  readonly group: string;
  readonly kind: string;
  /** Empty for an object that has none. */
  readonly namespace: string;
  readonly name: string;
}

export interface ManifestObject {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata?: {
    readonly name?: string;
    readonly namespace?: string;
    readonly managedFields?: readonly { readonly manager?: string }[];
  };
  readonly [field: string]: unknown;
}

export function entryOf({ apiVersion = "", kind = "", metadata = {} }: ManifestObject): Omit<InventoryEntry, "key"> {
  const { namespace = "", name = "" } = metadata;
  return { group: apiVersion.replace(/\/?[^/]*$/, ""), kind, namespace, name };
}

export async function readInventory(api: KubernetesApi): Promise<InventoryEntry[]> {
  const inventory = await api.send<{ data?: Record<string, string> }>("GET", INVENTORY);
  return Object.keys(inventory?.data ?? {}).flatMap((key) => {
    // A colon in the name of a role is written as two underscores.
    const [, namespace = "", name, group = "", kind] = /^([^_]*)_(.+)_([^_]*)_([^_]+)$/.exec(key) ?? [];
    return name && kind ? { key, group, kind, namespace, name: name.replaceAll("__", ":") } : [];
  });
}

export async function dropFromInventory(api: KubernetesApi, { key }: InventoryEntry): Promise<void> {
  await api.send("PATCH", INVENTORY, { data: { [key]: null } });
}

interface Discovery {
  readonly groups?: readonly { name: string; versions: readonly { groupVersion: string }[] }[];
  readonly resources?: readonly { name: string; kind: string; namespaced: boolean }[];
}

/** The object and its path in the API. Undefined when it does not exist, or its kind is no longer served. */
export async function findObject(api: KubernetesApi, entry: Omit<InventoryEntry, "key">) {
  const { group, kind, namespace, name } = entry;
  const groups = group === "" ? [] : (await api.send<Discovery>("GET", "/apis"))?.groups;
  if (!groups) throw new NotYet("GET /apis gave no groups");
  const versions = groups.find((candidate) => candidate.name === group)?.versions ?? [];
  for (const base of group === "" ? ["/api/v1"] : versions.map(({ groupVersion }) => `/apis/${groupVersion}`)) {
    const { resources = [] } = (await api.send<Discovery>("GET", base)) ?? {};
    const resource = resources.find((candidate) => candidate.kind === kind && !candidate.name.includes("/"));
    if (!resource) continue;
    const scope = resource.namespaced ? `/namespaces/${namespace || "default"}` : "";
    const path = `${base}${scope}/${resource.name}/${encodeURIComponent(name)}`;
    const object = await api.send<ManifestObject>("GET", path);
    return object && { path, object };
  }
  return undefined;
}
