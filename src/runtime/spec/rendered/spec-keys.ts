// Holds a rendered config against each key of the spec.
import { mapOf, recordsOf, stableJson, textsOf } from "../../support/json";
import { cniOf, CONTROL_PLANE_ROLE, schedulesOnControlPlane, usesDiscovery } from "../../talos/components";
import { pathInExpression, selectsBy } from "../../talos/disk-traits";
import { diskLabel } from "../../talos/disks";
import { vipsOf } from "../../talos/links";
import type { MachineConfig } from "../../talos/machine-config";
import { AUTO_HOSTNAME } from "../../talos/node";
import { placesOf, placesOfKey } from "../../talos/setting-places";
import type { SettingName } from "../../talos/setting-table";
import type { NodePlan } from "../node-plan";
import { valueFor } from "./finding";
import type { ConfigFinding, Rendering } from "./finding";

/** What a key of the spec decides, and where each contract keeps it. */
interface SpecKey {
  readonly key: string;
  readonly paths: ConfigFinding["paths"];
  readonly read: (config: MachineConfig) => unknown;
  /** For a key of a node. */
  readonly own?: (node: NodePlan) => string | undefined;
}

const SELECTED = "a disk that a selector picks";

const plain = (key: string, setting: SettingName): SpecKey => ({
  key,
  paths: placesOf(setting),
  read: (config) => config.get(setting),
});

export function* overriddenKeys(rendering: Rendering): Iterable<ConfigFinding> {
  for (const { key, paths, read, own } of keysOf(rendering)) {
    const [before, patched] = [rendering.unpatched, rendering.config].map((config) => shown(read(config)));
    if (before === patched) continue;
    for (const node of rendering.members) {
      const after = patched && valueFor(rendering, node, patched);
      const wanted = own ? shown(own(node)) : before;
      // /dev/sda may be no more than the default.
      if (wanted === undefined || wanted === after || (after === SELECTED && wanted === "/dev/sda")) continue;
      const message = `${key} in the spec gives ${wanted}, but a patch ${after === undefined ? "removes it" : `makes it ${after}`}.`;
      const fix = `The patch wins. Take this out of the patch, and say what you want with ${key}.`;
      yield { paths, nodes: [node], message, fix };
    }
  }
}

function shown(value: unknown): string | undefined {
  if (value === undefined || value === null) return undefined;
  if (Array.isArray(value)) return value.length > 0 ? value.join(", ") : undefined;
  return typeof value === "string" && value !== "" ? value : stableJson(value);
}

function keysOf(rendering: Rendering): SpecKey[] {
  const { spec, node } = rendering;
  const disk = node.installDisk;
  const entries = (key: "labels" | "taints", setting: SettingName) =>
    Object.keys(node[key]).map((name): SpecKey => ({
      key: `${key}.${name}`,
      paths: placesOfKey(setting, name),
      read: (config) => config.map(setting)[name],
      own: (member) => member[key][name],
    }));
  const sans = (setting: SettingName): SpecKey => ({
    key: "extraSANs",
    paths: placesOf(setting),
    read: (config) => spec.extraSANs.filter((name) => config.texts(setting).includes(name)),
  });
  return [
    plain("name", "clusterName"),
    plain("endpoint", "endpoint"),
    plain("podSubnets", "podSubnets"),
    plain("serviceSubnets", "serviceSubnets"),
    {
      ...plain("hostname", "hostname"),
      own: ({ name, hostname }) => (spec.nodes[name]?.hostname === AUTO_HOSTNAME ? undefined : (hostname ?? name)),
    },
    {
      key: "installDisk",
      paths: placesOf("installDiskPath", "installDiskSelector", "installDiskExpression"),
      read: (config) => (typeof disk !== "string" && selectsBy(config, disk) ? diskLabel(disk) : diskOf(config)),
      own: ({ installDisk }) => diskLabel(installDisk),
    },
    ...entries("labels", "nodeLabels"),
    ...entries("taints", "nodeTaints"),
    sans("machineSans"),
    ...(node.role === "controlplane" ? [sans("apiServerSans"), ...controlPlaneKeys(rendering)] : []),
    ...(spec.airgap ? AIRGAP_KEYS : []),
  ];
}

function controlPlaneKeys({ spec: { vip, cni } }: Rendering): SpecKey[] {
  const settings: (SpecKey | false | undefined)[] = [
    vip && {
      key: "vip",
      paths: placesOf("vips"),
      read: (config) => vipInPlaceOf(config, vip.address),
    },
    {
      key: "cni",
      paths: placesOf("cni"),
      read: (config) => {
        const name = cniOf(config);
        // Without flannel, a custom CNI is one way to install your own.
        return name === "none" || (name === "custom" && cni === "none") ? (cni === "flannel" ? "none" : cni) : name;
      },
    },
    cni === "cilium" && {
      key: "cni",
      paths: placesOf("proxyEnabled"),
      read: (config) => (config.isOn("proxyEnabled") ? "cilium with kube-proxy" : "cilium without kube-proxy"),
    },
    {
      key: "allowSchedulingOnControlPlanes",
      paths: [...placesOf("schedulingOnControlPlanes"), ...placesOfKey("nodeTaints", CONTROL_PLANE_ROLE)],
      read: schedulesOnControlPlane,
    },
  ];
  return settings.filter((setting): setting is SpecKey => Boolean(setting));
}

const AIRGAP_KEYS: readonly SpecKey[] = [
  {
    key: "airgap.registry",
    paths: placesOf("registryMirrors"),
    read: (config) => {
      const mirror =
        config.documentsOf("registryMirrors").find(([, { name }]) => name === "*")?.[1] ??
        mapOf(config.map("registryMirrors")["*"]);
      const [first] = [...textsOf(mirror.endpoints), ...recordsOf(mirror.endpoints).map(({ url }) => String(url))];
      return first && `${first}${mirror.skipFallback === true ? " alone" : ", then the internet"}`;
    },
  },
  {
    key: "airgap.timeServers",
    paths: placesOf("time"),
    read: (config) => (config.isOn("timeSyncEnabled") ? config.get("timeServers") : "no time sync"),
  },
  {
    key: "airgap",
    paths: placesOf("discovery"),
    read: (config) => (usesDiscovery(config) ? "discovery on" : "discovery off"),
  },
];

/** Talos goes by a selector where there is both a selector and a disk. */
function diskOf(config: MachineConfig): string | undefined {
  if (config.get("installDiskSelector")) return SELECTED;
  const match = config.textOf("installDiskExpression");
  return match === undefined ? config.textOf("installDiskPath") : (pathInExpression(match) ?? SELECTED);
}

/** The spec's VIP with its link, or else whichever took its place. */
function vipInPlaceOf(config: MachineConfig, wanted: string): string[] {
  const all = vipsOf(config);
  const own = all.filter(({ address }) => address === wanted);
  return (own.length > 0 ? own : all).map(({ address, link }) => `${address} on ${link ?? "a selected link"}`);
}
