// A record says that a config was staged, and cannot say whether the node has booted or been wiped since.
import type { ConfigEdit } from "./config-edit";

export const STAGED_NOTE = "has a staged config: drains and reboots, unless it runs the new config by now";
export const WIPE_NOTE = "its encryption stays staged, unless the volume has been wiped by now";

/**
 * For a node whose staged encryption waits for a wipe. Against that config, the one that it runs looks like a breaking
 * change, so the judgement is left to the step, which reads the node.
 */
export function takingBack(edit: ConfigEdit): ConfigEdit {
  if (!edit.changes.some(({ effect }) => effect === "breaks")) return edit;
  const reason = "takes back what is staged, which is refused if the volume has been wiped by now";
  const changes = edit.changes.map((change) =>
    change.effect === "breaks" ? { ...change, effect: "immediate" as const, reason } : change,
  );
  return { ...edit, changes };
}
