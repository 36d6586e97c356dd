import type { KubernetesApi } from "../api";

/** Some data, and the Nodes that have a copy of it. */
export interface Holding {
  /** Completes "The node holds ...". */
  readonly what: string;
  readonly nodes: readonly string[];
}

export interface StorageReader {
  readonly api: KubernetesApi;
  /** The system's own resources of one kind, in all namespaces. */
  readonly list: <T>(plural: string) => Promise<T[]>;
}

/** Something that keeps several copies of data on the cluster's nodes. It is there if its API group is. */
export interface StorageSystem {
  readonly group: string;
  /** What lacks redundancy now. `lastReturn` is when a Node last became Ready, by the cluster's clock. */
  shortfalls(reader: StorageReader, lastReturn: number): Promise<string[]>;
  holdings(reader: StorageReader): Promise<Holding[]>;
}
