// A spec file and the files that it extends. Maps merge, lists replace, and null removes.
import { existsSync, realpathSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { messageOf } from "../support/errors";
import type { Problem } from "../support/errors";
import { readTextFile } from "../support/files";
import { isRecord } from "../support/json";
import type { Finding, KeyPath } from "../support/zod-problems";
import { SpecDocument } from "./spec-document";

const MOST_FILES = 16;

export interface Layer {
  readonly document: SpecDocument;
  /** From the folder of the stack's own file. */
  readonly path: string;
}

export type Place = Pick<Problem, "file" | "line">;

const childOf = (value: unknown, key: PropertyKey): unknown =>
  typeof value === "object" && value !== null && Object.hasOwn(value, key)
    ? (value as Record<PropertyKey, unknown>)[key]
    : undefined;

export const valueAt = (data: unknown, path: KeyPath): unknown => path.reduce(childOf, data);

export class SpecLayers {
  readonly problems: Problem[] = [];
  /** The stack's own file first. */
  readonly layers: Layer[];
  /** Merged, with every scalar as it was typed. Undefined when one of the files cannot be read. */
  readonly data: unknown;

  /** `file` is what problems call the file, and `directory` is where it is. */
  constructor(
    text: string,
    readonly file: string,
    private readonly directory: string,
  ) {
    const path = relative(dirname(file), file);
    this.layers = [{ document: new SpecDocument(text, file, this.problems), path }];
    if (!this.readBases()) return;
    const merged = this.layers.reduceRight<unknown>(
      (base, { document }) => this.merge(base, document.data, [], document),
      undefined,
    );
    if (isRecord(merged)) delete merged.extends;
    this.data = withoutEmptyKeys(merged);
  }

  /** Those that make up the value at a path, or at the deepest part of it that exists. The nearest is first. */
  layersAt(path: KeyPath): Layer[] {
    let found = this.layers.map((layer) => ({ layer, value: layer.document.data }));
    for (const key of path) {
      const next = found
        .map(({ layer, value }) => ({ layer, value: childOf(value, key) }))
        .filter(({ value }) => value !== undefined);
      if (next.length === 0) break;
      const replaced = next.findIndex(({ value }) => !isRecord(value));
      found = replaced < 0 ? next : next.slice(0, replaced || 1);
    }
    return found.map(({ layer }) => layer);
  }

  documentAt(path: KeyPath): SpecDocument {
    return this.layersAt(path)[0]!.document;
  }

  /** A path that is written at this place counts from its own file. This gives it from the stack's. */
  pathAt(place: KeyPath, written: string): string {
    const folder = dirname(this.layersAt(place)[0]!.path);
    return folder === "." ? written : join(folder, written.trim());
  }

  placeOf(path: KeyPath): Place {
    const written = this.whereWritten(path);
    const document = this.documentAt(written);
    return { file: document.file, line: document.lineOf(written) };
  }

  locate({ path, message, fix }: Finding): Problem {
    return { ...this.placeOf(path), message, fix };
  }

  /** A node's value may stand on its pool, and its disk on the cluster. */
  private whereWritten(path: KeyPath): KeyPath {
    const [top, name, key, ...rest] = path;
    if (top !== "nodes" || name === undefined || key === undefined) return path;
    const pool = valueAt(this.data, ["nodes", name, "pool"]);
    const candidates = [
      path,
      ...(typeof pool === "string" ? [["pools", pool.trim(), key, ...rest]] : []),
      ...(key === "installDisk" ? [[key, ...rest]] : []),
    ];
    return candidates.find((candidate) => valueAt(this.data, candidate) !== undefined) ?? path;
  }

  private readBases(): boolean {
    for (;;) {
      const last = this.layers.at(-1)!;
      const { data } = last.document;
      if (data === undefined) return false;
      if (!isRecord(data) || data.extends === undefined || data.extends === null || isRecord(data.sops)) return true;
      const base = this.readBase(last, data.extends);
      if (!base) return false;
      this.layers.push(base);
    }
  }

  private readBase({ document, path: from }: Layer, named: unknown): Layer | undefined {
    const refuse = (message: string, fix: string) =>
      void this.problems.push(document.locate({ path: ["extends"], message, fix }));
    if (typeof named !== "string")
      return refuse("extends is not the path of one file.", "Name one, such as base.yaml. That may extend another.");
    const path = relative(this.directory, resolve(this.directory, dirname(from), named.trim()));
    const label = join(dirname(this.file), path);
    if (this.layers.some((layer) => this.realPath(layer.path) === this.realPath(path))) {
      const circle = [...this.layers.map((layer) => layer.document.file), label].join(" extends ");
      return refuse(
        `These files form a circle: ${circle}.`,
        "Remove extends from the file that the others start from.",
      );
    }
    if (this.layers.length === MOST_FILES)
      return refuse(`More than ${MOST_FILES} files extend each other.`, "Merge some of them.");
    let text: string;
    try {
      text = readTextFile(join(this.directory, path), { label });
    } catch (error) {
      return refuse(messageOf(error), `Name a YAML file by its path from the folder of ${document.file}.`);
    }
    const base = new SpecDocument(text, label, this.problems);
    const phrases = childOf(base.data, "confirm");
    if (Array.isArray(phrases) ? phrases.length > 0 : phrases) {
      const message =
        "confirm stands in a base, where its phrases would let changes through in every stack that extends it.";
      const fix = `Move the phrases to ${this.file}, or to whichever stack's own file needs them.`;
      this.problems.push(base.locate({ path: ["confirm"], message, fix }));
    }
    if (base.data === undefined || isRecord(base.data)) return { document: base, path };
    return refuse(`${label} is not a mapping of keys to values.`, "Name a file that holds keys of the spec.");
  }

  private realPath(path: string): string {
    const full = resolve(this.directory, path);
    return existsSync(full) ? realpathSync(full) : full;
  }

  private merge(base: unknown, own: unknown, path: KeyPath, document: SpecDocument): unknown {
    if (!isRecord(own) || !isRecord(base)) return path.length === 0 && isRecord(own) ? { ...own } : own;
    const merged = new Map(Object.entries(base));
    for (const [key, value] of Object.entries(own)) {
      const at = [...path, key];
      if (value !== null || !merged.has(key)) merged.set(key, this.merge(merged.get(key), value, at, document));
      else if (merged.get(key) === null || document.scalarAt(at)?.source !== "") merged.delete(key);
      else {
        // A node whose keys are commented out must not leave the cluster.
        const message = `${at.join(".")} has no value here, and has one in the file that this extends.`;
        const fix = "Write null to remove that value, or delete this line to keep it.";
        this.problems.push(document.locate({ path: at, message, fix }));
      }
    }
    return Object.fromEntries(merged);
  }
}

/** `extraSANs:` with its entries commented out means none. A node, pool or label with no value is kept, to be judged. */
function withoutEmptyKeys(value: unknown, parent = ""): unknown {
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).flatMap(([key, item]) => {
    if (item !== null) return [[key, withoutEmptyKeys(item, key)]];
    return /^(nodes|pools)$/.test(parent) ? [[key, {}]] : /^(labels|taints)$/.test(parent) ? [[key, ""]] : [];
  });
  return Object.fromEntries(entries) as unknown;
}
