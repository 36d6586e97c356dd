import { InputError } from "../support/errors";
import { parseSelector } from "./disk-selector";
import type { DiskSpec } from "./disks";
import type { MachineConfig } from "./machine-config";

export interface InstallTarget {
  /** The config's path or selector. */
  readonly wanted: string;
  /** Talos installs to the first. */
  readonly matches: readonly DiskSpec[];
}

/** Undefined when only Talos can tell. It checks `machine.install.diskSelector` itself, as it takes the config. */
export async function findInstallDisk(
  config: MachineConfig,
  disks: readonly DiskSpec[],
): Promise<InstallTarget | undefined> {
  // An array is a disk only once the config has made it.
  if (config.hasDocument("raidArrays")) return undefined;
  const selector = config.textOf("installDiskExpression");
  if (selector !== undefined) {
    try {
      return { wanted: selector, matches: disks.filter(await parseSelector(selector)) };
    } catch (error) {
      // A newer Talos may know more of a disk.
      if (error instanceof InputError) return undefined;
      throw error;
    }
  }
  const path = config.textOf("installDiskPath");
  if (!path || config.get("installDiskSelector")) return undefined;
  const matches = disks.filter((disk) => disk.dev_path === path || disk.symlinks.includes(path));
  // Before 1.10 Talos lists no links.
  const mayBeLink = !/^\/dev\/[^/]+$/.test(path) && disks.every(({ symlinks }) => symlinks.length === 0);
  return mayBeLink && matches.length === 0 ? undefined : { wanted: path, matches };
}

export const isWritable = ({ readonly, cdrom }: DiskSpec): boolean => !readonly && !cdrom;

export function describeDisk({ dev_path, pretty_size, transport, model, serial }: DiskSpec): string {
  return `${dev_path} (${[pretty_size, transport, model, serial && `serial ${serial}`].filter(Boolean).join(", ")})`;
}

export function listDisks(disks: readonly DiskSpec[]): string {
  const lines = disks.filter(isWritable).map((disk) => {
    const stableName = disk.symlinks.find((link) => link.startsWith("/dev/disk/by-id/"));
    return `  ${describeDisk(disk)} ${stableName ?? ""}`.trimEnd();
  });
  return lines.length > 0 ? ["Its disks are:", ...lines].join("\n") : "It has no disk that can be written.";
}
