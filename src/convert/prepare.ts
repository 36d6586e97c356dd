// `convert --prepare`: writes each stack's spec and patches, and says which edit of the program is left.
import { readdirSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { APPLIES_BY_ITSELF } from "../adopt/keep/own-patches";
import { Sealing } from "../adopt/sealing";
import { printLines, printWarnings } from "../migrate/print";
import { digestOf, JOURNAL_VERSION, type Journal, type JournalledRun } from "../migrate/undo/journal";
import { recordFiles, saveFile, settleFiles } from "../migrate/undo/saved-files";
import { planUndo, undo } from "../migrate/undo/undo";
import { describeKept } from "../project/manifest";
import { requirePackageManager } from "../project/package-managers";
import { applyPlan, describePlan, planWrites, type ProjectFile, readIfPresent } from "../project/plan";
import type { CodeScope } from "../runtime/features/remnants/code-scope";
import { readExactText, SCRIPT_FILE } from "../runtime/features/remnants/project-tree";
import { fileTimestamp } from "../runtime/formats/backup-file";
import { OTHER_STACKS } from "../runtime/formats/compat/provider-defaults";
import { specFilesIn } from "../runtime/spec/load";
import { InputError } from "../runtime/support/errors";
import { findUp, MIB } from "../runtime/support/files";
import { shortStackName } from "../runtime/support/project";
import { loadSettings } from "../runtime/talos/settings";
import { Talosctl } from "../runtime/tools/talosctl/talosctl";
import type { ConvertOptions } from "./convert";
import { findDeclarations } from "./declarations";
import { GUIDE_FILE, GUIDE_MARKER, guideText } from "./guide";
import type { MigratedStack } from "./migrated-stack";
import { type PreparedStack, prepareStack } from "./prepare-stack";
import { installRuntime, planProjectChanges } from "./project-changes";

/** `listed` names all the project's stacks on this backend. */
export async function prepare(
  scope: CodeScope,
  journal: Journal,
  { stacks, listed }: { stacks: readonly MigratedStack[]; listed: readonly string[] },
  options: ConvertOptions,
): Promise<void> {
  const { directory } = scope;
  const isOneOfSeveral = namesOfStacks(directory, listed).size > 1;
  const specOf = ({ stack }: MigratedStack) =>
    specFilesIn(directory).find(
      (spec) => (spec.stack ?? (isOneOfSeveral ? "" : shortStackName(stack))) === shortStackName(stack),
    );
  const skipped = stacks.flatMap((stack) => specOf(stack)?.file ?? []);
  const update = await planProjectChanges(directory);
  if (skipped.length === stacks.length && update.changes.length === 0) {
    throw new InputError(
      `${skipped.join(" and ")} is there already, and was left as it is. Edit the program, and run create-talos-stack ` +
        "convert. To prepare anew, delete that file and its patches first. If it is no cluster spec, rename it.",
    );
  }
  printWarnings(skipped.map((file) => `${file} is there already, so its stack was left out.`));

  if (update.needsInstall && options.install && !options.dryRun) requirePackageManager(update.answers.packageManager);
  const scripts = scope.files.filter((path) => SCRIPT_FILE.test(path) && statSync(path).size <= MIB);
  const sources = new Map(scripts.map((path) => [path, readExactText(path).text]));
  const config = findUp([".sops.yaml"], directory);
  const preparation = {
    talosctl: await Talosctl.open(directory),
    sealing: new Sealing({ ...options, sops: config ? { config, folder: directory } : undefined }),
    ...{ files: scope.files, code: [...sources.values()].join("\n"), isOneOfSeveral },
    ...{ node: options.node ?? [], without: options.without ?? [] },
  };
  const prepared: PreparedStack[] = [];
  for (const stack of stacks.filter((one) => !specOf(one))) {
    printLines([`Reading the cluster of stack ${stack.stack}. Nothing is sent to a node.`], process.stderr);
    prepared.push(await prepareStack(stack, preparation));
  }

  const files = [...new Map(prepared.flatMap((stack) => stack.files).map((file) => [file.path, file])).values()];
  const guide = guideText(prepared, findDeclarations(sources, directory), strangersIn(scope, files));
  const isOwnGuide = readIfPresent(join(directory, GUIDE_FILE))?.includes(GUIDE_MARKER) ?? true;
  const changes = [
    ...update.changes,
    ...planWrites(directory, [
      ...files,
      ...(isOwnGuide && prepared.length > 0 ? [{ path: GUIDE_FILE, content: guide }] : []),
    ]),
  ];
  if (!options.dryRun) {
    const run: JournalledRun = {
      ...{ version: JOURNAL_VERSION, kind: "preparation", id: fileTimestamp(new Date()), status: "started" },
      project: relative(scope.root, directory),
      files: recordFiles(scope, changes),
      stacks: [],
      installed: update.needsInstall && options.install,
    };
    journal.save(run);
    try {
      applyPlan(directory, changes);
      if (run.installed) await installRuntime(update);
    } catch (error) {
      await undo(journal, { ...(await planUndo(journal, [run])), edited: [] }, false);
      throw error;
    }
    // The way back needs the program as it is now, and which files the edit will touch is not known yet.
    const program = scripts.map((path) => ({
      path: relative(scope.root, path),
      before: saveFile(path),
      after: digestOf(path),
    }));
    journal.save({ ...run, status: "done", files: [...settleFiles(scope.root, run.files), ...program] });
  }

  const specs = prepared.map(({ files: own }) => String(own.at(-1)!.content));
  printLines([...(options.dryRun ? specs : []), ...describePlan(changes), "", guide.slice(guide.indexOf("\n# ") + 1)]);
  printLines([
    ...prepared.map(({ specFile }) => `${specFile} and its patches render to the live config of every node.`),
    options.dryRun ? "This was a dry run. Nothing was changed." : "No stack or node was changed.",
  ]);
  const notes = [
    ...prepared.flatMap(({ stack, notes }) => notes.map((note) => (isOneOfSeveral ? `${stack}: ${note}` : note))),
    ...update.kept.map(describeKept),
    ...update.notes,
    ...(update.needsInstall && !options.install ? ["Install the dependencies before you run convert."] : []),
  ];
  printLines(
    notes.map((note) => `note: ${note}`),
    process.stderr,
  );
}

/** Also those on other backends, which must never read this stack's spec as theirs. */
function namesOfStacks(directory: string, listed: readonly string[]): Set<string> {
  const pinned = Object.keys(loadSettings(directory).migrated ?? {}).filter((name) => name !== OTHER_STACKS);
  const configured = readdirSync(directory).flatMap((name) => /^Pulumi\.(.+)\.(ya?ml|json)$/.exec(name)?.[1] ?? []);
  return new Set([...listed.map(shortStackName), ...pinned, ...configured]);
}

/** The files in patches/ that would apply by themselves, or that no spec lists. */
function strangersIn({ directory, files }: CodeScope, written: readonly ProjectFile[]): string[] {
  const earlier = specFilesIn(directory).map(({ file }) => readExactText(join(directory, file)).text);
  const specs = [
    ...earlier,
    ...written.filter(({ path }) => !path.includes("/")).map(({ content }) => String(content)),
  ];
  const isListed = (path: string) => specs.some((text) => text.includes(path.split("/", 2).join("/")));
  return files
    .map((path) => relative(directory, path))
    .filter((path) => path.startsWith("patches/") && !/\/\.|\.md$/.test(path))
    .filter((path) => !written.some((file) => file.path === path) && (APPLIES_BY_ITSELF.test(path) || !isListed(path)));
}
