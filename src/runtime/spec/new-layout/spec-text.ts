// Edits of a spec's file. They splice its text, so all else stays as it was typed.
import { isCollection, isMap, isPair, isScalar, isSeq, parseAllDocuments, parseDocument, visit } from "yaml";
import type { Node } from "yaml";
import { AS_TYPED } from "../../talos/config-edits";
import { isPath } from "../patch-folders";
import { SpecDocument } from "../spec-document";
import { commentsIn, keyOf } from "./yaml-nodes";

export interface InlinePatch {
  /** As the loader gives it. */
  readonly text: string;
  readonly line: number;
  /** It holds an anchor that is used outside it, which a rewrite would lose. */
  readonly lendsAnchor: boolean;
  readonly replace: (text: string) => Splice;
}

export interface Splice {
  readonly start: number;
  readonly end: number;
  readonly text: string;
}

const PATCH_LIST = /^(patches\n(all|controlplane|worker)|(nodes|pools)\n[^\n]+\n(<<\n(\d+\n)?)?patches)$/;

/** An entry that is an alias is converted where its anchor is. */
export function inlinePatchesIn(source: string, file: string): InlinePatch[] {
  const [document, spec] = [parseDocument(source, { ...AS_TYPED, uniqueKeys: false }), new SpecDocument(source, file)];
  const aliases: { name: string; offset: number }[] = [];
  visit(document, { Alias: (_, { source: name, range }) => void aliases.push({ name, offset: range![0] }) });
  const patches: InlinePatch[] = [];
  visit(document, {
    Seq: (_, list, ancestors) => {
      const chain = [...ancestors, list];
      const path = ancestors.flatMap((at, index): string | number | [] =>
        isPair(at) ? keyOf(at) : isSeq(at) ? at.items.indexOf(chain[index + 1]) : [],
      );
      if (!PATCH_LIST.test(path.join("\n"))) return undefined;
      const isInFlow = chain.some((at) => isCollection(at) && at.flow);
      for (const [index, item] of (list.items as Node[]).entries()) {
        const isText = isScalar(item) && !isPath(String(item.value));
        if (!isText && !isCollection(item)) continue;
        const at = [...path, index];
        const [start, valueEnd] = item.range!;
        const end = source.slice(0, valueEnd).trimEnd().length;
        const inner = new Set<string | undefined>();
        visit(item, { Value: (_key, node) => void (node !== item && inner.add(node.anchor)) });
        patches.push({
          text: isText ? String(item.value) : spec.inlinePatch(at).text,
          line: spec.lineOf(at),
          lendsAnchor: aliases.some(({ name, offset }) => inner.has(name) && (offset < start || offset > end)),
          replace: (text) =>
            isInFlow ? { start, end, text: asFlow(text) } : asBlock(source, { start, end, text }, item, list.range![0]),
        });
      }
      return visit.SKIP;
    },
  });
  return patches;
}

function asFlow(text: string): string {
  const [only, second] = parseAllDocuments(text, AS_TYPED);
  if (!only || second || !isMap(only.contents) || only.commentBefore || commentsIn(only.contents).length > 0)
    return JSON.stringify(text);
  return only.toString({ collectionStyle: "flow", lineWidth: 0, directives: false }).trim().replace(/\n */g, " ");
}

/** One document stays a mapping where it was one. Several become a text. */
function asBlock(source: string, { start, end, text }: Splice, item: Node, listStart: number): Splice {
  const columnOf = (offset: number) => offset - source.lastIndexOf("\n", offset - 1) - 1;
  const lines = (text.trim() === "" ? "{}" : text).trimEnd().split("\n");
  const indented = (column: number) => lines.map((line) => line && " ".repeat(column) + line).join("\n");
  const isOneMap = !lines.includes("---") && lines.some((line) => /^[\w"']/.test(line));
  if (isMap(item) && !item.flow && isOneMap) return { start, end, text: indented(columnOf(start)).trimStart() };
  // What follows on the last line, such as a comment, would become part of the text.
  const lineEnd = end + /^[^\n]*/.exec(source.slice(end))![0].length;
  const isBlockText = isScalar(item) && /^[|>]/.test(source.slice(start));
  const comment = isBlockText && item.comment ? ` #${item.comment}` : source.slice(end, lineEnd);
  return { start, end: lineEnd, text: `|${comment}\n${indented(columnOf(listStart) + 2)}` };
}

/** None where the file leaves the contract to one that it extends. */
export function contractSplices(source: string, contract: string): Splice[] {
  const node = parseDocument(source, { ...AS_TYPED, uniqueKeys: false }).get("contract", true);
  return isScalar(node) && node.value !== contract
    ? [{ start: node.range![0], end: node.range![1], text: contract }]
    : [];
}

export function spliced(source: string, splices: readonly Splice[]): string {
  return splices
    .toSorted((a, b) => b.start - a.start)
    .reduce((text, splice) => text.slice(0, splice.start) + splice.text + text.slice(splice.end), source);
}
