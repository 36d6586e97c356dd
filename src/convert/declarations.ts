// Where a program uses the compatible API. It is only listed: most programs compute their names in loops.
import { relative } from "node:path";
import {
  fieldOf,
  kindOf,
  nameOf,
  type SyntaxNode,
  partsOf,
  SourceFile,
  startOf,
  stringValue,
} from "../migrate/codemod/source-file";
import { RUNTIME_NAME } from "../project/runtime-package";
import { lineAt } from "../runtime/features/remnants/project-tree";

export interface Declaration {
  readonly file: string;
  readonly line: number;
  /** As `machine.Secrets`, and for a function without `Output`. */
  readonly name: string;
}

const API = [
  ...["Secrets", "getConfiguration", "ConfigurationApply", "Bootstrap", "Upgrade"].map((name) => `machine.${name}`),
  ...["Kubeconfig", "getKubeconfig", "getHealth", "KubernetesUpgrade"].map((name) => `cluster.${name}`),
  "client.getConfiguration",
  "imagefactory.Schematic",
];
const SAME_VALUE = /^(await|parenthesized|non_null|as|satisfies)_expression$/;

/** For each name, its path below the runtime's root. */
type Bindings = Map<string, readonly string[]>;

/** `sources` are the texts by their absolute paths. */
export function findDeclarations(sources: ReadonlyMap<string, string>, directory: string): Declaration[] {
  const mention = new RegExp(`${RUNTIME_NAME}|${API.map((name) => name.split(".")[1]).join("|")}`);
  const files = [...sources].filter(([, text]) => mention.test(text)).map(([path, text]) => new SourceFile(path, text));
  // What one file hands on from the runtime, another may import under that name.
  const handedOn: Bindings = new Map();
  for (const file of files.filter(({ text }) => text.includes(RUNTIME_NAME))) bindingsIn(file, handedOn);
  return files.flatMap((file) => {
    const bindings = bindingsIn(file, handedOn);
    return file.findAll(["new_expression", "call_expression", "extends_clause"]).flatMap((use) => {
      const callee = fieldOf(use, "constructor") ?? fieldOf(use, "function") ?? fieldOf(use, "value");
      const name =
        pathOf(callee, bindings)
          ?.join(".")
          .replace(/Output$/, "") ?? "";
      const line = lineAt(file.text, startOf(use));
      return API.includes(name) ? { file: relative(directory, file.path), line, name } : [];
    });
  });
}

/** A path such as `/machine/secrets` names a file, whose exports are its module's. */
function pathOfModule(specifier: string | undefined): string[] | undefined {
  const [root, module] = specifier?.split("/") ?? [];
  return root === RUNTIME_NAME ? (module && !/^index\b/.test(module) ? [module] : []) : undefined;
}

function pathOf(node: SyntaxNode | null | undefined, bindings: Bindings): readonly string[] | undefined {
  if (!node) return undefined;
  const kind = kindOf(node);
  if (kind === "identifier") return bindings.get(node.text());
  if (SAME_VALUE.test(kind)) return pathOf(partsOf(node)[0], bindings);
  if (kind === "call_expression" && /^(require|import)$/.test(fieldOf(node, "function")!.text()))
    return pathOfModule(stringValue(partsOf(fieldOf(node, "arguments"))[0]));
  if (!/^(member|subscript)_expression$/.test(kind)) return undefined;
  const owner = pathOf(fieldOf(node, "object"), bindings);
  const member = nameOf(fieldOf(node, "property") ?? fieldOf(node, "index")!);
  return owner && (member === "default" ? owner : [...owner, member]);
}

/** Also adds to `handedOn` what the file exports of the runtime. */
function bindingsIn(file: SourceFile, handedOn: Bindings): Bindings {
  const bindings: Bindings = new Map();
  const bind = (pattern: SyntaxNode | null | undefined, path: readonly string[] | undefined, into = bindings): void => {
    if (!pattern || !path) return;
    if (kindOf(pattern) !== "object_pattern") return void into.set(pattern.text(), path);
    for (const part of partsOf(pattern))
      bind(fieldOf(part, "value") ?? part, [...path, nameOf(fieldOf(part, "key") ?? part)], into);
  };
  for (const statement of file.findAll(["import_statement", "export_statement", "variable_declarator"])) {
    if (kindOf(statement) === "variable_declarator") {
      const [pattern, path] = [fieldOf(statement, "name"), pathOf(fieldOf(statement, "value"), bindings)];
      bind(pattern, path);
      if (kindOf(statement.parent()?.parent()) === "export_statement") bind(pattern, path, handedOn);
      continue;
    }
    const isExport = kindOf(statement) === "export_statement";
    const [required] = isExport ? [] : file.findAll(["import_require_clause"], undefined, statement);
    const specifier = stringValue(fieldOf(required ?? statement, "source"));
    const [module, into] = [pathOfModule(specifier), isExport ? handedOn : bindings];
    if (isExport && module && statement.children().some((child) => kindOf(child) === "*")) {
      const exported = API.map((name) => name.split(".")).filter(([first]) => [undefined, first].includes(module[0]));
      for (const path of exported) handedOn.set(path[module.length]!, path.slice(0, module.length + 1));
    }
    for (const clause of partsOf(statement).filter((part) => /_clause$|^namespace_export$/.test(kindOf(part)))) {
      const names = [clause, ...partsOf(clause)].flatMap((part) =>
        /^(import_clause|import_require_clause|namespace_(im|ex)port)$/.test(kindOf(part)) ? partsOf(part) : [],
      );
      for (const whole of names.filter((name) => kindOf(name) === "identifier")) bind(whole, module, into);
      for (const item of file.findAll(["import_specifier", "export_specifier"], undefined, clause)) {
        const name = nameOf(fieldOf(item, "name")!);
        const path = module ? [...module, name] : (specifier === undefined ? bindings : handedOn).get(name);
        bind(fieldOf(item, "alias") ?? fieldOf(item, "name"), path, into);
      }
    }
  }
  return bindings;
}
