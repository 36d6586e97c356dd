import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Project } from "projen";
import { type Document, parseDocument } from "yaml";
import { InputError, TalosStackError } from "../runtime/support/errors";
import { SETTINGS_FILE } from "../runtime/talos/talosctl-pin";
import { type Answers, mergeAnswers, resolveAnswers } from "./answers";
import { BareProject } from "./bare-project";
import { defaultName, userFiles } from "./create";
import { planJsonEdit, recordOf, sortedByKey } from "./json-edit";
import { layoutOf } from "./layout";
import { managedFiles } from "./managed-files";
import { describeKept, planManagedFiles } from "./manifest";
import { type NewCluster, newSpecText } from "./new-spec";
import { invokingPackageManager, prepareInstall } from "./package-managers";
import { applyPlan, type Change, planWrites, type ProjectFile } from "./plan";
import { isRuntimeFile } from "./runtime-package";
import { readProject } from "./saved-project";

/** Each answer that is given here overrides the one in talos-stack.json. */
export interface TalosStackProjectOptions extends Partial<Omit<Answers, "origin" | "projen">> {
  /** The name of a new project and its cluster. @default - the folder's name */
  readonly name?: string;
  /** @default "." */
  readonly outdir?: string;
  readonly parent?: Project;
  /** What a new cluster.yaml starts with. An existing one is never changed. @default - an example cluster */
  readonly cluster?: Omit<NewCluster, "name">;
  /** Overwrites managed files that were edited. @default - whether TALOS_STACK_FORCE is 1 */
  readonly force?: boolean;
}

/**
 * A Pulumi project for a Talos cluster. Synthesis does what `create-talos-stack update` does, and in a folder
 * without talos-stack.json it first writes the files of a new project.
 */
export class TalosStackProject extends BareProject {
  private readonly edits: [path: string, edit: (text: string) => string | undefined][] = [];
  private installWith?: Answers["packageManager"];

  constructor(private readonly options: TalosStackProjectOptions = {}) {
    const { parent, outdir = "." } = options;
    super({ name: options.name ?? defaultName(outdir), outdir, parent });
  }

  /** Changes the text of a managed file. Giving undefined leaves the file out. */
  editManagedFile(path: string, edit: (text: string) => string | undefined): void {
    this.edits.push([path, edit]);
  }

  /** Changes a workflow or pipeline file, and keeps its comments. */
  editManagedYaml(path: string, edit: (document: Document) => void): void {
    this.editManagedFile(path, (text) => {
      const document = parseDocument(text);
      edit(document);
      return document.toString({ lineWidth: 0, flowCollectionPadding: false });
    });
  }

  override synth(): void {
    try {
      this.writeFiles();
      super.synth();
    } catch (error) {
      // Node prints an uncaught error's stack, which would bury the message.
      if (error instanceof TalosStackError) error.stack = error.message;
      throw error;
    }
  }

  override postSynthesize(): void {
    super.postSynthesize();
    if (!this.installWith) return;
    const { program, args } = prepareInstall(this.outdir, this.installWith, { runtimeChanged: true });
    const { status } = spawnSync(program, args, { cwd: this.outdir, stdio: ["ignore", 2, 2] });
    if (status !== 0)
      throw new TalosStackError(`${program} ${args.join(" ")} failed. Run it again before the next up.`);
  }

  private writeFiles(): void {
    const { outdir } = this;
    const { name: _name, outdir: _outdir, parent: _parent, cluster: _cluster, force, ...overrides } = this.options;
    const packageManager = invokingPackageManager();
    const saved = existsSync(join(outdir, SETTINGS_FILE)) ? readProject(outdir, packageManager) : undefined;
    const answers = resolveAnswers(
      mergeAnswers(saved?.answers ?? { packageManager, projen: !this.parent }, overrides),
      ".projenrc.ts",
    );
    const layout = layoutOf(outdir, answers, saved?.packageFile);
    const files = this.edited(managedFiles(answers, layout));
    const { changes, kept } = planManagedFiles(outdir, files, {
      ...layout,
      force: force ?? process.env.TALOS_STACK_FORCE === "1",
    });
    applyPlan(outdir, [...(saved ? [] : this.firstFiles(answers)), ...changes]);
    for (const file of kept) this.logger.warn(`${describeKept(file)} TALOS_STACK_FORCE=1 discards it.`);
    this.installWith = changes.some(isRuntimeFile) ? answers.packageManager : undefined;
  }

  private edited(files: ProjectFile[]): ProjectFile[] {
    return this.edits.reduce((current, [path, edit]) => {
      const target = current.find((file) => file.path === path);
      if (!target) {
        const known = current.filter((file) => !isRuntimeFile(file)).map((file) => file.path);
        throw new InputError(`${path} is not a managed file. Beside the runtime, they are: ${known.join(", ")}.`);
      }
      const content = edit(String(target.content));
      return current.flatMap((file) =>
        file !== target ? [file] : content === undefined ? [] : [{ ...file, content }],
      );
    }, files);
  }

  /** Of the files that are there already, only package.json changes: it gains the entries that it lacks. */
  private firstFiles(answers: Answers): Change[] {
    const specText = newSpecText({ ...this.options.cluster, name: this.name }, answers);
    const { files } = userFiles({ directory: this.outdir, answers, specText, isGenerated: true }, answers);
    return planWrites(this.outdir, files).flatMap((change): Change[] => {
      if (change.action === "create") return [change];
      if (change.path !== "package.json" || !("content" in change)) return [];
      const wanted = recordOf(JSON.parse(String(change.content)));
      return planJsonEdit(this.outdir, change.path, (data) => {
        const merge = (key: string) =>
          [key, sortedByKey({ ...recordOf(wanted[key]), ...recordOf(data[key]) })] as const;
        return { ...data, ...Object.fromEntries(["scripts", "dependencies", "devDependencies"].map(merge)) };
      });
    });
  }
}
