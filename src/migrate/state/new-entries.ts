import { ENTRIES, MIGRATED_ID } from "../../runtime/formats/compat/entries";
import { siblingUrn } from "../../runtime/formats/compat/old-urns";
import { sha256 } from "../../runtime/support/json";
import { COMMAND_TYPE, STASH_TYPE, wrapSecret } from "../../runtime/tools/pulumi/state";
import type { StateResource } from "../../runtime/tools/pulumi/state";
import type { EntryDraft } from "./conversions";

/** Shaped like the engine's own ids, but the same at each run. */
export function uuidOf(text: string): string {
  return sha256(text).replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
}

/** The default provider of Stashes or of Commands, as the engine would have recorded it. */
export function defaultProvider(urnPrefix: string, type: string, commandVersion: string): StateResource {
  const command = type === COMMAND_TYPE;
  const providerType = `pulumi:providers:${command ? "command" : "pulumi"}`;
  const urn = `${urnPrefix}::${providerType}::default${command ? `_${commandVersion.replace(/[.+-]/g, "_")}` : ""}`;
  const settings = command && { inputs: { version: commandVersion }, outputs: { version: commandVersion } };
  return { urn, custom: true, id: uuidOf(urn), type: providerType, ...settings };
}

/** `old` has its new URN and references already. Each entry depends on the one before, as in the runtime. */
export function entriesOf(
  old: StateResource,
  drafts: readonly EntryDraft[],
  providerOf: (type: string) => string,
): StateResource[] {
  const { parent, protect, retainOnDelete, deletedWith, created, modified, dependencies = [] } = old;
  const urns = drafts.map(({ kind }) => siblingUrn(old.urn, kind));
  return drafts.map(({ kind, inputs: own, stdout = "", fields }, index) => {
    const { type, inputs: constant } = ENTRIES[kind];
    const urn = urns[index]!;
    const inputs = { ...constant, ...own };
    return {
      urn,
      custom: true,
      id: MIGRATED_ID + kind,
      type,
      inputs,
      outputs: type === STASH_TYPE ? { ...own, output: frozen(kind, own.input) } : { ...inputs, stdout, stderr: "" },
      parent,
      protect,
      retainOnDelete,
      deletedWith,
      created,
      modified,
      dependencies: [...dependencies, ...urns.slice(0, index)],
      provider: providerOf(type),
      ...fields,
    };
  });
}

/** Nothing reads the first arguments of an apply, so they are not stored a third time. */
function frozen(kind: EntryDraft["kind"], input: unknown): unknown {
  return kind === "arguments" ? wrapSecret({}) : input;
}
