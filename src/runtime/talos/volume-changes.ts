// What a change of a volume's size or place does to a node that is installed.
import { mapOf } from "../support/json";
import type { ChangeClass } from "./change-classes";
import { pathInExpression } from "./disk-traits";
import type { MachineConfig } from "./machine-config";
import { isAt } from "./setting-places";
import type { ConfigPath } from "./setting-places";

/** Directories in EPHEMERAL, unless their document provisions a partition, which wiping EPHEMERAL leaves. */
export const MAY_BE_PARTITIONS = ["ETCD", "CRI", "KUBELET", "LOG"];
const AT_CREATION: ChangeClass = { effect: "install", reason: "takes effect only when the volume is created" };

const provisioningOf = (config: MachineConfig, document: string): Record<string, unknown> =>
  mapOf(config.at([document, "provisioning"]));

/** EPHEMERAL grows unless it is told not to, and any other volume only if it is told to. */
export function grows(config: MachineConfig, document: string): boolean {
  return (provisioningOf(config, document).grow ?? document === "VolumeConfig/EPHEMERAL") === true;
}

/** The class of a change to a volume's layout. Undefined for any other path. */
export function volumeChangeAt(path: ConfigPath, before: MachineConfig, after: MachineConfig): ChangeClass | undefined {
  const [document = "", key, detail] = path;
  const isLayout = key === "provisioning" || key === "volumeType" || (key === "filesystem" && detail === "type");
  if (!isLayout || !isAt(path, "systemVolumes", "dataVolumes")) return undefined;
  // A volume that a new document declares is made at once. The system's own are there already.
  const exists = /^VolumeConfig\/(?!IMAGECACHE)/.test(document) || (document in before.tree && document in after.tree);
  if (!exists) return { effect: "immediate" };
  // Talos grows a partition when it finds it, which is at a boot. It never shrinks one.
  const [was, is] = [before, after].map((config) => provisioningOf(config, document).maxSize);
  const mayBeLarger = detail === "grow" ? !grows(before, document) : detail === "maxSize" && !isSmaller(is, was);
  return mayBeLarger && grows(after, document) ? { effect: "reboot" } : AT_CREATION;
}

const UNITS = "kmgtp";

/** No limit is the largest. Limits that cannot be compared, such as a percentage and a size, count as larger. */
function isSmaller(limit: unknown, than: unknown): boolean {
  if (limit === undefined || than === undefined) return than === undefined;
  const [a, b] = [limit, than].map((size) => {
    const [, amount, unit = "", binary, percent] =
      /^(-?[\d.]+) *([kmgtp]?)(i?)b?(%?)$/i.exec(JSON.stringify(size).replaceAll('"', "")) ?? [];
    const power = unit ? UNITS.indexOf(unit.toLowerCase()) + 1 : 0;
    // A negative size is what to leave free.
    return { measure: `${percent}${Number(amount) < 0}`, size: Number(amount) * (binary ? 1024 : 1000) ** power };
  });
  return a!.measure === b!.measure && a!.size <= b!.size;
}

/** Each is a clause on what the new config does, for a change that Talos's own validation refuses on the node. */
export function volumeRefusals(before: MachineConfig, after: MachineConfig): string[] {
  return MAY_BE_PARTITIONS.flatMap((name) => {
    const [was, is] = [before, after].map(
      (config) => Object.keys(provisioningOf(config, `VolumeConfig/${name}`)).length > 0,
    );
    if (was === is) return [];
    return is ? `moves ${name} from EPHEMERAL to a partition of its own` : `takes away the partition of ${name}`;
  });
}

export interface VolumeOnSystemDisk {
  /** As in `MachineConfig.tree`. */
  readonly key: string;
  readonly name: string;
  readonly wantsWholeDisk: boolean;
}

/** Only an expression that plainly matches no other disk counts. */
function selectsOnlySystemDisk(config: MachineConfig, document: string): boolean {
  const { match } = mapOf(provisioningOf(config, document).diskSelector);
  if (typeof match !== "string" || match.includes("||") || match.includes("!(")) return false;
  const expression = config.textOf("installDiskExpression");
  const path = config.get("installDiskSelector") ? undefined : config.textOf("installDiskPath");
  const installDisk = expression === undefined ? path : pathInExpression(expression);
  return match
    .split("&&")
    .some(
      (term) =>
        /^[\s(]*system_disk( *== *true)?[\s)]*$/.test(term) || (installDisk && pathInExpression(term) === installDisk),
    );
}

export function volumesOnSystemDisk(config: MachineConfig): VolumeOnSystemDisk[] {
  return config
    .documentsOf("dataVolumes")
    .filter(([key]) => selectsOnlySystemDisk(config, key))
    .map(([key, { name, volumeType }]) => ({ key, name: String(name), wantsWholeDisk: volumeType === "disk" }));
}

/** Without a limit it is made as large as can be, whether or not it may grow later. */
export function ephemeralFillsDisk(config: MachineConfig): boolean {
  const document = "VolumeConfig/EPHEMERAL";
  const { maxSize = "100%", diskSelector } = provisioningOf(config, document);
  return maxSize === "100%" && (diskSelector === undefined || selectsOnlySystemDisk(config, document));
}
