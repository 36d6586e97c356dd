import { join } from "node:path";
import { setJson } from "../project/json-edit";
import type { Change } from "../project/plan";
import { OTHER_STACKS } from "../runtime/formats/compat/provider-defaults";
import type { Pins, ProviderDefaults } from "../runtime/formats/compat/provider-defaults";
import { findUp } from "../runtime/support/files";
import { stableJson } from "../runtime/support/json";
import { loadSettings } from "../runtime/talos/settings";
import { SETTINGS_FILE, SETTINGS_VERSION } from "../runtime/talos/talosctl-pin";
import { FileDrafts } from "./draft";

/** The pins after this run. One that is already filled in is the operator's, and stays. */
export function nextPins(directory: string, inCode: ProviderDefaults | undefined, inStates: Pins): Pins {
  const present = loadSettings(directory).migrated ?? {};
  const filled = Object.entries(present).filter(([, pin]) => pin !== null);
  const fallback = inCode ?? Object.values(inStates)[0] ?? null;
  return { ...present, [OTHER_STACKS]: fallback, ...inStates, ...Object.fromEntries(filled) };
}

/** Stack names are only unique within a project, so a file in a folder above is copied, not edited. */
export function planPins(directory: string, pins: Pins): Change[] {
  if (stableJson(loadSettings(directory).migrated ?? {}) === stableJson(pins)) return [];
  const draft = new FileDrafts();
  const nearest = findUp([SETTINGS_FILE], directory);
  const text = nearest ? draft.read(nearest)! : `${JSON.stringify({ version: SETTINGS_VERSION }, null, 2)}\n`;
  draft.write(join(directory, SETTINGS_FILE), setJson(text, ["migrated"], pins));
  return draft.changes(directory);
}
