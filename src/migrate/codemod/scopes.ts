import { fieldOf, kindOf, partsOf } from "./source-file";
import type { SyntaxNode, SourceFile } from "./source-file";

const FUNCTION = /^(arrow_function|(generator_)?function(_declaration|_expression)?|method_definition)$/;
const BLOCK = /^(program|statement_block|switch_case|switch_default|for_statement)$/;
const SHORTHAND_PATTERN = "shorthand_property_identifier_pattern";
const READS_ONLY = /^((member|new|call)_expression|nested_(type_)?identifier|type_annotation)$/;

/** The places that use a declared name, leaving out those where an inner declaration hides it. */
export function referencesTo(file: SourceFile, declared: SyntaxNode): SyntaxNode[] {
  const name = declared.text();
  const scope = scopeOf(declared) ?? file.root;
  const kinds = ["identifier", "type_identifier", "shorthand_property_identifier", SHORTHAND_PATTERN];
  const uses = file
    .findAll(kinds, `^${name.replaceAll("$", "\\$")}$`, scope)
    .filter((use) => use.id() !== declared.id());
  // Most files only ever read the name, which spares the search for other declarations.
  const mayBeHidden = uses.some((use) => !READS_ONLY.test(kindOf(use.parent())));
  return uses.filter(
    (use) => kindOf(use) !== SHORTHAND_PATTERN && !isOtherName(use) && !(mayBeHidden && isHidden(use, name, scope)),
  );
}

function scopeOf(declared: SyntaxNode): SyntaxNode | undefined {
  const ancestors = declared.ancestors();
  const isVar = ancestors.slice(0, 2).some((node) => kindOf(node) === "variable_declaration");
  return ancestors.find((node) => FUNCTION.test(kindOf(node)) || (!isVar && BLOCK.test(kindOf(node))));
}

/** The last part of `other.Name`, and the outward names of imports and exports, refer to no variable. */
function isOtherName(use: SyntaxNode): boolean {
  const parent = use.parent()!;
  const kind = kindOf(parent);
  if (kind === "nested_type_identifier") return partsOf(parent)[0]?.id() !== use.id();
  if (kind !== "export_specifier") return kind === "import_specifier";
  return fieldOf(parent, "name")?.id() !== use.id() || fieldOf(parent.parent()!.parent()!, "source") !== null;
}

function isHidden(use: SyntaxNode, name: string, scope: SyntaxNode): boolean {
  for (let node = use.parent(); node && node.id() !== scope.id(); node = node.parent()) {
    if (declarationsIn(node).some((pattern) => namesIn(pattern).includes(name))) return true;
  }
  return false;
}

function declarationsIn(node: SyntaxNode): (SyntaxNode | null)[] {
  const kind = kindOf(node);
  if (FUNCTION.test(kind) || kind === "catch_clause") return [fieldOf(node, "parameters"), fieldOf(node, "parameter")];
  if (kind === "for_in_statement") return [fieldOf(node, "left")];
  if (!BLOCK.test(kind)) return [];
  return partsOf(node).flatMap((statement) => {
    if (!kindOf(statement).endsWith("_declaration")) return [];
    const declarators = partsOf(statement).filter((part) => kindOf(part) === "variable_declarator");
    return [statement, ...declarators].map((part) => fieldOf(part, "name"));
  });
}

function namesIn(pattern: SyntaxNode | null): string[] {
  if (!pattern) return [];
  const kind = kindOf(pattern);
  if (/^((type_)?identifier|shorthand_property_identifier_pattern)$/.test(kind)) return [pattern.text()];
  if (kind === "pair_pattern") return namesIn(fieldOf(pattern, "value"));
  if (kind.endsWith("assignment_pattern")) return namesIn(fieldOf(pattern, "left"));
  if (kind.endsWith("_parameter")) return namesIn(fieldOf(pattern, "pattern"));
  return partsOf(pattern).flatMap(namesIn);
}

/** The wanted name, or a variant of it that the file does not use. */
export function freshName(file: SourceFile, wanted: readonly string[], taken: ReadonlySet<string>): string {
  const kinds = ["identifier", "type_identifier", SHORTHAND_PATTERN];
  const isFree = (name: string) => !taken.has(name) && file.findAll(kinds, `^${name}$`).length === 0;
  return wanted.find(isFree) ?? freshName(file, [`${wanted.at(-1)}_`], taken);
}
