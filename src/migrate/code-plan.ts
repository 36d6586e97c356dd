import { existsSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { MANIFEST_FILE, planManagedFiles, readManifest } from "../project/manifest";
import type { Change } from "../project/plan";
import { RUNTIME_DIRECTORY, RUNTIME_NAME, runtimeFiles } from "../project/runtime-package";
import type { CodeScope } from "../runtime/features/remnants/code-scope";
import { fileRemnants, lockFilesOf } from "../runtime/features/remnants/file-remnants";
import { isOldProvider, localFolderOf } from "../runtime/features/remnants/package-manifest";
import { listFiles, SCRIPT_FILE } from "../runtime/features/remnants/project-tree";
import { ADOPT_STEPS } from "../runtime/features/remnants/remnant";
import type { ProviderDefaults } from "../runtime/formats/compat/provider-defaults";
import { InputError, ProblemsError } from "../runtime/support/errors";
import type { Problem } from "../runtime/support/errors";
import { SETTINGS_FILE } from "../runtime/talos/talosctl-pin";
import { convertSources } from "./codemod/convert-sources";
import { FileDrafts } from "./draft";
import { keepInGit } from "./keep-in-git";
import { planManifests } from "./manifests/plan-manifests";
import { providerVersionInCode } from "./manifests/provider-version";

export interface CodePlan {
  /** Whether the code is still on the old provider. */
  readonly isOld: boolean;
  readonly hasRuntime: boolean;
  /** Relative to the project. */
  readonly changes: readonly Change[];
  readonly defaults?: ProviderDefaults;
  readonly warnings: readonly string[];
}

/** Everything that takes the project's code to the runtime. Throws, with every obstacle, if that cannot be done. */
export async function planCode(scope: CodeScope): Promise<CodePlan> {
  const { directory } = scope;
  const remnants = fileRemnants(scope);
  const unconvertible = remnants.filter(({ needsAdopt }) => needsAdopt);
  if (unconvertible.length > 0) {
    throw new ProblemsError(
      unconvertible.map(({ file, line, message, needsAdopt }) => ({
        file,
        line,
        message: `${message}. This cannot be converted: ${needsAdopt}.`,
        fix: ADOPT_STEPS,
      })),
    );
  }
  if (!scope.main) throw new InputError(noPackage(scope));

  const isOld = remnants.some(({ kind }) => kind !== "lockfile");
  const runtimeFolder = existingRuntime(scope) ?? join(directory, RUNTIME_DIRECTORY);
  const hasRuntime = existsSync(runtimeFolder);
  if (!isOld && !hasRuntime) return { isOld, hasRuntime, changes: [], warnings: [] };

  const draft = new FileDrafts();
  const { defaults, likely } = providerVersionInCode(scope);
  const scripts = isOld ? scope.files.filter((path) => SCRIPT_FILE.test(path)) : [];
  const conversion = await convertSources(new Map(scripts.map((path) => [path, draft.read(path)!])), {
    providerNames: scope.providerNames,
    version: likely,
    packages: new Map(scope.packages.map((manifest) => [String(manifest.data.name), manifest.directory])),
  });
  conversion.changed.forEach((text, path) => draft.write(path, text));
  const problems = [
    ...conversion.problems,
    ...(await planManifests(draft, scope, runtimeFolder, [...conversion.changed.keys()])),
  ];
  const runtimeHome = dirname(dirname(runtimeFolder));
  const runtime = planRuntime(directory, runtimeHome, problems);
  const located = (problem: Problem) => ({ ...problem, file: relative(directory, problem.file!) });
  if (problems.length > 0) throw new ProblemsError(problems.map(located));

  const removals = scope.generatedSdks
    .filter((folder) => existsSync(folder) && !isUsedByNeighbour(scope, folder))
    .flatMap(listFiles)
    .map((path): Change => ({ action: "remove", path: relative(directory, path) }));
  const warnings = conversion.warnings
    .map(located)
    .map(({ file, line, message, fix }) => `${file}:${line}: ${message} ${fix}`);
  if (isOld) {
    warnings.push(
      ...surroundings(scope),
      ...(await keepInGit(draft, runtimeHome, [`${RUNTIME_DIRECTORY}/`, MANIFEST_FILE])),
      ...(await keepInGit(draft, directory, [SETTINGS_FILE])),
    );
  }
  return { isOld, hasRuntime, changes: [...draft.changes(directory), ...removals, ...runtime], defaults, warnings };
}

function noPackage({ directory, files }: CodeScope): string {
  const below = files.filter((path) => basename(path) === "package.json").map((p) => relative(directory, dirname(p)));
  const hint = below.length > 0 ? `, such as ${below.slice(0, 5).join(", ")}` : "";
  return `${directory} is not a TypeScript or JavaScript project with a package.json. Give the project's folder${hint}.`;
}

/** Packages that load each other must share one copy of the runtime. */
function existingRuntime({ packages }: CodeScope): string | undefined {
  return packages
    .flatMap((manifest) => manifest.dependencies.map((d) => d.name === RUNTIME_NAME && localFolderOf(manifest, d)))
    .find((folder): folder is string => typeof folder === "string" && folder.endsWith(`/${RUNTIME_DIRECTORY}`));
}

/** A runtime that is already there belongs to the `update` command. */
function planRuntime(directory: string, home: string, problems: Problem[]): Change[] {
  if (readManifest(home)) return [];
  const { changes, kept } = planManagedFiles(home, runtimeFiles());
  for (const { path } of kept) {
    problems.push({ file: join(home, path), message: "The runtime would overwrite this file.", fix: "Move it away." });
  }
  return changes.map((change) => ({ ...change, path: relative(directory, join(home, change.path)) }));
}

function isUsedByNeighbour({ neighbours }: CodeScope, folder: string): boolean {
  return neighbours.some((manifest) => manifest.dependencies.some((d) => localFolderOf(manifest, d) === folder));
}

/** What the conversion affects, or leaves, outside the project itself. */
function surroundings(scope: CodeScope): string[] {
  const { directory, root, files, neighbours, main } = scope;
  const list = (folders: string[]) => folders.map((folder) => relative(directory, folder)).join(", ");
  const projects = files.filter((path) => /^Pulumi\.ya?ml$/.test(basename(path))).map(dirname);
  const others = projects.filter((folder) => folder !== directory);
  const left = neighbours.filter(({ dependencies }) => dependencies.some(isOldProvider)).map((m) => m.directory);
  const locks = lockFilesOf(scope).filter((path) => dirname(path) === root);
  const isPublished = projects.length === 0 && main!.data.private !== true;
  return [
    others.length > 0 &&
      `These Pulumi projects share the converted packages. Run migrate in each that uses Talos: ${list(others)}`,
    left.length > 0 && `These packages stay on the old provider until you run migrate in them: ${list(left)}`,
    locks.length > 1 &&
      `An install refreshes only one of ${locks.map((path) => basename(path)).join(" and ")}. Delete the other.`,
    isPublished &&
      `If you publish this package, ship ${RUNTIME_DIRECTORY} with it. Whoever uses it must migrate their stacks too.`,
  ].filter((warning) => warning !== false);
}
