// These two come first, so that the state is exported while the SDK and the rest load.
/** @internal */
import "./support/compile-cache";
/** @internal */
import "./program/stack-export";

export type {
  AirgapSpec,
  ClusterSpec,
  LoadedClusterSpec,
  NodeSpec,
  PatchInput,
  ProbeSpec,
  ReleaseSpec,
} from "./program/cluster/cluster-spec";
export { diskImageOf, installerOf } from "./program/cluster/disk-image";
export type { DiskImage, DiskImageOptions } from "./program/cluster/disk-image";
export { loadClusterSpec } from "./program/cluster/load-cluster-spec";
export type { LoadClusterSpecOptions } from "./program/cluster/load-cluster-spec";
export { hcloudMachines, proxmoxMachines } from "./program/cluster/machines";
export type { NodeMachine } from "./program/cluster/machines";
export { TalosCluster } from "./program/cluster/talos-cluster";
export type { TalosClusterArgs } from "./program/cluster/talos-cluster";
export * as client from "./client";
export * as cluster from "./cluster";
export * as config from "./config";
export * as imagefactory from "./imagefactory";
export * as machine from "./machine";
export * from "./provider";
export * as types from "./types";
