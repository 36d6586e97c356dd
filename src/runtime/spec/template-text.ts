// The syntax of a .yaml.tpl patch. Variables are set aside before the YAML is parsed, so that they may stand without
// quotes anywhere, and each scalar that has one is written anew, so that no value can reach beyond it.
import { Scalar, visit } from "yaml";
import { oncePerText, parsePatch } from "./patch-values";

export const OWN_TEMPLATE = /\.ya?ml\.tpl(\.age)?$/i;

/** `name` is missing where `${` starts something that is no variable. */
export interface Reference {
  readonly name?: string;
  readonly line: number;
}

/** A scalar that holds variables. */
export interface Slot {
  readonly pieces: readonly (string | Reference)[];
  readonly isKey: boolean;
  /** It is one variable alone, and so takes its type. */
  readonly isWhole: boolean;
  /** The line breaks that the scalar had, so that the filled text has the template's line numbers. */
  readonly padding: string;
}

/** A character for private use, which YAML takes in any scalar. */
const MARK = "\uE000";
const SPECIAL = /\$\$\{(?:[\w.-]+\})?|\$\{ *([A-Za-z_][\w.-]*) *\}|\$\{(?:[^{}\n"']*\})?|\uE000/g;
const TOKEN = /\uE000(\d+)\uE000/;

const setAside = oncePerText((template) => {
  const tokens: { typed: string; piece: string | Reference }[] = [];
  const lines = template.split("\n").map((text, index) =>
    text.replace(SPECIAL, (typed, name?: string) => {
      const piece = typed.startsWith("${") ? { name, line: index + 1 } : typed.replace("$$", "$");
      return `${MARK}${tokens.push({ typed, piece }) - 1}${MARK}`;
    }),
  );
  return { text: lines.join("\n"), tokens };
});

/** The template as YAML, for the checks that every patch gets. */
export const withoutVariables = (template: string): string => setAside(template).text;

/** The reverse, for a text that was made from `withoutVariables(template)`. */
export function withVariablesOf(template: string, text: string): string {
  const { tokens } = setAside(template);
  return text.replace(new RegExp(TOKEN, "g"), (token, index: string) => tokens[+index]?.typed ?? token);
}

/** The whole text in order: what stays as it is, and the slots. */
export const partsOf = oncePerText((template): (string | Slot)[] => {
  const { text, tokens } = setAside(template);
  const split = <T>(source: string, pick: (token: (typeof tokens)[number]) => T) =>
    source.split(TOKEN).map((part, index) => (index % 2 === 1 && tokens[+part] ? pick(tokens[+part]!) : part));
  const asTyped = (source: string) => split(source, ({ typed }) => typed).join("");
  const parts: (string | Slot)[] = [];
  let position = 0;
  for (const document of parsePatch(text).documents) {
    visit(document, {
      Scalar: (place, { value, range, type }) => {
        if (typeof value !== "string" || !value.includes(MARK)) return;
        const [start, end] = range!;
        const pieces = split(value, ({ piece }) => piece).filter((piece) => piece !== "");
        const isKey = place === "key";
        const isBlock = type === Scalar.BLOCK_LITERAL || type === Scalar.BLOCK_FOLDED;
        const isWhole = pieces.length === 1 && typeof pieces[0] !== "string" && !isKey && !isBlock;
        const padding = (text.slice(start, end).match(/\n */g) ?? []).join("");
        parts.push(asTyped(text.slice(position, start)), { pieces, isKey, isWhole, padding });
        position = end;
      },
    });
  }
  return [...parts, asTyped(text.slice(position))];
});

/** JSON lets through some characters that YAML refuses, or takes for line breaks. */
export function quoted(text: string): string {
  return JSON.stringify(text).replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
