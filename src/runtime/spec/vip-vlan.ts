import { isRecord, listOf, mapOf, recordsOf } from "../support/json";
import { oncePerText, parsePatch } from "./patch-values";
import { syntaxProblems } from "./patches";
import type { Patch } from "./patches";

export interface Vlan {
  readonly parent: string;
  readonly vlanId: number;
  /** A patch gives it an address, or says whether it uses DHCP. */
  readonly isAddressed: boolean;
}

/** The interfaces that a patch declares, or undefined if they cannot be told, as with a JSON patch that counts them. */
const interfacesIn = oncePerText((text): Record<string, unknown>[] | undefined => {
  if (!text.includes("interfaces")) return [];
  if (syntaxProblems({ text, source: "" }).length > 0) return undefined;
  try {
    const documents = parsePatch(text).documents.map((document): unknown => document.toJS({ maxAliasCount: -1 }));
    if (!documents.every((data) => isRecord(data) || listOf(data).length === 0)) return undefined;
    return documents.flatMap((data) => recordsOf(mapOf(mapOf(mapOf(data).machine).network).interfaces));
  } catch {
    // An alias without an anchor, which talosctl reports.
    return undefined;
  }
});

/** The VLAN that a link such as bond0.20 is, if the patches declare it and do not treat it as an interface of its own. */
export function vlanOf(link: string, patches: readonly Patch[]): Vlan | undefined {
  const [, parent, id] = /^(.+)\.(\d+)$/.exec(link) ?? [];
  if (parent === undefined) return undefined;
  const declared = patches.map(({ text, encrypted }) => (encrypted ? [] : interfacesIn(text)));
  const interfaces = declared.flatMap((entries) => entries ?? []);
  if (declared.includes(undefined) || interfaces.some((entry) => entry.interface === link)) return undefined;
  const vlans = interfaces
    .flatMap((entry) => (entry.interface === parent ? recordsOf(entry.vlans) : []))
    .filter(({ vlanId }) => vlanId === Number(id));
  if (vlans.length === 0) return undefined;
  return {
    parent,
    vlanId: Number(id),
    isAddressed: vlans.some((vlan) => (vlan.addresses ?? vlan.cidr ?? vlan.dhcp) !== undefined),
  };
}
