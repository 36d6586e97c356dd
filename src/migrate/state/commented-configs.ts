import { commentsOf } from "../../runtime/formats/compat/config-comments";
import { tryParseJson } from "../../runtime/support/json";
import type { StateResource } from "../../runtime/tools/pulumi/state";

/** "version: v1alpha1", as clouds take user data. */
const IN_BASE64 = "dmVyc2lvbjogdjFhbHBoYT";

/** The configs with talosctl's comments in any resource or stack output. An apply's come first: they are never edited. */
export function commentedConfigsIn(resources: readonly StateResource[]): string[] {
  const configs = new Set<string>();
  function search(value: unknown): void {
    if (typeof value === "object" && value !== null) return Object.values(value).forEach(search);
    // JSON escapes neither mark, so most of a state needs no parsing.
    if (typeof value !== "string" || !(value.includes("# ") || value.includes(IN_BASE64))) return;
    // Also a secret's plaintext. A damaged one is left to the conversions, which refuse it without quoting it.
    if (/^[[{"]/.test(value)) return search(tryParseJson(value));
    const text = value.startsWith(IN_BASE64) ? Buffer.from(value, "base64").toString() : value;
    if (commentsOf(text)) configs.add(text);
  }
  for (const { inputs } of resources) search(inputs?.machineConfigurationInput);
  for (const { inputs, outputs } of resources) search([inputs, outputs]);
  return [...configs];
}
