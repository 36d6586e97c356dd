import { visit } from "yaml";
import type { Problem } from "../support/errors";
import { MIB } from "../support/files";
import { isRecord } from "../support/json";
import { aliasExcess } from "./alias-limits";
import { NO_TEMPLATES } from "./foreign-syntax";
import { oncePerText, parsePatch } from "./patch-values";
import { withoutVariables } from "./template-text";

/** What aliases may add to a patch: twice the limit on a file. */
export const MOST_ALIASED = 8 * MIB;
const MOST_NAMES = 3;

/** A Talos patch, with where it was written. */
export interface Patch {
  readonly text: string;
  /** A file, or a place in the program's spec. */
  readonly source: string;
  /** The line of `source` on which the text starts. */
  readonly line?: number;
  /** Every value in it is masked, not only the fields known to hold credentials. */
  readonly secret?: boolean;
  /** The program supplies it, so it is in none of the project's files. */
  readonly code?: boolean;
  /** The text is still an age file's armor, or what SOPS wrote. */
  readonly encrypted?: boolean;
  /** Its variables are still to be filled in. It holds the one value that the spec does not. */
  readonly template?: { readonly stack?: string };
  readonly filled?: Filled;
  /** Stands for variables that are not known yet. */
  readonly unknown?: boolean;
}

/** How a patch came from its template. */
export interface Filled {
  readonly template: string;
  /** Each scalar that held a variable, as it is now. */
  readonly texts: readonly string[];
  /** The same for nodes whose values differ only as one name or address does from another. */
  readonly shape: string;
}

export function isPatch(value: unknown): value is Patch {
  return isRecord(value) && typeof value.text === "string" && typeof value.source === "string";
}

/** Takes a loaded patch, YAML or JSON text, or a document as data. */
export function toPatch(value: unknown, source: string): Patch {
  if (isPatch(value)) return value;
  return { source, code: true, text: typeof value === "string" ? value.replace(/\r\n/g, "\n") : JSON.stringify(value) };
}

/** talosctl refuses a patch of nothing but comments or `{}`, though it says nothing wrong. */
export const isEmptyPatch = oncePerText((text) =>
  /^(\{\s*\}|\[\s*\])?$/.test(text.replace(/^\s*(#.*|---\s*)$/gm, "").trim()),
);

export function problemIn(patch: Patch, lineInPatch: number, message: string, fix: string): Problem {
  return { file: patch.source, line: (patch.line ?? 1) + lineInPatch - 1, message, fix };
}

/** Many nodes meet the same problem in a patch that they share. */
export function distinct<T>(problems: readonly T[]): T[] {
  return [...new Map(problems.map((problem) => [JSON.stringify(problem), problem])).values()];
}

export function listNames(names: readonly string[]): string {
  const more = names.length - MOST_NAMES;
  return more > 1 ? `${names.slice(0, MOST_NAMES).join(", ")} and ${more} more` : names.join(", ");
}

/** What keeps talosctl from reading a patch at all. */
export function syntaxProblems(written: Patch): Problem[] {
  if (written.encrypted) return [];
  const patch = written.template ? { ...written, text: withoutVariables(written.text) } : written;
  const { documents, lineAt } = parsePatch(patch.text);
  const error = documents.flatMap(({ errors }) => errors)[0];
  if (error) {
    const line = lineAt(error.pos[0]);
    const cause = causeOfBrokenYaml(patch.text, line);
    if (cause) return [problemIn(patch, cause.line, cause.message, cause.fix)];
    // Some of the parser's messages hold a word of the text.
    const reason = patch.secret ? error.code.toLowerCase().replaceAll("_", " ") : error.message;
    return [problemIn(patch, line, `This is not valid YAML: ${reason.replace(/:? ".*|: .*/s, "")}.`, YAML_FIX)];
  }
  const excess = excessOf(patch.text);
  if (excess) return [problemIn(patch, lineAt(excess.offset), excess.message, excess.fix)];
  return patch.secret ? strayAliases(patch) : [];
}

const excessOf = oncePerText((text) => aliasExcess(parsePatch(text).documents, MOST_ALIASED));

/** What comes along with text from a web page or a chat. */
export function pastedIn(text: string) {
  const lines = text.split("\n");
  const fence = lines.findIndex((line) => line.startsWith("```")) + 1;
  if (fence > 0)
    return { line: fence, message: "This is a Markdown code fence.", fix: "Remove the lines that start with ```." };
  const space = lines.findIndex((line) => /^[ -]*([\w./$-]+:)?[\u00a0\u202f\u3000]/.test(line)) + 1;
  const message = "This line has a no-break or wide space, which YAML does not take for a space.";
  return space > 0 ? { line: space, message, fix: "Type its spaces again." } : undefined;
}

/** Another tool's syntax, where that is why a text does not parse. */
export function causeOfBrokenYaml(text: string, errorLine: number) {
  const lines = text.split("\n");
  const conflict = lines.findIndex((line) => /^<{7}( |$)/.test(line)) + 1;
  if (conflict > 0) {
    const fix = "Keep one side, and remove the lines that start with <<<<<<<, ======= and >>>>>>>.";
    return { line: conflict, message: "This is a merge conflict that was not resolved.", fix };
  }
  const isTemplate = (line: string, index: number) =>
    Math.abs(index + 1 - errorLine) <= 1 && /\{\{|\{%|\$\{/.test(line);
  const line = lines.findIndex(isTemplate) + 1;
  return line > 0
    ? { line, message: "This is not valid YAML, and has a template's syntax.", fix: NO_TEMPLATES }
    : pastedIn(text);
}

/** A password that starts with an asterisk reads as an alias, and the errors of talosctl and helm would quote it. */
function strayAliases(patch: Patch): Problem[] {
  const { documents, lineAt } = parsePatch(patch.text);
  const problems: Problem[] = [];
  for (const document of documents) {
    const anchors = new Set<string | undefined>();
    visit(document, {
      Value: (_position, { anchor }) => void anchors.add(anchor),
      Alias: (_position, { source, range }) => {
        if (!anchors.has(source))
          problems.push(problemIn(patch, lineAt(range![0]), "This alias has no anchor.", YAML_FIX));
      },
    });
  }
  return problems;
}

export const YAML_FIX =
  "Indent with spaces, give each key once, and quote values that hold a colon or start with a symbol.";
