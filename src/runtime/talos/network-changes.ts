// The part of a config that decides whether a node can be reached.
import { parseAllDocuments } from "yaml";
import type { Document } from "yaml";
import type { MachineConfig } from "./machine-config";
import { isAt, isDocumentKey, kindOf, placesOf } from "./setting-places";
import type { ConfigPath } from "./setting-places";
import type { SettingName } from "./setting-table";

const REACH: readonly SettingName[] = [
  "hostNetwork",
  "links",
  "linkAliases",
  "ethernet",
  "dhcp",
  "vips",
  "routing",
  "kubeSpan",
  "kubeSpanEndpoints",
  "resolver",
  "firewallRules",
  "firewallDefault",
];
const KINDS = new Set(placesOf(...REACH).map(([top]) => top!));
const [SECTION = []] = placesOf("hostNetwork");

export function isNetworkPath(path: ConfigPath): boolean {
  if (isAt(path, "hostname", "staticHosts")) return false;
  return isDocumentKey(path[0] ?? "") ? KINDS.has(kindOf(path[0]!)) : isAt(path, ...REACH);
}

/** `running` with the network of `wanted`. Talos tries no config that also holds a change for the next boot. */
export function withNetworkOf(running: string, wanted: string): string {
  // Values stay as they were typed: to Talos, 0644 is not 644.
  const parse = (text: string): Document[] => [...parseAllDocuments(text, { schema: "failsafe" })];
  const [own, other] = [parse(running), parse(wanted)];
  // The hostname comes along, as the section and the document exclude each other.
  const isNetwork = (document: Document) =>
    KINDS.has(String(document.get("kind"))) || document.get("kind") === "HostnameConfig";
  const mainOf = (documents: Document[]) => documents.find((document) => document.has("machine"))!;
  const section = mainOf(other).getIn(SECTION, true);
  if (section) mainOf(own).setIn(SECTION, section);
  else mainOf(own).deleteIn(SECTION);
  return [...own.filter((document) => !isNetwork(document)), ...other.filter(isNetwork)]
    .map((document) => document.toString({ lineWidth: 0, directives: false }))
    .join("---\n");
}

/** etcd then listens on the node's own addresses, and learns of a new one only when it starts. */
export function bindsEtcdToAddress(config: MachineConfig): boolean {
  const subnets = [...config.list("etcdAdvertisedSubnets"), ...config.list("etcdListenSubnets")];
  return config.role === "controlplane" && subnets.length > 0;
}
