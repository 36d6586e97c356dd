import path from "node:path";
import ts from "typescript";
import { CHECKOUT } from "../../support/checkout";
import { code, codeList, table } from "./markdown";

const ENTRIES = ["runtime/index.d.ts", "index.d.ts"].map((file) => path.join(CHECKOUT, "lib", file));

/** Reads the published declarations alone. Other packages stay unresolved, which hides inherited members and is fast. */
function openDeclarations() {
  const options = { noLib: true, types: [], strict: true, moduleResolution: ts.ModuleResolutionKind.Node10 };
  const host = ts.createCompilerHost(options);
  host.resolveModuleNameLiterals = (names, file) =>
    names.map(({ text }) =>
      text.startsWith(".") ? ts.resolveModuleName(text, file, options, host) : { resolvedModule: undefined },
    );
  const program = ts.createProgram(ENTRIES, options, host);
  const checker = program.getTypeChecker();
  return { checker, modules: ENTRIES.map((file) => checker.getSymbolAtLocation(program.getSourceFile(file)!)!) };
}

function exportsOf(checker: ts.TypeChecker, module: ts.Symbol, prefix = ""): [string, ts.Declaration][] {
  return checker.getExportsOfModule(module).flatMap((exported): [string, ts.Declaration][] => {
    const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
    const name = prefix + exported.name;
    return symbol.flags & ts.SymbolFlags.Module
      ? exportsOf(checker, symbol, `${name}.`)
      : [[name, symbol.declarations![0]!]];
  });
}

/** The fields of `T`, `Promise<T>` or `Output<T>`. */
function fieldsOf(checker: ts.TypeChecker, node: ts.TypeNode | undefined): string[] {
  if (!node || !ts.isTypeReferenceNode(node)) return [];
  if (/Promise$|Output$/.test(node.typeName.getText())) return fieldsOf(checker, node.typeArguments?.[0]);
  return checker
    .getPropertiesOfType(checker.getTypeFromTypeNode(node))
    .map(({ name, flags }) => (flags & ts.SymbolFlags.Optional ? `${name}?` : name));
}

function rowOf(checker: ts.TypeChecker, name: string, declaration: ts.ClassDeclaration | ts.FunctionDeclaration) {
  const isClass = ts.isClassDeclaration(declaration);
  const { parameters } = isClass ? declaration.members.find(ts.isConstructorDeclaration)! : declaration;
  const inputs = parameters
    .filter((parameter) => !["name", "opts"].includes(parameter.name.getText()))
    .flatMap((parameter) => {
      const fields = fieldsOf(checker, parameter.type);
      if (parameter.name.getText() === "spec") return ["spec", ...fields.filter((field) => field === "secrets?")];
      return parameter.type && ts.isTypeReferenceNode(parameter.type)
        ? fields
        : parameter.name.getText() + (parameter.questionToken ? "?" : "");
    });
  const hidden = ts.ModifierFlags.NonPublicAccessibilityModifier | ts.ModifierFlags.Static;
  const results = isClass
    ? declaration.members
        .filter((member) => member.name && !(ts.getCombinedModifierFlags(member) & hidden))
        .map((member) => member.name!.getText() + (ts.isMethodDeclaration(member) ? "()" : ""))
    : /Spec$/.test(declaration.type!.getText())
      ? ["spec"]
      : fieldsOf(checker, declaration.type);
  const bare = (field: string) => field.replace(/\?$/, "");
  const added = results.map(bare).filter((field) => !inputs.map(bare).includes(field));
  return [code(name), codeList(inputs), codeList(added)];
}

const isCallable = (node: ts.Declaration) => ts.isClassDeclaration(node) || ts.isFunctionDeclaration(node);

function moduleSection(checker: ts.TypeChecker, module: ts.Symbol): string[] {
  const all = exportsOf(checker, module);
  const names = new Set(all.map(([name]) => name));
  const rows = all.flatMap(([name, declaration]) => {
    const isTwin = name.endsWith("Output") && names.has(name.replace(/Output$/, ""));
    return isCallable(declaration) && !isTwin ? [rowOf(checker, name, declaration)] : [];
  });
  const others = all.filter(
    ([name, declaration]) => ts.isVariableDeclaration(declaration) || (!name.includes(".") && !isCallable(declaration)),
  );
  return [
    table(["Export", "Arguments", "Further outputs"], rows),
    `It also exports ${codeList(others.map(([name]) => name))}.`,
  ];
}

export function apiPage(): string[] {
  const { checker, modules } = openDeclarations();
  return [
    "# The API",
    "## talos-stack",
    "`?` marks an optional argument. Each `get` function also has an `Output` form. The type declarations describe every " +
      "field. See [the spec in code](cluster-spec.md#from-code) and [the compatible API](compatible-api.md).",
    ...moduleSection(checker, modules[0]!),
    "## create-talos-stack",
    "The projen project type also takes the [answers](spec-reference.md#talos-stackjson).",
    ...moduleSection(checker, modules[1]!),
  ];
}
