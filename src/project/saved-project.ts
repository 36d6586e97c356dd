import { existsSync, readdirSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { specFilesIn } from "../runtime/spec/load";
import { InputError } from "../runtime/support/errors";
import { findUp, readTextFile } from "../runtime/support/files";
import { tryParseJson } from "../runtime/support/json";
import { parseSettings, type Settings } from "../runtime/talos/settings";
import { SETTINGS_FILE } from "../runtime/talos/talosctl-pin";
import { type Answers, resolveAnswers } from "./answers";
import { CI_DIRECTORY } from "./ci-files";
import { recordOf } from "./json-edit";
import { readManifest, refuseDowngrade } from "./manifest";
import type { PackageManager } from "./package-managers";
import { RUNTIME_DIRECTORY } from "./runtime-package";

export interface SavedProject {
  readonly directory: string;
  readonly packageFile: string;
  readonly settings: Settings;
  readonly answers: Answers;
  /** False when no stack is known, so that `answers.stacks` is only the default. */
  readonly knowsStacks: boolean;
}

/** The folder of the project that `start` is in. */
export function findProject(start: string): string {
  const isFolder = statSync(start, { throwIfNoEntry: false })?.isDirectory();
  if (!isFolder) throw new InputError(`${resolve(start)} is not a folder. Name the project's folder.`);
  const settings = findUp([SETTINGS_FILE], start);
  if (settings) return dirname(settings);
  throw new InputError(`There is no ${SETTINGS_FILE} in ${resolve(start)} or above it. Name the folder that holds it.`);
}

/** A migration saves no answers, so there they are read off the project itself. */
export function readProject(directory: string, packageManager: PackageManager): SavedProject {
  const file = join(directory, SETTINGS_FILE);
  const settings = parseSettings(readTextFile(file), file);
  const packageFile = findUp(["package.json"], directory);
  if (!packageFile) throw new InputError(`There is no package.json in ${directory} or above it. Restore it from git.`);
  const runtime = join(directory, RUNTIME_DIRECTORY, "package.json");
  if (existsSync(runtime)) refuseDowngrade(String(recordOf(tryParseJson(readTextFile(runtime))).version));

  // With its default in their place, the pipeline would look stale and be deleted.
  const managed = Object.keys(readManifest(directory)?.files ?? {});
  if (settings.answers?.ci === undefined && managed.some((path) => path.startsWith(CI_DIRECTORY))) {
    throw new InputError(
      `${file} has lost answers.ci, though the project has CI. Nothing was changed. Restore it from git.`,
    );
  }
  const stacks = stacksOf(directory, settings);
  const found = {
    origin: settings.migrated || specFilesIn(directory).length === 0 ? "migrated" : "new",
    packageManager,
    ...(stacks.length > 0 && { stacks }),
  };
  const given = { ...found, ...settings.answers };
  return { directory, packageFile, settings, answers: resolveAnswers(given, file), knowsStacks: "stacks" in given };
}

function stacksOf(directory: string, { migrated }: Settings): string[] {
  const pinned = Object.keys(migrated ?? {}).filter((stack) => stack !== "*");
  if (pinned.length > 0) return pinned;
  return readdirSync(directory)
    .flatMap((name) => /^Pulumi\.(\w[\w.-]*)\.ya?ml$/.exec(name)?.[1] ?? [])
    .sort();
}
