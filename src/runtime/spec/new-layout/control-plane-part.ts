import { isMap, parseAllDocuments } from "yaml";
import type { Document, Node, YAMLMap } from "yaml";
import { AS_TYPED } from "../../talos/config-edits";
import { CONTROL_PLANE_FIELDS } from "../../talos/layouts";
import { isWithin, touches } from "../../talos/setting-places";
import type { ConfigPath } from "../../talos/setting-places";
import { commentsToFirstKeys, expandAliases, keyOf } from "./yaml-nodes";

/**
 * Parts a patch of the older layout into the fields that only a control plane reads, and the rest. Undefined when it
 * has none of the first. A comment goes with its key, and one above a key that both have stays with the rest.
 */
export function splitByRole(text: string): { controlPlane: string; rest: string } | undefined {
  const documents: Document[] = [...parseAllDocuments(text, AS_TYPED)];
  const source = documents.find(({ contents }) => isMap(contents) && !contents.has("kind"));
  if (!source) return undefined;
  expandAliases(source);
  commentsToFirstKeys(source);
  const root = source.contents as YAMLMap<Node>;
  const taken = takeOut(root, []);
  if (taken.items.length === 0) return undefined;

  const isEmpty = root.items.every((pair) => keyOf(pair) === "version");
  const part = isEmpty ? source : Object.assign(source.clone(), { commentBefore: null, comment: null });
  part.contents = taken;
  const textOf = (some: Document[]) =>
    some.map((one) => one.toString({ lineWidth: 0, directives: false })).join("---\n");
  return { controlPlane: textOf([part]), rest: textOf(documents.filter((one) => one !== part)) };
}

function takeOut(map: YAMLMap<Node>, parent: ConfigPath): YAMLMap<Node> {
  const taken = Object.assign(map.clone() as YAMLMap<Node>, { items: [] as typeof map.items });
  map.items = map.items.filter((pair) => {
    const path = [...parent, keyOf(pair)];
    if (CONTROL_PLANE_FIELDS.some((field) => isWithin(path, field))) return !taken.items.push(pair);
    if (!isMap<Node>(pair.value) || !CONTROL_PLANE_FIELDS.some((field) => touches(path, field))) return true;
    const below = takeOut(pair.value, path);
    if (below.items.length === 0) return true;
    const isLeft = pair.value.items.length > 0;
    const copy = Object.assign(pair.clone(), { value: below });
    if (isLeft) copy.key.commentBefore = undefined;
    taken.items.push(copy);
    return isLeft;
  });
  if (map.items.length > 0) Object.assign(taken, { comment: undefined, commentBefore: undefined });
  return taken;
}
