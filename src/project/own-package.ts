import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** Where create-talos-stack itself is installed. */
export const PACKAGE_ROOT = join(__dirname, "..", "..");

export interface OwnManifest {
  readonly name: string;
  readonly version: string;
  readonly license: string;
  readonly engines: Record<string, string>;
  readonly dependencies: Record<string, string>;
  readonly [field: string]: unknown;
}

export const OWN_MANIFEST = JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8")) as OwnManifest;

/** The files below one of the package's folders, relative to it and sorted. */
export function ownFiles(folder: string, root = PACKAGE_ROOT): string[] {
  const walk = (prefix: string): string[] =>
    readdirSync(join(root, folder, prefix), { withFileTypes: true })
      .filter(({ name }) => !name.startsWith("."))
      .flatMap((entry) => (entry.isDirectory() ? walk(`${prefix}${entry.name}/`) : [prefix + entry.name]));
  const files = walk("").sort();
  if (folder.split("/")[0] !== "lib" || !existsSync(join(root, "src"))) return files;
  // In a checkout, tsc leaves a file's output in lib/ after its source has moved. The published package has no src/.
  const sources = new Set(ownFiles(folder.replace("lib", "src"), root));
  return files.filter((path) => sources.has(path.replace(/\.(js|d\.ts)$/, ".ts")));
}

export const CHANGELOG = "CHANGELOG.md";

/** The README and the pages that it links to. */
export function manualFiles(): string[] {
  return ["README.md", CHANGELOG, ...ownFiles("docs").flatMap((path) => (path.endsWith(".md") ? `docs/${path}` : []))];
}

export function readOwnFile(path: string): string {
  return readFileSync(join(PACKAGE_ROOT, path), "utf8");
}
