// Rewrites one patch from the fields of the older layout to the documents of contract 1.14. It takes and gives text,
// and knows nothing of files or of the spec.
import { isMap, isNode, parseAllDocuments, Scalar } from "yaml";
import type { Document, Node, Pair, YAMLMap } from "yaml";
import { mapOf } from "../../support/json";
import { AS_TYPED } from "../../talos/config-edits";
import { CONTROL_PLANE_KINDS } from "../../talos/document-kinds";
import { isWithin, kindOf, placesOf, touches } from "../../talos/setting-places";
import type { ConfigPath } from "../../talos/setting-places";
import { SETTINGS } from "../../talos/setting-table";
import type { SettingName } from "../../talos/setting-table";
import { NOT_CONVERTED } from "../patch-advice";
import { NewDocuments } from "./new-documents";
import { rewriteOf, truthOf } from "./rewrites";
import type { Placement, Rewrite } from "./rewrites";
import { addComment, commentsIn, commentsToFirstKeys, expandAliases, keyOf } from "./yaml-nodes";

export interface ConvertedPatch {
  /** The very same text if nothing changes. */
  readonly text: string;
  /** With no kinds for a field that is left out, since it says what is now the default. */
  readonly moved: readonly { readonly field: string; readonly kinds: readonly string[] }[];
  readonly kept: readonly { readonly field: string; readonly reason: string }[];
  /** The new documents that a worker refuses, where it passed over the fields. */
  readonly forControlPlanes: readonly string[];
}

/** What the rest of a project decides. */
export interface ConversionOptions {
  /** The documents that no field may move to, each with the reason. */
  readonly keptDocuments?: ReadonlyMap<string, string>;
  /** The spec says these already. */
  readonly redundant?: readonly SettingName[];
}

const FIELDS = (Object.keys(SETTINGS) as SettingName[])
  .filter((name) => SETTINGS[name].form !== "section")
  .flatMap((name) => SETTINGS[name].fields.map((field) => ({ name, place: field.split(".") })))
  .sort((a, b) => a.place.length - b.place.length);

/** The text must be valid YAML, with aliases of a size that has been checked. */
export function convertPatch(text: string, options: ConversionOptions = {}): ConvertedPatch {
  const documents: Document[] = [...parseAllDocuments(text, AS_TYPED)];
  const source = documents.find(({ contents }) => isMap(contents) && !contents.has("kind"));
  if (!source) return { text, moved: [], kept: [], forControlPlanes: [] };
  expandAliases(source);
  commentsToFirstKeys(source);
  const converter = new Converter(source, new NewDocuments(documents.filter((one) => one !== source)), options);
  const root = source.contents as YAMLMap<Node>;
  const heading = root.items[0]?.key.commentBefore;
  if (heading) root.items[0]!.key.commentBefore = undefined;
  converter.walk(root, []);
  const { moved, kept, hasNewComment, forControlPlanes, target } = converter;
  if (moved.length === 0 && !hasNewComment) return { text, moved, kept, forControlPlanes: [] };

  const isEmpty = root.items.every((pair) => keyOf(pair) === "version");
  const output = documents.flatMap((one) => (one !== source ? one : [...(isEmpty ? [] : [source]), ...target.added]));
  // What stood above the first key is about the whole patch, and stays on top.
  const above = [isEmpty && source.commentBefore, isEmpty && root.commentBefore, heading].filter(
    (line) => typeof line === "string",
  );
  const below = isEmpty
    ? [...commentsIn(...root.items.flatMap(({ key, value }) => [key, value])), root.comment, source.comment]
    : [];
  const comment = (lines: unknown[]) =>
    lines
      .flatMap((line) => (typeof line === "string" ? line.split("\n") : []))
      .map((line) => `#${line}\n`)
      .join("");
  const body = output.map((one) => one.toString({ lineWidth: 0, directives: false })).join("---\n");
  return {
    text: comment(above) + body + comment([...converter.orphans, ...below]),
    moved,
    kept,
    forControlPlanes: [...forControlPlanes],
  };
}

class Converter {
  readonly moved: ConvertedPatch["moved"][number][] = [];
  readonly kept: ConvertedPatch["kept"][number][] = [];
  readonly forControlPlanes = new Set<string>();
  /** The comments of fields that went nowhere. */
  readonly orphans: string[] = [];
  hasNewComment = false;
  private readonly original: unknown;
  /** The key that each moved field now stands under, in order. */
  private readonly anchors: Node[] = [];

  constructor(
    source: Document,
    readonly target: NewDocuments,
    private readonly options: ConversionOptions,
  ) {
    this.original = source.toJS();
  }

  walk(map: YAMLMap<Node>, parent: ConfigPath): void {
    map.items = map.items.filter((pair) => !this.takes(pair, [...parent, keyOf(pair)]));
  }

  /** Whether the pair is gone from its map. */
  private takes(pair: Pair<Node>, path: ConfigPath): boolean {
    const rewrite = this.rewriteAt(pair, path);
    if (rewrite === undefined) return false;
    if (rewrite === "by key") return this.takesAllOf(pair, path);
    if ("stays" in rewrite) return this.keep(pair, path, rewrite.stays);
    const reason = rewrite.map(({ path: [top] }) => this.options.keptDocuments?.get(top!)).find(Boolean);
    if (reason) return this.keep(pair, path, reason);
    if (!this.target.hasRoomFor(rewrite)) return this.keep(pair, path, "its document would get the same setting twice");
    this.move(pair, path, rewrite);
    return true;
  }

  private rewriteAt({ key, value }: Pair<Node>, path: ConfigPath): Rewrite | undefined {
    const setting = FIELDS.find(({ place }) => isWithin(path, place));
    const node = isNode(value) ? value : new Scalar("");
    if (!setting) {
      if (!isMap(node) || !FIELDS.some(({ place }) => touches(path, place))) return undefined;
      return node.has("$patch") ? { stays: "a $patch: delete must name what the documents have" } : "by key";
    }
    const other = (name: SettingName) =>
      placesOf(name)
        .at(-1)!
        .reduce((at, step) => mapOf(at)[step], this.original);
    const below = path.slice(setting.place.length);
    const rewrite = rewriteOf(setting.name, { path, below, key, node, value: node.toJSON(), other });
    // A field with no value sets nothing, and yet its section would clash with the document.
    const isNull = node instanceof Scalar && node.type === Scalar.PLAIN && /^(|~|null)$/.test(String(node.value));
    const isRedundant = this.options.redundant?.includes(setting.name) && truthOf(node.toJSON());
    return rewrite && (isNull || isRedundant) ? [] : rewrite;
  }

  private takesAllOf({ key, value }: Pair<Node>, path: ConfigPath): boolean {
    if (!isMap<Node>(value)) return false;
    const [first, wasEmpty] = [this.anchors.length, value.items.length === 0];
    this.walk(value, path);
    if (value.items.length > 0) return false;
    // Even an empty section clashes with its document.
    if (wasEmpty) this.moved.push({ field: path.join("."), kinds: [] });
    this.attach(this.anchors[first], commentsIn(key, value), path);
    return true;
  }

  private keep({ key }: Pair<Node>, path: ConfigPath, reason: string): false {
    this.kept.push({ field: path.join("."), reason });
    const note = `${NOT_CONVERTED} ${reason}.`;
    if (!key.commentBefore?.includes(note)) {
      addComment(key, [note]);
      this.hasNewComment = true;
    }
    return false;
  }

  private move({ key, value }: Pair<Node>, path: ConfigPath, placements: readonly Placement[]): void {
    const before = commentsIn(key, value);
    const count = () => commentsIn(...this.target.roots);
    const known = before.length > 0 ? count() : [];
    const anchors = placements.map((placement) => this.target.put(placement));
    // A value brings its own comments along. Those of the keys around it go above its new key.
    const brought = before.length > 0 ? without(count(), known) : [];
    this.attach(anchors[0], without(before, brought), path);
    this.anchors.push(...anchors);
    const kinds = [...new Set(placements.map(({ path: [top] }) => kindOf(top!)))];
    this.moved.push({ field: path.join("."), kinds });
    for (const {
      path: [top],
      value: body,
    } of placements)
      if (CONTROL_PLANE_KINDS.has(kindOf(top!)) && !("$patch" in mapOf(body))) this.forControlPlanes.add(kindOf(top!));
  }

  private attach(anchor: Node | undefined, comments: readonly string[], path: ConfigPath): void {
    if (comments.length === 0) return;
    if (anchor) anchor.commentBefore = [...comments, anchor.commentBefore].filter(Boolean).join("\n");
    else this.orphans.push(` About ${path.join(".")}, which is no longer needed:`, ...comments);
  }
}

/** Each of `some` takes away one equal line. */
function without(lines: readonly string[], some: readonly string[]): string[] {
  const left = [...some];
  return lines.filter((line) => {
    const index = left.indexOf(line);
    if (index >= 0) left.splice(index, 1);
    return index < 0;
  });
}
