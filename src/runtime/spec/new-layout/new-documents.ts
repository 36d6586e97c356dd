import { Document, isMap, isNode, isScalar, Pair, Scalar, YAMLMap } from "yaml";
import type { Node } from "yaml";
import { AS_TYPED } from "../../talos/config-edits";
import { kindOf } from "../../talos/setting-places";
import type { ConfigPath } from "../../talos/setting-places";
import type { Placement } from "./rewrites";
import { keyOf } from "./yaml-nodes";

const textOf = (name: unknown) => (isScalar(name) ? String(name.value) : (name as string | undefined));

/** The documents of one patch. Talos takes each kind and name only once in a patch, so fields join those that are there. */
export class NewDocuments {
  readonly added: Document[] = [];

  constructor(private readonly written: readonly Document[]) {}

  get roots(): unknown[] {
    return [...this.written, ...this.added].map(({ contents }) => contents);
  }

  /** Whether these fit in without overwriting anything. */
  hasRoomFor(placements: readonly Placement[]): boolean {
    const places = placements.map((placement) => JSON.stringify([placement.path, textOf(placement.name)]));
    return (
      new Set(places).size === places.length &&
      placements.every((placement) => {
        const root = this.find(placement)?.contents;
        const [, ...path] = placement.path;
        if (!isMap(root)) return true;
        const keys = path.length > 0 ? [] : this.entriesOf(placement).map(keyOf);
        if (root.has("$patch") || keys.includes("$patch")) return false;
        return path.length === 0 ? keys.every((key) => !root.has(key)) : isFree(root, path, placement.value);
      })
    );
  }

  /** Gives the key that the value stands under, or else the first key of its document, for a comment. */
  put(placement: Placement): Node {
    const document = this.find(placement) ?? this.add(placement);
    const root = document.contents as YAMLMap;
    const [, ...path] = placement.path;
    if (path.length === 0) {
      root.items.push(...this.entriesOf(placement));
      return root.items[0]!.key as Node;
    }
    let pair = new Pair<Node, unknown>(root, root);
    for (const [index, key] of path.entries()) {
      const parent = pair.value as YAMLMap<Node>;
      const value = index < path.length - 1 ? new YAMLMap() : document.createNode(placement.value, NO_ALIASES);
      const found = parent.items.find((item) => keyOf(item) === key);
      pair = found ?? new Pair(new Scalar(key), value);
      if (!found) parent.items.push(pair);
      else if (isMap<Node>(value)) (found.value as YAMLMap).items.push(...value.items);
    }
    return pair.key;
  }

  private entriesOf({ value }: Placement): Pair[] {
    const node = isNode(value) ? value : new Document(value, { ...AS_TYPED, ...NO_ALIASES }).contents;
    return isMap(node) ? node.items.filter((pair) => keyOf(pair) !== "name") : [];
  }

  private find({ path: [top = ""], name }: Placement): Document | undefined {
    const wanted = textOf(name) ?? top.split("/")[1];
    return [...this.written, ...this.added].find(
      ({ contents }) => isMap(contents) && contents.get("kind") === kindOf(top) && contents.get("name") === wanted,
    );
  }

  private add({ path: [top = ""], name }: Placement): Document {
    const own = isScalar(name) ? Object.assign(new Scalar(name.value), { type: name.type }) : name;
    const heading = { apiVersion: "v1alpha1", kind: kindOf(top), name: own ?? top.split("/")[1] };
    const document = new Document(heading, AS_TYPED);
    this.added.push(document);
    return document;
  }
}

const NO_ALIASES = { aliasDuplicateObjects: false };

/** A map may join a map that has none of its keys. */
function isFree(parent: unknown, [key, ...rest]: ConfigPath, value: unknown): boolean {
  if (!isMap(parent)) return false;
  if (key === undefined) return isMap(value) && value.items.every((pair) => !parent.has(keyOf(pair)));
  return !parent.has(key) || isFree(parent.get(key, true), rest, value);
}
