import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { InputError, ProblemsError } from "../support/errors";
import type { Problem } from "../support/errors";
import { readTextFile } from "../support/files";
import { projectDirectory, shortStackName } from "../support/project";
import { shellWord } from "../support/shell";
import type { Finding } from "../support/zod-problems";
import { loadSettings } from "../talos/settings";
import { inspectSpec } from "./checks";
import type { Inspection } from "./checks";
import { SpecLayers } from "./layers";
import { loadFiles } from "./load-files";
import { distinct } from "./patches";
import type { Spec } from "./schema";
import { inspectTemplates } from "./user-patches";

const SPEC_FILE = /^cluster(?:\.(.+))?\.ya?ml$/i;

export interface SpecLocation {
  /** Prefers cluster.<stack>.yaml. */
  readonly stack?: string;
  /** The project's folder; by default the one with the nearest Pulumi.yaml. */
  readonly directory?: string;
  /** A spec file of any name, with patches/ beside it. */
  readonly file?: string;
  /** Takes the place of the file's content, to try an edit before it is saved. */
  readonly text?: string;
}

export interface ReadSpec extends Omit<Inspection, "findings"> {
  readonly file: string;
  /** The spec as written, with every patch loaded into it. */
  readonly data: unknown;
  readonly problems: Problem[];
}

export function specFilesIn(directory: string): { file: string; stack?: string }[] {
  const names = readdirSync(directory).sort();
  return names.filter((file) => SPEC_FILE.test(file)).map((file) => ({ file, stack: SPEC_FILE.exec(file)![1] }));
}

export function findSpecFile({ stack, directory = projectDirectory(), file }: SpecLocation = {}): string {
  if (file) return resolve(directory, file);
  const files = specFilesIn(directory);
  const own = files.filter((entry) => stack && entry.stack?.toLowerCase() === shortStackName(stack).toLowerCase());
  const [first, second] = own.length > 0 ? own : files.filter((entry) => entry.stack === undefined);
  if (!first) throw new InputError(describeMissingSpec(directory, stack));
  if (second) throw new InputError(`Both ${first.file} and ${second.file} are in ${directory}. Keep one.`);
  return join(directory, first.file);
}

function describeMissingSpec(directory: string, stack: string | undefined): string {
  if (!loadSettings(directory).migrated)
    return `There is no cluster.yaml in ${directory}. Run this in the project's folder.`;
  return (
    `${stack ? `Stack ${stack}` : "This project"} has no cluster spec: it was migrated, so its program holds the configs, ` +
    "and pulumi preview checks them and prints the plan. To move it to a spec and a TalosCluster, run: " +
    `create-talos-stack convert --prepare${stack ? ` --stack ${shellWord(stack)}` : ""}`
  );
}

/** Reads a spec and its patches, and gathers every problem that can be found without talosctl. */
export function readSpec(location: SpecLocation = {}): ReadSpec {
  const path = findSpecFile(location);
  const [file, directory] = [basename(path), dirname(path)];
  const layers = new SpecLayers(location.text ?? readTextFile(path, { label: file }), file, directory);
  const { problems } = layers;
  if (layers.data === undefined) return { file, data: undefined, valid: { nodes: {} }, problems };
  const stack = location.stack === undefined ? SPEC_FILE.exec(file)?.[1] : shortStackName(location.stack);
  const data = loadFiles(layers, { directory, stack, others: () => otherSpecs(directory, file) });
  const { spec, unresolved, valid, findings } = inspectSpec(data);
  problems.push(...findings.map((finding) => layers.locate(finding)), ...(spec ? inspectTemplates(spec).problems : []));
  const checked = problems.length === 0 && { spec, unresolved };
  return { file, data, valid, ...checked, problems: inFileOrder(problems) };
}

export function loadSpec(location: SpecLocation = {}): Spec {
  const { spec, problems } = readSpec(location);
  if (!spec) throw new ProblemsError(problems);
  return spec;
}

let lastLocated: { key: string; layers: SpecLayers } | undefined;

/** For a finding that needs more than the spec. A program may have changed the spec, or have no file at all. */
export function locateInSpec(file: string | undefined, { path, ...finding }: Finding): Problem {
  const full = file && resolve(projectDirectory(), file);
  if (!full || !existsSync(full)) return { file, ...finding };
  // Hundreds of nodes may have the same finding.
  const text = readTextFile(full, { label: file });
  if (lastLocated?.key !== full + text)
    lastLocated = { key: full + text, layers: new SpecLayers(text, file, dirname(full)) };
  return lastLocated.layers.locate({ path, ...finding });
}

/** Checks a spec's own text and the files that it extends, and no patch. It needs no project around it. */
export function checkSpecText(text: string, file: string, directory = dirname(file)): Spec {
  const layers = new SpecLayers(text, file, directory);
  const { spec, findings = [] } = layers.data === undefined ? {} : inspectSpec(layers.data);
  const problems = [...layers.problems, ...findings.map((finding) => layers.locate(finding))];
  if (!spec || problems.length > 0) throw new ProblemsError(inFileOrder(problems));
  return spec;
}

function inFileOrder(problems: Problem[]): Problem[] {
  return distinct(problems).sort(
    (a, b) => (a.file ?? "").localeCompare(b.file ?? "", "en") || (a.line ?? 0) - (b.line ?? 0),
  );
}

function otherSpecs(directory: string, own: string): SpecLayers[] {
  const others = specFilesIn(directory).filter(({ file }) => file !== own);
  return others.map(
    ({ file }) => new SpecLayers(readTextFile(join(directory, file), { label: file }), file, directory),
  );
}
