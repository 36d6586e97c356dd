import { createReadStream, createWriteStream, renameSync, rmSync, statSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { MIB, sha256OfFile } from "../../support/files";
import { sha256 } from "../../support/json";
import { END_OF_ARCHIVE, headerFor, paddingAfter } from "./archive";
import { checksumLine, verifyBundle } from "./bundle";
import type { Bundle } from "./bundle";
import { BUNDLE_VERSION, CHECKSUM_FILE, MANIFEST_FILE } from "./manifest";
import type { BundleManifest, ManifestFile } from "./manifest";

export type BundleContents = Omit<BundleManifest, "version" | "createdAt" | "files">;

/** `sources` maps each path in the bundle to a file. An older bundle at `path` stays until the new one has verified. */
export async function writeBundle(
  path: string,
  contents: BundleContents,
  sources: ReadonlyMap<string, string>,
  draft = `${path}.part`,
): Promise<Bundle> {
  const files: ManifestFile[] = [];
  for (const name of [...sources.keys()].sort()) {
    const source = sources.get(name)!;
    files.push({ path: name, size: statSync(source).size, sha256: await sha256OfFile(source) });
  }
  const manifest: BundleManifest = { version: BUNDLE_VERSION, createdAt: new Date().toISOString(), ...contents, files };
  const text = `${JSON.stringify(manifest, null, 2)}\n`;

  async function* blocks(): AsyncGenerator<Buffer> {
    for (const [name, content] of Object.entries({
      [MANIFEST_FILE]: text,
      [CHECKSUM_FILE]: checksumLine(sha256(text)),
    })) {
      const bytes = Buffer.from(content);
      yield Buffer.concat([headerFor(name, bytes.length), bytes, Buffer.alloc(paddingAfter(bytes.length))]);
    }
    for (const { path: name, size } of files) {
      yield headerFor(name, size);
      yield* createReadStream(sources.get(name)!, { highWaterMark: MIB }) as AsyncIterable<Buffer>;
      yield Buffer.alloc(paddingAfter(size));
    }
    yield END_OF_ARCHIVE;
  }

  try {
    await pipeline(blocks, createWriteStream(draft, { flush: true }));
    const bundle = await verifyBundle(draft);
    renameSync(draft, path);
    return { ...bundle, path };
  } finally {
    rmSync(draft, { force: true });
  }
}
