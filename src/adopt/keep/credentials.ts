// A file that its owner has kept in plain text is encrypted only for what is evidently a credential.
import { parseAllDocuments } from "yaml";
import { withoutVariables, withVariablesOf } from "../../runtime/spec/template-text";
import { CREDENTIAL_NAME, isInCredentialTree, valuesIn } from "../../runtime/talos/credential-places";

const EVIDENT = new RegExp(
  String.raw`PRIVATE KEY|kind: *["']?Secret\b|://[^/\s:]+:[^/\s]+@|(${CREDENTIAL_NAME}|\bauth|authorization)["']? *[:=] *(?!["']?(true|false)\b)\S`,
  "i",
);
const REFERENCE = /(?<!\$)\$\{([A-Za-z_][\w-]*)[\w.-]*\}/g;

export const variablesIn = (template: string): string[] => [...template.matchAll(REFERENCE)].map(([, name]) => name!);

/** The paths at which a patch holds a credential itself, and the variables that supply one. */
export function credentialsIn(text: string, isTemplate = false): { paths: string[]; variables: string[] } {
  const found = parseAllDocuments(isTemplate ? withoutVariables(text) : text, { logLevel: "silent" })
    .flatMap(valuesIn)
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
