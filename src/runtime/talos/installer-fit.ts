import { stableJson } from "../support/json";
import { matchesGlob } from "./disks";
import type { ConfigChange, MachineConfig } from "./machine-config";
import { recallSchematic } from "./schematics";
import { isAt } from "./setting-places";

/** How a machine booted. What it cannot tell is undefined. */
export interface Boot {
  readonly platform?: string;
  readonly secureBoot?: boolean;
  /** With systemd-boot, which takes the kernel's command line from the image. */
  readonly fromUki?: boolean;
}

export interface InstallerTraits {
  readonly platform: string;
  readonly secureBoot: boolean;
}

/** Only the names of the Image Factory's and of the official installers tell what they are for. */
export function installerTraits(image: string): InstallerTraits | undefined {
  if (/(^|\/)siderolabs\/installer[:@]/.test(image)) return { platform: "metal", secureBoot: false };
  const match = /\/(?:([\w-]+)-)?installer(-secureboot)?\/[0-9a-f]{64}[:@]/.exec(image);
  if (!match) return undefined;
  const [, named = "metal", secureBoot] = match;
  const chosen = recallSchematic(image)?.kernelArgs.findLast((argument) => argument.startsWith("talos.platform="));
  return { platform: chosen?.split("=")[1] ?? named, secureBoot: secureBoot !== undefined };
}

/**
 * Whether the image's own command line is what boots, with its platform and its kernel arguments. Otherwise, under
 * GRUB and a contract up to 1.11, the installer builds one from the running platform and `extraKernelArgs`.
 */
export function bootsImageCmdline(config: MachineConfig, boot: Boot): boolean {
  const asked = config.hasDocument("install") || config.get("bootsImageCmdline");
  return Boolean(asked) || boot.fromUki === true || boot.secureBoot === true;
}

export function platformMisfit(installer: InstallerTraits, { platform }: Boot): string | undefined {
  if (!platform || platform.toLowerCase() === installer.platform.toLowerCase()) return undefined;
  return (
    `runs on the platform ${platform}, and the installer is for ${installer.platform}, so it could come back without its address. ` +
    `Set image.platform to ${platform}, or name an installer for that platform.`
  );
}

export function secureBootMisfit(installer: InstallerTraits, { secureBoot }: Boot): string | undefined {
  if (secureBoot === undefined || secureBoot === installer.secureBoot) return undefined;
  return secureBoot
    ? "has Secure Boot on, and its firmware would refuse this installer's unsigned image. Set image.secureBoot to true, or name a -secureboot installer."
    : "has Secure Boot off, and the installer is a Secure Boot one. Enrol its keys and turn Secure Boot on, or set image.secureBoot to false.";
}

export function configuredKernelArgs(config: MachineConfig): string[] {
  return config.list("installKernelArgs").map(String);
}

function missingKernelArgs(config: MachineConfig, image: string): string[] {
  const configured = configuredKernelArgs(config);
  return (recallSchematic(image)?.kernelArgs ?? []).filter((argument) => !configured.includes(argument));
}

/** The patch that hands the image's kernel arguments to an installer that would not look at them, if any are missing. */
export function kernelArgsPatch(config: MachineConfig, image: string): string | undefined {
  const extraKernelArgs = missingKernelArgs(config, image);
  return extraKernelArgs.length > 0 ? JSON.stringify({ machine: { install: { extraKernelArgs } } }) : undefined;
}

/** The stored config keeps that patch from the install until its next change, and is none the worse for it. */
export function isLeftFromInstall({ path, before, after }: ConfigChange, wanted: MachineConfig): boolean {
  // What `chooseDisk` added to the selector.
  if (isAt(path, "installDiskSelector") && /^(serial|wwid)$/.test(path.at(-1)!))
    return (
      wanted.get("installDiskSelector") !== undefined &&
      (after === undefined || (typeof after === "string" && typeof before === "string" && matchesGlob(after, before)))
    );
  if (!isAt(path, "installKernelArgs")) return false;
  const sent = [...configuredKernelArgs(wanted), ...missingKernelArgs(wanted, wanted.installerImage ?? "")];
  return stableJson(before ?? []) === stableJson(sent);
}
