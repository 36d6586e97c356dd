import { isIPv4, isIPv6 } from "node:net";
import { FROM_CODE } from "../runtime/spec/from-code";
import { InputError } from "../runtime/support/errors";
import { canonicalHost, isHost, joinHostPort, splitHostPort } from "../runtime/support/hosts";
import { minorOf, parseVersion, withV } from "../runtime/support/versions";
import { NEWEST_CONTRACT, NEWEST_TALOS, releaseOf, SUPPORT_MATRIX } from "../runtime/talos/support-matrix";
import type { Platform } from "./answers";
import { ciliumFor, NEWEST_KUBERNETES_OF_CILIUM } from "./cilium";
import { render } from "./templates";

/** Each choice of CNI, with the hint that the question shows. */
export const CNIS: Record<string, string> = {
  flannel: "built into Talos",
  cilium: "installed with your helm, in the place of kube-proxy too",
  none: "install your own",
};

export interface NewNode {
  readonly name: string;
  readonly address?: string;
}

export type NewDisk = string | { readonly serial: string };

/** What goes into a new cluster.yaml. */
export interface NewCluster {
  readonly name: string;
  readonly endpoint?: string;
  readonly vip?: string;
  readonly vipLink?: string;
  readonly controlPlanes?: readonly NewNode[];
  readonly workers?: readonly NewNode[];
  /** By node, with the cluster's own under the empty name. */
  readonly disks?: ReadonlyMap<string, NewDisk>;
  readonly imagePlatform?: string;
  readonly talosVersion?: string;
  readonly kubernetesVersion?: string;
  readonly contract?: string;
  readonly cni?: string;
  /** Gives pods and services both an IPv4 and an IPv6 address. */
  readonly dualStack?: boolean;
}

export interface SpecContext {
  readonly platform: Platform;
  /** The version of the talosctl on PATH. */
  readonly talosctl?: string;
  /** Set for the spec of a further stack. */
  readonly stack?: string;
}

export const SCHEMA_FILE = "sdks/cluster.schema.json";
export const SCHEMA_COMMENT = `# yaml-language-server: $schema=${SCHEMA_FILE}`;

const IMAGE_PLATFORMS: Partial<Record<Platform, string>> = { hcloud: "hcloud", proxmox: "nocloud" };
/** Reserved for documentation, so nothing answers there. */
const EXAMPLE_NETWORK = "192.0.2";

export function hasExampleAddresses(specText: string): boolean {
  return specText.includes(`address: ${EXAMPLE_NETWORK}.`);
}

/** The text of a commented cluster.yaml. Without nodes it describes an example cluster. */
export function newSpecText(given: NewCluster, { platform, talosctl, stack }: SpecContext): string {
  const isExample = !given.controlPlanes?.length && !given.workers?.length;
  const cluster = isExample ? withExampleNodes(given, platform) : given;
  const { controlPlanes = [], workers = [], vip } = cluster;
  const talosVersion = withV(cluster.talosVersion ?? (talosctl && releaseOf(talosctl) ? talosctl : NEWEST_TALOS));
  if (parseVersion(talosVersion)?.patch === undefined) {
    throw new InputError(
      `--talos-version ${JSON.stringify(cluster.talosVersion)} is not a full release, such as ${NEWEST_TALOS}.`,
    );
  }
  const release = releaseOf(talosVersion) ?? SUPPORT_MATRIX.at(-1)!;
  // A contract is never lowered later, and talosctl cannot render one that is newer than itself.
  const contract = Math.min(minorOf(talosVersion), talosctl ? minorOf(talosctl) : release.talos, NEWEST_CONTRACT);
  const nodes = [
    ...controlPlanes.map((node) => ({ ...node, address: node.address ?? FROM_CODE, role: "controlplane" })),
    ...workers.map((node) => ({ ...node, address: node.address ?? FROM_CODE, role: "worker" })),
  ];
  const hasCilium = cluster.cni?.trim().toLowerCase() === "cilium";
  const isTooNew = hasCilium && minorOf(release.defaultKubernetes) > minorOf(NEWEST_KUBERNETES_OF_CILIUM);
  const usualKubernetes = isTooNew ? NEWEST_KUBERNETES_OF_CILIUM : release.defaultKubernetes;
  const kubernetesVersion = withV(cluster.kubernetesVersion ?? usualKubernetes);
  const hasOnlyIpv6Nodes = nodes.every(({ address }) => isIPv6(canonicalHost(address)));
  return render("stack/cluster.yaml", {
    schemaComment: SCHEMA_COMMENT,
    stack,
    isExample: isExample && platform !== "hcloud",
    platform,
    imagePlatform: cluster.imagePlatform?.trim() ?? IMAGE_PLATFORMS[platform],
    name: cluster.name,
    endpoint: endpointOf(cluster) ?? (vip ? undefined : FROM_CODE),
    vip: vip && { address: vip.trim(), link: cluster.vipLink?.trim() ?? "eth0" },
    talosVersion,
    kubernetesVersion,
    contract: cluster.contract ?? `v1.${contract}`,
    cni: cluster.cni ?? "flannel",
    cilium: hasCilium && ciliumFor(parseVersion(kubernetesVersion) ? kubernetesVersion : usualKubernetes),
    hasReleases: hasCilium || platform === "hcloud",
    // A guess, which the closing text asks to check.
    gateway: isIPv4(nodes[0]!.address) && nodes[0]!.address.replace(/\d+$/, "1"),
    isSingleNode: nodes.length === 1,
    cniChoices: Object.keys(CNIS).join(" | "),
    isIpv6Only: hasOnlyIpv6Nodes && !cluster.dualStack,
    subnets: subnetsOf(hasOnlyIpv6Nodes, cluster.dualStack),
    hasNoWorkers: workers.length === 0,
    ...withDisks(nodes, cluster.disks),
  });
}

/** The family of the nodes' addresses comes first. Undefined for the defaults. */
function subnetsOf(hasOnlyIpv6Nodes: boolean, dualStack = false) {
  const ipv4 = { pods: "10.244.0.0/16", services: "10.96.0.0/12" };
  const ipv6 = { pods: "fd00:10:244::/56", services: "fd00:10:96::/112" };
  if (!hasOnlyIpv6Nodes && !dualStack) return undefined;
  const families = (hasOnlyIpv6Nodes ? [ipv6, ipv4] : [ipv4, ipv6]).slice(0, dualStack ? 2 : 1);
  return { pods: families.map(({ pods }) => pods), services: families.map(({ services }) => services) };
}

/** A path that every node was given is written once. */
function withDisks<Node extends NewNode>(nodes: readonly Node[], disks: NewCluster["disks"] = new Map()) {
  const own = nodes.map(({ name }) => disks.get(name));
  const shared = disks.get("") ?? (own.every((disk) => disk === own[0]) ? own[0] : undefined) ?? "/dev/sda";
  const entryOf = (disk: NewDisk) => (typeof disk === "string" ? { path: disk, serial: "" } : { path: "", ...disk });
  return {
    installDisk: entryOf(shared),
    nodes: nodes.map((node, index) => ({ ...node, disk: own[index] && own[index] !== shared && entryOf(own[index]) })),
  };
}

function withExampleNodes(cluster: NewCluster, platform: Platform): NewCluster {
  const nodes = (prefix: string, count: number, first: number) =>
    Array.from({ length: count }, (_, index) => ({
      name: `${prefix}-${index + 1}`,
      address: platform === "hcloud" ? undefined : `${EXAMPLE_NETWORK}.${first + index}`,
    }));
  const vip = cluster.vip ?? (cluster.endpoint || platform === "hcloud" ? undefined : `${EXAMPLE_NETWORK}.10`);
  return { ...cluster, vip, controlPlanes: nodes("cp", 3, 11), workers: nodes("w", 2, 21) };
}

/** A bare host is completed to a URL. With no VIP either, the API is reached on the first control plane. */
function endpointOf({ endpoint, vip, controlPlanes }: NewCluster): string | undefined {
  const text = endpoint?.trim() || (vip ? undefined : controlPlanes?.[0]?.address);
  if (text === undefined) return undefined;
  const { host, port = 6443 } = splitHostPort(text);
  return isHost(host) ? `https://${joinHostPort(host, port)}` : text;
}
