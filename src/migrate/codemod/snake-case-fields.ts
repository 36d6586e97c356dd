import { endOf, fieldOf, kindOf, nameOf, partsOf, startOf } from "./source-file";
import type { SyntaxNode, SourceFile } from "./source-file";

/** Releases 0.1.8 to 0.2.1 declared these names, while the provider itself used the others. */
const FIELDS: Readonly<Record<string, { name: string; beside: RegExp }>> = {
  k8s_aggregator: { name: "k8sAggregator", beside: /^(etcd|os|k8s(_s|S)erviceaccount)$/ },
  k8s_serviceaccount: { name: "k8sServiceaccount", beside: /^(etcd|os|k8s(_a|A)ggregator)$/ },
  bootstrap_token: { name: "bootstrapToken", beside: /^secretbox(_encryption_s|EncryptionS)ecret$/ },
  secretbox_encryption_secret: { name: "secretboxEncryptionSecret", beside: /^bootstrap(_t|T)oken$/ },
};
export const SNAKE_CASE_FIELD = Object.keys(FIELDS).join("|");

const KINDS = [
  "property_identifier",
  "string",
  "shorthand_property_identifier",
  "shorthand_property_identifier_pattern",
];
/** Terraform's own output really has the snake-case names, so only what comes from the provider is renamed. */
const FROM_PROVIDER = /\bmachineSecrets\b|\b(MachineSecrets|Certificates|machine\.Secrets)(Args)?\b/;

export function renameSnakeCaseFields(file: SourceFile): void {
  for (const key of file.findAll(KINDS, `^["']?(${SNAKE_CASE_FIELD})["']?$`)) {
    const { name, beside } = FIELDS[nameOf(key)]!;
    const isShorthand = kindOf(key).startsWith("shorthand");
    const parent = key.parent()!;
    const holder = isShorthand ? parent : fieldOf(parent, "key")?.id() === key.id() ? parent.parent() : null;
    const keys = partsOf(holder).map((entry) => nameOf(fieldOf(entry, "key") ?? entry));
    // A program that had to satisfy both the types and the provider gives both spellings.
    if (keys.includes(name)) continue;
    const applies =
      kindOf(holder) === "object"
        ? keys.some((other) => beside.test(other)) && goesToProvider(file, holder!)
        : comesFromProvider(file, holder ? holder.parent()! : parent);
    if (!applies) continue;
    if (isShorthand) file.edit(startOf(key), startOf(key), `${name}: `);
    else file.rename(key, name);
  }
}

/** Whether a literal lies below `machineSecrets`, has one of the provider's types, or is a variable used so. */
function goesToProvider(file: SourceFile, node: SyntaxNode, depth = 0): boolean {
  return [node, ...node.ancestors()].some((around) => {
    const labels = [fieldOf(around, "key"), fieldOf(around, "type"), fieldOf(around, "return_type")];
    if (/^(as|satisfies)_expression$/.test(kindOf(around))) labels.push(partsOf(around).at(-1)!);
    const variable = kindOf(around) === "variable_declarator" ? fieldOf(around, "name") : null;
    if ([...labels, variable].some((label) => label && FROM_PROVIDER.test(label.text()))) return true;
    if (kindOf(variable) !== "identifier" || depth === 2) return false;
    return usesOf(file, variable!).some((use) => goesToProvider(file, use, depth + 1));
  });
}

/** Whether an expression mentions `machineSecrets`, or starts with a variable or a callback's parameter that does. */
function comesFromProvider(file: SourceFile, node: SyntaxNode, depth = 0): boolean {
  if (
    !/^(member_expression|subscript_expression|variable_declarator|call_expression|\w+_parameter)$/.test(kindOf(node))
  )
    return false;
  if (FROM_PROVIDER.test((fieldOf(node, "function") ?? node).text())) return true;
  const call = kindOf(node).endsWith("_parameter") && node.ancestors().find((n) => kindOf(n) === "call_expression");
  if (call) return comesFromProvider(file, call, depth);
  const [start] = file.findAll(["identifier"], undefined, fieldOf(node, "value") ?? node);
  if (!start || depth === 3) return false;
  return usesOf(file, start).some((use) => {
    const declaration = use.ancestors().find((around) => !kindOf(around).endsWith("_pattern"))!;
    if (kindOf(declaration) === "arrow_function")
      return comesFromProvider(file, declaration.parent()!.parent()!, depth + 1);
    const declares =
      /^variable_declarator$|_parameter$/.test(kindOf(declaration)) && startOf(use) < endOf(partsOf(declaration)[0]!);
    return declares && comesFromProvider(file, declaration, depth + 1);
  });
}

function usesOf(file: SourceFile, name: SyntaxNode): SyntaxNode[] {
  const regex = `^${name.text().replaceAll("$", "\\$")}$`;
  return file
    .findAll(["identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"], regex)
    .filter((use) => use.id() !== name.id());
}
