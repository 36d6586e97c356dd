import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { buffer, text as textOf } from "node:stream/consumers";
import * as z from "zod";
import { InputError, TalosStackError } from "../support/errors";
import { decodeText, writeFileAtomic } from "../support/files";
import { isRecord, sha256, stableJson } from "../support/json";
import { makeIgnoredDirectory, organizationOf, shortStackName } from "../support/project";
import { isAgeFile, readAgeFile } from "../tools/age/recipient-cipher";
import { secretsIn } from "../tools/pulumi/state";
import type { StackState } from "../tools/pulumi/state";
import { parseState, readStateFile } from "../tools/pulumi/state-file";

/** Its secrets are encrypted with the stack's key. */
const KEYED_VERSION = 1;
/** Its secrets are in plain text, so it is only ever written under age. */
export const STANDALONE_VERSION = 2;

/** A backup is a stack export with this one key added, so that plain `pulumi stack import` takes it too. */
const HEADER_KEY = "talosStackBackup";

const headerSchema = z.looseObject({
  version: z.literal([KEYED_VERSION, STANDALONE_VERSION]),
  /** Only of a stack in Pulumi Cloud. */
  organization: z.string().optional(),
  project: z.string(),
  stack: z.string(),
  createdAt: z.string(),
  /** The word that `backup` was given, or the step that made it: `before-migration`, `before-conversion`, `before-restore`, `before-rollback`. */
  reason: z.string(),
  /** Further files of this backup, by what they hold. They lie in the same folder. */
  parts: z.record(z.string(), z.looseObject({ file: z.string(), sha256: z.string() })),
});

export type BackupHeader = z.output<typeof headerSchema>;

export interface Backup {
  readonly path: string;
  readonly header: BackupHeader;
  readonly state: StackState;
  /** The secret values of the stack's config, in a backup that stands alone. */
  readonly config?: Readonly<Record<string, string>>;
}

export interface BackupSubject {
  readonly directory: string;
  readonly project: string;
  /** With its organization, where it has one. */
  readonly stack: string;
  readonly reason: string;
  readonly parts?: BackupHeader["parts"];
  readonly time?: Date;
}

/**
 * Makes a stack's folder. It belongs to the first organization that uses it, and a stack of the same name in another
 * gets `STACK@ORGANIZATION`, so that neither prunes the other's backups.
 */
export function makeBackupDirectory(projectDirectory: string, stack: string): string {
  const folder = makeIgnoredDirectory(join(projectDirectory, "backups", shortStackName(stack)));
  const organization = organizationOf(stack)?.toLowerCase();
  if (!organization) return folder;
  const owner = join(folder, ".organization");
  if (!existsSync(owner)) writeFileAtomic(owner, `${organization}\n`);
  return readFileSync(owner, "utf8").trim() === organization
    ? folder
    : makeIgnoredDirectory(`${folder}@${organization}`);
}

/** Sorts by time, and is a valid file name everywhere. */
export function fileTimestamp(time: Date): string {
  return time.toISOString().replace(/[-:.]/g, "");
}

export function timeOfStamp(stamp: string): Date {
  return new Date(stamp.replace(/^(....)(..)(..)T(..)(..)(..)/, "$1-$2-$3T$4:$5:$6."));
}

/** What the name of a state's or a snapshot's file says. */
export interface BackupName {
  readonly name: string;
  readonly time: Date;
  readonly reason: string;
  readonly isSnapshot: boolean;
}

export function parseBackupName(name: string): BackupName | undefined {
  const [, stamp, reason, ending] = /^(\d{8}T\d{9}Z)-([a-z0-9-]+)\.(json|json\.age|etcd\.age)$/.exec(name) ?? [];
  if (!stamp || !reason || Number.isNaN(+timeOfStamp(stamp))) return undefined;
  return { name, time: timeOfStamp(stamp), reason, isSnapshot: ending === "etcd.age" };
}

/** The reasons of the runtime's own steps have a hyphen, as in `before-restore`. */
export const isChosenReason = (reason: string): boolean => /^[a-z0-9]{1,32}$/.test(reason);

export function backupName(time: Date, reason: string): string {
  return `${fileTimestamp(time)}-${reason}.json`;
}

/** With `config` it stands alone, and the text is secret. */
export function encodeBackup(
  state: StackState,
  { project, stack, reason, parts = {}, time = new Date() }: BackupSubject,
  config?: Backup["config"],
): { text: string; header: BackupHeader } {
  if (!config && secretsIn(state).some(({ plaintext }) => plaintext !== undefined))
    throw new TalosStackError("A backup must not hold decrypted secrets; none was written.");
  const header = {
    version: config ? STANDALONE_VERSION : KEYED_VERSION,
    organization: organizationOf(stack),
    project,
    stack: shortStackName(stack),
    createdAt: time.toISOString(),
    reason,
    parts,
  } as const;
  const fields = { ...header, config };
  const checksums = { header: checksumOf(fields), state: checksumOf(state) };
  return { header, text: `${JSON.stringify({ [HEADER_KEY]: { ...fields, checksums }, ...state }, null, 2)}\n` };
}

/** Writes a backup atomically, for its owner alone, and reads it back. */
export function writeBackup(state: StackState, subject: BackupSubject): Backup {
  let time = subject.time ?? new Date();
  const folder = makeBackupDirectory(subject.directory, subject.stack);
  const pathAt = () => join(folder, backupName(time, subject.reason));
  while (existsSync(pathAt())) time = new Date(time.getTime() + 1);
  const path = pathAt();
  const { text } = encodeBackup(state, { ...subject, time });
  writeFileAtomic(path, text, 0o600);
  if (readFileSync(path, "utf8") !== text) {
    throw new TalosStackError(`${path} does not read back as it was written. Check the disk.`);
  }
  return readBackup(path);
}

/** Refuses whatever is not an intact backup. */
export function readBackup(path: string): Backup {
  return checkBackup(path, readStateFile(path));
}

/** Also reads one that is encrypted whole, and for `-` one that another program has decrypted to stdin. */
export async function openBackup(path: string, identities: readonly string[]): Promise<Backup> {
  if (path === "-") return checkBackup("stdin", parseState(decodeText(await buffer(process.stdin), "stdin"), "stdin"));
  if (!isAgeFile(path)) return readBackup(path);
  if (path.endsWith(".etcd.age")) {
    throw new InputError(
      `${path} is an etcd snapshot, which talos-stack recover takes. Give a .json or .json.age file.`,
    );
  }
  return checkBackup(path, parseState(await textOf(readAgeFile(path, identities)), path));
}

function checkBackup(path: string, content: StackState): Backup {
  const { [HEADER_KEY]: stored, ...state } = content as StackState & { [HEADER_KEY]?: unknown };
  if (!isRecord(stored)) {
    throw new InputError(
      `${path} is a stack export without checksums, not a talos-stack backup. ` +
        "If you trust it, load it with: pulumi stack import --file FILE",
    );
  }
  if (typeof stored.version === "number" && stored.version > STANDALONE_VERSION) {
    throw new InputError(`${path} has backup format ${stored.version}. Run create-talos-stack update to read it.`);
  }
  const { checksums, ...fields } = stored;
  const { config, ...shown } = fields;
  const header = headerSchema.safeParse(shown).data;
  if (
    !header ||
    !isRecord(checksums) ||
    checksums.header !== checksumOf(fields) ||
    checksums.state !== checksumOf(state)
  ) {
    throw new InputError(`${path} does not match its checksums: it was edited or is damaged. Use another backup.`);
  }
  return { path, header, state, config: config as Backup["config"] };
}

/** Of the data and not of the bytes, so that other line ends do not spoil a backup. */
function checksumOf(data: unknown): string {
  return `sha256:${sha256(stableJson(data))}`;
}
