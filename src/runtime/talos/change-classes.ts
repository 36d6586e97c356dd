// When a change of a machine config takes effect on a node that is installed and running.
// Talos itself flags only some changes to `machine` as needing a reboot, and from 1.14 none at all.
import { mapOf, recordsOf, stableJson } from "../support/json";
import { minorOf } from "../support/versions";
import { cniOf, hasTalosApiAccess, usesKubeSpan } from "./components";
import { differingSettings, isLayoutMove } from "./layouts";
import type { ConfigChange, MachineConfig } from "./machine-config";
import { isAt, placesOf } from "./setting-places";
import type { SettingName } from "./setting-table";
import { NEWEST_TALOS } from "./support-matrix";
import { volumeChangeAt } from "./volume-changes";
import { encryptionChangeAt } from "./volume-encryption";

/**
 * - `immediate`: at once. A worker's labels and taints count, as they are set through the Kubernetes API.
 * - `reboot`: at the node's next boot.
 * - `sync`: when the bootstrap manifests are synced, since Talos only creates the objects that are missing.
 * - `install`: only when the machine is installed, or what is described is made anew.
 * - `breaks`: the node, or a volume of it, would not come up again.
 */
export type Effect = "immediate" | "reboot" | "sync" | "install" | "breaks";

export interface ChangeClass {
  readonly effect: Effect;
  /** For `install` and `breaks`: a clause that can follow the path, such as "takes effect only at an install". */
  readonly reason?: string;
}

export interface ClassifiedChange extends ConfigChange, ChangeClass {}

interface ChangeContext {
  readonly change: ConfigChange;
  readonly before: MachineConfig;
  readonly after: MachineConfig;
  readonly minor: number;
  /** Between two layouts, the path belongs to a setting that has only moved. */
  readonly hasMoved: boolean;
}

const IMMEDIATE: ChangeClass = { effect: "immediate" };
const REBOOT: ChangeClass = { effect: "reboot" };
const SYNC: ChangeClass = { effect: "sync" };
const atInstall = (when: string): ChangeClass => ({ effect: "install", reason: `takes effect only ${when}` });

const onControlPlanes = (found: ChangeClass) => (context: ChangeContext) =>
  context.after.role === "controlplane" ? found : IMMEDIATE;
const rebootBefore = (minor: number) => (context: ChangeContext) => (context.minor >= minor ? IMMEDIATE : REBOOT);

/** What the bootstrap manifests are rendered from. */
const MANIFEST_SOURCES: readonly SettingName[] = [
  "inlineManifests",
  "externalManifests",
  "manifestHeaders",
  "cloudProviderManifests",
  "coreDns",
  "proxy",
  "clusterNetwork",
  "cni",
  "endpoint",
  "kubePrism",
];

/** The first row that fits decides. What fits none is immediate, since a controller watches it. */
const TABLE: readonly (readonly [readonly SettingName[], ChangeClass | ((context: ChangeContext) => ChangeClass)])[] = [
  [["installerImage"], atInstall("at an install; only an upgrade changes Talos")],
  [["installKernelArgs", "installExtensions", "bootsImageCmdline"], atInstall("at an install or an upgrade")],
  [["install"], atInstall("at an install")],
  [["registrationTaints"], registrationTaints],

  // These are read when a service starts, and nothing restarts it.
  [["etcd"], onControlPlanes(REBOOT)],
  [["registryLogins"], rebootBefore(14)],
  [["environment", "workloadIsolation", "trustedRoots"], REBOOT],
  [["kernelModules"], kernelModules],

  [["udevRules", "runtimeSpec", "machineToken"], rebootBefore(14)],
  [["imageCache", "addressOrder"], rebootBefore(9)],
];

/** Of the fields below `machine`, Talos takes a change of only these without a reboot. */
const LIVE_FIELDS: readonly SettingName[] = [
  "talosCa",
  "talosCaKey",
  "talosAcceptedCas",
  "machineSans",
  "time",
  "hostNetwork",
  "hostDns",
  "sysfs",
  "sysctls",
  "logging",
  "registries",
  "seccompProfiles",
  "talosApiAccess",
  "kubePrism",
  "kubelet",
  "staticPods",
  "nodeAnnotations",
  "nodeLabels",
  "nodeTaints",
  "controlPlaneSwitches",
  "kernel",
];

function classOf(context: ChangeContext): ChangeClass {
  const { before, after, minor } = context;
  const { path } = context.change;
  if (context.hasMoved) return changesManifests(context) ? onControlPlanes(SYNC)(context) : IMMEDIATE;
  const special = encryptionChangeAt(path, before, after, minor) ?? volumeChangeAt(path, before, after);
  if (special) return special;
  if (changesManifests(context)) return onControlPlanes(SYNC)(context);
  // A document's `kind` goes with what the document holds.
  const isHeading = /^(apiVersion|kind)$/.test(path[1] ?? "");
  const row =
    TABLE.find(([names]) => isAt(path, ...names)) ??
    TABLE.find(([names]) => isHeading && placesOf(...names).some(([top]) => top === path[0]));
  if (row) return typeof row[1] === "function" ? row[1](context) : row[1];
  return path[0] === "machine" && !isAt(path, ...LIVE_FIELDS) ? REBOOT : IMMEDIATE;
}

/** What applying `after` would change on a node that runs `before` under this Talos version, and when. */
export function classifyChanges(before: MachineConfig, after: MachineConfig, talosVersion: string): ClassifiedChange[] {
  return contextsOf(before, after, talosVersion).map((context) => ({ ...context.change, ...classOf(context) }));
}

function contextsOf(before: MachineConfig, after: MachineConfig, talosVersion: string): ChangeContext[] {
  const minor = minorOf(talosVersion);
  const differing = isLayoutMove(before, after) ? differingSettings(before, after) : undefined;
  const hasMoved = ({ path }: ConfigChange) => differing !== undefined && !isAt(path, ...differing);
  return before.changesTo(after).map((change) => ({ change, before, after, minor, hasMoved: hasMoved(change) }));
}

export function withEffect(changes: readonly ClassifiedChange[], effect: Effect): ClassifiedChange[] {
  return changes.filter((change) => change.effect === effect);
}

/** The entry of `confirm` that lets a node have changes of the class `breaks`. */
export function breakingPhrase(nodeName: string): string {
  return `encryption ${nodeName}`;
}

/** The changes between two control planes' configs that give them different bootstrap manifests. */
export function manifestChanges(
  before: MachineConfig,
  after: MachineConfig,
  talosVersion = NEWEST_TALOS,
): ConfigChange[] {
  return contextsOf(before, after, talosVersion)
    .filter(changesManifests)
    .map(({ change }) => change);
}

/** From Talos 1.14 on, flannel takes KubeSpan's MTU unless it has one of its own. */
function changesManifests({ change: { path }, before, after, minor, hasMoved }: ChangeContext): boolean {
  // The newer layout gives kube-proxy a config file in place of its flags.
  if (hasMoved) return isAt(path, "proxy") && after.isOn("proxyEnabled");
  const differs = (read: (config: MachineConfig) => unknown) => read(before) !== read(after);
  if (isAt(path, "talosApiAccess")) return differs(hasTalosApiAccess);
  if (!isAt(path, "kubeSpan")) return isAt(path, ...MANIFEST_SOURCES);
  const mtuOf = (config: MachineConfig) => usesKubeSpan(config) && (mapOf(config.get("kubeSpan")).mtu ?? true);
  return minor >= 14 && cniOf(after) === "flannel" && !after.get("flannelMtu") && differs(mtuOf);
}

/** The spec writes a worker's taints both here and in `nodeTaints`, and those are set on the Node. */
function registrationTaints({ before, after }: ChangeContext): ChangeClass {
  const [a, b] = [before, after].map((config) => stableJson(config.nodeTaints));
  return a === b ? atInstall("when the Node first registers") : IMMEDIATE;
}

/** Talos loads a new module at once, but never unloads one or loads it again. */
function kernelModules({ before, after }: ChangeContext): ChangeClass {
  const modulesOf = (config: MachineConfig) =>
    [
      ...recordsOf(config.list("kernelModules")),
      ...config.documentsOf("kernelModules").map(([, module]) => module),
    ].map(({ name, parameters }) => stableJson([name, parameters ?? []]));
  const kept = modulesOf(after);
  return modulesOf(before).every((module) => kept.includes(module)) ? IMMEDIATE : REBOOT;
}
