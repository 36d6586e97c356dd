// What a config says of the programs that make up Kubernetes, in either layout.
import { mapOf } from "../support/json";
import type { MachineConfig } from "./machine-config";
import type { SettingName } from "./setting-table";

export const CONTROL_PLANE_ROLE = "node-role.kubernetes.io/control-plane";

export const COMPONENT_ARGS = {
  kubelet: "kubeletArgs",
  "kube-apiserver": "apiServerArgs",
  "kube-controller-manager": "controllerManagerArgs",
  "kube-scheduler": "schedulerArgs",
  "kube-proxy": "proxyArgs",
  etcd: "etcdArgs",
} as const satisfies Record<string, SettingName>;

export type Component = keyof typeof COMPONENT_ARGS;

const SWITCHES: Partial<Record<Component, SettingName>> = {
  "kube-controller-manager": "controllerManagerEnabled",
  "kube-scheduler": "schedulerEnabled",
  "kube-proxy": "proxyEnabled",
};

/** Whether this config starts the component. Without its document, Talos runs one with default settings. */
export function runs(config: MachineConfig, component: Component): boolean {
  const toggle = SWITCHES[component];
  return component === "kubelet" || (config.role === "controlplane" && (!toggle || config.isOn(toggle)));
}

export function runningComponents(config: MachineConfig): Component[] {
  return (Object.keys(COMPONENT_ARGS) as Component[]).filter((component) => runs(config, component));
}

/** The extraArgs. A flag that is given several times has its values joined by commas. */
export function flagsOf(config: MachineConfig, component: Component): Record<string, string> {
  const entries = Object.entries(config.map(COMPONENT_ARGS[component]));
  return Object.fromEntries(entries.map(([flag, value]) => [flag, [value].flat().join(",")]));
}

export function itemsOf(flag: string | undefined): string[] {
  return (flag ?? "").split(",").flatMap((item) => item.trim() || []);
}

/** `flannel`, `custom` or `none`. */
export function cniOf(config: MachineConfig): string {
  if (config.hasDocument("cni")) return "flannel";
  return config.textOf("cniName") ?? (config.hasDocument("clusterNetwork") ? "none" : "flannel");
}

export function schedulesOnControlPlane(config: MachineConfig): boolean {
  return config.hasDocument("node")
    ? !(CONTROL_PLANE_ROLE in config.nodeTaints)
    : config.get("schedulingOnControlPlanes") === true;
}

/** Undefined when KubePrism is off. */
export function kubePrismPortOf(config: MachineConfig): number | undefined {
  const isOn = config.hasDocument("kubePrism") || config.get("kubePrismEnabled") === true;
  return isOn ? Number(config.get("kubePrismPort") ?? 7445) : undefined;
}

export function hasTalosApiAccess(config: MachineConfig): boolean {
  return config.hasDocument("talosApiAccess") || config.get("talosApiAccessEnabled") === true;
}

export function usesKubeSpan(config: MachineConfig): boolean {
  return config.map("kubeSpan").enabled === true;
}

export function usesDiscovery(config: MachineConfig): boolean {
  return config.hasDocument("discovery") || mapOf(config.get("discovery")).enabled === true;
}

const DEFAULT_NETWORK = { podSubnets: "10.244.0.0/16", serviceSubnets: "10.96.0.0/12", dnsDomain: "cluster.local" };

/** With Talos's default where the config has none. */
export function clusterNetworkOf(config: MachineConfig, key: keyof typeof DEFAULT_NETWORK): string[] {
  const given = config.texts(key);
  return given.length > 0 ? given : [DEFAULT_NETWORK[key]];
}

/** Who signs service account tokens. A flag wins over the document, and the older layout takes the endpoint. */
export function tokenIssuersOf(config: MachineConfig): string[] {
  const flag = itemsOf(flagsOf(config, "kube-apiserver")["service-account-issuer"]);
  if (flag.length > 0) return flag;
  const accepted = [config.map("acceptedTokens").issuers ?? []].flat().map(String);
  return [config.textOf("tokenIssuer") ?? config.textOf("endpoint") ?? "", ...accepted];
}
