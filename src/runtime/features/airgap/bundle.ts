import { createHash } from "node:crypto";
import { closeSync, fstatSync, mkdirSync, openSync, rmSync, statSync } from "node:fs";
import { open } from "node:fs/promises";
import type { FileHandle } from "node:fs/promises";
import { dirname, join } from "node:path";
import { InputError } from "../../support/errors";
import { MIB } from "../../support/files";
import { sha256 } from "../../support/json";
import { BadBundle, entriesOf, modeOf, quoted, readRange } from "./archive";
import type { ArchiveEntry } from "./archive";
import { CHECKSUM_FILE, MANIFEST_FILE, parseManifest } from "./manifest";
import type { BundleManifest, ManifestFile } from "./manifest";

const LARGEST_MANIFEST = 32 * MIB;

export interface Bundle {
  readonly path: string;
  readonly manifest: BundleManifest;
  /** The manifest's SHA-256, which stands for every file. */
  readonly digest: string;
}

type BundledFile = ManifestFile & ArchiveEntry;

/** Reads the manifest alone. `pin` is the digest that it must have. */
export function readBundle(path: string, pin?: string): Bundle {
  return withArchive(path, (descriptor, entries) => {
    const found = new Map<string, Buffer>();
    for (const { path: name, offset, size } of entries) {
      if (name !== MANIFEST_FILE && name !== CHECKSUM_FILE) continue;
      if (size > LARGEST_MANIFEST) throw new BadBundle(`its ${name} is larger than ${LARGEST_MANIFEST / MIB} MiB`);
      if (found.set(name, readRange(descriptor, offset, size)).size === 2) break;
    }
    const text = found.get(MANIFEST_FILE);
    if (!text) throw new BadBundle(`it has no ${MANIFEST_FILE}`);
    const digest = sha256(text);
    if (found.get(CHECKSUM_FILE)?.toString() !== checksumLine(digest)) {
      throw new BadBundle(`its ${MANIFEST_FILE} does not match ${CHECKSUM_FILE}`);
    }
    if (pin !== undefined && pin.toLowerCase() !== digest) {
      throw new InputError(
        `The bundle ${path} has the digest ${digest}, not the pinned ${pin}. Use the pinned bundle.`,
      );
    }
    return { path, manifest: parseManifest(text.toString()), digest };
  });
}

export const checksumLine = (digest: string): string => `${digest}  ${MANIFEST_FILE}\n`;

/** Checks every byte against the manifest, and writes nothing. */
export async function verifyBundle(path: string, pin?: string): Promise<Bundle> {
  const bundle = readBundle(path, pin);
  await readFiles(bundle, filesOf(bundle));
  return bundle;
}

/** Checks each file again as it is written, since the bundle may have changed since it was verified. */
export function extractFiles(bundle: Bundle, directory: string, wanted: (path: string) => boolean = () => true) {
  const files = filesOf(bundle).filter(({ path }) => wanted(path));
  return readFiles(bundle, files, directory);
}

/** The archive must hold exactly the manifest's files, each once and at its size. */
function filesOf({ path, manifest }: Bundle): BundledFile[] {
  return withArchive(path, (_descriptor, entries) => {
    const listed = new Map(manifest.files.map((file) => [file.path, file]));
    const seen = new Set<string>();
    const files = [...entries].flatMap((entry) => {
      if (seen.has(entry.path)) throw new BadBundle(`it holds ${quoted(entry.path)} twice`);
      seen.add(entry.path);
      if (entry.path === MANIFEST_FILE || entry.path === CHECKSUM_FILE) return [];
      const file = listed.get(entry.path);
      if (!file) throw new BadBundle(`${quoted(entry.path)} is not in its manifest`);
      if (file.size !== entry.size)
        throw new BadBundle(`${quoted(file.path)} has ${entry.size} bytes, not ${file.size}`);
      return [{ ...file, ...entry }];
    });
    const missing = [...manifest.files, ...manifest.charts].find((file) => !seen.has(file.path));
    if (missing) throw new BadBundle(`it lacks ${quoted(missing.path)}`);
    return files;
  });
}

async function readFiles({ path }: Bundle, files: readonly BundledFile[], directory?: string): Promise<void> {
  const archive = await open(path);
  const buffers = [Buffer.allocUnsafe(MIB), Buffer.allocUnsafe(MIB)];
  try {
    for (const file of files) {
      const target = directory === undefined ? undefined : join(directory, file.path);
      if (target) mkdirSync(dirname(target), { recursive: true });
      const output = target ? await open(target, "wx", modeOf(file.path)) : undefined;
      const digest = await digestOf(archive, file, buffers, output).finally(() => output?.close());
      if (digest === file.sha256) continue;
      if (target) rmSync(target);
      throw refusal(path, `${quoted(file.path)} does not match its SHA-256`);
    }
  } finally {
    await archive.close();
  }
}

/** Reads into one buffer while it hashes the other. */
async function digestOf(archive: FileHandle, { offset, size }: ArchiveEntry, buffers: Buffer[], output?: FileHandle) {
  const hash = createHash("sha256");
  const read = (done: number) =>
    archive.read(buffers[(done / MIB) % 2]!, 0, Math.max(0, Math.min(MIB, size - done)), offset + done);
  for (let done = 0, next = read(0); done < size;) {
    const { buffer, bytesRead } = await next;
    if ((done += MIB) < size) next = read(done);
    hash.update(buffer.subarray(0, bytesRead));
    await output?.writeFile(buffer.subarray(0, bytesRead));
  }
  return hash.digest("hex");
}

function withArchive<T>(path: string, work: (descriptor: number, entries: Iterable<ArchiveEntry>) => T): T {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) throw new InputError(`There is no bundle at ${path}. Copy it there, or run talos-stack bundle create.`);
  if (!stats.isFile()) throw new InputError(`${path} is not a file. Name the bundle's tar file.`);
  const descriptor = openSync(path, "r");
  try {
    return work(descriptor, entriesOf(descriptor, fstatSync(descriptor).size));
  } catch (error) {
    throw error instanceof BadBundle ? refusal(path, error.message) : error;
  } finally {
    closeSync(descriptor);
  }
}

function refusal(path: string, reason: string): InputError {
  return new InputError(`The bundle ${path} is refused: ${reason}. Copy it again, or create it again.`);
}
