import type { NamespaceMember, Namespace } from "./old-names";
import { referencesTo } from "./scopes";
import { endOf, fieldOf, isField, kindOf, nameOf, partsOf, startOf, stringValue } from "./source-file";
import type { SyntaxNode, SourceFile } from "./source-file";

const SAME_VALUE = /^(await|parenthesized|non_null|as|satisfies)_expression$/;
const QUALIFIED = /^(member_expression|nested_identifier|nested_type_identifier)$/;

/** Follows the provider's namespaces through one file, and renames each member that is reached by an old name. */
export class NameFollower {
  /** What this file hands on to others, which may use old names on it in their turn. */
  readonly exported = new Map<string, Namespace>();
  readonly exportedWhole: Namespace[] = [];
  private readonly followed = new Set<number>();

  constructor(readonly file: SourceFile) {}

  /** Looks a member up, and records a refusal. */
  memberAt(node: SyntaxNode, namespace: Namespace, name = nameOf(node)): NamespaceMember {
    const member = namespace.member(name) ?? {};
    if (member.refusal) this.file.refuse(node, member.refusal);
    return member;
  }

  /** `node` is an expression or a type whose value is `namespace`. */
  followValue(node: SyntaxNode, namespace: Namespace | undefined): void {
    const parent = node.parent();
    if (!namespace || !parent) return;
    const kind = kindOf(parent);
    const [first, second] = partsOf(parent);
    const isFirst = first?.id() === node.id();

    if (kindOf(node) === "shorthand_property_identifier") this.followAssignment(parent, node.text(), namespace);
    else if (isFirst && SAME_VALUE.test(kind)) this.followValue(parent, namespace);
    else if (isFirst && QUALIFIED.test(kind)) this.followMember(parent, partsOf(parent).at(-1)!, namespace);
    else if (isFirst && kind === "subscript_expression") this.followSubscript(parent, namespace);
    else if (kind === "variable_declarator" && isField(parent, "value", node)) this.followPattern(first, namespace);
    else if (kind === "import_alias" && !isFirst) this.followPattern(first, namespace);
    else if (kind === "export_specifier") this.exported.set(nameOf(second ?? node), namespace);
    else if (kind === "export_statement") this.exported.set("default", namespace);
    else if (kind === "assignment_expression") this.followAssignment(node, undefined, namespace);
    else if (kind === "arguments" && /__import(Star|Default)$/.test(calleeOf(parent))) {
      this.followValue(parent.parent()!, namespace);
    }
  }

  /** `pattern` declares a variable for `namespace`, or takes it apart. */
  followPattern(pattern: SyntaxNode | null | undefined, namespace: Namespace | undefined): void {
    if (!pattern || !namespace || this.followed.has(pattern.id())) return;
    if (namespace.onlyMember?.test(this.file.text) === false) return;
    this.followed.add(pattern.id());
    const kind = kindOf(pattern);
    if (kind === "object_pattern") partsOf(pattern).forEach((property) => this.followProperty(property, namespace));
    else if (kind === "assignment_pattern") this.followPattern(fieldOf(pattern, "left"), namespace);
    else if (/^(identifier|shorthand_property_identifier_pattern)$/.test(kind)) {
      const declaration = pattern.ancestors().find((node) => /_declaration$|^import_alias$/.test(kindOf(node)));
      if (kindOf(declaration?.parent()) === "export_statement") this.exported.set(pattern.text(), namespace);
      for (const use of referencesTo(this.file, pattern)) this.followValue(use, namespace);
    }
  }

  private followMember(access: SyntaxNode, property: SyntaxNode, namespace: Namespace): void {
    if (property.text() === "then") {
      const callback = partsOf(fieldOf(access.parent()!, "arguments"))[0];
      const parameter = callback && (fieldOf(callback, "parameter") ?? partsOf(fieldOf(callback, "parameters"))[0]);
      return this.followPattern(parameter && (fieldOf(parameter, "pattern") ?? parameter), namespace);
    }
    if (["catch", "finally"].includes(property.text())) return this.followValue(access.parent()!, namespace);
    const member = this.memberAt(property, namespace);
    if (member.rename) this.file.replace(property, member.rename.join("."));
    this.followValue(access, member.namespace);
  }

  private followSubscript(access: SyntaxNode, namespace: Namespace): void {
    const index = fieldOf(access, "index")!;
    if (stringValue(index) === undefined) return;
    const member = this.memberAt(index, namespace);
    const quote = index.text()[0];
    if (member.rename) this.file.rename(index, member.rename.join(`${quote}][${quote}`));
    this.followValue(access, member.namespace);
  }

  private followProperty(property: SyntaxNode, namespace: Namespace): void {
    const kind = kindOf(property);
    if (kind === "rest_pattern") return this.followPattern(partsOf(property)[0], namespace);
    const key = fieldOf(property, "key") ?? fieldOf(property, "left") ?? property;
    if (kindOf(key) === "computed_property_name") return;
    const { rename, namespace: inner } = this.memberAt(key, namespace);
    if (rename) {
      const path = rename.join(": { ");
      if (kind === "pair_pattern") this.file.replace(key, path);
      else this.file.edit(startOf(key), startOf(key), `${path}: `);
      this.file.edit(endOf(property), endOf(property), " }".repeat(rename.length - 1));
    }
    this.followPattern(fieldOf(property, "value") ?? key, inner);
  }

  /** CommonJS's ways to export. `key` is given when `value` is an object literal that holds the namespace. */
  private followAssignment(value: SyntaxNode, key: string | undefined, namespace: Namespace): void {
    const assignment = value.parent()!;
    if (kindOf(assignment) !== "assignment_expression" || !isField(assignment, "right", value)) return;
    const target = /^(?:module\.)?exports(?:\.(\w+))?$/.exec(fieldOf(assignment, "left")!.text());
    if (!target) return;
    const name = key ?? target[1];
    if (name === undefined) this.exportedWhole.push(namespace);
    else this.exported.set(name, namespace);
  }
}

/** The text of the function that these arguments are passed to. */
export function calleeOf(argumentList: SyntaxNode): string {
  return fieldOf(argumentList.parent()!, "function")?.text() ?? "";
}
