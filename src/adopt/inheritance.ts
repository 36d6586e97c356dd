import { valuesOfPatch } from "../runtime/spec/patch-values";
import type { Spec } from "../runtime/spec/schema";
import type { OwnPatches } from "./keep/own-patches";

/** Keys of the spec, as they are written. */
export interface Gates {
  readonly rollout?: Partial<Spec["rollout"]>;
  readonly timeouts?: Partial<Spec["timeouts"]>;
  readonly probes?: readonly unknown[];
}

/** What the tool that had the cluster knows of it, and no node can tell. */
export interface Inheritance {
  /** Minor versions. A config records no contract, and several may give the same one. */
  readonly contract?: { readonly likely?: number; readonly newest?: number };
  /** By address. A name counts only for a node whose config has no hostname. */
  readonly nodes?: ReadonlyMap<string, { readonly name?: string; readonly onRemove?: Spec["onRemove"] }>;
  /** By id. */
  readonly schematics?: ReadonlyMap<string, { readonly text: string; readonly factory?: string }>;
  readonly gates?: Gates;
  readonly patches?: OwnPatches;
  /** Values that were secret, wherever they stand in a config. */
  readonly secrets?: readonly string[];
}

/** Shorter ones are in any text by chance. */
const SHORTEST_SECRET = 6;

export function holderOf(secrets: readonly string[]): (value: unknown) => boolean {
  const long = [...new Set(secrets)].filter(({ length }) => length >= SHORTEST_SECRET);
  const escaped = long.map((secret) => JSON.stringify(secret).slice(1, -1));
  return (value) => {
    const text = JSON.stringify(value ?? "");
    return escaped.some((secret) => text.includes(secret));
  };
}

export function valuesOfSecretPatches(patches: readonly string[]): string[] {
  const values = patches.flatMap(valuesOfPatch).filter(({ path }) => !/^(apiVersion|kind)$/.test(path.at(-1) ?? ""));
  return values.map(({ text }) => text);
}
