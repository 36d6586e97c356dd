import { isConfirmed, unlessAllConfirmed } from "../../spec/confirm";
import type { Problem } from "../../support/errors";

export interface RemovalLimit {
  readonly maxRemovals?: number;
  readonly confirm: readonly string[] | undefined;
  /** What `file` calls the limit. */
  readonly key: string;
  readonly file?: string;
}

/** For both APIs. A node whose phrase is confirmed does not count. */
export function tooManyRemovals(
  names: readonly string[],
  { maxRemovals = 1, confirm, key, file }: RemovalLimit,
): Problem[] {
  const counted = names.filter((name) => !isConfirmed(confirm, `remove ${name}`));
  if (counted.length <= maxRemovals) return [];
  const count = counted.length === 1 ? "a node" : `${counted.length} nodes`;
  const message = `This up removes ${count} (${counted.join(", ")}), and ${key} is ${maxRemovals}.`;
  const fix = "Check that the list of nodes is whole, and that no node was lost in a merge.";
  return unlessAllConfirmed(
    confirm,
    counted.map((name) => `remove ${name}`),
    { file, message, fix },
    file,
  );
}
