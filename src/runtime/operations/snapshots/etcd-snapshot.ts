import { join } from "node:path";
import { fileTimestamp, makeBackupDirectory } from "../../formats/backup-file";
import { messageOf, TalosStackError } from "../../support/errors";
import { writeFileAtomic } from "../../support/files";
import { projectDirectory } from "../../support/project";
import { MachineConfig } from "../../talos/machine-config";
import { checkRecipients } from "../../tools/age/recipient-cipher";
import type { NodeClient } from "../../tools/talosctl/node-client";
import { clusterIdentity } from "./cluster-key";
import { folderAt, sendTo } from "./destination";
import { copyDatabase, streamSnapshot } from "./download";
import { attemptName, pruneBackups } from "./retention";
import { writeSnapshotFile } from "./snapshot-file";

/** An update waits no longer than this for an upload. */
const UPLOAD_PATIENCE_MS = 5 * 60_000;

export interface SnapshotOptions {
  readonly stack: string;
  /** Goes into the file name, such as `before-upgrade`. `backup.keep` files of each reason are kept. */
  readonly reason: string;
  /** What is about to be tried, in words that stay the same for a retry. The first snapshot for it is kept. */
  readonly change?: string;
  /** The project's folder; by default the nearest. */
  readonly directory?: string;
  readonly time?: Date;
  /** For an etcd that does not answer: copies its database from the disk. */
  readonly fromDisk?: boolean;
  readonly timeoutMs?: number;
  /** For a part of a backup, which is sent, and drops older files, only once it is whole. */
  readonly isPart?: boolean;
}

/** Saves a verified, encrypted snapshot of a control plane's etcd, and gives its path. It needs no stack key. */
export async function saveEtcdSnapshot(node: NodeClient, options: SnapshotOptions): Promise<string> {
  const { stack, change, directory = projectDirectory(), time = new Date() } = options;
  // Every step loads this file, and few take a snapshot, so only those load the schema of the settings.
  const { loadSettings } = await import("../../talos/settings.js");
  const { recipients, keep, destination } = loadSettings(directory).backup;
  await checkRecipients(recipients);
  const etcdKey = new MachineConfig((await node.configs()).running).textOf("etcdCaKey");
  if (!etcdKey)
    throw new TalosStackError(`${node.label} is not a control plane, so it has no etcd to take a snapshot of.`);
  const { identityToRecipient } = await import("age-encryption");
  const readers = recipients.length > 0 ? recipients : [await identityToRecipient(await clusterIdentity(etcdKey))];

  const folder = makeBackupDirectory(directory, stack);
  const reason = options.reason.toLowerCase().replace(/[^a-z0-9]+/g, "-");
  const path = join(folder, `${fileTimestamp(time)}-${reason}.etcd.age`);
  const save = (content: AsyncIterable<Uint8Array>) => writeSnapshotFile(path, content, readers, etcdKey);
  await (options.fromDisk ? copyDatabase(node, save) : streamSnapshot(node, save, options.timeoutMs));
  const { log } = node.talosctl;
  log?.did("etcd", `saved in ${path}`);
  if (options.isPart) return path;

  const attempts = change === undefined ? [] : [join(folder, attemptName(time, `${reason} ${change}`))];
  attempts.forEach((attempt) => writeFileAtomic(attempt, ""));
  pruneBackups(folder, keep, time);
  if (destination === undefined) return path;
  // The update may be the cure for an outage, so it goes on whatever happens here.
  try {
    const upload = { paths: [path, ...attempts], keep, written: time, timeoutMs: UPLOAD_PATIENCE_MS };
    const remote = folderAt(destination, { directory, stack });
    const warning = await sendTo(remote, upload);
    log?.did("etcd", `sent to ${remote}`);
    if (warning) log?.warn(warning);
  } catch (error) {
    log?.warn(`The etcd snapshot was not sent to ${destination}, so it is only in ${path}. ${messageOf(error)}`);
  }
  return path;
}
