import * as z from "zod";
import { InputError, messageOf, ProblemsError } from "../support/errors";
import { findUp, readTextFile } from "../support/files";
import { isRecord } from "../support/json";
import { startDirectory } from "../support/project";
import { parseDuration } from "../support/wait";
import { problemsOf } from "../support/zod-problems";
import { TALOSCTL_PLATFORMS } from "./support-matrix";
import { RELEASE, SETTINGS_FILE, SETTINGS_VERSION } from "./talosctl-pin";

const checksum = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^[0-9a-f]{64}$/, "Use the 64 hexadecimal digits from the release's sha256sum.txt.");

const matching = (pattern: RegExp, fix: string) => z.string().trim().regex(pattern, fix);

/** One stack's `ProviderDefaults`. */
const pin = z.strictObject({
  provider: matching(/^\d+\.\d+\.\d+$/, "Use the release of @pulumiverse/talos, such as 0.7.1.").describe(
    "The release whose image URLs, disk fields and comments are reproduced.",
  ),
  contract: matching(/^v?1\.\d+(\.\d+)?$/, "Use a Talos version such as v1.12.").describe(
    "The default and the upper limit of talosVersion. Upgrade the nodes before raising it.",
  ),
  kubernetesVersion: matching(/^v?1\.\d+\.\d+(-[\w.]+)?$/, "Use a release such as v1.35.0.").describe(
    "The default of that argument. The cluster must run it already.",
  ),
  installerImage: matching(/^\S+$/, "Use an image such as ghcr.io/siderolabs/installer:v1.12.0.").describe(
    "The default of machine.install.image. Changing it upgrades nothing.",
  ),
  imageFactoryUrl: matching(/^https?:\/\/\S+$/, "Use a URL such as https://factory.talos.dev.").describe(
    "Used unless a Provider or talos:imageFactoryUrl names another.",
  ),
});

/** Only the pipeline's setup.sh reads these. */
const ciTool = z.strictObject({
  version: matching(RELEASE, "Use a whole release number, such as v3.13.0.")
    .optional()
    .describe("Instead of the default."),
  sha256: z.partialRecord(z.enum(TALOSCTL_PLATFORMS), checksum).optional().describe("The archive's, by platform."),
});

/** With no default, which would change every stored request. */
export const ignoreBudgets = z
  .array(matching(/^[a-z0-9-]+\/[a-z0-9.-]+$/, "Use NAMESPACE/NAME, as kubectl get pdb --all-namespaces shows them."))
  .optional();

/** It is an argument of rclone's, in a file that is committed. */
const destination = z
  .string()
  .trim()
  .check(({ value, issues }) => {
    const message = /,\w*(secret\w*|pass(word)?2?|token|key|key_pem|sas_url|credentials)=/i.test(value)
      ? "Keep credentials in rclone's config or its RCLONE_CONFIG_ variables, and name only the remote here."
      : !/^(\/|(?!-):?[\w.+@ -]+(,.*)?:(?!\/\/)).*$/.test(value) &&
        "Use rclone's remote:path, such as s3:bucket/talos, where s3 is a remote of rclone config, or an absolute path.";
    // Without its input, which would be quoted.
    if (message) issues.push({ code: "custom", message, input: {} });
  });

export const settingsSchema = z.strictObject({
  version: z.literal(SETTINGS_VERSION).describe("The file's format: 1."),
  /** The generator's own; the runtime does not read them. */
  answers: z.record(z.string(), z.unknown()).optional().describe("The generator's flags, as last given."),
  migrated: z.record(z.string(), pin.nullable()).optional().describe("A migrated program's defaults, by stack."),
  confirm: z.array(z.string()).optional().describe("The spec's confirm, for a migrated program."),
  ignoreBudgets: ignoreBudgets.describe("The spec's rollout.ignoreBudgets, for a migrated program."),
  onFailure: z.enum(["undo", "keep"]).optional().describe("The spec's rollout.onFailure, for a migrated program."),
  rebootMode: z
    .enum(["kexec", "powercycle"])
    .optional()
    .describe("The spec's rollout.rebootMode, for a migrated program."),
  storageChecks: z.boolean().optional().describe("The spec's rollout.storageChecks, for a migrated program."),
  storageTimeout: z
    .string()
    .trim()
    .refine((text) => parseDuration(text), "Use a duration such as 30m or 4h.")
    .optional()
    .describe("The spec's timeouts.storage, for a migrated program."),
  probes: z.array(z.unknown()).optional().describe("The spec's probes, for a migrated program."),
  maxRemovals: z
    .int()
    .min(0)
    .optional()
    .describe("How many nodes one update of a migrated program may reset without confirm. The default is 1."),
  talosctl: z
    .strictObject({
      version: matching(RELEASE, "Use a release such as v1.14.1.")
        .optional()
        .describe("What CI installs. Another minor version gets a warning."),
      sha256: z
        .partialRecord(z.enum(TALOSCTL_PLATFORMS), checksum)
        .default({})
        .describe("Checksums by platform, such as linux-amd64. A binary that differs is never run."),
      strict: z.boolean().default(false).describe("Makes warnings about talosctl errors."),
    })
    .prefault({})
    .describe("The pinned talosctl."),
  pulumi: ciTool.optional().describe("The Pulumi that CI installs."),
  helm: ciTool.optional().describe("The helm that CI installs."),
  rclone: ciTool.optional().describe("The rclone that CI installs for backup.destination."),
  backup: z
    .strictObject({
      recipients: z.array(z.string().trim()).default([]).describe("The age public keys that can open backups."),
      keep: z.int().min(1).default(10).describe("How many of each kind are kept."),
      destination: destination.optional().describe("Where rclone sends backups, such as s3:bucket/talos."),
    })
    .prefault({})
    .describe("Backups and etcd snapshots."),
});

export type Settings = z.output<typeof settingsSchema>;

/** The nearest talos-stack.json, or the defaults when there is none. */
export function loadSettings(start = startDirectory()): Settings {
  const path = findUp([SETTINGS_FILE], start);
  return path ? parseSettings(readTextFile(path), path) : settingsSchema.parse({ version: SETTINGS_VERSION });
}

export function parseSettings(text: string, file: string): Settings {
  let data: unknown;
  try {
    data = JSON.parse(text);
  } catch (error) {
    throw new InputError(`${file} is not valid JSON (${messageOf(error)}). Mend it, or restore it from git.`, {
      cause: error,
    });
  }
  if (isRecord(data) && typeof data.version === "number" && data.version > SETTINGS_VERSION) {
    throw new InputError(`${file} has format ${data.version}, from a newer create-talos-stack. Use that release.`);
  }
  const result = settingsSchema.safeParse(data, { reportInput: true });
  if (result.success) return result.data;
  throw new ProblemsError(problemsOf(result.error, settingsSchema).map(({ message, fix }) => ({ file, message, fix })));
}
