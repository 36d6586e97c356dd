// Edits of a parsed patch that lose no comment.
import { isAlias, isCollection, isMap, isNode, isPair, isScalar, Pair, Scalar, visit, YAMLMap } from "yaml";
import type { Document, Node } from "yaml";

export const keyOf = (pair: Pair): string => String(isScalar(pair.key) ? pair.key.value : pair.key);

export function addComment(node: { commentBefore?: string | null }, comments: readonly string[]): void {
  const all = [node.commentBefore, ...comments].filter(Boolean);
  if (all.length > 0) node.commentBefore = all.join("\n");
}

/** An entry of a list as a map that has it under a key. What stood above the entry stays above it. */
export function underKey(key: string, entry: Node, more: Record<string, unknown> = {}): YAMLMap {
  const { commentBefore, spaceBefore } = entry;
  const value = Object.assign(entry.clone(), { commentBefore: undefined, spaceBefore: undefined });
  const pairs = Object.entries({ [key]: value, ...more }).filter(([, one]) => one !== undefined);
  const items = pairs.map(([name, one]) => new Pair(new Scalar(name), isNode(one) ? one : new Scalar(one)));
  return Object.assign(new YAMLMap(), { items, commentBefore, spaceBefore });
}

/** Every comment in and around these nodes, by the line. */
export function commentsIn(...roots: unknown[]): string[] {
  const lines: string[] = [];
  for (const root of roots.filter(isNode)) {
    visit(root, (_, node) => {
      if (isNode(node)) lines.push(...[node.commentBefore, node.comment].flatMap((text) => text?.split("\n") ?? []));
    });
  }
  return lines.filter((line) => line !== "");
}

/** A value may move to another document than its anchor, so each alias becomes a copy, and each `<<` its keys. */
export function expandAliases(document: Document): void {
  visit(document, {
    Alias: (_, alias) => {
      const copy = alias.resolve(document)?.clone() as Node | undefined;
      return (
        copy && Object.assign(copy, { anchor: undefined, comment: alias.comment, commentBefore: alias.commentBefore })
      );
    },
  });
  visit(document, (_, node) => {
    if (isScalar(node) || isCollection(node)) node.anchor = undefined;
    if (isMap(node)) node.items = mergedItems(node);
  });
}

function mergedItems(map: YAMLMap): Pair[] {
  const taken = new Set(map.items.map(keyOf));
  return map.items.flatMap((pair) => {
    if (keyOf(pair) !== "<<" || isAlias(pair.value) || !isCollection(pair.value)) return [pair];
    const sources = (isMap(pair.value) ? [pair.value] : pair.value.items).filter(isMap);
    return sources.flatMap(mergedItems).filter((item) => !taken.has(keyOf(item)) && taken.add(keyOf(item)));
  });
}

/** The parser gives the comment above a map's first key to the map, and it has to travel with that key. */
export function commentsToFirstKeys(document: Document): void {
  visit(document, {
    Map: (_, map, ancestors) => {
      const first = map.items[0]?.key;
      if (!map.commentBefore || !isNode(first) || !isPair(ancestors.at(-1))) return;
      first.commentBefore = [map.commentBefore, first.commentBefore].filter(Boolean).join("\n");
      map.commentBefore = undefined;
    },
  });
}
