// A config's links, addresses and VIPs, from `machine.network.interfaces` and from documents alike.
import { mapOf, recordsOf, textsOf } from "../support/json";
import type { MachineConfig } from "./machine-config";
import { kindOf, placesOf } from "./setting-places";
import type { ConfigPath } from "./setting-places";

export interface ConfiguredLink {
  /** None for one that a device selector picks. */
  readonly name?: string;
  /** Talos makes all but a `physical` one. A `tunnel` or a `dummy` does not carry the node's own address. */
  readonly type: "physical" | "group" | "vlan" | "tunnel" | "dummy";
  /** For a VLAN. */
  readonly parent?: string;
  readonly vlanId?: number;
  /** In CIDR form. */
  readonly addresses: readonly string[];
  readonly hasDhcp: boolean;
  /** Talos is told to leave it alone. */
  readonly isIgnored?: boolean;
  readonly path: ConfigPath;
}

const TYPES: Record<string, ConfiguredLink["type"]> = {
  LinkConfig: "physical",
  BondConfig: "group",
  BridgeConfig: "group",
  VRFConfig: "dummy",
  VLANConfig: "vlan",
  DummyLinkConfig: "dummy",
  VethConfig: "tunnel",
  WireguardConfig: "tunnel",
};
const SECTION = placesOf("links").at(-1)!;

const textOf = (value: unknown) => (typeof value === "string" ? value : undefined);

function sectionLinks(config: MachineConfig): (ConfiguredLink & { vip?: string })[] {
  const common = ({ addresses, cidr, dhcp, vip }: Record<string, unknown>) => ({
    addresses: [...textsOf(addresses), ...textsOf([cidr])],
    hasDhcp: dhcp === true,
    vip: vip ? (textOf(mapOf(vip).ip) ?? "") : undefined,
  });
  return recordsOf(config.list("links")).flatMap((device) => {
    const name = textOf(device.interface);
    const made = device.wireguard
      ? "tunnel"
      : device.dummy
        ? "dummy"
        : (device.bond ?? device.bridge)
          ? "group"
          : undefined;
    const vlans = recordsOf(device.vlans).map((vlan) => ({
      ...common(vlan),
      name: name && `${name}.${String(vlan.vlanId)}`,
      type: "vlan" as const,
      parent: name,
      vlanId: Number(vlan.vlanId),
      path: [...SECTION, "vlans"],
    }));
    return [
      { ...common(device), name, type: made ?? "physical", isIgnored: device.ignore === true, path: SECTION },
      ...vlans,
    ];
  });
}

export function linksOf(config: MachineConfig): ConfiguredLink[] {
  const withDhcp = config.documentsOf("dhcp");
  const declared = config.documentsOf("links").map(([key, { name, parent, addresses }]) => ({
    name: textOf(name),
    type: TYPES[kindOf(key)]!,
    parent: textOf(parent),
    addresses: recordsOf(addresses).map(({ address }) => String(address)),
    hasDhcp: false,
    path: [key],
  }));
  const links: ConfiguredLink[] = [...sectionLinks(config), ...declared];
  const onlyDhcp = withDhcp
    .filter(([, { name }]) => links.every((link) => link.name !== name))
    .map(([key, { name }]) => ({
      name: textOf(name),
      type: "physical" as const,
      addresses: [],
      hasDhcp: true,
      path: [key],
    }));
  return [
    ...links.map((link) => ({ ...link, hasDhcp: link.hasDhcp || withDhcp.some(([, { name }]) => name === link.name) })),
    ...onlyDhcp,
  ];
}

/** Those that could carry a node's own address: no tunnel, and no dummy for anycast. */
export function uplinksOf(config: MachineConfig): ConfiguredLink[] {
  return linksOf(config).filter(({ type, name }) => type !== "tunnel" && type !== "dummy" && name !== "lo");
}

export interface Vip {
  readonly address: string;
  readonly link?: string;
}

export function vipsOf(config: MachineConfig): Vip[] {
  return [
    ...sectionLinks(config).flatMap(({ vip, name }) => (vip === undefined ? [] : [{ address: vip, link: name }])),
    ...config.documentsOf("vips").map(([, { name, link }]) => ({ address: String(name), link: textOf(link) })),
  ];
}
