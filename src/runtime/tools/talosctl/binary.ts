import { closeSync, existsSync, openSync, readSync } from "node:fs";
import { resolve } from "node:path";
import { InputError, messageOf } from "../../support/errors";
import { sha256OfFile } from "../../support/files";
import { environmentForTools, findOnPath, isExecutable, runProgram } from "../../support/process";
import { minorOf, withV } from "../../support/versions";
import type { Settings } from "../../talos/settings";
import { NEWEST_TALOS, OLDEST_TALOSCTL, releaseOf } from "../../talos/support-matrix";

export interface TalosctlBinary {
  readonly path: string;
  readonly version: string;
  /** As in the names of Talos's release files: linux-amd64. */
  readonly platform: string;
  readonly warnings: readonly string[];
}

const HOST_PLATFORM = `${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;
const INSTALL = `Install talosctl-${HOST_PLATFORM} from https://github.com/siderolabs/talos/releases`;
const NO_PIN: Settings["talosctl"] = { sha256: {}, strict: false };

/** Finds the operator's talosctl, at $TALOS_STACK_TALOSCTL or on PATH, and checks it before any real use. */
export async function findTalosctl(pin: Settings["talosctl"] = NO_PIN): Promise<TalosctlBinary> {
  const path = locateTalosctl();
  const platform = platformOf(path) ?? HOST_PLATFORM;
  // Rosetta runs either build on a Mac, and Node itself may be the translated one.
  if (platform !== HOST_PLATFORM && !(process.platform === "darwin" && platform.startsWith("darwin"))) {
    throw new InputError(
      `${path} is built for ${platform}, but this machine's architecture is ${HOST_PLATFORM}. ${INSTALL}.`,
    );
  }
  // Before the first run, since a binary that fails its checksum must not be started.
  await checkChecksum(path, (pin.sha256 as Record<string, string | undefined>)[platform], platform);
  const version = await versionOf(path);
  if (minorOf(version) < OLDEST_TALOSCTL) {
    throw new InputError(
      `${path} is talosctl ${version}, and 1.${OLDEST_TALOSCTL} or later is needed: older ones write keys to a file. ` +
        `${INSTALL}; it also manages older nodes.`,
    );
  }
  const warnings = [
    ...(releaseOf(version)
      ? []
      : [`talosctl ${version} is outside the support matrix, which ends at ${NEWEST_TALOS}.`]),
    ...(pin.version && minorOf(pin.version) !== minorOf(version)
      ? [`talosctl is ${version}, but talos-stack.json pins ${withV(pin.version)}.`]
      : []),
  ];
  if (pin.strict && warnings.length > 0) {
    throw new InputError(
      `${warnings.join(" ")} Use another talosctl, or turn off talosctl.strict in talos-stack.json.`,
    );
  }
  return { path, version, platform, warnings };
}

/** talosctl silently renders its own layout when it is asked for a newer one. */
export function requireContract({ path, version }: TalosctlBinary, contract: string): void {
  if (minorOf(contract) <= minorOf(version)) return;
  throw new InputError(
    `${path} is talosctl ${version}, which is too old for contract ${contract}. ${INSTALL}, version 1.${minorOf(contract)} or later.`,
  );
}

export function locateTalosctl(): string {
  const chosen = process.env.TALOS_STACK_TALOSCTL;
  const path = chosen ? resolve(chosen) : findOnPath("talosctl");
  if (!path)
    throw new InputError(`talosctl was not found on PATH. ${INSTALL}, or set TALOS_STACK_TALOSCTL to its path.`);
  if (!existsSync(path))
    throw new InputError(`talosctl was not found at ${path}. Correct or unset TALOS_STACK_TALOSCTL.`);
  if (!isExecutable(path)) throw new InputError(`${path} is not executable. Run chmod +x on it.`);
  return path;
}

/** From the executable's header. Undefined for scripts, such as a version manager's shim. */
function platformOf(path: string): string | undefined {
  const header = Buffer.alloc(20);
  const descriptor = openSync(path, "r");
  readSync(descriptor, header);
  closeSync(descriptor);
  const magic = header.toString("hex", 0, 4);
  if (magic === "7f454c46") {
    const machines: Record<number, string> = { 0x3e: "amd64", 0xb7: "arm64", 0x28: "armv7", 0xf3: "riscv64" };
    return `linux-${machines[header.readUInt16LE(18)] ?? "unknown"}`;
  }
  if (magic === "cffaedfe") return header[4] === 0x0c ? "darwin-arm64" : "darwin-amd64";
  return magic.startsWith("4d5a") ? "windows" : undefined;
}

async function checkChecksum(path: string, pinned: string | undefined, platform: string): Promise<void> {
  if (pinned === undefined) return;
  const actual = await sha256OfFile(path);
  if (actual === pinned) return;
  throw new InputError(
    `${path} has SHA-256 ${actual}, but talos-stack.json pins ${pinned} for ${platform}. ` +
      "Install the pinned talosctl, or compare this one with its release's sha256sum.txt and change the pin.",
  );
}

async function versionOf(path: string): Promise<string> {
  const options = { env: environmentForTools(), timeoutMs: 60_000 };
  const { stdout, stderr } = await runProgram(path, ["version", "--client"], options).catch((error: unknown) => {
    throw new InputError(`${path} cannot be started (${messageOf(error)}). ${INSTALL}.`, { cause: error });
  });
  const version = /Tag:\s+(v\d+\.\d+\.\d+[\w.-]*)/.exec(stdout)?.[1];
  if (version) return version;
  const answer = (stderr || stdout).trim().slice(0, 200) || "nothing";
  throw new InputError(`${path} does not answer like talosctl: "version --client" printed ${answer}. ${INSTALL}.`);
}
