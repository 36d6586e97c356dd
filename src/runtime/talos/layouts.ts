// Whether two configs of different layouts say the same, as far as the table of settings can tell. Links, registries
// and the like are said too differently for that, and only the node can compare them.
import { hostOfUrl } from "../support/hosts";
import { isRecord, mapOf, recordsOf, stableJson } from "../support/json";
import { inlineManifestsOf } from "./bootstrap-manifests";
import { CLUSTER_KEYS } from "./cluster-keys";
import * as components from "./components";
import { pathInExpression } from "./disk-traits";
import { CONTROL_PLANE_KINDS } from "./document-kinds";
import type { MachineConfig } from "./machine-config";
import { isWithin, placesOf } from "./setting-places";
import type { ConfigPath } from "./setting-places";
import { SETTINGS } from "./setting-table";
import type { SettingName } from "./setting-table";

const NAMES = Object.keys(SETTINGS) as SettingName[];

/** Only a config of contract 1.14 has the endpoint in a document. */
export function isLayoutMove(before: MachineConfig, after: MachineConfig): boolean {
  const hasEndpoint = (config: MachineConfig) => config.get("endpoint") !== undefined;
  return [before, after].every(hasEndpoint) && before.hasDocument("endpoint") !== after.hasDocument("endpoint");
}

/** A worker passes over these fields, and refuses the documents that say the same. */
export const CONTROL_PLANE_FIELDS: readonly ConfigPath[] = NAMES.filter(
  (name) =>
    name === "schedulingOnControlPlanes" ||
    SETTINGS[name].documents.some((place) => CONTROL_PLANE_KINDS.has(place.split(".")[0]!)),
).flatMap((name) => SETTINGS[name].fields.map((field) => field.split(".")));

/** These say what Talos now always does. */
export const NOW_ALWAYS: readonly SettingName[] = [
  "persist",
  "apiChecks",
  "kubeletManifestsDirectory",
  "podSecurityPolicy",
  "bootsImageCmdline",
];

/** Without what is unset, off or empty. In a list even an empty map may say something, such as the kind of a key. */
export function pruned(value: unknown): unknown {
  if (Array.isArray(value)) return value.length > 0 ? value : undefined;
  if (!isRecord(value)) return value === false || value === null ? undefined : value;
  const entries = Object.entries(value).flatMap(([key, item]) => {
    const kept = pruned(item);
    return kept === undefined ? [] : [[key, kept] as const];
  });
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

export function without(value: unknown, ...keys: string[]): Record<string, unknown> {
  return Object.fromEntries(Object.entries(mapOf(value)).filter(([key]) => !keys.includes(key)));
}

const bodyOf = (document: unknown) => without(document, "apiVersion", "kind");
const byName = (config: MachineConfig, name: SettingName) =>
  [...recordsOf(config.list(name)), ...config.documentsOf(name).map(([, document]) => document)].map((entry) =>
    pruned(bodyOf(entry)),
  );

function valueOf(config: MachineConfig, name: SettingName): unknown {
  const { form, fields, documents } = SETTINGS[name];
  if (form === "negated") return config.isOn(name);
  if (fields.length === 0 && documents.some((place) => !place.includes(".")))
    return Object.fromEntries(config.documentsOf(name).map(([key, document]) => [key, pruned(document)]));
  const values = placesOf(name).flatMap((place) => pruned(config.at(place)) ?? []);
  if (!isRecord(config.get(name))) return values;
  return documents.some((place) => !place.includes(".")) ? bodyOf(config.map(name)) : config.map(name);
}

/** Talos mounts EPHEMERAL with nosuid and nodev as soon as it has a document, unless that says otherwise. */
function systemVolumesOf(config: MachineConfig): unknown {
  const volumes = config.documentsOf("systemVolumes").map(([key, document]) => {
    const mount = { secure: true, ...mapOf(document.mount) };
    const rest = without(document, "apiVersion", "kind", "name", "mount");
    if (key.endsWith("/STATE")) return [key, without(rest, "encryption")];
    return [key, { ...(key.endsWith("/EPHEMERAL") ? without(rest, "encryption") : rest), mount }];
  });
  return Object.fromEntries(volumes);
}

function withRole(config: MachineConfig, name: SettingName, value: string | undefined): unknown {
  const own = config.map(name);
  const isImplied = config.role === "controlplane" && !config.hasDocument("node") && value !== undefined;
  return isImplied ? { ...own, [components.CONTROL_PLANE_ROLE]: value } : own;
}

type SettingReader = (config: MachineConfig) => unknown;

/** For what is said in another way, or has a default that only one layout writes out. */
const READERS: Partial<Record<SettingName, SettingReader>> = {
  ...Object.fromEntries(NOW_ALWAYS.map((name) => [name, () => undefined])),
  ...Object.fromEntries(CLUSTER_KEYS.flatMap(({ settings }) => settings).map((name) => [name, () => undefined])),
  ...Object.fromEntries(CLUSTER_KEYS.map(({ settings, read }): [string, SettingReader] => [settings[0]!, read])),
  // Before contract 1.8 a worker is not told.
  clusterName: (config) => config.role === "controlplane" && config.get("clusterName"),
  tokenIssuer: components.tokenIssuersOf,
  installDiskExpression: () => undefined,
  installDiskPath: (config) =>
    config.get("installDiskSelector")
      ? undefined
      : (config.textOf("installDiskPath") ?? pathInExpression(config.textOf("installDiskExpression") ?? "")),
  installWipe: (config) => config.get("installWipe") ?? config.hasDocument("install"),
  installBootloader: (config) => config.map("install").legacyBIOSSupport,
  nodeLabels: (config) => withRole(config, "nodeLabels", ""),
  nodeTaints: (config) =>
    withRole(config, "nodeTaints", components.schedulesOnControlPlane(config) ? undefined : "NoSchedule"),
  // Talos 1.14 has the kubelet register with the node's taints by itself.
  kubeletConfig: (config) => without(config.map("kubeletConfig"), "registerWithTaints"),
  kubePrismPort: components.kubePrismPortOf,
  // Talos puts the endpoint into the certificate anyway.
  apiServerSans: (config) =>
    config.texts("apiServerSans").filter((san) => san !== hostOfUrl(config.textOf("endpoint")!)),
  apiServerProbes: (config) => config.hasDocument("apiServer") && config.get("apiServerProbes") !== false,
  admissionPlugins: (config) => byName(config, "admissionPlugins"),
  cniName: (config) => components.cniOf(config) === "flannel",
  flannelBackend: (config) => {
    const { backendType = "vxlan", backendPort = 4789, backendExtraConfig } = config.map("cni");
    return { backendType, backendPort, backendExtraConfig };
  },
  // It takes the place of flags.
  proxyConfig: () => undefined,
  talosApiAccessEnabled: components.hasTalosApiAccess,
  inlineManifests: (config) => Object.fromEntries(inlineManifestsOf(config).map(({ name, text }) => [name, text])),
  externalManifests: (config) =>
    [
      ...config.texts("externalManifests"),
      ...config.texts("cniManifests"),
      ...config.documentsOf("externalManifests").map(([, { url }]) => String(url)),
    ].sort(),
  systemVolumes: systemVolumesOf,
  kernelModules: (config) => byName(config, "kernelModules").map(stableJson).sort(),
};

const COMPARED = NAMES.filter((name) => READERS[name] ?? ["same", "negated"].includes(SETTINGS[name].form));

function concernsWorkers(name: SettingName): boolean {
  const isForControlPlanes = (place: ConfigPath) =>
    CONTROL_PLANE_KINDS.has(place[0]!) || CONTROL_PLANE_FIELDS.some((field) => isWithin(place, field));
  return !placesOf(name).some(isForControlPlanes) && name !== "inlineManifests" && name !== "externalManifests";
}

/** The settings that two configs of one node give different values, wherever each keeps them. */
export function differingSettings(before: MachineConfig, after: MachineConfig): SettingName[] {
  const meaning = (config: MachineConfig, name: SettingName) =>
    stableJson(pruned(READERS[name] ? READERS[name](config) : valueOf(config, name)) ?? null);
  return COMPARED.filter(
    (name) =>
      (after.role === "controlplane" || concernsWorkers(name)) && meaning(before, name) !== meaning(after, name),
  );
}

/** By their places in the newer layout, where they have one. Never with values, which may be secret. */
export function describeSettings(names: readonly SettingName[]): string {
  return names.map((name) => placesOf(name)[0]!.join(".")).join(", ");
}

/** The flags of kube-proxy that have a key in its config file, which the newer layout gives it. */
export const PROXY_FLAGS: Readonly<Record<string, ConfigPath>> = {
  "metrics-bind-address": ["metricsBindAddress"],
  "healthz-bind-address": ["healthzBindAddress"],
  "ipvs-scheduler": ["ipvs", "scheduler"],
};
