import { existsSync } from "node:fs";
import { relative } from "node:path";
import { InputError } from "../runtime/support/errors";
import { findUp } from "../runtime/support/files";
import { stableJson } from "../runtime/support/json";
import { SETTINGS_FILE } from "../runtime/talos/talosctl-pin";
import { type Answers, answersToSave, mergeAnswers, requireRegion, resolveAnswers } from "./answers";
import { companionsOf } from "./companions";
import { planJsonEdit, recordOf, sortedByKey } from "./json-edit";
import { type Layout, layoutOf } from "./layout";
import { managedFiles } from "./managed-files";
import { type KeptFile, type ManagedPlan, planManagedFiles, readManifest } from "./manifest";
import { CHANGELOG, OWN_MANIFEST } from "./own-package";
import { detectPackageManager } from "./package-managers";
import { type Change, planWrites } from "./plan";
import { hasCustomProjenrc, planProjen } from "./projen-setup";
import { isRuntimeFile, RUNTIME_DIRECTORY } from "./runtime-package";
import { findProject, readProject, type SavedProject } from "./saved-project";
import { specsForNewStacks } from "./stack-specs";
import { talosctlToPin } from "./talosctl-pin";
import { upgradeStepsSince } from "./upgrade-steps";

export interface UpdateRequest {
  readonly directory: string;
  /** The answers to change. */
  readonly answers?: Partial<Answers>;
  /** Overwrites and removes managed files that were edited. */
  readonly force?: boolean;
}

export interface UpdatePlan {
  readonly layout: Layout;
  readonly answers: Answers;
  readonly changes: readonly Change[];
  readonly kept: readonly KeptFile[];
  readonly notes: readonly string[];
  readonly needsInstall: boolean;
  /** The managed files are left to the project's own .projenrc.ts, which may change them. */
  readonly needsProjen: boolean;
}

/** Works out an update without writing anything. */
export async function planUpdate(request: UpdateRequest): Promise<UpdatePlan> {
  const directory = findProject(request.directory);
  const saved = readProject(directory, await detectPackageManager(directory));
  const answers = resolveAnswers(mergeAnswers(saved.answers, request.answers ?? {}));
  const layout = layoutOf(directory, answers, saved.packageFile);
  refuseImpossible(saved, answers, request);
  requireRegion(answers, saved.answers);

  const needsProjen = answers.projen && hasCustomProjenrc(directory);
  const managed: ManagedPlan = needsProjen
    ? { changes: [], kept: [] }
    : planManagedFiles(directory, managedFiles(answers, layout), { ...layout, force: request.force });
  const projen = answers.projen ? await projenChanges(saved) : [];
  const companions = companionsOf(answers, saved.answers, layout);
  const specs = specsForNewStacks(directory, answers, saved.answers);
  const changes = [
    ...(await settingsChanges(saved, answers)),
    ...planWrites(directory, [...companions.files, ...specs.files]),
    ...projen,
    ...managed.changes,
  ];
  const notes = [
    ...upgradeNotes(directory, needsProjen ? projen : managed.changes),
    ...(layout.runtimeOwner ? [`This project uses the runtime of ${layout.runtimeOwner}. Run update there too.`] : []),
    ...companions.notes,
    ...specs.notes,
  ];
  const needsInstall =
    projen.length > 0 || managed.changes.some(isRuntimeFile) || answers.packageManager !== saved.answers.packageManager;
  return { layout, answers, changes, kept: managed.kept, notes, needsInstall, needsProjen };
}

/** A project that has the changelog of this build has been shown its steps. */
function upgradeNotes(directory: string, changes: readonly Change[]): string[] {
  const version = readManifest(directory)?.generator;
  const isNewRelease = changes.some(
    ({ path }) => path === `${RUNTIME_DIRECTORY}/${CHANGELOG}` || path.endsWith(".tgz"),
  );
  return version && isNewRelease ? upgradeStepsSince(version) : [];
}

function refuseImpossible(saved: SavedProject, answers: Answers, request: UpdateRequest): void {
  if (answers.ci !== "none" && !saved.knowsStacks && !request.answers?.stacks) {
    throw new InputError("CI needs to know this project's stacks. Name each with --stack NAME.");
  }
  const rc = answers.projen && !saved.answers.projen ? findUp([".projen/tasks.json"], saved.directory) : undefined;
  if (rc && (hasCustomProjenrc(saved.directory) || !existsSync(`${saved.directory}/.projenrc.ts`))) {
    throw new InputError(
      `Projen already manages this project (${rc}), so --projen cannot take it over. Leave the flag out: update works without it.`,
    );
  }
}

async function settingsChanges(
  { directory, settings, answers: before }: SavedProject,
  answers: Answers,
): Promise<Change[]> {
  const pin = answers.ci !== "none" && !settings.talosctl.version ? await talosctlToPin() : undefined;
  if (!pin && stableJson(answers) === stableJson(before)) return [];
  return planJsonEdit(directory, SETTINGS_FILE, (data) => ({
    ...data,
    answers: answersToSave(answers),
    ...(pin && { talosctl: { version: pin, ...recordOf(data.talosctl) } }),
  }));
}

async function projenChanges({ directory, packageFile }: SavedProject): Promise<Change[]> {
  if (relative(directory, packageFile) !== "package.json") {
    throw new InputError(
      "--projen needs package.json beside Pulumi.yaml. Leave the flag out: update works without it.",
    );
  }
  const { changes, devDependencies } = await planProjen(directory);
  // Projen itself follows too, since a subclass must use the same copy of it as the project type.
  const { [OWN_MANIFEST.name]: generator, projen } = devDependencies;
  const edit = planJsonEdit(directory, "package.json", (data) => ({
    ...data,
    devDependencies: sortedByKey({
      ...devDependencies,
      ...recordOf(data.devDependencies),
      [OWN_MANIFEST.name]: generator,
      projen,
    }),
  }));
  return [...changes, ...edit];
}
