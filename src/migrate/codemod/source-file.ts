import { Lang, parse } from "@ast-grep/napi";
import type { SgNode } from "@ast-grep/napi";
import { applyEdits, lineEndOf } from "../../project/text-edits";
import type { TextEdit } from "../../project/text-edits";
import { lineAt } from "../../runtime/features/remnants/project-tree";
import type { Problem } from "../../runtime/support/errors";
import type { NameRefusal } from "./old-names";

export type SyntaxNode = SgNode;

export const kindOf = (node: SyntaxNode | null | undefined): string => String(node?.kind() ?? "");
export const fieldOf = (node: SyntaxNode, name: string): SyntaxNode | null => node.field(name as never);
export const startOf = (node: SyntaxNode): number => node.range().start.index;
export const endOf = (node: SyntaxNode): number => node.range().end.index;

export function isField(parent: SyntaxNode, name: string, node: SyntaxNode): boolean {
  return fieldOf(parent, name)?.id() === node.id();
}

export function partsOf(node: SyntaxNode | null): SyntaxNode[] {
  return node?.namedChildren().filter((child) => kindOf(child) !== "comment") ?? [];
}

/** The value of a string, or of a template that has no substitution. */
export function stringValue(node: SyntaxNode | null | undefined): string | undefined {
  if (!node || !/^(template_)?string$/.test(kindOf(node)) || node.text().includes("${")) return undefined;
  return node.text().slice(1, -1);
}

/** A property's name, whether or not it is quoted. */
export function nameOf(node: SyntaxNode): string {
  return stringValue(node) ?? node.text();
}

/** One parsed file, with the edits and the findings that a conversion gathers for it. */
export class SourceFile {
  readonly root: SyntaxNode;
  readonly lineEnd: string;
  readonly problems: Problem[] = [];
  readonly warnings: Problem[] = [];
  private readonly edits = new Map<string, TextEdit>();

  constructor(
    readonly path: string,
    readonly text: string,
  ) {
    // The TSX grammar reads JavaScript too, but takes TypeScript's `<T>value` for an element.
    this.root = parse(/\.[cm]?ts$/.test(path) ? Lang.TypeScript : Lang.Tsx, text).root();
    this.lineEnd = lineEndOf(text);
  }

  findAll(kinds: readonly string[], regex?: string, within = this.root): SyntaxNode[] {
    return within.findAll({ rule: { any: kinds.map((kind) => ({ kind })), regex } });
  }

  /** A node that is reached along two ways is edited once. */
  edit(start: number, end: number, text: string): void {
    if (this.text.slice(start, end) !== text) this.edits.set(`${start}-${end}`, { start, end, text });
  }

  replace(node: SyntaxNode, text: string): void {
    this.edit(startOf(node), endOf(node), text);
  }

  /** Keeps the quotes, if there are any. */
  rename(node: SyntaxNode, name: string): void {
    const quote = stringValue(node) === undefined ? 0 : 1;
    this.edit(startOf(node) + quote, endOf(node) - quote, name);
  }

  refuse(node: SyntaxNode, refusal: NameRefusal): void {
    this.problems.push({ file: this.path, line: lineAt(this.text, startOf(node)), ...refusal });
  }

  warn(node: SyntaxNode, warning: NameRefusal): void {
    this.warnings.push({ file: this.path, line: lineAt(this.text, startOf(node)), ...warning });
  }

  edited(): string {
    return applyEdits(this.text, [...this.edits.values()]);
  }

  /** The fast parser lacks some newer syntax, so the compiler has the last word on whatever that one rejects. */
  async syntaxProblem(): Promise<Problem | undefined> {
    const missingToken = { regex: "^$" };
    if (!this.root.find({ rule: { any: [{ kind: "ERROR" }, missingToken] } })) return undefined;
    const { default: ts } = await import("typescript");
    const fileName = `source.${/\.[cm]?ts$/.test(this.path) ? "ts" : "tsx"}`;
    const compilerOptions = { jsx: ts.JsxEmit.Preserve };
    const [error] = ts.transpileModule(this.text, { fileName, compilerOptions, reportDiagnostics: true }).diagnostics!;
    if (!error) return undefined;
    return {
      file: this.path,
      line: lineAt(this.text, error.start ?? 0),
      message: `This file does not parse: ${ts.flattenDiagnosticMessageText(error.messageText, " ")}`,
      fix: "Mend the syntax error.",
    };
  }
}
