// What a patch does to a generated config, held against a live one.
import { isRecord, stableJson } from "../../runtime/support/json";
import { type ConfigChange, MachineConfig } from "../../runtime/talos/machine-config";
import { isReplacedList } from "../config-edits";

type Tree = Record<string, unknown>;

export const overlaps = (a: readonly string[], b: readonly string[]): boolean =>
  a.every((key, index) => index >= b.length || b[index] === key);

/** The items that a change adds to the end of a list, if that is all it does. */
function appendedBy({ path, before = [], after }: ConfigChange): unknown[] | undefined {
  if (!Array.isArray(after) || !Array.isArray(before) || isReplacedList(path)) return undefined;
  return stableJson(after.slice(0, before.length)) === stableJson(before) ? after.slice(before.length) : undefined;
}

function contains(whole: unknown, part: unknown): boolean {
  if (Array.isArray(part)) return part.every((item) => Array.isArray(whole) && whole.some((at) => contains(at, item)));
  if (isRecord(part)) return isRecord(whole) && Object.entries(part).every(([key, item]) => contains(whole[key], item));
  return (whole ?? null) === (part ?? null);
}

/** The changes that a live config lacks, although no later patch has taken them back. */
export function missingFrom(
  live: MachineConfig,
  changes: readonly ConfigChange[],
  later: readonly ConfigChange[],
): ConfigChange[] {
  return changes.filter(
    (change) =>
      !contains(live.at(change.path), appendedBy(change) ?? change.after) &&
      !later.some((other) => overlaps(other.path, change.path) && !appendedBy(other)),
  );
}

/** The live config as it would be without these changes. `before` has the values that they replaced. */
export function withoutChanges(live: MachineConfig, changes: readonly ConfigChange[], before: MachineConfig) {
  const rest = new MachineConfig("");
  Object.assign(rest.tree, structuredClone(live.tree));
  for (const change of changes.toReversed()) {
    const [added, present] = [appendedBy(change), rest.at(change.path)];
    // A section that was deleted comes back whole.
    const gone = change.path.findIndex((_, index) => live.at(change.path.slice(0, index + 1)) === undefined);
    const path = change.after === undefined && gone >= 0 ? change.path.slice(0, gone + 1) : change.path;
    const value = added && Array.isArray(present) ? withoutItems(present, added) : structuredClone(before.at(path));
    put(rest.tree, path, value, before.tree);
  }
  return rest;
}

/** Talos merges some items by a key, such as an interface by its name. Only their own lists would then grow twice. */
function withoutItems(list: readonly unknown[], items: readonly unknown[]): unknown[] | undefined {
  const rest = [...list];
  for (const item of items) {
    const same = rest.findLastIndex((other) => stableJson(other) === stableJson(item));
    const merged = rest.findLastIndex((other) => contains(other, item));
    if (same >= 0) rest.splice(same, 1);
    else if (merged >= 0) rest[merged] = withoutLists(rest[merged], item);
  }
  return rest.length > 0 ? rest : undefined;
}

function withoutLists(whole: unknown, part: unknown): unknown {
  if (Array.isArray(whole) && Array.isArray(part)) return withoutItems(whole, part);
  if (!isRecord(whole) || !isRecord(part)) return whole;
  const entries = Object.entries(whole).map(([key, item]) => [key, withoutLists(item, part[key])] as const);
  return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
}

/** A mapping that is left empty goes too, unless it was there before. */
function put(tree: Tree, [key, ...below]: readonly string[], value: unknown, before: unknown): void {
  const earlier = isRecord(before) ? before[key!] : undefined;
  if (below.length > 0) {
    const inner = isRecord(tree[key!]) ? (tree[key!] as Tree) : {};
    put(inner, below, value, earlier);
    value = Object.keys(inner).length > 0 || isRecord(earlier) ? inner : undefined;
  }
  if (value === undefined) delete tree[key!];
  else tree[key!] = value;
}
