import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { Option } from "commander";
import type { Command } from "commander";
import type { BackupOptions } from "../features/backup/full-backup";
import type { StackPlace } from "../tools/pulumi/project";
import { ExitCode, InputError, messageOf, TalosStackError } from "../support/errors";
import { projectDirectory } from "../support/project";
import { selectedStack } from "../tools/pulumi/cli";
import { aimAt } from "./aim";
import { printJson, repeated } from "./program";
import { stackOption } from "./stack-option";
import type { StackOptions } from "./stack-option";

export interface PlaceOptions extends StackOptions {
  readonly project?: string;
}

/** A package script runs beside package.json, which may be above the Pulumi project. */
export function projectOption(): Option {
  return new Option("--project <dir>", "the Pulumi project's folder (default: the nearest one)");
}

export function identityOption(): Option {
  return new Option("-i, --identity <file>", "the age key of one of backup.recipients; repeat for several").argParser(
    repeated,
  );
}

/** `npm run` leaves the folder in which the path was typed. */
export function typedPath(file: string): string {
  return [resolve(process.env.INIT_CWD ?? "", file)].find(existsSync) ?? file;
}

export async function placeOf({ project, stack, cluster }: PlaceOptions & { cluster?: string }): Promise<StackPlace> {
  const { requirePulumiProject } = await import("../tools/pulumi/project.js");
  const { directory } = requirePulumiProject(projectDirectory(project));
  const place = { directory, stack: stack ?? (await selectedStack(directory)) };
  aimAt({ stack: place.stack, cluster });
  return place;
}

interface BackupFlags extends PlaceOptions, BackupOptions {
  readonly verify?: string | true;
  readonly list?: boolean;
  readonly identity?: string[];
  readonly json?: boolean;
}

export function addBackupCommand(program: Command): void {
  program
    .command("backup")
    .description(
      "save the stack's encrypted state and an etcd snapshot under backups/<stack>/ and at backup.destination",
    )
    .addOption(stackOption())
    .addOption(projectOption())
    .option("--state-only", "take no snapshot, and so contact no node")
    .option("--require-recipients", "refuse unless backup.recipients is set, so that all is encrypted with age")
    .addOption(
      new Option(
        "--reason <word>",
        "names the backup; backup.keep of each reason are kept (default: manual)",
      ).conflicts(["verify", "list"]),
    )
    .addOption(
      new Option("--verify [file]", "take no backup; prove that this one, or the newest, opens and is whole").conflicts(
        ["stateOnly", "requireRecipients"],
      ),
    )
    .addOption(
      new Option("--list", "take no backup; list those here and at the destination").conflicts([
        "verify",
        "stateOnly",
        "requireRecipients",
        "identity",
      ]),
    )
    .addOption(identityOption())
    .option("--json", "print the result as JSON")
    .action((options: BackupFlags) =>
      options.verify !== undefined ? verify(options.verify, options) : options.list ? list(options) : take(options),
    );
}

async function take(options: BackupFlags): Promise<void> {
  if (options.identity) throw new InputError("--identity is for --verify. A backup is taken with public keys alone.");
  const { takeBackup } = await import("../features/backup/full-backup.js");
  const { path, header, snapshots, failures, warnings, sent, unsent } = await takeBackup(
    await placeOf(options),
    options,
  );
  for (const warning of warnings) process.stderr.write(`warning: ${warning}\n`);
  if (options.json) {
    printJson({ path, ...header, snapshots, failures, sent, unsent });
  } else {
    const withEtcd = snapshots.length > 0 ? ", with a snapshot of etcd beside it" : "";
    process.stderr.write(`Backed up the state of stack ${header.stack}${withEtcd}:\n`);
    process.stdout.write(`${path}\n`);
    if (sent) process.stderr.write(`Sent it to ${sent}\n`);
  }
  const problems = [
    ...(failures.length > 0
      ? [
          "The state is saved, but no etcd snapshot was taken. Earlier snapshots are kept.",
          ...failures,
          "To back up the state alone, pass --state-only.",
        ]
      : []),
    ...(unsent ? [`The backup is saved on this machine, but was not sent to backup.destination. ${unsent}`] : []),
  ];
  if (problems.length === 0) return;
  // A pipeline tells a backup that exists from one that does not, and deploys after the first.
  throw Object.assign(
    new TalosStackError(problems.join("\n")),
    failures.length === 0 && { exitCode: ExitCode.finding },
  );
}

async function list({ project, stack, json }: BackupFlags): Promise<void> {
  const { listBackups } = await import("../features/backup/stored-backups.js");
  let failure: string | undefined;
  const backups = await listBackups(projectDirectory(project), stack, (error) => void (failure = messageOf(error)));
  if (json) printJson(backups);
  else for (const { path } of backups) process.stdout.write(`${path}\n`);
  if (failure) throw new TalosStackError(`Only the backups on this machine are listed. ${failure}`);
  if (backups.length === 0 && !json) process.stderr.write("There are no backups.\n");
}

async function verify(file: string | true, options: BackupFlags): Promise<void> {
  const { readIdentities } = await import("../tools/age/recipient-cipher.js");
  const { newestBackup, withBackup } = await import("../features/backup/stored-backups.js");
  const { verifyBackup } = await import("../features/backup/verify.js");
  const identities = await readIdentities((options.identity ?? []).map(typedPath));
  const directory = projectDirectory(options.project);
  const given = file === true ? await newestBackup(directory, (await placeOf(options)).stack) : typedPath(file);
  const found = await withBackup(given, { directory, withSnapshots: true }, async ({ path, shown }) => {
    const verified = await verifyBackup(path, identities, () => placeOf(options));
    return { ...verified, path: shown(path), snapshots: verified.snapshots.map(shown) };
  });
  if (options.json) return printJson(found);
  const { path, state, snapshots } = found;
  const lines = [
    `${path} opens and is whole.`,
    ...(state
      ? [
          `  The state of ${state.stack} from ${state.createdAt}: ${state.resources} resources, ${state.secrets} secrets.`,
          state.dependsOn ? `  Its secrets open only with ${state.dependsOn}.` : "  It needs no key of Pulumi's.",
          ...(snapshots.length > 0
            ? snapshots.map((name) => `  The etcd snapshot ${name}.`)
            : ["  It has no etcd snapshot."]),
        ]
      : []),
  ];
  process.stdout.write(`${lines.join("\n")}\n`);
}
