import type { Spec } from "../../spec/schema";
import type { DiskTraits } from "../../talos/disks";
import type { NodeRoute, Role } from "../../talos/node";
import type { KeyPair } from "../../talos/pki/certificate";
import type { SecretsBundle } from "../../talos/pki/secrets-bundle";
import type { RolloutRules } from "../../talos/rollout-rules";
import type { ConfigSettings } from "../../tools/talosctl/configs";
import type { Request } from "../request";

/** What the spec says of every rollout. */
export interface ClusterGates extends RolloutRules {
  readonly timeouts: Spec["timeouts"];
  readonly probes?: Spec["probes"];
  readonly allowQuorumLoss?: boolean;
  readonly soak?: string;
}

/** What a pool adds to those. */
export type PoolGates = Pick<ClusterGates, "probes" | "soak">;

/** What every request of a `TalosCluster` that reaches nodes holds. */
export interface ClusterRequest extends Request, ClusterGates {
  readonly clusterId: string;
  /** The Talos CA. Each run issues itself a certificate, so no stored request ever expires. */
  readonly ca: KeyPair;
}

export interface SecretsRequest extends Request {
  readonly operation: "secrets";
  readonly contract: string;
}

export interface RenderRequest extends Request {
  readonly operation: "render";
  readonly bundle: SecretsBundle;
  readonly settings: ConfigSettings;
}

/** The stdin of a `TalosCluster` node's Command. */
export interface NodeRequest extends ClusterRequest {
  readonly operation: "node";
  readonly route: NodeRoute;
  readonly role: Role;
  readonly hostname: string;
  readonly machine?: string;
  readonly fingerprint?: string;
  readonly maintenanceAddress?: string;
  readonly pool?: string;
  readonly poolGates?: PoolGates;
  /** It is skipped, and has never had a config. */
  readonly reserved?: boolean;
  /** The addresses of the control planes that are skipped. */
  readonly skipped?: readonly string[];
  /** Only for an installDisk that is no path. */
  readonly diskTraits?: DiskTraits;
  /** The role's rendered config, and what turns it into this node's. */
  readonly base: string;
  readonly patches: readonly {
    readonly text: string;
    readonly secret?: boolean;
    readonly code?: boolean;
    /** The key of a large one, which is stored in place of its text. `withPatchTexts` fills that in. */
    readonly shared?: string;
  }[];
  readonly digest: string;
  readonly attempt: number;
  readonly talosVersion: string;
  readonly reboot: Spec["rollout"]["reboot"];
  readonly onRemove: Spec["onRemove"];
  /** Only the phrases that its apply asks for, so that any other shows no diff here. */
  readonly confirm?: readonly string[];
}

/** An ignored input, so that other nodes show no diff. Only a create gets its current value. */
export const NODE_CONTEXT_VARIABLE = "TALOS_STACK_NODE_CONTEXT";

export interface NodeContext {
  /** The cluster has no bootstrap yet. It spares each node of a first up an export of the state. */
  readonly founding: boolean;
  /** The control planes in the spec. */
  readonly controlPlanes: readonly NodeRoute[];
  /** The entries of the machines that this update moves to new addresses. */
  readonly moves?: readonly (NodeRoute & { readonly nonce: string })[];
}

export interface UpgradeRequest extends ClusterRequest {
  readonly operation: "upgrade";
  readonly talosVersion: string;
  readonly kubernetesVersion: string;
  readonly contract: string;
  readonly workerBatchSize: number;
  /** What the factory must know before it can serve `image`. */
  readonly schematic?: { readonly factory: string; readonly text: string; readonly image: string };
  /** The same for the images of pools and nodes. */
  readonly moreSchematics?: readonly NonNullable<UpgradeRequest["schematic"]>[];
  /** The versions that `confirm` lets nodes go back to. */
  readonly downgrades?: readonly string[];
  /** What the new configs are made from, when the update also edits a running node's. Each patch stands once. */
  readonly edits?: Pick<RenderRequest, "bundle" | "settings"> &
    Pick<NodeRequest, "reboot"> & { readonly patches: NodeRequest["patches"] };
  readonly nodes: readonly {
    route: NodeRoute;
    role: Role;
    machine?: string;
    image: string;
    /** Places in `edits.patches`. */
    patches?: readonly number[];
    poolGates?: PoolGates;
    /** Only where it is not the cluster's. */
    talosVersion?: string;
    pool?: string;
    batchSize?: number;
    /** Where it answers until this update has moved it. */
    movesFrom?: NodeRoute;
  }[];
}

export interface BootstrapRequest extends ClusterRequest {
  readonly operation: "bootstrap";
  readonly controlPlanes: readonly NodeRoute[];
  readonly workers: readonly NodeRoute[];
  readonly endpoint: string;
  readonly kubernetesCa: KeyPair;
  readonly talosVersion: string;
  /** By name, for the nodes that have a version of their own. */
  readonly ownVersions?: Readonly<Record<string, string>>;
}
