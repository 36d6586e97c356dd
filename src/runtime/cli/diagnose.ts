import type { PartialSpec } from "../spec/checks";
import { readSpec, specFilesIn } from "../spec/load";
import type { Patch } from "../spec/patches";
import { sealedValuesOf } from "../spec/releases/sealed-values";
import { isSopsFile, sealedPatchesOf, unlockAll } from "../spec/unlock";
import { messageOf } from "../support/errors";
import { sha256OfFile } from "../support/files";
import { projectDirectory } from "../support/project";
import { loadSettings } from "../talos/settings";
import { checkPulumiVersion, pulumiPath } from "../tools/pulumi/cli";
import { requirePulumiProject } from "../tools/pulumi/project";
import { findSops } from "../tools/sops";
import { findTalosctl, requireContract } from "../tools/talosctl/binary";
import { specStackOf } from "./stack-option";

export interface ToolReport {
  readonly name: string;
  readonly facts: Record<string, string>;
  readonly warnings: string[];
  error?: string;
}

export async function diagnose(stack: string | undefined): Promise<ToolReport[]> {
  const spec = await specIfAny(stack);
  const sops = spec ? [...sealedPatchesOf(spec), ...sealedValuesOf(spec)].filter(isSopsFile) : [];
  return Promise.all([
    examine("talosctl", async ({ facts, warnings }) => {
      const pin = loadSettings().talosctl;
      const binary = await findTalosctl(pin);
      const { path, version, platform } = binary;
      const checksum = platform in pin.sha256 ? "matches the pin" : "not pinned in talos-stack.json";
      Object.assign(facts, { path, version, architecture: platform, sha256: await sha256OfFile(path), checksum });
      warnings.push(...binary.warnings);
      if (spec?.contract) requireContract(binary, spec.contract);
    }),
    examine("pulumi", async ({ facts }) => {
      facts.path = pulumiPath();
      facts.version = await checkPulumiVersion();
    }),
    ...(spec?.releases?.length ? [examine("helm", examineHelm)] : []),
    ...(hasDestination() ? [examine("rclone", examineRclone)] : []),
    ...(sops.length > 0 ? [examine("sops", (report) => examineSops(report, sops))] : []),
  ]);
}

async function examineHelm({ facts }: ToolReport): Promise<void> {
  const { findHelm } = await import("../tools/helm.js");
  Object.assign(facts, await findHelm());
}

/** What is wrong with the settings shows under talosctl. */
function hasDestination(): boolean {
  try {
    return loadSettings().backup.destination !== undefined;
  } catch {
    return false;
  }
}

/** A listing proves the remote and its credentials, and leaves nothing in a bucket that may forbid deletes. */
async function examineRclone({ facts, warnings }: ToolReport): Promise<void> {
  const { below, listFiles, rclonePath, rcloneVersion } = await import("../tools/rclone.js");
  const { destination = "", recipients } = loadSettings().backup;
  if (recipients.length === 0)
    warnings.push("backup sends nothing to backup.destination until backup.recipients has an age public key.");
  facts.path = rclonePath();
  facts.version = await rcloneVersion();
  facts.destination = below(destination, requirePulumiProject(projectDirectory()).name);
  facts.files = String((await listFiles(facts.destination, 2)).size);
  // rclone lists a bucket that does not exist as it does an empty one.
  if (facts.files === "0") warnings.push(`${facts.destination} holds no backup yet. Run talos-stack backup to try it.`);
}

/** The program alone is of no use without a key for each file. */
async function examineSops({ facts }: ToolReport, files: readonly Patch[]): Promise<void> {
  Object.assign(facts, await findSops());
  await unlockAll(files);
  facts.decrypts = [...new Set(files.map(({ source }) => source))].join(", ");
}

/** A migrated project has none, and what is wrong with one is for `validate` to say. */
async function specIfAny(stack: string | undefined): Promise<PartialSpec | undefined> {
  if (specFilesIn(projectDirectory()).length === 0) return undefined;
  try {
    return readSpec({ stack: await specStackOf({ stack }) }).valid;
  } catch {
    return undefined;
  }
}

async function examine(name: string, check: (report: ToolReport) => Promise<void>): Promise<ToolReport> {
  const report: ToolReport = { name, facts: {}, warnings: [] };
  await check(report).catch((error: unknown) => (report.error = messageOf(error)));
  return report;
}
