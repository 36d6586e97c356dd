import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { fileTimestamp, makeBackupDirectory } from "../../formats/backup-file";
import { hasCode, InputError, TalosStackError } from "../../support/errors";
import { MIB } from "../../support/files";
import { withPrivateDirectory } from "../../support/private-files";
import { projectDirectory } from "../../support/project";
import { MachineConfig } from "../../talos/machine-config";
import { loadSettings } from "../../talos/settings";
import { checkRecipients, isAgeFile, readAgeFile, writeAgeFile } from "../../tools/age/recipient-cipher";
import type { NodeClient } from "../../tools/talosctl/node-client";
import { clusterIdentity, clusterMark } from "./cluster-key";
import { appendHash, endsInOwnHash, hasValidHash, isWholeDatabase } from "./database-file";
import { pruneBackups } from "./retention";

/** A snapshot file is etcd's own snapshot under age, labelled with this kind, this format and the cluster's mark. */
const KIND = "etcd-snapshot";
const SNAPSHOT_VERSION = 1;

const DATABASE = "/var/lib/etcd/member/snap/db";
export const TRANSFER_TIMEOUT_MS = 30 * 60_000;

export interface SnapshotOptions {
  readonly stack: string;
  /** Goes into the file name, such as `before-upgrade`. `backup.keep` files of each reason are kept. */
  readonly reason: string;
  /** The project's folder; by default the nearest. */
  readonly directory?: string;
  readonly time?: Date;
  /** For an etcd that does not answer: copies its database from the disk. */
  readonly fromDisk?: boolean;
  readonly timeoutMs?: number;
  /** For a part of a backup, which drops older files only once it is whole. */
  readonly keepOlder?: boolean;
}

/** Saves a verified, encrypted snapshot of a control plane's etcd, and gives its path. It needs no stack key. */
export async function saveEtcdSnapshot(node: NodeClient, options: SnapshotOptions): Promise<string> {
  const { stack, directory = projectDirectory(), time = new Date() } = options;
  const { recipients, keep } = loadSettings(directory).backup;
  await checkRecipients(recipients);
  const etcdKey = new MachineConfig((await node.configs()).running).textOf("etcdCaKey");
  if (!etcdKey)
    throw new TalosStackError(`${node.label} is not a control plane, so it has no etcd to take a snapshot of.`);
  const { identityToRecipient } = await import("age-encryption");
  const readers = recipients.length > 0 ? recipients : [await identityToRecipient(await clusterIdentity(etcdKey))];

  const folder = makeBackupDirectory(directory, stack);
  const reason = options.reason.toLowerCase().replace(/[^a-z0-9]+/g, "-");
  const path = join(folder, `${fileTimestamp(time)}-${reason}.etcd.age`);
  const download = async (plain: string) => {
    if (options.fromDisk) await copyDatabase(node, plain);
    else await node.run(["etcd", "snapshot", plain], { timeoutMs: options.timeoutMs ?? TRANSFER_TIMEOUT_MS });
    if (!(await hasValidHash(plain))) {
      throw new TalosStackError(
        `The etcd snapshot from ${node.label} does not match its own checksum; none was saved.`,
      );
    }
  };
  const label = [KIND, String(SNAPSHOT_VERSION), clusterMark(etcdKey)];
  await withRoomForSnapshot(download, (plain) =>
    writeAgeFile(path, fs.createReadStream(plain, { highWaterMark: MIB }), readers, label),
  );
  if (!options.keepOlder) pruneBackups(folder, keep);
  node.talosctl.log?.did("etcd", `saved in ${path}`);
  return path;
}

async function copyDatabase(node: NodeClient, plain: string): Promise<void> {
  const copy = join(dirname(plain), "db");
  await node.run(["copy", DATABASE, dirname(plain)], { timeoutMs: TRANSFER_TIMEOUT_MS });
  if (!fs.existsSync(copy) || !(await isWholeDatabase(copy))) {
    throw new TalosStackError(`${DATABASE} on ${node.label} is not a whole etcd database; none was saved.`);
  }
  fs.renameSync(copy, plain);
  await appendHash(plain);
}

export interface SnapshotKeys {
  /** From the secrets of the cluster that the snapshot must be from. */
  readonly etcdKey: string;
  readonly identities: readonly string[];
  /** Accepts a snapshot that does not say which cluster it is from. */
  readonly trustOrigin?: boolean;
}

/**
 * Hands `work` the path of the decrypted snapshot, once it is known to be intact and this cluster's. A copy of etcd's
 * database, which is all that there is without a quorum, is made into one.
 */
export async function withOpenSnapshot<T>(
  path: string,
  { etcdKey, identities, trustOrigin }: SnapshotKeys,
  work: (plain: string) => Promise<T>,
): Promise<T> {
  const requireOrigin = ([kind, version, mark]: readonly string[]) => {
    requireKnownVersion(path, version);
    if (kind === KIND && mark !== clusterMark(etcdKey)) {
      throw new InputError(
        `${path} is a snapshot of another cluster: this stack's secrets do not belong to it. Nothing was changed. ` +
          "Choose another file, or name the right stack with --stack.",
      );
    }
    if (kind === KIND || trustOrigin) return;
    throw new InputError(
      `${path} was not written by talos-stack, so nothing shows that it is from this cluster. Nothing was changed. ` +
        "If you are sure that it is, pass --force.",
    );
  };
  const checked = async (plain: string) => {
    if (await hasValidHash(plain)) return;
    throw new InputError(
      `${path} is not an intact etcd snapshot: its checksum does not match, and it is no whole copy of member/snap/db either. Use another backup.`,
    );
  };
  if (await isWholeDatabase(path)) {
    requireOrigin([]);
    return withRoomForSnapshot(async (plain) => {
      await pipeline(fs.createReadStream(path), fs.createWriteStream(plain, { mode: 0o600 }));
      await appendHash(plain);
    }, work) as Promise<T>;
  }
  if (!isAgeFile(path)) {
    await checked(path);
    requireOrigin([]);
    return work(path);
  }
  const keys = [...identities, await clusterIdentity(etcdKey)];
  return withRoomForSnapshot(async (plain) => {
    await pipeline(readAgeFile(path, keys, requireOrigin), fs.createWriteStream(plain, { mode: 0o600 }));
    await checked(plain);
  }, work) as Promise<T>;
}

function requireKnownVersion(path: string, version: string | undefined): void {
  if (Number(version) > SNAPSHOT_VERSION) {
    throw new InputError(`${path} has snapshot format ${version}. Run create-talos-stack update to read it.`);
  }
}

/** Decrypts a snapshot as it is read and keeps none of it. Throws unless it is whole. */
export async function verifySnapshot(path: string, identities: readonly string[]): Promise<void> {
  const content = readAgeFile(path, identities, ([, version]) => requireKnownVersion(path, version));
  if (await endsInOwnHash(content)) return;
  throw new InputError(`${path} is not an intact etcd snapshot: its checksum does not match. Use another backup.`);
}

/** A container's /dev/shm often holds only 64 MB. Then a private folder on disk has to do. */
async function withRoomForSnapshot<T>(fill: (path: string) => Promise<void>, use?: (path: string) => Promise<T>) {
  let filled = false;
  const attempt = async (directory: string) => {
    const path = join(directory, "etcd.snapshot");
    await fill(path);
    filled = true;
    return use?.(path);
  };
  return withPrivateDirectory(attempt).catch((error: unknown) => {
    if (filled || !hasCode(error, "disk-full")) throw error;
    return withPrivateDirectory(attempt, tmpdir());
  });
}
