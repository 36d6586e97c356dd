import { RUNTIME_NAME } from "../../project/runtime-package";
import { convertStatement } from "./import-statements";
import { calleeOf, NameFollower } from "./name-follower";
import { resolveSubpath } from "./old-names";
import type { Dialect, Namespace } from "./old-names";
import { referencesTo } from "./scopes";
import { renameSnakeCaseFields } from "./snake-case-fields";
import { fieldOf, isField, kindOf, partsOf, stringValue } from "./source-file";
import type { SyntaxNode, SourceFile } from "./source-file";

export interface FileContext {
  readonly providerNames: readonly string[];
  readonly dialect: Dialect;
  readonly snakeCase: boolean;
  /** What a module of the project's own re-exports from the provider. */
  readonly reExportsAt?: (specifier: string) => Namespace | undefined;
}

const LOADER = /^import$|(^|\.)_*require(Actual|Mock|\d*)$|^createRequire\(|\.importActual$/;
const NAMES_A_MODULE = /^(require|import\.meta)\.resolve$|\.\w*[mM]ock\w*$/;

/** Gathers the file's edits and problems. Gives what it re-exports. */
export function convertFile(file: SourceFile, context: FileContext): NameFollower {
  const follower = new NameFollower(file);
  const { providerNames, reExportsAt } = context;
  const mention = `${providerNames.map((name) => name.replaceAll(".", "\\.")).join("|")}|talos:`;
  for (const node of file.findAll(["string", "template_string"], reExportsAt ? undefined : mention)) {
    const text = node.text().slice(1, -1);
    const name = providerNames.find((known) => text.startsWith(known) && /^($|\/|\$\{)/.test(text.slice(known.length)));
    const own = name === undefined && isModulePath(node) ? reExportsAt?.(text) : undefined;
    if (name !== undefined) convertMention(follower, node, text.slice(name.length), context.dialect);
    else if (own) convertLoad(follower, node, text, own);
    else if (/(^|[:$])talos:(index|machine|client|cluster|imageFactory)\//.test(text)) {
      file.warn(node, {
        message: "This text names one of the old provider's type tokens, which no resource has any more.",
        fix: "If an alias, a transformation or a mock depends on it, test with isInstance instead.",
      });
    }
  }
  if (context.snakeCase) renameSnakeCaseFields(file);
  return follower;
}

function convertMention(follower: NameFollower, node: SyntaxNode, subpath: string, dialect: Dialect): void {
  const { file } = follower;
  if (!isModulePath(node) || stringValue(node) === undefined) {
    if (!reachesLoader(file, node)) return;
    return file.refuse(node, {
      message: "The provider is loaded through a computed path.",
      fix: "Give require or import the whole path as one string.",
    });
  }
  const resolved = resolveSubpath(subpath, dialect);
  if (resolved) return convertLoad(follower, node, RUNTIME_NAME + resolved.subpath, resolved.namespace);
  file.refuse(node, {
    message: `The runtime has no module that matches ${node.text()}.`,
    fix: "Import from the package's root or from /machine, /cluster, /client, /imagefactory or /types.",
  });
}

function isModulePath(node: SyntaxNode): boolean {
  const parent = node.parent()!;
  const kind = kindOf(parent);
  if (kind === "import_statement" || kind === "export_statement") return isField(parent, "source", node);
  if (kind !== "arguments") return kind === "import_require_clause" || kind === "module";
  return partsOf(parent)[0]!.id() === node.id() && [LOADER, NAMES_A_MODULE].some((form) => form.test(calleeOf(parent)));
}

function convertLoad(follower: NameFollower, node: SyntaxNode, specifier: string, namespace: Namespace): void {
  const parent = node.parent()!;
  const kind = kindOf(parent);
  if (kind.endsWith("_statement")) return convertStatement(follower, parent, specifier, namespace);
  follower.file.rename(node, specifier);
  if (kind === "import_require_clause") follower.followPattern(partsOf(parent)[0], namespace);
  if (kind === "arguments" && LOADER.test(calleeOf(parent))) follower.followValue(parent.parent()!, namespace);
}

/** Whether a text is part of a path for `require` or `import`, directly or through a variable. */
function reachesLoader(file: SourceFile, node: SyntaxNode, direct = false): boolean {
  const around = node
    .ancestors()
    .find((n) => !/^(binary|ternary|as|parenthesized)_expression$|^template_/.test(kindOf(n)))!;
  if (kindOf(around) === "arguments") return LOADER.test(calleeOf(around));
  const variable = kindOf(around) === "variable_declarator" && !direct ? fieldOf(around, "name") : null;
  return (
    kindOf(variable) === "identifier" && referencesTo(file, variable!).some((use) => reachesLoader(file, use, true))
  );
}
