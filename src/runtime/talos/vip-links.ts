import { linksOf, vipsOf } from "./links";
import type { MachineConfig } from "./machine-config";

/** As `talosctl get links` shows it. */
export interface Link {
  readonly name: string;
  readonly alias?: string;
  readonly altNames?: readonly string[];
  readonly type?: string;
  readonly kind?: string;
  readonly hardwareAddr?: string;
  readonly operationalState?: string;
}

/** The links that the config's VIPs are on, or their VLANs' parents, where the config does not make these itself. */
export function linksForVips(config: MachineConfig): string[] {
  const links = linksOf(config);
  // Talos shortens a long parent's name, and a selector gives none.
  const vlanOf = (link: string) =>
    links.find(({ type, name }) => type === "vlan" && name === link) ??
    links.find(({ vlanId }) => vlanId !== undefined && link.endsWith(`.${vlanId}`));
  const made = [
    ...links.filter(({ type }) => type !== "physical" && type !== "vlan").map(({ name }) => name),
    ...config.documentsOf("linkAliases").map(([, { name }]) => name),
  ];
  // An alias such as net%d numbers the links that it matches.
  const isMade = (link: string) => made.includes(link) || made.includes(link.replace(/\d+$/, "%d"));
  const needed = vipsOf(config)
    .map(({ link }) => link && (vlanOf(link) ?? { parent: link }).parent)
    .filter((link): link is string => link !== undefined && !isMade(link));
  return [...new Set(needed)];
}

export function missingLinks(needed: readonly string[], links: readonly Link[]): string[] {
  const names = links.flatMap(({ name, alias, altNames }) => [name, alias, ...(altNames ?? [])]);
  return needed.filter((link) => !names.includes(link));
}

/** Without those that the kernel makes for its own drivers. */
export function usableLinks(links: readonly Link[]): Link[] {
  return links.filter(({ type, kind }) => type === "ether" && (!kind || /^(bond|bridge|vlan)$/.test(kind)));
}

export function describeLinks(links: readonly Link[]): string {
  const described = usableLinks(links).map(({ name, hardwareAddr, operationalState }) => {
    return `${name} (${[hardwareAddr, operationalState].filter(Boolean).join(", ")})`;
  });
  return described.join(", ") || "none";
}
