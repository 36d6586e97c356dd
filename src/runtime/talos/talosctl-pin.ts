import { findUp, readTextFile } from "../support/files";
import { isRecord, tryParseJson } from "../support/json";
import type { Settings } from "./settings";

export const SETTINGS_FILE = "talos-stack.json";
export const SETTINGS_VERSION = 1;
export const RELEASE = /^v?\d+\.\d+\.\d+(-[\w.]+)?$/;

type Pin = Settings["talosctl"];

/**
 * The one setting that every Command needs. Loading the schema would be a third of a Command's start, so it is asked
 * only about a pin that has checksums, or that needs tidying or an error message.
 */
export async function loadTalosctlPin(start: string): Promise<Pin> {
  const path = findUp([SETTINGS_FILE], start);
  const data = path ? tryParseJson(readTextFile(path)) : { version: SETTINGS_VERSION };
  const pin = isRecord(data) && data.version === SETTINGS_VERSION ? plainPin(data.talosctl) : undefined;
  return pin ?? (await import("./settings.js")).loadSettings(start).talosctl;
}

function plainPin(pin: unknown = {}): Pin | undefined {
  if (!isRecord(pin)) return undefined;
  const { version, sha256 = {}, strict = false, ...others } = pin;
  const isEmpty = (value: unknown) => isRecord(value) && Object.keys(value).length === 0;
  if (typeof strict !== "boolean" || ![sha256, others].every(isEmpty)) return undefined;
  if (version === undefined) return { sha256: {}, strict };
  return typeof version === "string" && RELEASE.test(version) ? { version, sha256: {}, strict } : undefined;
}
