// Written out, not inferred from the schema: these declarations must load in old compilers, and zod's do not.
import type { Input } from "@pulumi/pulumi";

/** A Talos patch: YAML or JSON text, or one document as data. If it is a secret Output, all its values are masked. */
export type PatchInput = Input<string | object>;

/** Variables for `.yaml.tpl` patches: a mapping, which may hold Outputs, or a list in which the last wins. */
export type VarsInput = PatchInput | PatchInput[];

/** Exactly one disk of the machine must match. In the first three, `*` stands for any text. */
export interface DiskSelectorSpec {
  model?: string;
  serial?: string;
  wwid?: string;
  transport?: string;
  /** Such as `500GB`. */
  minSize?: string;
  maxSize?: string;
}

export interface ImageSpec {
  extensions?: string[];
  kernelArgs?: string[];
  platform?: string;
  secureBoot?: boolean;
  factory?: string;
  overlay?: { name: string; image: string; options?: Record<string, unknown> };
  meta?: { key: number; value: string }[];
  bootloader?: string;
  wellKnownCertificates?: boolean;
  keepExtensionOrder?: boolean;
}

export interface ProxmoxSpec {
  hosts?: string[];
  gateway?: string;
  prefixLength?: number;
  bridge?: string;
  vlan?: number;
  datastore?: string;
  cores?: number;
  memoryMb?: number;
  diskGb?: number;
  dataDisks?: { sizeGb: number; datastore?: string }[];
}

export interface HcloudSpec {
  snapshot?: string;
  serverType?: string;
  location?: string;
  placementGroup?: string;
}

/** What a node can have of its own, or take from its pool. */
export interface NodeSettingsSpec {
  /** Keeps the node, and never contacts it. */
  skip?: boolean;
  talosVersion?: string;
  installDisk?: Input<string> | DiskSelectorSpec;
  /** Its lists add to the cluster's. */
  image?: ImageSpec;
  installerImage?: Input<string>;
  vipLink?: string;
  vars?: VarsInput;
  labels?: Record<string, Input<string>>;
  /** As `VALUE:EFFECT`. */
  taints?: Record<string, string>;
  patches?: PatchInput[];
  onRemove?: "keep" | "reset" | "delete";
  proxmox?: ProxmoxSpec;
  hcloud?: HcloudSpec;
}

export interface PoolSpec extends NodeSettingsSpec {
  role?: "controlplane" | "worker";
  batchSize?: number;
}

export interface NodeSpec extends NodeSettingsSpec {
  role: "controlplane" | "worker";
  pool?: string;
  /** The node's own IP address or DNS name. */
  address: Input<string>;
  /** Where the machine answers before it has a config. */
  maintenanceAddress?: Input<string>;
  /** What to dial instead: the node's public address, or a control plane that forwards. */
  endpoint?: Input<string>;
  /** Names the hardware behind the address. A new value says that the machine was replaced. */
  machine?: Input<string | number>;
  hostname?: string;
  /** The certificate fingerprint on the node's console in maintenance mode. */
  fingerprint?: Input<string>;
}

export interface ProbeSpec {
  /** As `NAMESPACE/NAME`. */
  deployment?: string;
  daemonSet?: string;
  url?: Input<string>;
  status?: number;
}

export interface ReleaseSpec {
  /** A name in `repository`, an `oci://` reference, a path that starts with `./`, or `bundle:NAME`. */
  chart: string;
  repository?: string;
  version?: string;
  name?: string;
  namespace?: string;
  namespaceLabels?: Record<string, string>;
  /** YAML text or data, which may hold Outputs and secrets. In a list, the last wins. */
  values?: PatchInput | PatchInput[];
  probes?: (ProbeSpec & { url?: string })[];
  timeout?: string;
  plainHttp?: boolean;
  images?: string[];
  apiVersions?: string[];
  /** `once` installs it if it is absent, and then leaves it alone. */
  mode?: "always" | "once";
  /** `keep` leaves a failed install or upgrade as it is, for a chart that cannot go back. */
  onFailure?: "undo" | "keep";
  onRemove?: "keep" | "uninstall";
}

export interface AirgapSpec {
  /** The bundle's path from the project's folder. */
  bundle: string;
  sha256?: string;
  /** The URL at which the nodes reach `talos-stack bundle serve`. */
  registry: string;
  registryCa?: string;
  checkRegistry?: boolean;
  timeServers: string[];
  platforms?: string[];
  images?: string[];
  binaries?: string[];
}

/** The keys of cluster.yaml. Its JSON Schema describes each one and gives its default. */
export interface ClusterSpec {
  version: number;
  name: string;
  endpoint?: Input<string>;
  vip?: { address: Input<string>; link: string };
  talosVersion: string;
  kubernetesVersion: string;
  contract: string;
  podSubnets?: string[];
  serviceSubnets?: string[];
  extraSANs?: Input<string>[];
  cni?: "flannel" | "cilium" | "none";
  allowSchedulingOnControlPlanes?: boolean;
  installDisk?: string | DiskSelectorSpec;
  installerImage?: Input<string>;
  image?: ImageSpec;
  protect?: boolean;
  onRemove?: "keep" | "reset" | "delete";
  proxmox?: ProxmoxSpec;
  hcloud?: HcloudSpec;
  rollout?: {
    workerBatchSize?: number;
    soak?: string;
    reboot?: "drain" | "stage" | "refuse";
    allowQuorumLoss?: boolean;
    ignoreBudgets?: string[];
    maxRemovals?: number;
  };
  /** Phrases that each let one refused act through. A refusal prints its phrase. */
  confirm?: string[];
  timeouts?: { node?: string; health?: string; drain?: string; upgrade?: string };
  probes?: ProbeSpec[];
  releases?: ReleaseSpec[];
  airgap?: AirgapSpec;
  patches?: { all?: PatchInput[]; controlplane?: PatchInput[]; worker?: PatchInput[] };
  vars?: VarsInput;
  pools?: Record<string, PoolSpec>;
  nodes: Record<string, NodeSpec>;
}

/** A spec from a file. Its patch lists are always there, so that code can add to them. */
export interface LoadedClusterSpec extends ClusterSpec {
  patches: { all: PatchInput[]; controlplane: PatchInput[]; worker: PatchInput[] };
  vars?: PatchInput[];
  pools?: Record<string, PoolSpec & { patches: PatchInput[]; vars?: PatchInput[] }>;
  nodes: Record<string, NodeSpec & { patches: PatchInput[]; vars?: PatchInput[] }>;
}
