import { isAlias, isMap, isPair, isScalar, isSeq, LineCounter, parseAllDocuments, visit } from "yaml";
import type { Document } from "yaml";

/** One value that a patch sets. */
export interface PatchValue {
  /** As in `MachineConfig.tree`, with no list positions. For a JSON 6902 operation, it starts with its target. */
  readonly path: readonly string[];
  readonly text: string;
  readonly line: number;
  readonly tag?: string;
}

export interface ParsedPatch {
  readonly documents: readonly Document.Parsed[];
  readonly lineAt: (offset: number) => number;
}

/** Hundreds of nodes share a patch, and several checks read it. */
export function oncePerText<T>(work: (text: string) => T): (text: string) => T {
  const results = new Map<string, T>();
  return (text) => {
    if (!results.has(text)) results.set(text, work(text));
    return results.get(text)!;
  };
}

export const parsePatch = oncePerText((text): ParsedPatch => {
  const lineCounter = new LineCounter();
  // No pretty errors: they quote the line, which may hold a credential.
  const documents = parseAllDocuments(text, { lineCounter, prettyErrors: false, logLevel: "silent", merge: true });
  return { documents: [...documents], lineAt: (offset) => lineCounter.linePos(offset).line };
});

/** Undefined for a document with an alias that has no anchor. Its size must have been checked. */
export function dataOf(document: Document): unknown {
  try {
    return document.toJS({ maxAliasCount: -1 });
  } catch {
    return undefined;
  }
}

export const valuesOfPatch = oncePerText((patch): PatchValue[] => {
  const { documents, lineAt } = parsePatch(patch);
  const values: PatchValue[] = [];
  for (const document of documents) {
    visit(document, (position, node, ancestors) => {
      if (position === "key") return visit.SKIP;
      // Without quotes, {{ name }} is a mapping whose key is a mapping.
      const isBraces = isMap(node) && node.flow === true && isMap(node.items[0]?.key);
      if (!isScalar(node) && !isAlias(node) && !isBraces) return undefined;
      const [start = 0, end] = node.range ?? [];
      const text = isScalar(node) ? (node.source ?? "") : patch.slice(start, end);
      values.push({ path: pathOf(ancestors), text, line: lineAt(start), tag: node.tag });
      return visit.SKIP;
    });
  }
  return values;
});

/** The mappings and lists that a patch sets to nothing, which `valuesOfPatch` passes over. */
export function emptiesOfPatch(patch: string): PatchValue[] {
  const { documents, lineAt } = parsePatch(patch);
  const empties: PatchValue[] = [];
  for (const document of documents) {
    visit(document, {
      Collection(_, { items, range }, ancestors) {
        const path = items.length === 0 ? pathOf(ancestors) : [];
        if (path.length > 0) empties.push({ path, text: "", line: lineAt(range?.[0] ?? 0) });
      },
    });
  }
  return empties;
}

function pathOf(ancestors: readonly unknown[]): string[] {
  const [, root, first] = ancestors;
  const keys = ancestors.flatMap((at) =>
    isPair(at) && isScalar(at.key) && at.key.source !== "<<" ? [at.key.source ?? ""] : [],
  );
  if (isSeq(root) && isMap(first)) {
    const target = String(first.get("path")).split("/").slice(1);
    const named = target.filter((key) => !/^(\d+|-)$/.test(key)).map((key) => key.replaceAll("~1", "/"));
    return [...named, ...keys.slice(1)];
  }
  const [kind, name] = isMap(root) ? [root.get("kind"), root.get("name")] : [];
  return typeof kind !== "string" ? keys : [typeof name === "string" ? `${kind}/${name}` : kind, ...keys];
}
