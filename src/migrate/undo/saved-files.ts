import * as fs from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { applyPlan, readIfPresent } from "../../project/plan";
import type { Change } from "../../project/plan";
import { RUNTIME_DIRECTORY } from "../../project/runtime-package";
import type { CodeScope } from "../../runtime/features/remnants/code-scope";
import { LOCK_FILES } from "../../runtime/features/remnants/project-tree";
import { writeFileAtomic } from "../../runtime/support/files";
import { sha256 } from "../../runtime/support/json";
import { digestOf } from "./journal";
import type { Journal, JournalledRun } from "./journal";

type FileRecord = JournalledRun["files"][number];

export function saveFile(path: string): FileRecord["before"] {
  const content = readIfPresent(path);
  return content ? { mode: fs.statSync(path).mode & 0o777, base64: content.toString("base64") } : null;
}

/** The files that these changes, or the install after them, may touch. */
export function recordFiles({ root, directory, packages }: CodeScope, changes: readonly Change[]): FileRecord[] {
  const installed = [
    ...[...LOCK_FILES, "package.json", "pnpm-workspace.yaml", ".yarnrc.yml"].map((name) => join(root, name)),
    ...packages.map(({ path }) => path),
  ];
  const after = new Map(installed.map((path) => [path, digestOf(path)]));
  for (const change of changes) {
    after.set(join(directory, change.path), change.action === "remove" ? null : sha256(change.content));
  }
  return [...after].map(([path, digest]) => ({ path: relative(root, path), before: saveFile(path), after: digest }));
}

/** Once a run is over: notes what it left, and forgets the files that it did not touch. Lock files stay. */
export function settleFiles(root: string, files: readonly FileRecord[]): FileRecord[] {
  return files
    .map((file) => ({ ...file, after: digestOf(join(root, file.path)) }))
    .filter((file) => file.after !== digestBefore(file) || LOCK_FILES.includes(file.path));
}

/** Once the program is edited, a rollback has to put back only those of its files that the edit touched. */
export function forgetUntouched(journal: Journal): void {
  for (const run of journal.active().filter(({ kind }) => kind === "preparation")) {
    const isTouched = (file: FileRecord) => digestOf(join(journal.root, file.path)) !== digestBefore(file);
    journal.save({ ...run, files: run.files.filter((file) => isTouched(file) || LOCK_FILES.includes(file.path)) });
  }
}

function digestBefore({ before }: FileRecord): string | null {
  return before && sha256(Buffer.from(before.base64, "base64"));
}

/** The files whose content is neither from before these runs nor from them. */
export function editedFiles(root: string, runs: readonly JournalledRun[]): string[] {
  const known = new Map<string, (string | null)[]>();
  for (const file of runs.flatMap(({ files }) => files)) {
    // An edit between two runs shows in the later one's `before`, and is lost as well.
    const earlier = known.get(file.path) ?? [digestBefore(file)];
    known.set(file.path, earlier.includes(digestBefore(file)) ? [...earlier, file.after] : earlier);
  }
  return [...known].filter(([path, digests]) => !digests.includes(digestOf(join(root, path)))).map(([path]) => path);
}

/** Gives the folder that holds the copies. */
export function keepCopies(journal: Journal, id: string, paths: readonly string[]): string {
  const folder = join(journal.directory, `${id}-replaced`);
  for (const path of paths) {
    const content = readIfPresent(join(journal.root, path));
    // The ending keeps compilers and package managers from taking a copy for part of the project.
    if (content) writeFileAtomic(join(folder, `${path.replaceAll("../", "")}.saved`), content, 0o600);
  }
  return folder;
}

/** Can be repeated, and starts from wherever a kill left the files. */
export function restoreFiles(root: string, files: readonly FileRecord[]): void {
  removeDrafts(files.map(({ path }) => join(root, path)));
  for (const { path, before } of files) {
    const isNewRuntime = !before && path.endsWith(`${RUNTIME_DIRECTORY}/package.json`);
    if (isNewRuntime) fs.rmSync(join(root, dirname(path), "node_modules"), { recursive: true, force: true });
  }
  const stale = files.filter((file) => !file.before || digestOf(join(root, file.path)) !== digestBefore(file));
  applyPlan(
    root,
    stale.map(({ path, before }) =>
      before ? { action: "update", path, content: Buffer.from(before.base64, "base64") } : { action: "remove", path },
    ),
  );
  for (const { path, before } of stale) if (before) fs.chmodSync(join(root, path), before.mode);
}

/** What a kill leaves between the write of a file and its rename. */
function removeDrafts(paths: readonly string[]): void {
  const targets = new Set(paths);
  for (const folder of new Set(paths.map(dirname))) {
    const drafts = fs.existsSync(folder) ? fs.readdirSync(folder).filter((name) => /\.\d+\.tmp$/.test(name)) : [];
    for (const name of drafts) {
      if (targets.has(join(folder, basename(name).replace(/\.\d+\.tmp$/, "")))) fs.rmSync(join(folder, name));
    }
  }
}
