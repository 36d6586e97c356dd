// A snapshot's file is etcd's own snapshot under age, labelled with its kind, its format and the cluster's mark.
import * as fs from "node:fs";
import { PassThrough, pipeline as pipeInto } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";
import { codeOf, InputError } from "../../support/errors";
import { MIB } from "../../support/files";
import { isAgeFile, readAgeFile, writeAgeFile } from "../../tools/age/recipient-cipher";
import { clusterIdentity, clusterMark } from "./cluster-key";
import { appendHash, checkingHash, isWholeDatabase } from "./database-file";
import { withRoomForSnapshot } from "./scratch";

const KIND = "etcd-snapshot";
/** In format 2 the snapshot is compressed with gzip. In format 1 it is not. */
const SNAPSHOT_VERSION = 2;
const GZIP_MAGIC = Buffer.of(0x1f, 0x8b);
/** etcd holds a transaction open while it sends, and higher levels save little for twice the time. */
const GZIP = { level: 3, chunkSize: MIB / 4 };

export async function writeSnapshotFile(
  path: string,
  content: AsyncIterable<Uint8Array>,
  recipients: readonly string[],
  etcdKey: string,
): Promise<void> {
  // A failure reaches the reader through the last stream.
  const compressed = pipeInto(content, createGzip(GZIP), () => {});
  await writeAgeFile(path, compressed, recipients, [KIND, String(SNAPSHOT_VERSION), clusterMark(etcdKey)]);
}

/** By the content and not the label, for a file that another program has decrypted. */
async function* uncompressed(content: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
  const chunks = content[Symbol.asyncIterator]();
  const first = await chunks.next();
  if (first.done) return;
  const plain = GZIP_MAGIC.equals(first.value.subarray(0, 2)) ? createGunzip(GZIP) : new PassThrough();
  plain.write(first.value);
  yield* pipeInto({ [Symbol.asyncIterator]: () => chunks }, plain, () => {});
}

async function* checked(path: string, content: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
  const damaged = () =>
    new InputError(
      `${path} is not an intact etcd snapshot: its checksum does not match, and it is no whole copy of member/snap/db either. Use another backup.`,
    );
  try {
    yield* checkingHash(uncompressed(content), damaged);
  } catch (error) {
    throw codeOf(error)?.startsWith("Z_") ? damaged() : error;
  }
}

export interface SnapshotKeys {
  /** From the secrets of the cluster that the snapshot must be from. */
  readonly etcdKey: string;
  /** Those that rotations have replaced. */
  readonly retiredKeys?: readonly string[];
  readonly identities: readonly string[];
  /** Accepts a snapshot that does not say which cluster it is from. */
  readonly trustOrigin?: boolean;
}

/**
 * Hands `work` the path of the decrypted snapshot, once it is known to be intact and this cluster's. A copy of etcd's
 * database, which is all that there is without a quorum, is made into one. `mayBeEarlier` is false only for one that
 * was taken under the present key.
 */
export async function withOpenSnapshot<T>(
  path: string,
  { etcdKey, retiredKeys = [], identities, trustOrigin }: SnapshotKeys,
  work: (plain: string, mayBeEarlier: boolean) => Promise<T>,
): Promise<T> {
  const etcdKeys = [etcdKey, ...retiredKeys];
  let mayBeEarlier = true;
  const requireOrigin = ([kind, version, mark]: readonly string[]) => {
    requireKnownVersion(path, version);
    mayBeEarlier = mark !== clusterMark(etcdKey);
    if (kind === KIND && !etcdKeys.some((key) => mark === clusterMark(key))) {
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
  const keys = [...identities, ...(await Promise.all(etcdKeys.map(clusterIdentity)))];
  const fill = async (plain: string) => {
    const write = (content: AsyncIterable<Uint8Array>) =>
      pipeline(content, fs.createWriteStream(plain, { mode: 0o600 }));
    if (isAgeFile(path)) return write(checked(path, readAgeFile(path, keys, requireOrigin)));
    const isDatabase = await isWholeDatabase(path);
    const content = fs.createReadStream(path, { highWaterMark: MIB });
    await write(isDatabase ? content : checked(path, content));
    if (isDatabase) await appendHash(plain);
    requireOrigin([]);
  };
  return withRoomForSnapshot(fill, (plain) => work(plain, mayBeEarlier));
}

function requireKnownVersion(path: string, version: string | undefined): void {
  if (Number(version) > SNAPSHOT_VERSION) {
    throw new InputError(`${path} has snapshot format ${version}. Run create-talos-stack update to read it.`);
  }
}

/** Decrypts a snapshot as it is read and keeps none of it. Throws unless it is whole. */
export async function verifySnapshot(path: string, identities: readonly string[]): Promise<void> {
  const content = readAgeFile(path, identities, ([, version]) => requireKnownVersion(path, version));
  await pipeline(checked(path, content), new PassThrough().resume());
}
