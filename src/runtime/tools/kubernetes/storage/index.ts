import type { KubernetesApi } from "../api";
import { servedGroups } from "../discovery";
import { readySince } from "../nodes";
import type { KubernetesNode } from "../nodes";
import { ceph } from "./ceph";
import { cloudNativePg } from "./cloudnative-pg";
import { longhorn } from "./longhorn";
import type { Holding, StorageReader, StorageSystem } from "./system";

async function askEach<T>(api: KubernetesApi, ask: (system: StorageSystem, reader: StorageReader) => Promise<T[]>) {
  const groups = await servedGroups(api);
  const answers = [longhorn, ceph, cloudNativePg].flatMap((system) => {
    const version = groups.get(system.group);
    const list = <Item>(plural: string) => api.list<Item>(`/apis/${system.group}/${version}/${plural}`);
    return version ? ask(system, { api, list }) : [];
  });
  return (await Promise.all(answers)).flat();
}

/** What has fewer copies than it should, in any storage system that the cluster runs. */
export function storageShortfalls(api: KubernetesApi, nodes: readonly KubernetesNode[]): Promise<string[]> {
  const lastReturn = Math.max(0, ...nodes.map((node) => readySince(node) || 0));
  return askEach(api, (system, reader) => system.shortfalls(reader, lastReturn));
}

export function replicatedHoldings(api: KubernetesApi): Promise<Holding[]> {
  return askEach(api, (system, reader) => system.holdings(reader));
}
