// What `require("talos-stack")` loads: the exports of index.ts, each when it is first read. A program uses one API of two.
import "./support/compile-cache";
import "./program/stack-export";
import { createRequire } from "node:module";
import type * as index from "./index";

const load = createRequire(__filename) as (path: string) => Record<string, unknown>;
const parts: Record<keyof typeof index, () => unknown> = {
  TalosCluster: () => load("./program/cluster/talos-cluster").TalosCluster,
  loadClusterSpec: () => load("./program/cluster/load-cluster-spec").loadClusterSpec,
  diskImageOf: () => load("./program/cluster/disk-image").diskImageOf,
  Provider: () => load("./provider").Provider,
  client: () => load("./client"),
  cluster: () => load("./cluster"),
  config: () => load("./config"),
  imagefactory: () => load("./imagefactory"),
  machine: () => load("./machine"),
  types: () => load("./types"),
};

// An ES module can import only the names that Node finds written out.
export const { TalosCluster, loadClusterSpec, diskImageOf, Provider } = {} as Partial<typeof parts>;
export const { client, cluster, config, imagefactory, machine, types } = {} as Partial<typeof parts>;

for (const [name, get] of Object.entries(parts)) Object.defineProperty(exports, name, { enumerable: true, get });
