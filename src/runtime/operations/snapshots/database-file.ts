// An etcd snapshot is etcd's database, a bbolt file, followed by the SHA-256 of that file.
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { sha256OfFile } from "../../support/files";

const HASH_LENGTH = 32;
const BBOLT_MAGIC = 0xed0cdaed;
/** Where the fields are in each of bbolt's two first pages. */
const META = { magic: 16, pageSize: 24, pages: 56, end: 64 };

async function bytesOf(path: string, range: { start: number; end?: number }): Promise<Buffer> {
  return Buffer.concat((await fs.createReadStream(path, range).toArray()) as Buffer[]);
}

/** Passes a snapshot on, and throws at its end unless that is the hash of the rest. talosctl does not check this. */
export async function* checkingHash(
  content: AsyncIterable<Uint8Array>,
  damaged: () => Error,
): AsyncIterable<Uint8Array> {
  const hash = createHash("sha256");
  let tail: Uint8Array = Buffer.alloc(0);
  let length = 0;
  for await (const chunk of content) {
    const [before, bytes] = chunk.length >= HASH_LENGTH ? [tail, chunk] : ["", Buffer.concat([tail, chunk])];
    const end = Math.max(0, bytes.length - HASH_LENGTH);
    hash.update(before).update(bytes.subarray(0, end));
    length += before.length + end;
    tail = bytes.subarray(end);
    yield chunk;
  }
  if (length === 0 || length % 512 !== 0 || !hash.digest().equals(tail)) throw damaged();
}

/** For a copy of `member/snap/db`. It has no hash, so all that can be told is that it has every page that it counts. */
export async function isWholeDatabase(path: string): Promise<boolean> {
  const { size } = fs.statSync(path);
  const metaAt = async (start: number) => {
    const page = await bytesOf(path, { start, end: start + META.end - 1 });
    if (page.length < META.end || page.readUInt32LE(META.magic) !== BBOLT_MAGIC) return undefined;
    return { pageSize: page.readUInt32LE(META.pageSize), pages: Number(page.readBigUInt64LE(META.pages)) };
  };
  const first = await metaAt(0);
  const second = first && (await metaAt(first.pageSize));
  if (!first || !second || size % first.pageSize !== 0) return false;
  return size >= Math.max(first.pages, second.pages) * first.pageSize;
}

/** Makes a snapshot of a database, so that everything after this checks it like any other. */
export async function appendHash(path: string): Promise<void> {
  fs.appendFileSync(path, Buffer.from(await sha256OfFile(path), "hex"));
}
