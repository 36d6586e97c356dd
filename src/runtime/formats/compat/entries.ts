import { COMMAND_TYPE, nameOfUrn, STASH_TYPE } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import { CLUSTER_TYPE } from "../cluster/records";
import { commandInputs } from "../request";

const stash = { type: STASH_TYPE, inputs: {} };
const command = (...verbs: ("create" | "update")[]) => ({
  type: COMMAND_TYPE,
  inputs: commandInputs({ verbs, seesPrevious: verbs.includes("update") }),
});

/**
 * The entries that the compatible API keeps in state, with their constant inputs. Their names are a stored format.
 * Even a class's own entry has a suffix, because programs give one name to resources of several types.
 */
export const ENTRIES = {
  provider: stash,
  generate: command("create"),
  secrets: stash,
  arguments: stash,
  reset: command(),
  apply: command("create", "update"),
  bootstrap: command("create"),
  fetch: command("create"),
  kubeconfig: stash,
  schematic: command("create"),
  upgrade: command("create", "update"),
  kubernetes: command("create", "update"),
};

export type EntryKind = keyof typeof ENTRIES;

/** Starts the id of each entry that a migration wrote, where it can be read without the stack's key. */
export const MIGRATED_ID = "talos-migrated-";

export function entryName(name: string, kind: EntryKind): string {
  return `${name}-talos-${kind}`;
}

export function isEntry({ type, urn, parent }: StateResource, kind: EntryKind): boolean {
  if (type !== ENTRIES[kind].type || !urn.endsWith(entryName("", kind))) return false;
  // A TalosCluster whose name ends in -talos has children with such names too.
  return !parent?.endsWith(`${CLUSTER_TYPE}::${nameOfUrn(urn).slice(0, -kind.length - 1)}`);
}

/** Without the old halves of replacements. */
export function liveEntries(resources: readonly StateResource[], kind: EntryKind): StateResource[] {
  return resources.filter((resource) => !resource.delete && isEntry(resource, kind));
}
