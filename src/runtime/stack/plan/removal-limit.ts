// The refusals of a removal that both APIs share.
import { isConfirmed, unlessAllConfirmed, unlessConfirmed } from "../../spec/confirm";
import type { Problem } from "../../support/errors";

export interface RemovalLimit {
  readonly maxRemovals?: number;
  readonly confirm: readonly string[] | undefined;
  /** What `file` calls the limit. */
  readonly key: string;
  readonly file?: string;
}

/** A node whose phrase is confirmed does not count. */
export function tooManyRemovals(
  names: readonly string[],
  { maxRemovals = 1, confirm, key, file }: RemovalLimit,
): Problem[] {
  const counted = names.filter((name) => !isConfirmed(confirm, `remove ${name}`));
  if (counted.length <= maxRemovals) return [];
  const count = counted.length === 1 ? "a node" : `${counted.length} nodes`;
  const message = `This update removes ${count} (${counted.join(", ")}), and ${key} is ${maxRemovals}.`;
  const fix = "Check that the list of nodes is whole, and that no node was lost in a merge.";
  return unlessAllConfirmed(
    confirm,
    counted.map((name) => `remove ${name}`),
    { file, message, fix },
    file,
  );
}

/** For a control plane that leaves an address which `users` still have as their endpoint. */
export function lostEndpoint(
  { name, address, users }: { readonly name: string; readonly address: string; readonly users: readonly string[] },
  confirm: readonly string[] | undefined,
  file: string | undefined,
): Problem[] {
  const message = `${name} leaves ${address}, which is the endpoint of ${users.join(", ")}. Nothing would answer there.`;
  const fix = `First point the endpoint at a VIP, a load balancer or a control plane that stays, and run pulumi up.`;
  return unlessConfirmed(confirm, { phrase: `endpoint stays without ${name}`, file, message, fix }, file);
}
