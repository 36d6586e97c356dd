// A file that its owner has kept in plain text is encrypted only for what is evidently a credential.
import { isSeq, parseAllDocuments } from "yaml";
import { valuesOfPatch } from "../../runtime/spec/patch-values";
import { withoutVariables, withVariablesOf } from "../../runtime/spec/template-text";
import { CREDENTIAL_NAME, isCredentialPath, isInCredentialTree, valuesIn } from "../../runtime/talos/credential-places";

const EVIDENT = new RegExp(
  String.raw`PRIVATE KEY|\bMONITOR \S+ \d|kind: *["']?Secret\b|://[^/\s:]+:[^/\s]+@|(${CREDENTIAL_NAME}|\bauth|authorization)["']? *[:=] *(?!["']?(true|false)\b)\S`,
  "i",
);
const REFERENCE = /(?<!\$)\$\{([A-Za-z_][\w-]*)[\w.-]*\}/g;

export const variablesIn = (template: string): string[] => [...template.matchAll(REFERENCE)].map(([, name]) => name!);

/** The paths at which a patch holds a credential itself, and the variables that supply one. */
export function credentialsIn(text: string, isTemplate = false): { paths: string[]; variables: string[] } {
  const yaml = isTemplate ? withoutVariables(text) : text;
  const documents = parseAllDocuments(yaml, { logLevel: "silent" });
  // A JSON 6902 operation names its target in a text.
  const targeted = documents.some(({ contents }) => isSeq(contents))
    ? valuesOfPatch(yaml).map((value) => ({ ...value, isCredential: isCredentialPath(value.path) }))
    : [];
  const isOperand = ({ text: value }: { text: string }) =>
    !/^(add|replace|remove|\/(machine|cluster)\/.*)$/.test(value);
  const found = [...documents.flatMap(valuesIn), ...targeted.filter(isOperand)]
    .filter(({ text: value, path }) => !/^(true|false|)$/.test(value) && path.at(-1) !== "$patch")
    .filter(
      ({ text: value, path, isCredential }) =>
        (isCredential && !isInCredentialTree(path)) || EVIDENT.test(`${path.at(-1)}: ${value}`),
    )
    .map(({ text: value, path }) => ({
      path: path.join("."),
      value: isTemplate ? withVariablesOf(text, value) : value,
    }));
  const isSupplied = (value: string) => isTemplate && /^(\w+=)?$/.test(value.replace(REFERENCE, ""));
  return {
    paths: [...new Set(found.filter(({ value }) => !isSupplied(value)).map(({ path }) => path))],
    variables: isTemplate ? found.flatMap(({ value }) => variablesIn(value)) : [],
  };
}
