import { stringify } from "yaml";
import { isRecord, stableJson } from "../runtime/support/json";
import type { MachineConfig } from "../runtime/talos/machine-config";
import { type ConfigPath, isAt, isDocumentKey } from "../runtime/talos/setting-places";

/** One step from a generated config towards a live one. Edits of one node never overlap, so their order is free. */
export interface Edit {
  /** As in `MachineConfig.tree`. */
  readonly path: readonly string[];
  /** What is there has to go first, since a merge can only add. */
  readonly remove: boolean;
  readonly value?: unknown;
}

/** Talos replaces these lists, where it appends to others. */
export const isReplacedList = (path: ConfigPath) => isAt(path, "podSubnets", "serviceSubnets");
/** Kubernetes's own YAML inside a config. Talos merges it in ways that differ by field and by version. */
const OPAQUE = /^(auditPolicy|configuration|config|extraConfig|pod|overrides|baseRuntimeSpecOverrides)$/;

/** The API server asks its authorizers in the order of their documents. */
const orderOf = (config: MachineConfig) => config.documentsOf("authorizers").map(([key]) => key);

/** The paths at which two configs differ in meaning. */
export function differences(rendered: MachineConfig, live: MachineConfig): (readonly string[])[] {
  const paths = rendered.changesTo(live).map(({ path }) => path);
  return paths.length === 0 && orderOf(rendered).join() !== orderOf(live).join()
    ? orderOf(live).map((key) => [key])
    : paths;
}

/** `whole` names paths that smaller edits did not get right, and that are written out in full. */
export function editsBetween(base: MachineConfig, live: MachineConfig, whole: ReadonlySet<string>): Edit[] {
  const changed = new Set(
    base.changesTo(live).flatMap(({ path }) => path.map((_, index) => stableJson(path.slice(0, index + 1)))),
  );
  const reordered = !`${orderOf(live).join()},`.startsWith(
    orderOf(base)
      .map((key) => `${key},`)
      .join(""),
  );

  function* walk(before: unknown, after: unknown, path: readonly string[]): Iterable<Edit> {
    const key = path.at(-1)!;
    const exists = before !== undefined && before !== null;
    const isWhole = whole.has(stableJson(path)) || (reordered && isAt([key], "authorizers"));
    const addsDocument = path.length === 1 && isDocumentKey(key) && (before === undefined) !== (after === undefined);
    if (!changed.has(stableJson(path)) && !isWhole && !addsDocument) return;
    if (after === undefined || after === null) return yield* exists ? [{ path, remove: true }] : [];

    const isOpaque = OPAQUE.test(key) && !isAt(path, "registries");
    if (isRecord(after) && Object.keys(after).length > 0 && !isWhole && !isOpaque && !addsDocument) {
      const old = isRecord(before) ? before : {};
      for (const name of Object.keys({ ...after, ...old })) yield* walk(old[name], after[name], [...path, name]);
    } else if (Array.isArray(before) && Array.isArray(after) && !isWhole && !isReplacedList(path)) {
      const appends = stableJson(after.slice(0, before.length)) === stableJson(before);
      yield { path, remove: !appends, value: appends ? after.slice(before.length) : after };
    } else {
      // A merge skips empty text and zero.
      const overwrites = (typeof after !== "object" && after !== "" && after !== 0) || isReplacedList(path);
      yield { path, remove: exists && (isWhole || !overwrites), value: after };
    }
  }
  return Object.keys({ ...live.tree, ...base.tree }).flatMap((key) => [...walk(base.tree[key], live.tree[key], [key])]);
}

/** A patch that deletes what these edits need gone, or "" when there is nothing. */
export function removalPatch(edits: readonly Edit[]): string {
  return patchOf(edits.filter(({ remove }) => remove).map(({ path }) => ({ path, value: { $patch: "delete" } })));
}

export function settingPatch(edits: readonly Edit[]): string {
  return patchOf(edits.filter(({ value }) => value !== undefined));
}

function patchOf(entries: readonly Pick<Edit, "path" | "value">[]): string {
  const documents = new Map<string, Record<string, unknown>>();
  for (const { path, value } of entries) {
    const [id, inner] = isDocumentKey(path[0]!) ? [path[0]!, path.slice(1)] : ["", path];
    const [, kind, name] = /^([^/]+)(?:\/(.*))?$/s.exec(id) ?? [];
    const document = documents.get(id) ?? (kind ? { apiVersion: "v1alpha1", kind, ...(name && { name }) } : {});
    documents.set(id, document);
    let parent = document;
    for (const key of inner.slice(0, -1)) parent = (parent[key] ??= {}) as Record<string, unknown>;
    Object.assign(parent, inner.length > 0 ? { [inner.at(-1)!]: value } : value);
  }
  // By the older rules, since Talos reads a bare `off` or `no` as a boolean.
  const options = { version: "1.1", lineWidth: 0, aliasDuplicateObjects: false, blockQuote: "literal" } as const;
  return [...documents.values()].map((document) => stringify(document, options)).join("---\n");
}
