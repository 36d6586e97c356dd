import { readdirSync, rmSync, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { checkSpecText } from "../runtime/spec/load";
import { InputError, messageOf, TalosStackError } from "../runtime/support/errors";
import { findUp } from "../runtime/support/files";
import { minorOf } from "../runtime/support/versions";
import { SETTINGS_FILE, SETTINGS_VERSION } from "../runtime/talos/talosctl-pin";
import { NEWEST_TALOS, OLDEST_TALOSCTL } from "../runtime/talos/support-matrix";
import { type Answers, answersToSave, mergeAnswers, requireRegion, resolveAnswers } from "./answers";
import { BASE_FILE, baseOf, extendingBase } from "./base-spec";
import { type Companions, companionsOf } from "./companions";
import { initRepository } from "./git";
import { layoutOf } from "./layout";
import { managedFiles } from "./managed-files";
import { describeKept, planManagedFiles } from "./manifest";
import { SCHEMA_COMMENT } from "./new-spec";
import { install, invokingPackageManager, requirePackageManager } from "./package-managers";
import { applyPlan, type Change, jsonFile, planWrites, type ProjectFile } from "./plan";
import { planProjen } from "./projen-setup";
import { furtherStackSpec } from "./stack-specs";
import { starterFiles } from "./starter-files";

export interface ProjectRequest {
  readonly directory: string;
  readonly answers: Partial<Answers>;
  /** Becomes cluster.yaml. The project takes the cluster's name. */
  readonly specText: string;
  /** What problems in the spec are reported against. */
  readonly specLabel?: string;
  /** The text is from `newSpecText`, so several stacks may share a part of it. */
  readonly isGenerated?: boolean;
  /** With paths such as patches/all/10-time.yaml. */
  readonly patches?: readonly ProjectFile[];
  /** The Pulumi project's name. @default - the cluster's */
  readonly projectName?: string;
  /** The talosctl release to pin. @default - one that suits the spec */
  readonly talosctl?: string;
}

export interface ProjectPlan {
  readonly directory: string;
  readonly answers: Answers;
  readonly changes: readonly Change[];
  /** What the user should know, such as a file that was in the way. */
  readonly notes: readonly string[];
}

/** Works out a new project without writing anything. */
export async function planProject(request: ProjectRequest): Promise<ProjectPlan> {
  const directory = resolve(request.directory);
  requireEmptyDirectory(directory);
  const answers = resolveAnswers(mergeAnswers({ packageManager: invokingPackageManager() }, request.answers));
  requireRegion(answers);
  const layout = layoutOf(directory, answers);
  const projen = answers.projen ? await planProjen(directory) : undefined;
  const { files, notes } = userFiles({ ...request, directory }, answers, projen?.devDependencies);
  const managed = planManagedFiles(directory, managedFiles(answers, layout), layout);
  return {
    directory,
    answers,
    changes: [...planWrites(directory, files), ...(projen?.changes ?? []), ...managed.changes],
    notes: [...notes, ...managed.kept.map(describeKept)],
  };
}

/** The files of a new project that are written once and then belong to the user. */
export function userFiles(request: ProjectRequest, answers: Answers, devDependencies = {}): Companions {
  const { directory, specText, specLabel = "cluster.yaml", patches = [] } = request;
  const spec = checkSpecText(specText, specLabel);
  const suited = minorOf(spec.talosVersion) >= OLDEST_TALOSCTL ? spec.talosVersion : NEWEST_TALOS;
  const companions = companionsOf(answers, undefined, layoutOf(directory, answers));
  const base = request.isGenerated && answers.stacks.length > 1 ? baseOf(specText) : undefined;
  const files = [
    ...(base === undefined ? [] : [{ path: BASE_FILE, content: base }]),
    { path: "cluster.yaml", content: base === undefined ? withSchemaComment(specText) : extendingBase(specText, base) },
    ...answers.stacks.slice(1).map((stack) => furtherStackSpec(stack, spec, answers.platform, base)),
    ...patches,
    ...starterFiles({ ...spec, name: request.projectName ?? spec.name }, answers, devDependencies),
    jsonFile(SETTINGS_FILE, {
      version: SETTINGS_VERSION,
      answers: answersToSave(answers),
      talosctl: { version: request.talosctl ?? suited, sha256: {}, strict: false },
      backup: { recipients: [] },
    }),
    ...companions.files,
  ];
  return { files, notes: companions.notes };
}

/** Writes, installs and starts a repository. On a failure or Ctrl-C it takes everything back. */
export async function createProject(plan: ProjectPlan, options: { install: boolean; git: boolean }): Promise<void> {
  const { directory, answers } = plan;
  if (options.install) requirePackageManager(answers.packageManager);
  const before = requireEmptyDirectory(directory);
  const interrupted = new AbortController();
  const interrupt = () => interrupted.abort(new Error("Interrupted."));
  const signals = ["SIGINT", "SIGTERM", "SIGHUP"];
  signals.forEach((signal) => process.on(signal, interrupt));
  const undo = applyPlan(directory, plan.changes);
  try {
    if (options.git) await initRepository(directory, answers.branch);
    // No dependency needs its install script: Pulumi fetches plugins when it first runs.
    if (options.install)
      await install(directory, answers.packageManager, { ignoreScripts: true, signal: interrupted.signal });
    interrupted.signal.throwIfAborted();
  } catch (error) {
    for (const name of readdirSync(directory).filter((entry) => !before.includes(entry))) {
      rmSync(join(directory, name), { recursive: true, force: true, maxRetries: 3 });
    }
    undo();
    if (interrupted.signal.aborted)
      throw new TalosStackError("Interrupted. Nothing was left behind.", { cause: error });
    throw new TalosStackError(
      `${messageOf(error)} Nothing was left behind. Try again, or pass --no-install and install later.`,
      { cause: error },
    );
  } finally {
    signals.forEach((signal) => process.off(signal, interrupt));
  }
}

/** A fresh clone counts as empty. Gives what it holds. */
export function requireEmptyDirectory(directory: string): string[] {
  const nearest = findUp(["."], directory)!;
  if (!statSync(nearest).isDirectory()) throw new InputError(`${nearest} is a file. Name a new or empty folder.`);
  if (nearest !== directory) return [];
  const entries = readdirSync(directory);
  const others = entries.filter((name) => name !== ".git" && name !== ".DS_Store");
  if (others.length === 0) return entries;
  const advice = others.includes(SETTINGS_FILE)
    ? "To refresh that project, use the update command."
    : "Name a new or empty folder.";
  throw new InputError(`${directory} is not empty: it holds ${others[0]}. ${advice}`);
}

/** The folder's name, as far as a cluster's name can spell it. */
export function defaultName(directory: string): string {
  const letters = basename(resolve(directory)).normalize("NFKD").replace(/\p{M}/gu, "");
  const name = letters.replace(/[^\w.-]+/g, "-").slice(0, 63);
  return name.replace(/^[\W_]+|[\W_]+$/g, "") || "talos";
}

function withSchemaComment(specText: string): string {
  return `${SCHEMA_COMMENT}\n${specText.replace(/^# yaml-language-server:.*\n/m, "").trimEnd()}\n`;
}
