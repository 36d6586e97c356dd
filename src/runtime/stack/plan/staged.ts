// A record says that a config was staged, and cannot say whether the node has booted or been wiped since.
import type { ConfigEdit } from "./config-edit";

export const STAGED_NOTE = "has a staged config: drains and reboots, unless that config is already in effect";
export const WIPE_NOTE = "its encryption stays staged, unless the volume has already been wiped";

/**
 * For a node whose staged encryption waits for a wipe. Against that config, the one that it runs looks like a breaking
 * change, so the judgement is left to the step, which reads the node.
 */
export function takingBack(edit: ConfigEdit): ConfigEdit {
  if (!edit.changes.some(({ effect }) => effect === "breaks")) return edit;
  const reason = "takes back the staged change; this is refused if the volume has already been wiped";
  const changes = edit.changes.map((change) =>
    change.effect === "breaks" ? { ...change, effect: "immediate" as const, reason } : change,
  );
  return { ...edit, changes };
}
