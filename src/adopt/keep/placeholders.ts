// A value that another tool fetched from a vault or the environment is in no file. Only its place shows that it is secret.
import { parsePatch, valuesOfPatch } from "../../runtime/spec/patch-values";
import type { MachineConfig } from "../../runtime/talos/machine-config";
import { type ConfigPath, isWithin, kindOf } from "../../runtime/talos/setting-places";

const ACTION = /\{\{.*?\}\}|\{%.*?%\}/gs;
const INSERTS_NOTHING = /^\{%|^\{\{-?\s*(\/\*|(if|else|end|range|with|define)\b|\$\w+\s*:?=)/;
/** Of vals and of 1Password. */
export const VAULT_REFERENCE = /\b(?:ref\+[a-z\d]+|op):\/\//i;
const REFERENCE = new RegExp(String.raw`\$\{[^}\n]*\}|${VAULT_REFERENCE.source}`, "gi");
const MARK = "\uE001";

/** The patch as YAML, with a mark wherever something is filled in. */
export const withPlaceholdersMarked = (text: string): string =>
  text.replace(ACTION, (action) => (INSERTS_NOTHING.test(action) ? "" : MARK)).replace(REFERENCE, MARK);

export function placesFilledIn(text: string): ConfigPath[] {
  const marked = withPlaceholdersMarked(text);
  if (!marked.includes(MARK)) return [];
  const isInDoubt = parsePatch(marked).documents.some(({ errors }) =>
    errors.some(({ code }) => code !== "DUPLICATE_KEY"),
  );
  return valuesOfPatch(marked)
    .filter(({ path, text: value }) => isInDoubt || [value, ...path.slice(1)].join().includes(MARK))
    .map(({ path }) => {
      // Where the structure is in doubt, the whole section counts.
      const keys = isInDoubt ? path.slice(0, 2) : path;
      return keys.map((key, index) => (index === 0 ? kindOf(key) : key)).map((key) => (key.includes(MARK) ? "*" : key));
    });
}

/** The values that a config has at these places, and the keys that were filled in. */
export function valuesAt(config: MachineConfig, places: readonly ConfigPath[]): string[] {
  return places.flatMap((place) =>
    valuesOfPatch(config.text)
      .filter(({ path }) => isWithin(path, place) && !/^(apiVersion|kind)$/.test(path.at(-1)!))
      .flatMap(({ path, text }) => [text, ...path.filter((_, index) => index > 0 && place[index] === "*")]),
  );
}
