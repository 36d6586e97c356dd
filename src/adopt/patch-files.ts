import { stableJson } from "../runtime/support/json";
import { changesBetween, KUBERNETES_IMAGES } from "../runtime/talos/machine-config";
import type { Role } from "../runtime/talos/node";
import { type ConfigPath, isAt, placesOf, touches } from "../runtime/talos/setting-places";
import { type Edit, removalPatch, settingPatch } from "./config-edits";
import { mayHoldCredential } from "./credential-edits";

export interface NodeEdits {
  readonly name: string;
  readonly role: Role;
  readonly pool?: string;
  readonly address: string;
  readonly edits: readonly Edit[];
}

export interface PatchFile {
  /** Below patches/: `all`, a role, `pool/NAME` or `node/NAME`. */
  readonly folder: string;
  readonly name: string;
  readonly text: string;
  /** The config paths that it sets to something that may be a credential. */
  readonly credentials: readonly string[];
  /** A secret is part of a key, as a private domain is of a registry's name. */
  readonly hasSecretKeys?: boolean;
}

/** What describes one machine, and must not be handed to the next node that is added. */
const OF_ONE_MACHINE = placesOf(
  ...(["install", "hostname", "automaticHostname", "links", "linkAliases", "dhcp"] as const),
  ...(["dataDisks", "dataVolumes", "attachedVolumes", "logicalVolumes", "raidArrays"] as const),
);

const HEADINGS = {
  "10-removed.yaml": "What talosctl generates and the cluster did not have, or had in another form.",
  "20-adopted.yaml": "What the cluster had when it was adopted, beyond cluster.yaml.",
  "30-credentials.yaml": "What the cluster had when it was adopted, and may hold credentials.",
  "90-installer.yaml":
    "The node's config named another installer than the one it runs, as is usual after talosctl upgrade.\n" +
    "# Delete this file after the first up: that needs no reboot, and a reinstall would use this image.",
};

/** An edit may set a whole section or document, and so several settings. */
export function pathsSetBy({ path, value }: Edit): ConfigPath[] {
  return changesBetween(undefined, value).map((change) => [...path, ...change.path]);
}

export function isInstallerEdit(edit: Edit): boolean {
  const paths = pathsSetBy(edit);
  return paths.length > 0 && paths.every((path) => isAt(path, "installerImage"));
}

export const isKubernetesImage = (path: ConfigPath) => isAt(path, ...Object.values(KUBERNETES_IMAGES));

export const isVersionedImage = (path: ConfigPath) => isKubernetesImage(path) || isAt(path, "installerImage");

/** Puts each edit in the widest folder whose nodes all have it. */
export function patchFilesOf(nodes: readonly NodeEdits[], wasSecret: (value: unknown) => boolean): PatchFile[] {
  const holders = new Map<string, { edit: Edit; nodes: NodeEdits[] }>();
  for (const node of nodes) {
    for (const edit of node.edits) {
      const key = stableJson(edit);
      if (!holders.has(key)) holders.set(key, { edit, nodes: [] });
      holders.get(key)!.nodes.push(node);
    }
  }
  const folders = new Map<string, Edit[]>();
  for (const { edit, nodes: having } of holders.values()) {
    for (const folder of foldersFor(edit, having, nodes)) folders.set(folder, [...(folders.get(folder) ?? []), edit]);
  }
  return [...folders].flatMap(([folder, edits]) => {
    const secret = edits.filter(
      (edit) => mayHoldCredential(edit) || (!isInstallerEdit(edit) && wasSecret([edit.path, edit.value])),
    );
    const plain = edits.filter((edit) => !secret.includes(edit));
    const file = (name: keyof typeof HEADINGS, text: string, credentials: string[] = []) =>
      text === "" ? [] : [{ folder, name, text: `# ${HEADINGS[name]}\n${text}`, credentials }];
    const shown = secret.map(({ path }) => path.map((key) => (wasSecret(key) ? "*" : key)).join("."));
    const hasSecretKeys = secret.some(({ path, value }) => wasSecret([...path, ...keysIn(value)]));
    return [
      ...file("10-removed.yaml", removalPatch(edits)),
      ...file("20-adopted.yaml", settingPatch(plain.filter((edit) => !isInstallerEdit(edit)))),
      ...file("30-credentials.yaml", settingPatch(secret), shown).map((one) => ({ ...one, hasSecretKeys })),
      ...file("90-installer.yaml", settingPatch(plain.filter(isInstallerEdit))),
    ];
  });
}

function keysIn(value: unknown): string[] {
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, item]) => [key, ...keysIn(item)]);
}

function foldersFor(edit: Edit, having: readonly NodeEdits[], nodes: readonly NodeEdits[]): string[] {
  const ofRole = (list: readonly NodeEdits[], role: Role) => list.filter((node) => node.role === role);
  const own = (list: readonly NodeEdits[]) => list.map(({ name }) => `node/${name}`);
  const fillsPool = ({ pool }: NodeEdits) => pool && nodes.every((node) => node.pool !== pool || having.includes(node));
  const pooled = (list: readonly NodeEdits[]) => [
    ...new Set(list.map((node) => (fillsPool(node) ? `pool/${node.pool}` : `node/${node.name}`))),
  ];
  if (isInstallerEdit(edit)) return own(having);
  // Without a worker to show that it suits one, a setting stays with the control planes.
  if (having.length === nodes.length && ofRole(nodes, "worker").length > 0) return ["all"];
  return (["controlplane", "worker"] as const).flatMap((role) => {
    const some = ofRole(having, role);
    const isOfOneMachine = OF_ONE_MACHINE.some((place) => touches(edit.path, place));
    const isPersonal = some.length === 1 && (isOfOneMachine || stableJson(edit).includes(some[0]!.address));
    return some.length > 0 && some.length === ofRole(nodes, role).length && !isPersonal ? [role] : pooled(some);
  });
}
