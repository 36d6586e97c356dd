// A record says that a config was staged, and cannot say whether the node has booted or been wiped since.
import type { ConfigEdit } from "./config-edit";

export const STAGED_NOTE = "has a staged config: drains and reboots, unless that config is already in effect";
export const WIPE_NOTE = "its encryption stays staged, unless the volume has already been wiped";

/**
 * For a node whose staged encryption waits for a wipe. The plan compares with the staged config, so going back to the
 * one that the node still runs looks like a breaking change. Only the step can read the node and tell, so the plan lets
 * it pass.
 */
export function takingBack(edit: ConfigEdit): ConfigEdit {
  if (!edit.changes.some(({ effect }) => effect === "breaks")) return edit;
  const reason = "takes back the staged change; this is refused if the volume has already been wiped";
  const changes = edit.changes.map((change) =>
    change.effect === "breaks" ? { ...change, effect: "immediate" as const, reason } : change,
  );
  return { ...edit, changes };
}
