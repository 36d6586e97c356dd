// What `upgrade-contract` makes of a whole project, as data. Nothing is written here.
import { existsSync } from "node:fs";
import { basename, resolve } from "node:path";
import { splitByRole } from "../../spec/new-layout/control-plane-part";
import type { ConvertedPatch, ConversionOptions } from "../../spec/new-layout/convert-patch";
import { DEFAULTS_NAME, defaultsPatches, kindsKeptBy, WHOLE_SECTIONS } from "../../spec/new-layout/defaults-patches";
import type { Section } from "../../spec/new-layout/defaults-patches";
import { contractSplices, inlinePatchesIn, spliced } from "../../spec/new-layout/spec-text";
import { dataOf, parsePatch, valuesOfPatch } from "../../spec/patch-values";
import { isEmptyPatch } from "../../spec/patches";
import type { Patch } from "../../spec/patches";
import { OWN_TEMPLATE } from "../../spec/template-text";
import { InputError } from "../../support/errors";
import { readTextFile } from "../../support/files";
import { stableJson } from "../../support/json";
import { minorOf } from "../../support/versions";
import { isAt, placesOf } from "../../talos/setting-places";
import type { SettingName } from "../../talos/setting-table";
import { NEWEST_CONTRACT } from "../../talos/support-matrix";
import { asPlainYaml, convertText, JSON_FILE, NEW_CONTRACT, shownField } from "./patch-file";
import { inlineKey, isInline } from "./project-patches";
import type { Project, ProjectPatch } from "./project-patches";
import { sealLike } from "./seal";

export interface FileChange {
  /** From the project's folder. */
  readonly file: string;
  /** Encrypted where the patch is. Undefined deletes the file. */
  readonly content?: string;
  /** The file whose mode and line ends a new one takes. */
  readonly like?: string;
  readonly note: string;
}

const IN_A_FOLDER = /^patches\/(all|controlplane|worker|(node|pool)\/[^/]+)\/[^/]+$/;
const VOLUMES = { STATE: "stateEncryption", EPHEMERAL: "ephemeralEncryption" } as const;

export class ContractPlan {
  /** In the order in which they are written, so the specs come last. */
  readonly changes: FileChange[] = [];
  /** What stays in the older layout, and works there. */
  readonly kept: string[] = [];
  /** What the operator has to do. */
  readonly left: string[] = [];
  /** By key, the new text of each patch that changes. */
  readonly texts = new Map<string, string>();
  /** What comes first in two folders of patches/. */
  readonly added: Record<"all" | "controlplane", Patch[]> = { all: [], controlplane: [] };
  readonly raisesContract: boolean;
  private readonly conversions = new Map<string, ConvertedPatch>();
  private options: ConversionOptions = {};

  private constructor(readonly project: Project) {
    this.raisesContract = [...project.specs.values()].some(({ contract }) => contract !== NEW_CONTRACT);
  }

  static async of(project: Project): Promise<ContractPlan> {
    requireNewTalos(project);
    const plan = new ContractPlan(project);
    const own = [...project.patches].filter(
      ([, { patch }]) => !patch.encrypted && !basename(patch.source).startsWith(DEFAULTS_NAME),
    );
    plan.settleWhatStays(own.map(([, { patch }]) => patch));
    const inline = new Map(project.specFiles.map((file) => [file, readTextFile(resolve(project.directory, file))]));
    const entries = new Map([...inline].map(([file, text]) => [file, inlinePatchesIn(text, file)]));
    // Inline patches are compared as data, since a node that gets one through a merge key has it in another spelling.
    const contentOf = (file: string, text: string) =>
      inlineKey(project.directory, file, stableJson(parsePatch(text).documents.map(dataOf)));
    const editable = new Set(
      [...entries].flatMap(([file, found]) =>
        found.flatMap(({ text, lendsAnchor }) => (lendsAnchor ? [] : contentOf(file, text))),
      ),
    );
    for (const [index, [key, found]] of own.entries()) {
      const isEditable = !isInline(found.patch) || editable.has(contentOf(found.patch.source, found.patch.text));
      await plan.orLeftToDo(() => plan.convert(key, found, index, isEditable));
    }
    for (const [file, reason] of project.locked) {
      const isPatch = [...project.patches.values()].some(({ patch }) => patch.source === file);
      plan.left.push(
        `${file} is encrypted, so ${isPatch ? "it was not converted" : "the templates that use it were not compared"}. ` +
          `${reason} Run this again with its key.`,
      );
    }
    for (const [file, source] of inline) {
      const splices = entries.get(file)!.flatMap(({ text, replace }) => {
        const converted = plan.texts.get(inlineKey(project.directory, file, text));
        return converted === undefined ? [] : replace(converted);
      });
      const contract = contractSplices(source, NEW_CONTRACT);
      const notes = [contract.length > 0 && `contract ${NEW_CONTRACT}`, splices.length > 0 && "inline patches"];
      const note = notes.filter(Boolean).join(", and ");
      if (note) plan.changes.push({ file, content: spliced(source, [...splices, ...contract]), note });
    }
    return plan;
  }

  private async orLeftToDo(work: () => Promise<void>): Promise<void> {
    await work().catch((error: unknown) => {
      if (!(error instanceof InputError)) throw error;
      this.left.push(error.message);
    });
  }

  /**
   * Decides which sections stay in the older layout. A node gets several patches, so if one of them has to keep a
   * section, all must. This therefore runs before any patch is converted.
   */
  private settleWhatStays(patches: readonly Patch[]): void {
    const specs = [...this.project.specs.values()];
    const sections = new Map<Section, string>();
    for (const patch of patches) {
      for (const { field } of this.firstLook(patch)?.kept ?? []) {
        const section = WHOLE_SECTIONS.find((name) => isAt(field.split("."), name));
        if (section && !sections.has(section)) sections.set(section, shownField(field, patch.secret));
      }
    }
    const hasVolume = (name: string) =>
      patches.some(
        ({ text }) => text.includes(name) && valuesOfPatch(text).some(({ path }) => path[0] === `VolumeConfig/${name}`),
      );
    const keptDocuments = new Map([
      ...[...sections].flatMap(([section, cause]) =>
        kindsKeptBy(section).map((kind) => [kind, `its section stays in the older layout, for ${cause}`] as const),
      ),
      ...Object.entries(VOLUMES)
        .filter(([name]) => hasVolume(name))
        .map(
          ([, setting]) =>
            [placesOf(setting)[0]![0]!, "a second patch of its VolumeConfig would erase the sizes"] as const,
        ),
    ]);
    const redundant: SettingName[] = specs.every((spec) => spec.allowSchedulingOnControlPlanes)
      ? ["schedulingOnControlPlanes"]
      : [];
    if (keptDocuments.size + redundant.length > 0) this.conversions.clear();
    this.options = { keptDocuments, redundant };
    if (!this.raisesContract) return;
    const defaults = defaultsPatches({ specs, sections, hasEphemeral: hasVolume("EPHEMERAL") });
    for (const folder of ["all", "controlplane"] as const) {
      const { name, text } = defaults[folder];
      const [file, note] = [`patches/${folder}/${name}`, "turns the new layout's own defaults off"];
      // A run that was killed has written it already, or another stack's has.
      if (existsSync(resolve(this.project.directory, file))) continue;
      this.changes.push({ file, content: text, note });
      this.added[folder].push({ source: file, text, ...(OWN_TEMPLATE.test(name) && { template: {} }) });
    }
  }

  /** A trial conversion. It gives undefined for a patch that cannot be converted, which is reported later. */
  private firstLook(patch: Patch): ConvertedPatch | undefined {
    try {
      return this.converted(patch, patch.text);
    } catch (error) {
      if (error instanceof InputError) return undefined;
      throw error;
    }
  }

  private converted(patch: Patch, text: string): ConvertedPatch {
    const key = `${Boolean(patch.template)}${text}`;
    if (!this.conversions.has(key)) this.conversions.set(key, convertText({ ...patch, text }, this.options));
    return this.conversions.get(key)!;
  }

  private async convert(key: string, found: ProjectPatch, index: number, isEditable: boolean): Promise<void> {
    const { patch, sealed, roles, inAllOf } = found;
    const { source } = patch;
    const place = isInline(patch) ? `${source}:${patch.line}` : source;
    const isShared = inAllOf.size === this.project.specs.size;
    const parts = roles.has("worker") && (isShared || roles.size === 1) ? this.partsOf(patch) : undefined;
    const own = this.converted(patch, parts?.rest ?? patch.text);
    const moved = parts && isShared ? this.converted(patch, parts.controlPlane) : undefined;
    const text = own.text + (parts && !isShared ? commentedOut(parts.controlPlane) : "");
    for (const { field, reason } of [...own.kept, ...(moved?.kept ?? [])])
      this.kept.push(`${place}: ${shownField(field, patch.secret)} stays: ${reason}.`);
    if (text === patch.text) return;
    if (!isEditable) {
      throw new InputError(
        `${place} shares an anchor with the rest of the spec, so it was not converted. Move it to a file in patches/, and run this again.`,
      );
    }
    const isJson = !isInline(patch) && JSON_FILE.test(source);
    if (isJson && (sealed ?? !IN_A_FOLDER.test(source)))
      throw new InputError(`${source} would become several YAML documents. Rename it to .yaml, and run this again.`);

    const stored = (plain: string) => (sealed ? sealLike(sealed, plain) : Promise.resolve(plain));
    const renamed = (file: string) => file.replace(JSON_FILE, ".yaml");
    const changes: FileChange[] = [];
    const create = (file: string, content: string, note: string) => {
      if (existsSync(resolve(this.project.directory, file)))
        throw new InputError(
          `${place} was not converted, since ${file} is in the way. Rename that, and run this again.`,
        );
      changes.push({ file, content, like: source, note });
    };
    const name = isInline(patch) ? "inline.yaml" : renamed(basename(source));
    // In their former order, and before the folder's own patches, as they were.
    const part = `patches/controlplane/0-from-all-${String(index + 1).padStart(4, "0")}-${name}`;
    const hasPart = moved !== undefined && moved.text.trim() !== "";
    if (hasPart) create(part, await stored(moved.text), `what only control planes take of ${place}`);
    if (!isInline(patch)) {
      const isGone = text.trim() === "" && IN_A_FOLDER.test(source);
      if (isJson && !isGone) create(renamed(source), text, `in place of ${source}`);
      if (isJson || isGone) changes.push({ file: source, note: isGone ? "nothing is left of it" : "it is YAML now" });
      else {
        // sops takes only a mapping.
        const content = await stored(sealed && isEmptyPatch(text) ? `${text}{}\n` : text);
        changes.push({ file: source, content, note: describeMoves(own, sealed !== undefined) });
      }
    }
    this.changes.push(...changes);
    this.texts.set(key, text);
    if (hasPart) this.added.controlplane.push({ ...patch, source: part, line: undefined, text: moved.text });
  }

  private partsOf(patch: Patch): ReturnType<typeof splitByRole> {
    // Most patches have no such field, and need not be parsed again.
    if (!/cluster|controlPlane|TalosAPI/.test(patch.text)) return undefined;
    return asPlainYaml(patch, (plain, restore) => {
      const parts = splitByRole(plain);
      return parts && { controlPlane: restore(parts.controlPlane), rest: restore(parts.rest) };
    });
  }
}

function commentedOut(text: string): string {
  return `# A worker passes over these fields, and refuses their documents:\n${text.trimEnd().replace(/^/gm, "# ")}\n`;
}

function describeMoves({ moved }: ConvertedPatch, isEncrypted: boolean): string {
  const kinds = [...new Set(moved.flatMap((one) => one.kinds))];
  return [isEncrypted && "encrypted again", kinds.join(", ")].filter(Boolean).join("; ");
}

/** A node that runs an older Talos refuses the new documents. */
function requireNewTalos({ specs }: Project): void {
  for (const [file, spec] of specs) {
    const versions = [spec, ...Object.values(spec.nodes)].flatMap(({ talosVersion }) => talosVersion ?? []);
    const older = versions.find((version) => minorOf(version) < NEWEST_CONTRACT);
    if (!older) continue;
    throw new InputError(
      `${file} has Talos ${older}, which cannot read contract ${NEW_CONTRACT}, so nothing was changed. ` +
        "First raise talosVersion and run pulumi up, in every stack: they share the patches.",
    );
  }
}
