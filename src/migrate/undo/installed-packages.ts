import * as fs from "node:fs";
import { dirname, join, relative } from "node:path";
import { detectPackageManager, install } from "../../project/package-managers";
import { RUNTIME_NAME } from "../../project/runtime-package";
import { isWithin } from "../../runtime/features/remnants/code-scope";
import type { CodeScope } from "../../runtime/features/remnants/code-scope";
import { tryPackageManifest } from "../../runtime/features/remnants/package-manifest";
import { listFiles } from "../../runtime/features/remnants/project-tree";
import { messageOf } from "../../runtime/support/errors";
import { findUp } from "../../runtime/support/files";
import type { JournalledRun } from "./journal";
import { saveFile } from "./saved-files";

/** The folder in which Node would find a package. */
export function installedAt(name: string, from: string): string | undefined {
  const manifest = findUp([`node_modules/${name}/package.json`], from);
  return manifest && dirname(manifest);
}

export function installedVersion(name: string, from: string): string | undefined {
  const folder = installedAt(name, from);
  const version = folder && tryPackageManifest(join(folder, "package.json"))?.data.version;
  return typeof version === "string" ? version : undefined;
}

export function installedProvider({ packages, providerNames }: CodeScope): string | undefined {
  return packages.flatMap(({ directory }) => providerNames.flatMap((name) => installedAt(name, directory) ?? []))[0];
}

export function saveProvider(scope: CodeScope): JournalledRun["oldPackage"] {
  const folder = installedProvider(scope);
  if (!folder || !isWithin(scope.root, folder)) return undefined;
  const [path, real] = [relative(scope.root, folder), fs.realpathSync(folder)];
  if (!real.includes("/node_modules/") && fs.lstatSync(folder).isSymbolicLink()) {
    return { path, link: fs.readlinkSync(folder), files: [] };
  }
  return { path, files: listFiles(real).map((file) => ({ path: relative(real, file), ...saveFile(file)! })) };
}

/** Brings node_modules in line with the restored manifests. Gives a warning if that worked only in part. */
export async function reinstall(
  root: string,
  runs: readonly JournalledRun[],
  mayInstall: boolean,
): Promise<string | undefined> {
  const failure = mayInstall
    ? await install(root, await detectPackageManager(root)).then(() => undefined, messageOf)
    : undefined;
  for (const folder of new Set([root, ...runs.map(({ project }) => join(root, project))])) {
    for (const name of [RUNTIME_NAME, `.bin/${RUNTIME_NAME}`]) {
      const link = join(folder, "node_modules", name);
      if (!fs.existsSync(link) && fs.lstatSync(link, { throwIfNoEntry: false })) fs.rmSync(link);
    }
  }
  const saved = runs.find(({ oldPackage }) => oldPackage)?.oldPackage;
  if (saved) putBack(root, saved);
  if (!failure) return undefined;
  return saved
    ? `${failure} The old provider was put back into node_modules from the backup; other packages may still be newer.`
    : `${failure} The manifests are restored; install the dependencies once that is mended.`;
}

function putBack(root: string, { path, link, files }: NonNullable<JournalledRun["oldPackage"]>): void {
  const folder = join(root, path);
  if (fs.existsSync(join(folder, "package.json"))) return;
  fs.rmSync(folder, { recursive: true, force: true });
  fs.mkdirSync(dirname(folder), { recursive: true });
  if (link !== undefined) return fs.symlinkSync(link, folder);
  // The manifest goes last, since it is what marks the package as whole.
  for (const file of files.toSorted((a, b) => Number(a.path === "package.json") - Number(b.path === "package.json"))) {
    fs.mkdirSync(dirname(join(folder, file.path)), { recursive: true });
    fs.writeFileSync(join(folder, file.path), Buffer.from(file.base64, "base64"), { mode: file.mode });
  }
}
