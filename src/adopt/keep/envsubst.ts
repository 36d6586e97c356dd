// Variables as talhelper and envsubst fill them in.
import { CST, Lexer } from "yaml";
import { InputError } from "../../runtime/support/errors";
import type { Variable } from "./own-patches";
import type { Translation } from "./patch-file";

/** What envsubst acts on. */
const DOLLAR = /\$\$\{?|\$\{([^}\n]*)\}|\$([A-Za-z_]\w*)/g;
const GO_ACTION = /\{\{.*?\}\}/gs;
const ASSIGNMENT =
  /^[ \t]*(?:export +)?([\w.]+)[ \t]*[:=][^\S\n]*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|(?![^\S\n]*["'])(.*?))(?:[ \t]+#.*|[ \t]*)$/gm;
const LEXER_MARKS: string[] = [CST.DOCUMENT, CST.FLOW_END, CST.SCALAR];

/** The variables of the env files, and those of the process that are asked for. */
export class Environment {
  readonly variables = new Map<string, Variable>();
  readonly unset = new Set<string>();

  /** talhelper reads it as a dotenv file, which may have either separator, whatever its name says. */
  addFile(label: string, text: string, isSecret: boolean): void {
    const rest = text.replace(ASSIGNMENT, (assignment) => assignment.replace(/[^\n]/g, "")).split("\n");
    const stray = rest.findIndex((line) => !/^\s*(#.*|---\s*)?$/.test(line));
    if (stray >= 0) throw new InputError(`${label}:${stray + 1}: This is no line of the form NAME: value. Mend it.`);
    const own = new Map<string, string>();
    const expand = (value: string) =>
      value.replace(/\\\$|\$\{?([A-Z\d_]+)\}?/g, (_, name?: string) => (name ? (own.get(name) ?? "") : "$"));
    for (const [, name, double, single, bare] of text.matchAll(ASSIGNMENT)) {
      const unescaped = double?.replace(/\\([^$])/g, (_, letter: string) => ({ n: "\n", r: "\r" })[letter] ?? letter);
      own.set(name!, single ?? expand(unescaped ?? bare!));
    }
    for (const [name, value] of own) this.variables.set(name, { name, value, isSecret });
  }

  valueOf(name: string): string | undefined {
    const inherited = Object.hasOwn(process.env, name) && process.env[name];
    // Whoever keeps a value out of every file has a reason, unless it is a version.
    if (!this.variables.has(name) && inherited)
      this.variables.set(name, { name, value: inherited, isSecret: !/version$/i.test(name) });
    return this.variables.get(name)?.value as string | undefined;
  }

  fill(text: string): string {
    return text.replace(DOLLAR, (typed, braced?: string, bare?: string) => this.valueOf(braced ?? bare ?? "") ?? typed);
  }

  /** Looks up each variable of a YAML text, and gives what stands in its braces. */
  use(text: string): string[] {
    const code = piecesOf(text.replace(GO_ACTION, "x")).map((piece) => (piece.isComment ? "" : piece.text));
    const expressions = [...code.join("").matchAll(DOLLAR)].flatMap(([, braced, bare]) => braced ?? bare ?? []);
    for (const expression of expressions) {
      const name = /^\w*/.exec(expression)![0];
      if (name !== "" && this.valueOf(name) === undefined && name === expression) this.unset.add(name);
    }
    return expressions;
  }

  translate = (text: string): Translation => {
    const names = this.use(text);
    if (piecesOf(text).some((piece) => !piece.isComment && piece.text.includes("{{")))
      return { text, obstacle: "it is a Go template" };
    if (names.some((name) => !/^\w+$/.test(name)))
      return { text, obstacle: "it has a variable with a default or another operator" };
    const unset = names.find((name) => this.unset.has(name));
    if (unset) return { text, obstacle: `the environment does not set ${unset}` };
    const isTemplate = names.length > 0;
    const convert = (typed: string, braced?: string, bare?: string) => {
      const name = braced ?? bare;
      if (name !== undefined) return `\${${name}}`;
      return isTemplate && typed === "$${" ? typed : typed.slice(1);
    };
    const pieces = piecesOf(text).map((piece) => (piece.isComment ? piece.text : piece.text.replace(DOLLAR, convert)));
    return { text: pieces.join(""), isTemplate };
  };
}

/** talhelper drops comments before it substitutes. A line with a # inside a block of text is none. */
function piecesOf(text: string): { text: string; isComment: boolean }[] {
  const pieces = [{ text: "", isComment: false }];
  let previous = "";
  for (const token of new Lexer().lex(text)) {
    if (token.startsWith("#") && previous !== CST.SCALAR)
      pieces.push({ text: token, isComment: true }, { text: "", isComment: false });
    else if (!LEXER_MARKS.includes(token)) pieces.at(-1)!.text += token;
    previous = token;
  }
  return pieces;
}
