// What decides a node's config and cannot be read without a key or the program.
import { distinct, toPatch } from "../../spec/patches";
import type { Patch } from "../../spec/patches";
import { poolOf } from "../../spec/pools";
import { sealedValuesOf } from "../../spec/releases/sealed-values";
import type { Spec } from "../../spec/schema";
import { fillTemplate } from "../../spec/templates";
import { mapPatches, sealedPatchesOf } from "../../spec/unlock";
import { writtenPatchesOf } from "../../spec/user-patches";
import { unknownVariables } from "../../spec/variables";

/** An encrypted patch is then empty, and a template that needs encrypted variables is left out. */
export function withoutEncrypted(spec: Spec): Spec {
  return mapPatches(spec, ({ source }) => unknownVariables(source));
}

/** The node's encrypted patches, the templates that cannot be filled, and the variables that those may use. */
export function unreadBy(spec: Spec, name: string): Patch[] {
  const unread = writtenPatchesOf(spec, name).filter(
    (patch) => patch.encrypted ?? (patch.template && fillTemplate(patch, spec, name).gaps.length > 0),
  );
  if (!unread.some(({ template }) => template)) return unread;
  const { pool, vars } = spec.nodes[name]!;
  const variables = [spec.vars, poolOf(spec.pools, pool)?.vars, vars].flatMap((level) => level ?? []);
  return [...unread, ...variables.map((entry) => toPatch(entry, "vars"))];
}

/** The files of `unreadBy` that were added, removed or changed between the two specs. */
export function unreadChanges(former: Spec, spec: Spec, name: string): string[] {
  return differing(unreadBy(former, name), unreadBy(spec, name));
}

/**
 * The encrypted files that were added, removed or changed. This includes Helm values, and files that only a new node
 * reads.
 */
export function encryptedChanges(former: Spec, spec: Spec): string[] {
  const encryptedIn = (one: Spec) => [...sealedPatchesOf(one), ...sealedValuesOf(one)];
  return differing(encryptedIn(former), encryptedIn(spec));
}

function differing(before: Patch[], after: Patch[]): string[] {
  const missingIn = (others: Patch[]) => (patch: Patch) => !others.some(({ text }) => text === patch.text);
  return distinct([...after.filter(missingIn(before)), ...before.filter(missingIn(after))].map(({ source }) => source));
}
