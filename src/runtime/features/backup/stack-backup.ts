import { existsSync, readFileSync } from "node:fs";
import { writeBackup } from "../../formats/backup-file";
import type { Backup } from "../../formats/backup-file";
import { changedEntries, entryStamps } from "../../stack/entry-stamps";
import { hasCode, InputError, TalosStackError } from "../../support/errors";
import { writeFileAtomic } from "../../support/files";
import { exportStack, importStack, runPulumi } from "../../tools/pulumi/cli";
import { hasCiphertext } from "../../tools/pulumi/decrypt";
import { qualifiedName, requirePulumiProject } from "../../tools/pulumi/project";
import type { StackPlace } from "../../tools/pulumi/project";
import { stackConfigFile } from "../../tools/pulumi/stack-config";
import type { StackState } from "../../tools/pulumi/state";

/** Needs no passphrase, since the secrets stay encrypted. */
export async function backUpStack(place: StackPlace, reason = "manual"): Promise<Backup> {
  const { directory } = place;
  const project = requirePulumiProject(directory).name;
  const [state, stack] = await Promise.all([exportStack(place.stack, { cwd: directory }), qualifiedName(place)]);
  return writeBackup(state, { directory, project, stack, reason });
}

/** Imports a decrypted state, and checks that the backend now holds it and that its secrets open. */
export async function replaceState(place: StackPlace, state: StackState): Promise<void> {
  const { directory, stack } = place;
  // Some releases of Pulumi would import null for what they cannot decrypt, and report success.
  if (hasCiphertext(state)) throw new TalosStackError("Only a decrypted state is imported. Nothing was changed.");
  await importStack(stack, state, directory).catch((error: unknown) => {
    throw explainKeyFailure(error, stack);
  });
  const stored = await exportStack(stack, { cwd: directory, showSecrets: true });
  const [different] = changedEntries(entryStamps(state), entryStamps(stored));
  if (different) {
    throw new TalosStackError(
      `Stack ${stack} does not hold the state that was just imported: ${different.urn} was ${different.change}. ` +
        "Is somebody else updating it?",
    );
  }
}

/** Makes the stack for `fill`, and removes it again if that fails. */
export async function inNewStack<T>(
  place: StackPlace,
  provider: string | undefined,
  fill: () => Promise<T>,
): Promise<T> {
  const { directory: cwd, stack } = place;
  const flags = provider ? [`--secrets-provider=${provider}`] : [];
  const config = stackConfigFile(place);
  const before = existsSync(config) ? readFileSync(config) : undefined;
  await runPulumi(["stack", "init", `--stack=${stack}`, ...flags], { cwd }).catch((error: unknown) => {
    throw explainKeyFailure(error, stack);
  });
  try {
    return await fill();
  } catch (error) {
    const keep = before ? ["--preserve-config"] : [];
    await runPulumi(["stack", "rm", "--yes", "--force", ...keep, `--stack=${stack}`], { cwd }).catch(() => {});
    if (before && !before.equals(readFileSync(config))) writeFileAtomic(config, before);
    throw error;
  }
}

/** Also shows that the stack's key is at hand. */
export function exportPlaintext({ directory, stack }: StackPlace): Promise<StackState> {
  return exportStack(stack, { cwd: directory, showSecrets: true }).catch((error: unknown) => {
    throw explainKeyFailure(error, stack);
  });
}

/** A wrong or missing passphrase is the operator's input, whichever Pulumi command met it. */
export function explainKeyFailure(error: unknown, stack: string): unknown {
  const reason = hasCode(error, "wrong-passphrase")
    ? "The passphrase is wrong"
    : hasCode(error, "no-passphrase") && "No passphrase is set";
  if (!reason) return error;
  return new InputError(
    `${reason} for stack ${stack}, whose state is unchanged. ` +
      "Set PULUMI_CONFIG_PASSPHRASE or PULUMI_CONFIG_PASSPHRASE_FILE, and run this again.",
    { cause: error },
  );
}
