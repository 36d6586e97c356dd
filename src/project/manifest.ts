import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { InputError } from "../runtime/support/errors";
import { readTextFile } from "../runtime/support/files";
import { isRecord, sha256, tryParseJson } from "../runtime/support/json";
import { compareVersions, parseVersion } from "../runtime/support/versions";
import { sortedByKey } from "./json-edit";
import { BUILD_FORM, ownBuild } from "./own-build";
import { OWN_MANIFEST } from "./own-package";
import { type Change, jsonFile, planWrites, type ProjectFile, readIfPresent } from "./plan";

export const MANIFEST_FILE = "sdks/talos-stack.manifest.json";
export const MANAGED_MARKER = "Managed by create-talos-stack: its update command rewrites this file.";
const MANIFEST_VERSION = 1;

interface ProjectManifest {
  readonly generator: string;
  /** Orders the builds of one version. */
  readonly build?: string;
  /** The project's path in its repository, if any file lies outside the project. */
  readonly location?: unknown;
  /** The digest of each managed file as it was written, which is how an edit is noticed. */
  readonly files: Readonly<Record<string, string>>;
}

/** A file that differs from what the generator wrote, and so was left alone. */
export interface KeptFile {
  readonly path: string;
  readonly reason: "edited" | "edited and no longer needed" | "not written by create-talos-stack";
}

export interface ManagedPlan {
  readonly changes: Change[];
  readonly kept: KeptFile[];
}

export interface ManagedOptions {
  /** Overwrites and removes files that were edited. */
  readonly force?: boolean;
  /** The project's path in its repository. */
  readonly location?: string;
}

/** Brings the managed files and their manifest to `files`: writes what differs and removes what is stale. */
export function planManagedFiles(
  directory: string,
  files: readonly ProjectFile[],
  options: ManagedOptions = {},
): ManagedPlan {
  const { force } = options;
  const before = readManifest(directory);
  const location = options.location ?? before?.location;
  // In a copy of a project, the workflows that the manifest lists above it are still the original's.
  const entries = Object.entries(before?.files ?? {}).filter(
    ([path]) => !isOutside(path) || location === before?.location,
  );
  const recorded = new Map(entries);
  const listed = new Map<string, string>();
  const read = (path: string) => readIfPresent(resolve(directory, path));
  const plan: ManagedPlan = { changes: [], kept: [] };

  for (const file of files) {
    const content = read(file.path);
    const [present, wanted, written] = [content && digest(content), digest(file.content), recorded.get(file.path)];
    recorded.delete(file.path);
    if (present && present !== wanted && present !== written && !force) {
      if (wanted !== written) refuseMixedRuntime(file.path);
      plan.kept.push({ path: file.path, reason: written ? "edited" : "not written by create-talos-stack" });
      if (written) listed.set(file.path, written);
      continue;
    }
    listed.set(file.path, wanted);
    if (present !== wanted) plan.changes.push({ ...file, action: present ? "update" : "create" });
  }
  for (const [path, written] of recorded) {
    const content = read(path);
    if (!content) continue;
    const edited = digest(content) !== written;
    // Taking the marker out of a stale file makes it the user's.
    if (edited && !content.includes(MANAGED_MARKER)) continue;
    if (!edited || force) plan.changes.push({ action: "remove", path });
    else {
      plan.kept.push({ path, reason: "edited and no longer needed" });
      listed.set(path, written);
    }
  }

  // Last, so that a run that is killed halfway still finds the digests of the files it did not reach.
  const manifest = jsonFile(MANIFEST_FILE, {
    "//": MANAGED_MARKER,
    version: MANIFEST_VERSION,
    generator: OWN_MANIFEST.version,
    // A build that does not know its own time must not make the project forget how new its stacks may be.
    build: ownBuild() ?? (before?.generator === OWN_MANIFEST.version ? before.build : undefined),
    location: [...listed.keys()].some(isOutside) ? location : undefined,
    files: sortedByKey(Object.fromEntries(listed)),
  });
  if (digest(read(MANIFEST_FILE) ?? "") !== digest(manifest.content))
    plan.changes.push(...planWrites(directory, [manifest]));
  return plan;
}

export function describeKept({ path, reason }: KeptFile): string {
  return `kept    ${path}: ${reason}.`;
}

function isOutside(path: string): boolean {
  return path.startsWith("../");
}

/** Parts of two runtimes were never tested together, and would fail in the middle of an operation. */
function refuseMixedRuntime(path: string): void {
  if (!/^sdks\/talos-stack\/(.+\.js|package\.json)$/.test(path)) return;
  throw new InputError(
    `${path} was edited, and this release changes it too. It is kept, and nothing was changed, since the runtime ` +
      "can only be updated whole. Restore it from git, or discard the edit with update --force.",
  );
}

/** Git may check a file out with CRLF and an editor may add a BOM. Neither is an edit. */
function digest(content: string | Uint8Array): string {
  const text = typeof content === "string" ? content : Buffer.from(content).toString();
  return sha256(text.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n"));
}

/** Undefined when the project has none yet. Refuses one that is damaged or from a newer release. */
export function readManifest(directory: string): ProjectManifest | undefined {
  const path = join(directory, MANIFEST_FILE);
  if (!existsSync(path)) return undefined;
  const damaged = (how: string) =>
    new InputError(
      `${path} is damaged: ${how}. Nothing was changed. ` +
        "Restore it from git, or delete it and run create-talos-stack update --force.",
    );
  const data = tryParseJson(readTextFile(path));
  if (!isRecord(data)) throw damaged("it is not a JSON object");
  const { version, generator, build, location, files } = data;
  if (typeof generator !== "string" || !parseVersion(generator)) throw damaged("generator is not a version");
  if (build !== undefined && (typeof build !== "string" || !BUILD_FORM.test(build)))
    throw damaged("build is not a time");
  refuseDowngrade(generator, build);
  if (version !== MANIFEST_VERSION) throw damaged(`version is not ${MANIFEST_VERSION}`);
  if (!isRecord(files)) throw damaged("files is not an object");
  for (const [file, hash] of Object.entries(files)) {
    if (!mayBeManaged(file)) throw damaged(`it lists ${JSON.stringify(file)}, which cannot be a managed file`);
    if (typeof hash !== "string" || !/^[0-9a-f]{64}$/.test(hash)) throw damaged(`${file} has no SHA-256`);
  }
  return { generator, build, location, files: files as ProjectManifest["files"] };
}

export function refuseDowngrade(projectVersion: string, projectBuild = ""): void {
  const order = compareVersions(projectVersion, OWN_MANIFEST.version);
  const build = ownBuild();
  const isNewerBuild = order === 0 && build !== undefined && projectBuild > build;
  if (!(order > 0 || isNewerBuild)) return;
  const theirs = isNewerBuild ? `${projectVersion} of ${projectBuild}` : projectVersion;
  const ours = isNewerBuild ? `${OWN_MANIFEST.version} of ${build}` : OWN_MANIFEST.version;
  throw new InputError(
    `This project's runtime is ${theirs}, and this create-talos-stack is the older ${ours}. ` +
      `An older runtime may not read what the newer one stored in your stacks. Use ${theirs} or later.`,
  );
}

/** Whatever the manifest lists may be deleted, so it may list only the places that the generator writes to. */
function mayBeManaged(path: string): boolean {
  const inside =
    /^(sdks\/talos-stack(-ci)?\/[\w./-]+|sdks\/cluster\.schema\.json|\.gitlab-ci\.yml)$/.test(path) &&
    !path.includes("..");
  return inside || /^(\.\.\/)*\.github\/workflows\/talos-[\w.-]+\.yml$/.test(path);
}
