import type { Command } from "commander";
import type { RestorePlan } from "../features/backup/restore";
import { changedEntries, entryStamps } from "../stack/entry-stamps";
import { projectDirectory } from "../support/project";
import { describeUrn, resourcesOf } from "../tools/pulumi/state";
import { aimed } from "./aim";
import { identityOption, placeOf, projectOption, typedPath } from "./backup";
import type { PlaceOptions } from "./backup";
import { confirm } from "./confirm";
import { stackOption } from "./stack-option";

interface RestoreFlags extends PlaceOptions {
  readonly yes?: boolean;
  readonly force?: boolean;
  readonly identity?: string[];
  readonly secretsProvider?: string;
}

export function addRestoreCommand(program: Command): void {
  program
    .command("restore")
    .description("replace the stack's state with a backup, or make the stack from one; no node is touched")
    .argument("<file>", "a backup's file, name or remote:path; - reads a decrypted one from stdin")
    .addOption(stackOption())
    .addOption(projectOption())
    .addOption(identityOption())
    .option("--secrets-provider <provider>", "for a stack that does not exist yet, as in pulumi stack init")
    .option(
      "--force",
      "accept a backup of an earlier stack of this name, for an empty stack one of any name, and CAs from before a rotation",
    )
    .option("-y, --yes", "do not ask")
    .action(restore);
}

async function restore(file: string, flags: RestoreFlags): Promise<void> {
  const { readIdentities } = await import("../tools/age/recipient-cipher.js");
  const { openBackup } = await import("../formats/backup-file.js");
  const { planRestore, restoreStack } = await import("../features/backup/restore.js");
  const { withBackup } = await import("../features/backup/stored-backups.js");
  const identities = await readIdentities((flags.identity ?? []).map(typedPath));
  const source = { directory: projectDirectory(flags.project), withSnapshots: false };
  const backup = await withBackup(typedPath(file), source, async ({ path, shown }) => {
    const opened = await openBackup(path, identities);
    return { ...opened, path: shown(opened.path) };
  });
  const place = await placeOf(flags);
  const plan = await planRestore(backup, place, { force: flags.force, secretsProvider: flags.secretsProvider });
  const { createdAt } = backup.header;

  for (const warning of warningsOf(plan)) process.stderr.write(`warning: ${warning}\n`);
  const question =
    plan.found === "absent"
      ? `This backend has no stack ${place.stack}. Make it, with the state of ${createdAt}?`
      : `Replace the state of stack ${place.stack} with that of ${createdAt}?`;
  await confirm(question, flags.yes);
  const { kept, configKeys } = await restoreStack(plan);
  const lines = [
    `Restored stack ${place.stack} to ${createdAt}.${kept ? ` The state it replaced is in ${kept}.` : ""}`,
    ...(configKeys.length > 0
      ? [`Set ${configKeys.join(", ")} in the stack's config, under its new key. Commit that file.`]
      : []),
    ...(plan.knowsLiveKeys
      ? []
      : [aimed("Run talos-stack status, which shows whether the nodes still trust the backup's CAs.")]),
    "Run pulumi preview before the next update.",
  ];
  process.stdout.write(`${lines.join("\n")}\n`);
}

function warningsOf({ found, current, state, backup, place, warnings }: RestorePlan): string[] {
  const changes =
    current && resourcesOf(current).length > 0 ? changedEntries(entryStamps(state), entryStamps(current)) : [];
  const lines = changes.map(({ change, urn }) => `\n  ${change}  ${describeUrn(urn)}`).join("");
  const pending = backup.state.deployment?.pending_operations?.length;
  return [
    ...warnings,
    found === "damaged" &&
      `The state of stack ${place.stack} is empty or damaged, so what has changed since the backup is unknown.`,
    lines && `The state will forget these changes since the backup. They are not undone:${lines}`,
    pending && "The backup was taken during an update, or after one that was killed. What that was doing is not in it.",
  ].filter((warning) => typeof warning === "string" && warning !== "") as string[];
}
