import { isDeepStrictEqual } from "node:util";
import { Document, isMap, isScalar } from "yaml";
import type * as z from "zod";
import * as field from "../runtime/spec/fields";
import { type Spec, SPEC_VERSION, specSchema } from "../runtime/spec/schema";
import { AUTO_HOSTNAME } from "../runtime/talos/node";
import { InputError } from "../runtime/support/errors";
import { isRecord, stableJson } from "../runtime/support/json";
import { compareVersions } from "../runtime/support/versions";
import { cniOf, CONTROL_PLANE_ROLE, schedulesOnControlPlane } from "../runtime/talos/components";
import type { MachineConfig } from "../runtime/talos/machine-config";
import { diskOf } from "./derive-disk";
import { deriveImages } from "./derive-images";
import { derivePools } from "./derive-pools";
import type { Gates } from "./inheritance";
import type { LiveNode } from "./live-node";

/** A node, with the installer that it runs. */
export type AdoptedNode = Omit<LiveNode, "client"> & {
  readonly address: string;
  readonly endpoint?: string;
  readonly installer: string;
  /** The Image Factory that the old tool had registered its schematic with. */
  readonly factory?: string;
  readonly onRemove?: Spec["onRemove"];
  /** Its config without what the kept patches give, which the spec's lists and mappings must not give again. */
  readonly unkept?: MachineConfig;
};

export interface SpecExtras {
  readonly gates?: Gates;
  /** Such a value is left to the patches, which can be encrypted. */
  readonly wasSecret?: (value: unknown) => boolean;
}

const GENERATED_LABELS = [CONTROL_PLANE_ROLE, "node.kubernetes.io/exclude-from-external-load-balancers"];

const COMMENTS: Record<string, string> = {
  endpoint: "Where clients reach the Kubernetes API.",
  talosVersion: "Raise a version and run an up to upgrade, one node after another.",
  contract: "The layout of the machine configs, which the patches are written for. Upgrades leave it as it is.",
  installDisk: "Talos wipes this disk when it installs a new node.",
  onRemove: "What happens to a machine whose node is taken out of this file, as it was set before. reset erases it.",
  rollout:
    "An up that would remove more nodes is refused. It stands above nodes, so that a file that is cut short keeps it.",
  pools: "What several workers share. A rollout takes one pool after another.",
  nodes: "All else that the nodes' configs held is in patches/.",
};

/**
 * A cluster.yaml that says as much of the live configs as its keys can. It need not be exact, since the patches
 * are whatever is left; so a value that the spec would refuse or respell is simply left to them.
 */
export function deriveSpecText(nodes: readonly AdoptedNode[], contract: number, extras: SpecExtras = {}): string {
  const { wasSecret = () => false } = extras;
  const unkept = nodes.map((node) => ({ ...node, config: node.unkept ?? node.config }));
  const ifPlain = <T>(value: T) => (wasSecret(value) ? undefined : value);
  const plain = (map: Record<string, unknown>) => Object.fromEntries(Object.entries(map).filter(ifPlain));
  const onRemove = nodes.every((node) => node.onRemove === nodes[0]!.onRemove) ? nodes[0]!.onRemove : undefined;
  const first = nodes[0]!;
  const { config } = first;
  const images = deriveImages(nodes);
  const disks = nodes.map((node) => ifPlain(diskOf(node.config)));
  const installDisk = sharedDisk(disks);
  const entries = nodes.map((node, index) => {
    const keys = {
      role: node.role,
      address: node.address,
      endpoint: node.endpoint,
      hostname: hostnameOf(node),
      installDisk: isDeepStrictEqual(disks[index], installDisk) ? undefined : disks[index],
      ...images.own(node.installer),
      labels: ifAny(plain(labelsOf(unkept[index]!.config))),
      taints: ifAny(plain(taintsOf(unkept[index]!, contract))),
      onRemove: onRemove ? undefined : node.onRemove,
    };
    return [node.name, keys] as const;
  });
  const subnets = (key: "podSubnets" | "serviceSubnets") => ifPlain(accepted(specSchema.shape[key], config.get(key)));
  const name = config.textOf("clusterName") ?? "";
  const endpoint = new URL(config.textOf("endpoint")!);

  const document = new Document(
    {
      version: SPEC_VERSION,
      name:
        name
          .replace(/[^\w.-]+/g, "-")
          .slice(0, 63)
          .replace(/^[\W_]+|[\W_]+$/g, "") || "talos",
      endpoint: `https://${endpoint.hostname}:${endpoint.port || 443}`,
      vip: ifPlain(vipOf(unkept, contract)),
      talosVersion: sharedVersion("Talos", nodes, (node) => [node.version]),
      kubernetesVersion: sharedVersion("Kubernetes", nodes, (node) => Object.values(node.config.kubernetesVersions)),
      contract: `v1.${contract}`,
      cni: cniOf(config) === "flannel" ? "flannel" : "none",
      podSubnets: subnets("podSubnets"),
      serviceSubnets: subnets("serviceSubnets"),
      extraSANs: ifAny(sharedSans(unkept).filter((name) => !wasSecret(name))),
      allowSchedulingOnControlPlanes: schedulesOnControlPlane(config) || undefined,
      installDisk,
      ...images.cluster,
      onRemove,
      ...extras.gates,
      rollout: { maxRemovals: 1, ...extras.gates?.rollout },
      ...derivePools(new Map(entries)),
    },
    { aliasDuplicateObjects: false },
  );
  for (const { key } of isMap(document.contents) ? document.contents.items : []) {
    const comment = isScalar(key) && COMMENTS[String(key.value)];
    if (comment) Object.assign(key, { commentBefore: ` ${comment}`, spaceBefore: key.value !== "contract" });
  }
  return document.toString({ lineWidth: 0 });
}

const ifAny = <T extends object>(value: T) => (Object.keys(value).length > 0 ? value : undefined);

function accepted<T>(schema: z.ZodType<T>, value: unknown): T | undefined {
  const { data } = schema.safeParse(value);
  return value !== undefined && stableJson(data) === stableJson(value) ? data : undefined;
}

/** The commonest. A serial number that one node of several has would fit no node that is added later. */
function sharedDisk(disks: readonly ReturnType<typeof diskOf>[]) {
  const count = (disk: unknown) => disks.filter((other) => isDeepStrictEqual(other, disk)).length;
  const isGeneral = (disk: (typeof disks)[number]) =>
    disk && (typeof disk === "string" || !(disk.serial ?? disk.wwid) || count(disk) > 1);
  return disks.filter(isGeneral).sort((a, b) => count(b) - count(a))[0];
}

function sharedVersion(what: string, nodes: readonly AdoptedNode[], versionsOf: (node: AdoptedNode) => string[]) {
  const versions = [...new Set(nodes.flatMap(versionsOf))].sort(compareVersions);
  if (versions.length === 1) return versions[0]!;
  if (versions.length === 0) {
    throw new InputError(
      "No config names a Kubernetes image, so the version follows Talos's default. " +
        "Run talosctl upgrade-k8s --to VERSION with the version that the cluster runs, which writes them in.",
    );
  }
  const holders = (version: string) => nodes.filter((node) => versionsOf(node).includes(version));
  const lines = versions.map(
    (version) =>
      `  ${version}: ${holders(version)
        .map(({ name }) => name)
        .join(", ")}`,
  );
  throw new InputError(
    [
      `The cluster runs more than one ${what} version, and a spec names one, so the first up would have to change nodes:`,
      ...lines,
      `Finish the upgrade with talosctl ${what === "Talos" ? "upgrade" : "upgrade-k8s"}, and run this again.`,
    ].join("\n"),
  );
}

function hostnameOf({ config, name }: AdoptedNode): string | undefined {
  const hostname = accepted(field.dnsName, config.textOf("hostname"));
  return hostname === name ? undefined : (hostname ?? AUTO_HOSTNAME);
}

/** Only in the form that the spec's own key generates, and on every control plane. */
function vipOf(nodes: readonly AdoptedNode[], contract: number) {
  const vips = nodes
    .filter(({ role }) => role === "controlplane")
    .map(({ config }) => {
      const document = config.documentsOf("vips").find(([, { kind }]) => kind === "Layer2VIPConfig")?.[1];
      if (contract >= 12) return isRecord(document) ? { address: document.name, link: document.link } : undefined;
      const [link] = config.list("links");
      // For a VLAN, what the key generates depends on the patches.
      if (!isRecord(link) || !isRecord(link.vip) || /\.\d+$/.test(String(link.interface))) return undefined;
      const plain = { interface: link.interface, dhcp: true, vip: { ip: link.vip.ip } };
      return stableJson(link) === stableJson(plain) ? { address: link.vip.ip, link: link.interface } : undefined;
    });
  const isShared = vips.every((vip) => stableJson(vip) === stableJson(vips[0]));
  return isShared ? accepted(specSchema.shape.vip, vips[0]) : undefined;
}

/** The spec's key feeds both certificates on every node. */
function sharedSans(nodes: readonly AdoptedNode[]): string[] {
  const lists = nodes.flatMap(({ config, role }) => [
    config.list("machineSans"),
    ...(role === "worker" ? [] : [config.list("apiServerSans")]),
  ]);
  const shared = [...new Set(lists[0])].filter((san) => lists.every((list) => list.includes(san)));
  return shared.flatMap((san) => accepted(field.san, san) ?? []);
}

function labelsOf(config: MachineConfig): Record<string, unknown> {
  const labels = config.get("nodeLabels");
  return acceptedEntries(labels, field.labelValue, config.role === "controlplane" ? GENERATED_LABELS : []);
}

function taintsOf({ config, role }: AdoptedNode, contract: number): Record<string, unknown> {
  // Before 1.14 the spec's key also has a worker register with its taints.
  if (role === "worker" && contract < 14 && !config.get("registrationTaints")) return {};
  const taints = config.get("nodeTaints");
  return acceptedEntries(taints, field.taintValue, [CONTROL_PLANE_ROLE]);
}

function acceptedEntries(map: unknown, schema: z.ZodType, generated: readonly string[]): Record<string, unknown> {
  const entries = Object.entries(isRecord(map) ? map : {}).filter(
    ([key, value]) =>
      !generated.includes(key) && accepted(field.kubernetesKey, key) && accepted(schema, value) !== undefined,
  );
  return Object.fromEntries(entries);
}
