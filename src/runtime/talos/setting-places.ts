// Finds a setting's places in the table, and the settings at a place.
import { SETTINGS } from "./setting-table";
import type { SettingName } from "./setting-table";

/** As in `MachineConfig.tree`: it starts with a key of the v1alpha1 document, or with a kind and perhaps `/NAME`. */
export type ConfigPath = readonly string[];

export const kindOf = (top: string): string => top.split("/")[0]!;
export const isDocumentKey = (top: string): boolean => /^[A-Z]/.test(top);

const PLACES = new Map(
  Object.entries(SETTINGS).map(([name, { fields, documents }]) => [
    name,
    [...documents, ...fields].map((place) => place.split(".")),
  ]),
);

/** Documents first, as Talos prefers them. */
export function placesOf(...names: SettingName[]): ConfigPath[] {
  return names.flatMap((name) => PLACES.get(name)!);
}

/** The places of one entry of a setting that is a map. */
export function placesOfKey(name: SettingName, key: string): ConfigPath[] {
  return placesOf(name).map((place) => [...place, key]);
}

const keysAgree = (place: ConfigPath, path: ConfigPath) =>
  place.every(
    (key, index) =>
      index >= path.length || key === "*" || key === path[index] || (index === 0 && key === kindOf(path[0]!)),
  );

/** Whether the path is at this place or below it. */
export function isWithin(path: ConfigPath, place: ConfigPath): boolean {
  return path.length >= place.length && keysAgree(place, path);
}

/** Whether a change at the path concerns the place, because one of the two holds the other. */
export function touches(path: ConfigPath, place: ConfigPath): boolean {
  return keysAgree(place, path);
}

export function isAt(path: ConfigPath, ...names: SettingName[]): boolean {
  return names.some((name) => PLACES.get(name)!.some((place) => isWithin(path, place)));
}

const NAMES = Object.keys(SETTINGS) as SettingName[];

const SECRET_PLACES = placesOf(...NAMES.filter((name) => SETTINGS[name].isSecret));

export function isSecretSetting(path: ConfigPath): boolean {
  return SECRET_PLACES.some((place) => isWithin(path, place));
}
