import { commentsOf } from "../../runtime/formats/compat/config-comments";
import { isRecord, tryParseJson } from "../../runtime/support/json";
import type { StateResource } from "../../runtime/tools/pulumi/state";

/** "version: v1alpha1", as clouds take user data. */
const IN_BASE64 = "dmVyc2lvbjogdjFhbHBoYT";

/** The configs with talosctl's comments in any resource or stack output. An apply's come first: they are never edited. */
export function commentedConfigsIn(resources: readonly StateResource[]): string[] {
  const applied = resources.map(({ inputs }) => inputs?.machineConfigurationInput);
  const values = [...applied, ...resources.map(({ inputs, outputs }) => [inputs, outputs])];
  return [...new Set(configsIn(values))];
}

function configsIn(value: unknown): string[] {
  if (Array.isArray(value) || isRecord(value)) return Object.values(value).flatMap(configsIn);
  // JSON escapes neither of these, so most of a state needs no parsing.
  if (typeof value !== "string" || !(value.includes("# ") || value.includes(IN_BASE64))) return [];
  // Also a secret's plaintext. A damaged one is left to the conversions, which refuse it without quoting it.
  if (/^[[{"]/.test(value)) return configsIn(tryParseJson(value));
  const text = value.startsWith(IN_BASE64) ? Buffer.from(value, "base64").toString() : value;
  return commentsOf(text) ? [text] : [];
}
