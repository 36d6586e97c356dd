import { readFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { intersects, minVersion, satisfies, valid, validRange } from "semver";
import type { CodeScope } from "../../runtime/features/remnants/code-scope";
import { lockFilesOf } from "../../runtime/features/remnants/file-remnants";
import {
  BRIDGE,
  isOldProvider,
  localFolderOf,
  PULUMIVERSE,
  tryPackageManifest,
} from "../../runtime/features/remnants/package-manifest";
import type { Dependency, PackageManifest } from "../../runtime/features/remnants/package-manifest";
import { defaultsOf, isNewerThanKnown } from "../../runtime/formats/compat/provider-defaults";
import type { ProviderDefaults } from "../../runtime/formats/compat/provider-defaults";
import { isRecord, tryParseJson } from "../../runtime/support/json";
import { readPulumiProject } from "../../runtime/tools/pulumi/project";

export interface CodeVersion {
  /** Only when the version is certain. A guess would change every node's config. */
  readonly defaults?: ProviderDefaults;
  /** Close enough to tell which names the code uses. */
  readonly likely?: string;
}

/** The provider's version according to the project's files. The defaults of a newer one than we know are left to its stacks. */
export function providerVersionInCode(scope: CodeScope): CodeVersion {
  const manifest = scope.packages.find(({ dependencies }) => dependencies.some(isOldProvider));
  const dependency = manifest?.dependencies.find(isOldProvider);
  if (!manifest || !dependency) return {};
  const generated = generatedVersion(scope, manifest, dependency);
  if (dependency.name === BRIDGE) {
    return {
      defaults: generated && !isNewerThanKnown(generated, "bridge") ? defaultsOf(generated, "bridge") : undefined,
      likely: "0.8.1",
    };
  }
  const declared = dependency.range.replace(/^npm:(@[^@]+@?)?/, "").trim();
  const range = validRange(declared) ?? "*";
  const locked = new Set(lockFilesOf(scope).flatMap((path) => lockedVersions(path, manifest, dependency.name)));
  const fitting = [...locked].filter((version) => satisfies(version, range, { includePrerelease: true }));
  const exact = generated ?? valid(declared.replace(/^=/, "")) ?? (fitting.length === 1 ? fitting[0] : undefined);
  if (exact) return { defaults: isNewerThanKnown(exact) ? undefined : defaultsOf(exact), likely: exact };
  if (!intersects(range, ">=0.1.0")) defaultsOf(declared);
  return {
    likely: intersects(range, ">=0.4.0") && intersects(range, "<0.4.0") ? undefined : minVersion(range)?.version,
  };
}

/** From the SDK that Pulumi generated or, when that is not checked in, from the package's entry in Pulumi.yaml. */
function generatedVersion(scope: CodeScope, manifest: PackageManifest, dependency: Dependency): string | undefined {
  const folder = localFolderOf(manifest, dependency);
  const sdk = folder && tryPackageManifest(join(folder, "package.json"));
  const project = folder && readPulumiProject(scope.directory);
  const listed =
    project && /siderolabs\/talos["']?[\s,-]+["']?v?(\d+\.\d+\.\d+[\w.-]*)/.exec(readFileSync(project.file, "utf8"));
  return valid(sdk ? String(sdk.data.version) : null) ?? (listed ? listed[1] : undefined);
}

function lockedVersions(path: string, manifest: PackageManifest, name: string): string[] {
  const text = readFileSync(path, "utf8").replace(/^\uFEFF/, "");
  if (path.endsWith(".json")) {
    const lock = tryParseJson(text);
    const own = join(relative(dirname(path), manifest.directory), "node_modules", name);
    const packages = isRecord(lock) && isRecord(lock.packages) ? lock.packages : {};
    const flat = isRecord(lock) && isRecord(lock.dependencies) ? lock.dependencies : {};
    const entry = packages[own] ?? packages[`node_modules/${name}`] ?? flat[name];
    return isRecord(entry) ? [String(entry.version)] : [];
  }
  const version = String.raw`(\d+\.\d+\.\d+(?:-[\w.]+)?)`;
  const patterns: Record<string, string> = {
    "yarn.lock": String.raw`^\S*${PULUMIVERSE}@.*:\s+version:? "?${version}`,
    "bun.lockb": String.raw`${PULUMIVERSE}/-/talos-(\d+\.\d+\.\d+)\.tgz`,
  };
  const pattern = patterns[basename(path)] ?? `${PULUMIVERSE}[@/]${version}`;
  return [...text.matchAll(new RegExp(pattern, "gm"))].map((match) => match[1]!);
}
