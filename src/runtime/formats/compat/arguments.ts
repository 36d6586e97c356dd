import { InputError } from "../../support/errors";
import { isRecord, sha256, stableJson } from "../../support/json";
import { parseDuration } from "../../support/wait";
import { expandPatch, withoutComments } from "./config-text";
import { clientConfigurationOf, credentialsOf } from "./machine-secrets";
import type { ClientConfiguration, OnDestroy, Timeouts } from "./shapes";

const APPLY_MODES = ["auto", "reboot", "no_reboot", "staged", "staged_if_needing_reboot"] as const;
export type CompatApplyMode = (typeof APPLY_MODES)[number];

/** What each mode does with a change that needs a boot, and whether it takes every change for one. */
export const REBOOT_POLICIES: Record<CompatApplyMode, { onReboot: "reboot" | "stage" | "refuse"; always?: boolean }> = {
  auto: { onReboot: "reboot" },
  reboot: { onReboot: "reboot", always: true },
  no_reboot: { onReboot: "refuse" },
  staged: { onReboot: "stage", always: true },
  staged_if_needing_reboot: { onReboot: "stage" },
};

export interface NodeArguments {
  readonly clientConfiguration: ClientConfiguration;
  readonly node: string;
  /** Empty when the node is dialled itself. */
  readonly endpoint: string;
  readonly timeouts: Timeouts;
}

export interface ApplyArguments extends NodeArguments {
  readonly machineConfigurationInput: string;
  readonly configPatches: readonly string[];
  readonly applyMode: CompatApplyMode;
  readonly onDestroy: OnDestroy;
}

/** For each argument, what checks it and gives it its one stored form. The runtime and the migration share them. */
export type Readers<T> = { readonly [K in keyof T]-?: (value: unknown) => T[K] };

/** Stored as secrets whatever the program says. */
export const ALWAYS_SECRET: readonly string[] = ["clientConfiguration", "machineConfigurationInput"];
/** Masked in logs and messages where the program passed a secret. */
export const MASKABLE = ["configPatches", "endpoint", "node"] as const;
/** These have a write-only twin, whose name ends in `Wo`. */
export const WITH_TWIN = ALWAYS_SECRET;

export function requiredText(name: string): (value: unknown) => string {
  return (value) => {
    if (typeof value === "string" && value.trim() !== "") return value;
    throw new InputError(`${name} is missing or empty.`);
  };
}

export function durationOf(name: string, text: unknown, fallback = "10m"): number {
  const ms = parseDuration(typeof text === "string" && text !== "" ? text : fallback);
  if (ms !== undefined) return ms;
  throw new InputError(`${name} is ${JSON.stringify(text)}. Use a duration such as 90s, 10m or 1h30m.`);
}

function timeouts(value: unknown): Timeouts {
  const given = (["create", "delete", "update"] as const).flatMap((verb) => {
    const text = isRecord(value) ? value[verb] : undefined;
    durationOf(`timeouts.${verb}`, text);
    return text ? [[verb, text]] : [];
  });
  return Object.fromEntries(given) as Timeouts;
}

export function patchesOf(value: unknown, directory?: string): string[] {
  if (value === undefined || value === null) return [];
  if (!Array.isArray(value)) throw new InputError("configPatches must be a list of patches.");
  return value.map((patch: unknown, index) => {
    if (typeof (patch ?? "") === "string") return expandPatch((patch ?? "") as string, directory);
    throw new InputError(`configPatches[${index}] is not text. Pass it through JSON.stringify.`);
  });
}

export const NODE_READERS: Readers<NodeArguments> = {
  clientConfiguration: (value) => clientConfigurationOf(credentialsOf(value)),
  node: requiredText("node"),
  endpoint: (value) => (typeof value === "string" ? value : ""),
  timeouts,
};

export function applyReaders(programDirectory?: string): Readers<ApplyArguments> {
  const stripped = new Map<string, string>();
  return {
    ...NODE_READERS,
    machineConfigurationInput(value) {
      const config = requiredText("machineConfigurationInput")(value);
      if (!config.includes("#")) return config;
      if (!stripped.has(config)) stripped.set(config, withoutComments(config));
      return stripped.get(config)!;
    },
    configPatches: (value) => patchesOf(value, programDirectory),
    applyMode(value) {
      const mode = APPLY_MODES.find((known) => known === (value ?? "auto"));
      if (mode) return mode;
      throw new InputError(`applyMode is ${JSON.stringify(value)}. Use one of ${APPLY_MODES.join(", ")}.`);
    },
    onDestroy(value) {
      const flag = (name: keyof OnDestroy, fallback: boolean) => {
        const given = (isRecord(value) ? value[name] : undefined) ?? fallback;
        if (typeof given === "boolean") return given;
        // Stack config is text, and the old provider read it as a boolean.
        if (given === "true" || given === "false") return given === "true";
        throw new InputError(`onDestroy.${name} must be true or false.`);
      };
      return { graceful: flag("graceful", true), reboot: flag("reboot", false), reset: flag("reset", false) };
    },
  };
}

/** The keys of a path in `ignoreChanges` or `replaceOnChanges`, up to its first wildcard. */
function keysOfPath(path: string): string[] {
  const keys: string[] = path.match(/[^.[\]"]+/g) ?? [];
  const known = keys.includes("*") ? keys.slice(0, keys.indexOf("*")) : keys;
  return known.map((key, index) => (index === 0 ? key.replace(/Wo$/, "") : key));
}

export function coversArgument(paths: readonly string[] | undefined, name: string): boolean {
  return (paths ?? []).some((path) => (keysOfPath(path)[0] ?? name) === name);
}

export interface ChangeOptions {
  readonly ignoreChanges?: string[];
  readonly replaceOnChanges?: string[];
}

/** The paths whose change replaces a resource with these arguments. */
export function replacingPaths(names: readonly string[], { replaceOnChanges, ignoreChanges }: ChangeOptions) {
  return (replaceOnChanges ?? [])
    .flatMap((path) => (path === "machineConfiguration" ? ["machineConfigurationInput", "configPatches"] : [path]))
    .map(keysOfPath)
    .flatMap((keys) => (keys.length === 0 ? names.map((name) => [name]) : [keys]))
    .filter(([name]) => names.includes(name!) && !coversArgument(ignoreChanges, name!));
}

/** Salted with the CA, so that a short secret cannot be guessed from it. */
export function replacementDigest(paths: readonly string[][], values: Partial<NodeArguments>): string {
  const at = (keys: string[]) =>
    keys.reduce<unknown>((value, key) => Reflect.get(Object(value) as object, key), values);
  return sha256(stableJson([values.clientConfiguration?.caCertificate, paths.map(at)]));
}
