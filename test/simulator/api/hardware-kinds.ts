import type { SimulatedNode } from "../node";
import { diskSpec } from "../disks";
import { SYSTEM_VOLUMES } from "../volumes";
import type { Item, ResourceKind } from "./resource-kinds";

function links({ links: physical, config }: SimulatedNode): Item[] {
  return [
    { id: "lo", spec: { type: "loopback", kind: "", operationalState: "unknown" } },
    ...physical.map(({ name, ...rest }, index) => ({
      id: name,
      spec: { type: "ether", kind: "", operationalState: "up", hardwareAddr: `52:54:00:12:34:5${index}`, ...rest },
    })),
    ...(config?.logicalLinks ?? []).map(({ name, kind }) => ({
      id: name,
      spec: { type: "ether", kind, operationalState: "up" },
    })),
  ];
}

function volumes(node: SimulatedNode): Item[] {
  // The shutdown has torn them down.
  if (node.hung) return [];
  const system = SYSTEM_VOLUMES.filter((id) => node.config || id === "STATE").map((id) => {
    const errorMessage = node.volumes.errors.get(id);
    const phase = errorMessage ? "failed" : node.config && !node.installProblem ? "ready" : "missing";
    const encryptionProvider = node.config && node.volumes.isEncrypted(id) ? "luks2" : undefined;
    return { id, spec: { phase, type: "partition", encryptionProvider, errorMessage } };
  });
  const user = (node.config?.documents ?? []).filter(({ kind }) => kind === "UserVolumeConfig");
  return [
    ...system,
    ...(node.config?.documents ?? [])
      .filter(
        ({ kind, name, provisioning }) => kind === "VolumeConfig" && provisioning && !SYSTEM_VOLUMES.includes(name),
      )
      .map(({ name }) => ({ id: name, spec: { phase: "ready", type: "partition" } })),
    ...user.map(({ name, provisioning }) => {
      // EPHEMERAL has grown over the rest of the system disk.
      const hasRoom = provisioning?.diskSelector?.match !== "system_disk";
      const spec = hasRoom ? { phase: "ready" } : { phase: "failed", errorMessage: "no disks matched for volume" };
      return { id: `u-${name}`, spec };
    }),
  ];
}

function unattendedInstall({ config, installProblem }: SimulatedNode): Item[] {
  if (!config?.document("UnattendedInstallConfig")) return [];
  return [{ id: "unattended-install", spec: { image: config.installImage, phase: "installed", ...installProblem } }];
}

function extensions({ schematic, simulator }: SimulatedNode): Item[] {
  if (!schematic) return [];
  const named = (simulator.schematics.get(schematic)?.extensions ?? []).map((name) => ({ name, version: "v1.0.0" }));
  return [...named, { name: "schematic", version: schematic }].map((metadata, index) => ({
    id: `${index}`,
    spec: { image: `${index}.sqsh`, metadata },
  }));
}

const single = (id: string, spec: (node: SimulatedNode) => object): ResourceKind => ({
  namespace: "runtime",
  items: (node) => [{ id, spec: spec(node) }],
});

/** What a machine is made of and how it booted. */
export const hardwareKinds: Record<string, ResourceKind> = {
  "Disks.block.talos.dev": {
    namespace: "runtime",
    since: 8,
    items: ({ disks, minor }) =>
      disks.map(({ symlinks, ...disk }) => ({
        id: disk.path.replace("/dev/", ""),
        spec: diskSpec({ ...disk, symlinks: minor >= 10 ? symlinks : undefined }),
      })),
  },
  "SystemDisks.block.talos.dev": {
    namespace: "runtime",
    since: 8,
    items: ({ installedDisk: disk }) =>
      disk ? [{ id: "system-disk", spec: { diskID: disk.path.replace("/dev/", ""), devPath: disk.path } }] : [],
  },
  "VolumeStatuses.block.talos.dev": { namespace: "runtime", since: 8, items: volumes },
  "UnattendedInstallStatuses.runtime.talos.dev": { namespace: "runtime", since: 14, items: unattendedInstall },
  "LinkStatuses.net.talos.dev": { namespace: "network", aliases: ["link", "links"], items: links },
  "ExtensionStatuses.runtime.talos.dev": { namespace: "runtime", aliases: ["extensions"], items: extensions },
  "SystemInformations.hardware.talos.dev": {
    namespace: "hardware",
    items: ({ identity: { uuid } }) =>
      uuid === null ? [] : [{ id: "systeminformation", spec: { manufacturer: "Simulated", uuid: uuid || undefined } }],
  },
  "PlatformMetadatas.talos.dev": single("platformmetadata", ({ platform }) => ({ platform })),
  "SecurityStates.talos.dev": single("securitystate", ({ options, bootLoader, minor }) => ({
    secureBoot: options.secureBoot ?? false,
    bootedWithUKI: (minor >= 10 && bootLoader === "systemd-boot") || undefined,
  })),
  "KernelCmdlines.runtime.talos.dev": {
    ...single("cmdline", ({ cmdline }) => ({ cmdline })),
    since: 11,
    aliases: ["cmdline"],
  },
};
