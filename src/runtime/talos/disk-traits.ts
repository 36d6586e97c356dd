// The spec's installDisk, in the words of each contract.
import { stableJson } from "../support/json";
import { matchesGlob, parseSize } from "./disks";
import type { DiskSpec, DiskTraits } from "./disks";
import type { MachineConfig } from "./machine-config";

/** From this contract on, a selector is an expression, which can say all that traits do. */
export const FIRST_WITH_EXACT_SELECTOR = 14;

const PATTERNS = ["model", "serial", "wwid"] as const;
const OLD_TYPES = new Map([
  ["nvme", "nvme"],
  ["mmc", "sd"],
]);

/** In CEL. Like Talos's older selector, it passes over mapped devices and what cannot be written. */
export function expressionOf(disk: string | DiskTraits): string {
  if (typeof disk === "string")
    return disk.startsWith("/dev/disk/") ? `"${disk}" in disk.symlinks` : `disk.dev_path == "${disk}"`;
  const { transport, minSize, maxSize } = disk;
  const conditions = [
    ...PATTERNS.map((key) => disk[key] && `glob(${JSON.stringify(disk[key])}, disk.${key})`),
    minSize && `disk.size >= ${parseSize(minSize)}u`,
    maxSize && `disk.size <= ${parseSize(maxSize)}u`,
    transport ? `disk.transport == "${transport}"` : 'disk.transport != ""',
    "!disk.readonly && !disk.cdrom",
  ];
  return conditions.filter(Boolean).join(" && ");
}

/** The disk of an expression that names just one, by its path or a link. */
export function pathInExpression(match: string): string | undefined {
  const named = /^\s*(?:disk\.dev_path *== *["']([^"']+)["']|["']([^"']+)["'] in disk\.symlinks)\s*$/.exec(match);
  return named?.[1] ?? named?.[2];
}

/** What `expressionOf` says, without the cost of loading CEL. */
export function hasTraits(disk: DiskSpec, traits: DiskTraits): boolean {
  const { transport, minSize = "", maxSize = "" } = traits;
  return (
    PATTERNS.every((key) => traits[key] === undefined || matchesGlob(traits[key], disk[key])) &&
    disk.size >= (parseSize(minSize) ?? 0) &&
    disk.size <= (parseSize(maxSize) ?? Infinity) &&
    (transport ? disk.transport === transport : disk.transport !== "") &&
    !disk.readonly &&
    !disk.cdrom
  );
}

/** The selector of `machine.install` has one bound on the size and two transports, so it may say less. */
export function asOldSelectorSays({ transport = "", minSize, maxSize, ...patterns }: DiskTraits): DiskTraits {
  return { ...patterns, ...(OLD_TYPES.has(transport) && { transport }), ...(minSize ? { minSize } : { maxSize }) };
}

export function installSectionOf(disk: string | DiskTraits): { disk?: string; diskSelector?: object } {
  if (typeof disk === "string") return { disk };
  const { model, serial, wwid, transport = "", minSize, maxSize } = asOldSelectorSays(disk);
  const size = minSize ? `>= ${parseSize(minSize)}` : maxSize && `<= ${parseSize(maxSize)}`;
  const selector = { model, serial, wwid, size, type: OLD_TYPES.get(transport) };
  // An empty selector would not be stored, and the config would name /dev/sda.
  return { diskSelector: Object.values(selector).some(Boolean) ? selector : { size: "> 0" } };
}

/** Whether no patch has changed the selector that these traits gave the config. */
export function selectsBy(config: MachineConfig, traits: DiskTraits): boolean {
  const match = config.textOf("installDiskExpression");
  if (match !== undefined) return match === expressionOf(traits);
  const selector = config.get("installDiskSelector") ?? {};
  return stableJson(selector) === stableJson(installSectionOf(traits).diskSelector);
}
