import { dirname, resolve } from "node:path";
import { InputError, messageOf } from "../../support/errors";
import { readTextFile } from "../../support/files";
import { isRecord } from "../../support/json";

export const PULUMIVERSE = "@pulumiverse/talos";
/** What `pulumi package add terraform-provider siderolabs/talos` generates. */
export const BRIDGE = "@pulumi/talos";
const DEPENDENCY_SECTIONS = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];

export interface Dependency {
  readonly section: string;
  readonly name: string;
  readonly range: string;
}

export interface PackageManifest {
  readonly path: string;
  readonly directory: string;
  readonly data: Readonly<Record<string, unknown>>;
  readonly dependencies: readonly Dependency[];
}

export function readPackageManifest(path: string): PackageManifest {
  const text = readTextFile(path);
  let data: unknown;
  try {
    data = JSON.parse(text);
  } catch (error) {
    throw new InputError(`${path} is not valid JSON (${messageOf(error)}). Mend it and run this again.`, {
      cause: error,
    });
  }
  if (!isRecord(data)) throw new InputError(`${path} is not a JSON object. Mend it and run this again.`);
  const dependencies = DEPENDENCY_SECTIONS.flatMap((section) =>
    Object.entries(isRecord(data[section]) ? data[section] : {}).map(([name, range]) => ({
      section,
      name,
      range: String(range),
    })),
  );
  return { path, directory: dirname(path), data, dependencies };
}

/** For a manifest that may be somebody's fixture or template, and so need not be valid. */
export function tryPackageManifest(path: string): PackageManifest | undefined {
  try {
    return readPackageManifest(path);
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}

/** Under its own name or an alias. */
export function isOldProvider({ name, range }: Dependency): boolean {
  return name === PULUMIVERSE || name === BRIDGE || `${range}@`.startsWith(`npm:${PULUMIVERSE}@`);
}

export function declaresTalos({ dependencies }: PackageManifest): boolean {
  return dependencies.some((dependency) => isOldProvider(dependency) || dependency.name === "talos-stack");
}

/** The folder that a `file:` or `link:` dependency points at. */
export function localFolderOf(manifest: PackageManifest, { range }: Dependency): string | undefined {
  const path = /^(?:(?:file|link|portal):|(?=\.\.?\/))(.+)/.exec(range)?.[1];
  return path === undefined ? undefined : resolve(manifest.directory, path);
}
