import { indentAt } from "../../project/text-edits";
import type { NameFollower } from "./name-follower";
import { capitalise } from "./old-names";
import type { NamespaceMember, Namespace } from "./old-names";
import { freshName, referencesTo } from "./scopes";
import { endOf, fieldOf, kindOf, nameOf, partsOf, startOf } from "./source-file";
import type { SyntaxNode, SourceFile } from "./source-file";

/** One name between the braces of an import or a re-export. */
interface Item {
  readonly node: SyntaxNode;
  readonly name: SyntaxNode;
  readonly local: SyntaxNode;
  readonly member: NamespaceMember;
}

/** Converts `import ... from` or `export ... from`. `specifier` is the module's new path. */
export function convertStatement(
  follower: NameFollower,
  statement: SyntaxNode,
  specifier: string,
  namespace: Namespace,
) {
  const { file } = follower;
  const source = fieldOf(statement, "source")!;
  const isExport = kindOf(statement) === "export_statement";
  const clause = partsOf(statement).find((part) => /_clause$|^namespace_export$/.test(kindOf(part)));
  const parts = kindOf(clause) === "import_clause" ? partsOf(clause!) : clause ? [clause] : [];
  file.rename(source, specifier);
  if (isExport && !clause) follower.exportedWhole.push(namespace);

  for (const part of parts) {
    const kind = kindOf(part);
    if (kind === "identifier") follower.followPattern(part, namespace.member("default")?.namespace ?? namespace);
    else if (kind === "namespace_import") follower.followPattern(partsOf(part)[0], namespace);
    else if (kind === "namespace_export") follower.exported.set(nameOf(partsOf(part)[0]!), namespace);
    else {
      const items = partsOf(part).flatMap((node): Item[] => {
        const name = fieldOf(node, "name");
        return name
          ? [{ node, name, local: fieldOf(node, "alias") ?? name, member: follower.memberAt(name, namespace) }]
          : [];
      });
      for (const { local, member } of items) {
        if (!isExport) follower.followPattern(local, member.namespace);
        else if (member.namespace) follower.exported.set(nameOf(local), member.namespace);
      }
      const nested = items.filter(({ member }) => member.rename?.length === 2);
      items.filter(({ member }) => member.rename?.length === 1).forEach((item) => keepLocalName(file, item));
      if (nested.length === 0) continue;
      if (namespace.isRoot)
        moveToModules(file, statement, specifier, nested, parts.length === 1 && nested.length === items.length);
      else importThroughNamespaces(file, nested, isExport);
    }
  }
}

function renamedText({ name, local, member }: Item): string {
  const [renamed, alias] = [member.rename!.at(-1)!, local.text()];
  const modifier = name.prev()?.text() === "type" ? "type " : "";
  return `${modifier}${renamed}${renamed === alias ? "" : ` as ${alias}`}`;
}

/** `configuration` becomes `getConfiguration as configuration`, so that no use of it has to change. */
function keepLocalName(file: SourceFile, item: Item): void {
  file.replace(item.node, renamedText(item));
}

/** The bridge's flat names move to a statement for each of the runtime's modules. */
function moveToModules(
  file: SourceFile,
  statement: SyntaxNode,
  specifier: string,
  items: Item[],
  reuse: boolean,
): void {
  const source = fieldOf(statement, "source")!;
  const modules = [...new Set(items.map(({ member }) => member.rename![0]!))];
  const itemsOf = (module: string) => items.filter(({ member }) => member.rename![0] === module);
  if (reuse) {
    const module = modules.shift()!;
    file.rename(source, `${specifier}/${module}`);
    itemsOf(module).forEach((item) => keepLocalName(file, item));
  }
  removeItems(file, modules.flatMap(itemsOf));
  const keyword = /^\w+(\s+type(?=\s*\{))?/.exec(statement.text())![0];
  const [quote, semicolon] = [source.text()[0], statement.text().endsWith(";") ? ";" : ""];
  const lines = modules.map((module) => {
    const names = itemsOf(module).map(renamedText).join(", ");
    const start = file.lineEnd + indentAt(file.text, startOf(statement));
    return `${start}${keyword} { ${names} } from ${quote}${specifier}/${module}${quote}${semicolon}`;
  });
  const end = endOf(statement) + (/^[ \t]*\/\/.*/.exec(file.text.slice(endOf(statement)))?.[0].length ?? 0);
  file.edit(end, end, lines.join(""));
}

/** A name whose new home is a namespace without a path of its own: each use goes through that namespace. */
function importThroughNamespaces(file: SourceFile, items: Item[], isExport: boolean): void {
  const aliases = new Map<string, string>();
  const repeated: Item[] = [];
  for (const item of items) {
    const [outer, inner] = item.member.rename as [string, string];
    const refusal = {
      message: `${nameOf(item.name)} is exported by name, and in the runtime it lies inside the namespace ${outer}.`,
      fix: `Import it, and export a declaration of your own, such as: export type My${inner} = ${nameOf(item.name)};`,
    };
    if (isExport) {
      file.refuse(item.node, refusal);
      continue;
    }
    const imported = `${item.name.prev()?.text() === "type" ? "type " : ""}${outer}`;
    let alias = aliases.get(imported);
    if (alias) repeated.push(item);
    else {
      const taken = new Set([...aliases.values(), ...(namesGiven.get(file) ?? [])]);
      alias = freshName(file, [outer, `talos${capitalise(outer)}`], taken);
      aliases.set(imported, alias);
      namesGiven.set(file, [...taken, alias]);
      file.replace(item.node, alias === outer ? imported : `${imported} as ${alias}`);
    }
    for (const use of referencesTo(file, item.local)) {
      const key = kindOf(use) === "shorthand_property_identifier" ? `${use.text()}: ` : "";
      if (kindOf(use.parent()) === "export_specifier") file.refuse(use, refusal);
      else file.replace(use, `${key}${alias}.${inner}`);
    }
  }
  removeItems(file, repeated);
}

const namesGiven = new WeakMap<SourceFile, string[]>();

/** Each goes with the white space before it and one comma. Comments stay. */
function removeItems(file: SourceFile, items: readonly Item[]): void {
  const removed = new Set(items.map(({ node }) => node.id()));
  const commaAfter = (node: SyntaxNode) => node.nextAll().find((next) => kindOf(next) === ",");
  for (const { node } of items) {
    const before = node.prev()!;
    file.edit(before.text().startsWith("//") ? startOf(node) : endOf(before), endOf(node), "");
    const lastKept = partsOf(node.parent()).findLast((other) => !removed.has(other.id()));
    const comma = commaAfter(node) ?? (lastKept && commaAfter(lastKept));
    if (comma) file.replace(comma, "");
  }
}
