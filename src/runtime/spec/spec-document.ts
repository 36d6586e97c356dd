import { isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from "yaml";
import type { Alias, Document, Node, Pair, Scalar, YAMLMap } from "yaml";
import { messageOf } from "../support/errors";
import type { Problem } from "../support/errors";
import { MIB } from "../support/files";
import type { Finding, KeyPath } from "../support/zod-problems";
import { aliasExcess } from "./alias-limits";
import { resolveAsTyped } from "./as-typed";
import { NO_TEMPLATES, NO_VARIABLES } from "./foreign-syntax";
import { causeOfBrokenYaml, MOST_ALIASED, YAML_FIX } from "./patches";
import type { Patch } from "./patches";

const OPTIONS = { prettyErrors: false, logLevel: "silent", merge: true, uniqueKeys: false } as const;
/** Enough for every node to share large patches, and far too little for a file that expands exponentially. */
const MOST_EXPANDED = 64 * MIB;

/** A spec's YAML: its data, and the line of each part. */
export class SpecDocument {
  /** Every scalar as it was typed, so that 1.10 is not 1.1. Undefined when the YAML is broken. */
  readonly data: unknown;
  private readonly lines = new LineCounter();
  private readonly document: Document;
  /** So that finding a node's line does not take longer the more nodes there are. */
  private readonly pairs = new Map<YAMLMap, Map<string, Pair>>();
  private readonly targets = new Map<Alias, Node | undefined>();
  private resolvedAt?: (path: KeyPath) => string;

  constructor(
    private readonly text: string,
    readonly file: string,
    readonly problems: Problem[] = [],
  ) {
    this.document = parseDocument(text, {
      ...OPTIONS,
      schema: "failsafe",
      customTags: ["null"],
      lineCounter: this.lines,
    });
    const [error] = this.document.errors;
    const cause = error && causeOfBrokenYaml(text, this.lines.linePos(error.pos[0]).line);
    if (cause) {
      this.problems.push({ file, ...cause, ...(cause.fix === NO_TEMPLATES && { fix: NO_VARIABLES }) });
      return;
    }
    if (error) {
      const several = error.code === "MULTIPLE_DOCS";
      const message = several ? "There is a second YAML document." : `This is not valid YAML: ${error.message}.`;
      this.report(error.pos[0], message, several ? "Remove the --- line, and put patches in patches/." : YAML_FIX);
      return;
    }
    const excess = aliasExcess([this.document], MOST_EXPANDED);
    if (excess) {
      this.report(excess.offset, excess.message, excess.fix);
      return;
    }
    this.index();
    try {
      this.data = this.document.toJS({ maxAliasCount: -1 }) ?? {};
    } catch (cause) {
      this.report(0, `This is not usable YAML: ${messageOf(cause)}.`, "Check its anchors and aliases.");
    }
  }

  locate({ path, message, fix }: Finding): Problem {
    return { file: this.file, line: this.lineOf(path), message, fix };
  }

  /** The line of the deepest part of the path that exists. */
  lineOf(path: KeyPath): number {
    return this.lines.linePos(this.walk(path).offset).line;
  }

  scalarAt(path: KeyPath): Scalar | undefined {
    const { node } = this.walk(path);
    return isScalar(node) ? node : undefined;
  }

  /** An inline patch as it was typed, since Talos reads values such as 0644 in its own way. */
  inlinePatch(path: KeyPath): Patch {
    const { node } = this.walk(path);
    let hasAlias = false;
    if (node) visit(node, { Alias: () => void (hasAlias = true) });
    if (!node?.range || hasAlias) {
      const text = (this.resolvedAt ??= resolveAsTyped(this.text))(path);
      if (text.length > MOST_ALIASED) {
        const message = `With its aliases written out, this passes the limit of ${MOST_ALIASED / MIB} MiB.`;
        this.problems.push(this.locate({ path, message, fix: "Check its anchors and aliases." }));
        return { source: this.file, text: "" };
      }
      return { source: this.file, line: this.lineOf(path), text };
    }
    const { line, col } = this.lines.linePos(node.range[0]);
    const indent = new RegExp(`^ {0,${col - 1}}`, "gm");
    return { source: this.file, line, text: this.text.slice(node.range[0], node.range[1]).replace(indent, "") };
  }

  private walk(path: KeyPath): { node?: Node; offset: number } {
    let node: unknown = this.document.contents;
    let offset = 0;
    for (const key of path) {
      const pair = isMap(node) ? this.pairs.get(node)?.get(String(key)) : undefined;
      const next: unknown = isSeq(node) ? node.items[Number(key)] : pair?.value;
      const marker = pair?.key ?? next;
      if (!isNode(marker)) return { offset };
      offset = marker.range?.[0] ?? offset;
      node = isAlias(next) ? this.targets.get(next) : next;
    }
    return { node: isNode(node) ? node : undefined, offset };
  }

  private index(): void {
    const anchors = new Map<string | undefined, Node>();
    visit(this.document, (_position, node) => {
      if (isAlias(node)) this.targets.set(node, anchors.get(node.source));
      else if (isNode(node)) anchors.set(node.anchor, node);
      if (isMap(node)) this.pairs.set(node, this.pairsByKey(node));
    });
  }

  private pairsByKey({ items }: YAMLMap): Map<string, Pair> {
    const pairs = new Map<string, Pair>();
    for (const pair of items) {
      const { key } = pair;
      if (!isScalar(key) || typeof key.value !== "string") continue;
      const earlier = pairs.get(key.value)?.key as Node | undefined;
      if (earlier) {
        const message = `Duplicate name ${key.value}, also on line ${this.lines.linePos(earlier.range![0]).line}.`;
        this.report(key.range![0], message, "Rename or remove one.");
      }
      pairs.set(key.value, pair);
    }
    return pairs;
  }

  private report(offset: number, message: string, fix: string): void {
    this.problems.push({ file: this.file, line: this.lines.linePos(offset).line, message, fix });
  }
}
