import { createHash, randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { codeOf, explainFullDisk, InputError, messageOf } from "./errors";

export const MIB = 1024 * 1024;

/** Reads a file that a person saved: UTF-8, with or without a BOM, with any line ends. */
export function readTextFile(path: string, { label = path, limit = 4 * MIB } = {}): string {
  let bytes: Buffer;
  try {
    const stats = fs.statSync(path);
    if (!stats.isFile()) throw new InputError(`${label} is not a file. Give the path of a text file.`);
    if (stats.size > limit) throw new InputError(`${label} is larger than the limit of ${limit / MIB} MiB.`);
    bytes = fs.readFileSync(path);
  } catch (error) {
    if (error instanceof InputError) throw error;
    if (codeOf(error) === "ENOENT") throw new InputError(`${label} does not exist. Check the path.`, { cause: error });
    throw new InputError(`${label} cannot be read: ${messageOf(error)}`, { cause: error });
  }
  return decodeText(bytes, label);
}

/** As `readTextFile`, where `-` is stdin. */
export async function readTextOrStdin(path: string, { label = path, limit = 4 * MIB } = {}): Promise<string> {
  if (path !== "-") return readTextFile(path, { label, limit });
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    if ((size += chunk.length) > limit)
      throw new InputError(`${label} is larger than the limit of ${limit / MIB} MiB.`);
    chunks.push(chunk);
  }
  return decodeText(Buffer.concat(chunks), label);
}

export function decodeText(bytes: Buffer, label: string): string {
  const text = decode(bytes);
  if (text === undefined || text.includes("\0")) throw new InputError(`${label} is not UTF-8 text. Save it as UTF-8.`);
  return text.replace(/\r\n?/g, "\n");
}

function decode(bytes: Buffer): string | undefined {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}

export function makeDirectory(path: string, mode?: number): string {
  try {
    fs.mkdirSync(path, { recursive: true, mode });
    return path;
  } catch (error) {
    throw explainFullDisk(error, path);
  }
}

/** After a crash the path holds either its old content or all of the new. */
export function writeFileAtomic(path: string, data: string | Uint8Array, mode = 0o644): void {
  makeDirectory(dirname(path));
  const draft = join(dirname(path), `.${basename(path)}.${randomBytes(4).toString("hex")}.tmp`);
  try {
    const descriptor = fs.openSync(draft, "wx", mode);
    try {
      fs.writeFileSync(descriptor, data);
      fs.fsyncSync(descriptor);
    } finally {
      fs.closeSync(descriptor);
    }
    fs.renameSync(draft, path);
  } catch (error) {
    throw explainFullDisk(error, path);
  } finally {
    fs.rmSync(draft, { force: true });
  }
}

/** The path of the nearest file with one of these names, in `start` or above it. */
export function findUp(names: readonly string[], start: string): string | undefined {
  for (let directory = resolve(start); ; directory = dirname(directory)) {
    const found = names.map((name) => join(directory, name)).find((path) => fs.existsSync(path));
    if (found || directory === dirname(directory)) return found;
  }
}

/** With links resolved, for a path that need not exist yet. */
export function realPathOf(path: string): string {
  return fs.existsSync(path) ? fs.realpathSync(path) : join(realPathOf(dirname(path)), basename(path));
}

export async function sha256OfFile(path: string): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of fs.createReadStream(path, { highWaterMark: MIB })) hash.update(chunk as Buffer);
  return hash.digest("hex");
}
