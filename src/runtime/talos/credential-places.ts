// Where machine configs and Kubernetes manifests keep credentials.
import { isAlias, isMap, isPair, isScalar, isSeq, visit } from "yaml";
import type { Document, Scalar } from "yaml";
import { isSecretSetting } from "./setting-places";

const CREDENTIAL_KEY =
  /(^key$|^auth$|^authorization$|key-data$|token$|secret$|passw(or)?d|passphrase|credentials?$|(private|preshared|secret|auth|access|api)[_-]?key$)/i;
/** Everything below these keys can hold credentials: variables, files and the data of Kubernetes Secrets. */
const CREDENTIAL_TREE = /^(env|environment|variables|stringData|data|content|headers|extraManifestHeaders)$/;
/** In these lists, `key` is the name of a label or a taint. */
const KUBERNETES_KEYS = /^(registerWithTaints|tolerations|matchExpressions)$/;
const EMBEDDED_YAML = /^manifest$|^valuesContent$|last-applied-configuration$/;

/** How the name of a flag, a variable or a kernel argument ends when its value is a credential. */
export const CREDENTIAL_NAME =
  "(?:token|secret|passw(?:or)?d|passphrase|credentials?|_pass|_key|(?:private|preshared|secret|auth|access|api|license)-?key)";
const CREDENTIAL_FLAG = new RegExp(`^--?(?:[\\w.-]*${CREDENTIAL_NAME}|key)$`, "i");
const CREDENTIAL_NAMED = new RegExp(`(?:${CREDENTIAL_NAME}|^authorization)$`, "i");

/** Whether the value at this path of a machine config or secrets bundle must not be shown. */
export function isCredentialPath(path: readonly string[]): boolean {
  if (path.some((key) => KUBERNETES_KEYS.test(key))) return false;
  const key = path.at(-1) ?? "";
  return CREDENTIAL_KEY.test(key) || isInCredentialTree(path) || (key === "contents" && !holdsYaml(path));
}

export function isInCredentialTree(path: readonly string[]): boolean {
  return path.some((key) => CREDENTIAL_TREE.test(key));
}

/** Whether the value is hidden only because it is a variable or a ConfigMap's entry, whose name suggests no credential. */
export function isVariableOfAnyKind(path: readonly string[]): boolean {
  const key = path.at(-1) ?? "";
  const isNamedSecret =
    CREDENTIAL_KEY.test(key) || CREDENTIAL_NAMED.test(key) || /pass|pw|secret|token|pin$/i.test(key);
  return !isNamedSecret && key !== "value" && path.some((name) => /^(env|environment|variables|data)$/.test(name));
}

/** Whether the text at this path is a manifest, with credentials of its own. */
export function holdsYaml(path: readonly string[]): boolean {
  const key = path.at(-1) ?? "";
  return EMBEDDED_YAML.test(key) || (key === "contents" && path.at(-2) === "inlineManifests");
}

export interface PlacedValue {
  readonly node: Scalar;
  /** As it was typed, without its quotes and escapes. */
  readonly text: string;
  readonly path: readonly string[];
  readonly isCredential: boolean;
}

/** Every value of a document, in the order of its text. */
export function valuesIn(document: Document): PlacedValue[] {
  const values: PlacedValue[] = [];
  // What a credential's alias points to is one too, wherever it stands.
  const aliased = new Set<unknown>();
  const anchors = new Map<string, unknown>();
  const kind = isMap(document.contents) ? document.contents.get("kind") : undefined;
  visit(document, (position, node, ancestors) => {
    if (!isAlias(node) && !isScalar(node) && !isMap(node) && !isSeq(node)) return;
    if (!isAlias(node) && node.anchor) anchors.set(node.anchor, node);
    if (position === "key" || isMap(node) || isSeq(node)) return;
    const path = ancestors.flatMap((at) => (isPair(at) && isScalar(at.key) ? [String(at.key.value)] : []));
    const isCredential =
      isCredentialPath(path) ||
      isSecretSetting(typeof kind === "string" ? [kind, ...path] : path) ||
      isNamedByNeighbour(position, path, ancestors);
    if (isScalar(node)) values.push({ node, text: node.source ?? "", path, isCredential });
    else if (isCredential) aliased.add(anchors.get(node.source));
  });
  const pointedTo = new Set<unknown>();
  for (const target of aliased) {
    if (isScalar(target) || isMap(target) || isSeq(target))
      visit(target, { Scalar: (_, at) => void pointedTo.add(at) });
  }
  return values.map((value) => (pointedTo.has(value.node) ? { ...value, isCredential: true } : value));
}

/** The argument after `--token`, or the `value` beside `name: Authorization`. */
function isNamedByNeighbour(position: unknown, path: readonly string[], ancestors: readonly unknown[]): boolean {
  const textOf = (node: unknown) => (isScalar(node) ? String(node.value) : "");
  const [owner, parent] = [ancestors.at(-2), ancestors.at(-1)];
  if (isSeq(parent) && typeof position === "number")
    return CREDENTIAL_FLAG.test(textOf(parent.items[position - 1])) && !textOf(parent.items[position]).startsWith("--");
  return path.at(-1) === "value" && isMap(owner) && CREDENTIAL_NAMED.test(textOf(owner.get("name", true)));
}
