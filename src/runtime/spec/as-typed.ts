// An inline patch that needs the rest of its file, for an alias or a merge key, is written out as one line of JSON
// in which numbers and booleans stand as they were typed: Talos reads 0644 as octal, and 1.10 in a label as text.
import { randomUUID } from "node:crypto";
import { parseDocument, visit } from "yaml";
import type { Scalar } from "yaml";
import type { KeyPath } from "../support/zod-problems";

const OPTIONS = { logLevel: "silent", merge: true, uniqueKeys: false } as const;
/** Text in YAML 1.2, and a boolean or a number to the Go libraries of Talos and Helm. */
const TYPED_BY_GO = /^(y|n|yes|no|on|off|[-+]?(\d[\d_]*(\.[\d_]*)?|0b[01_]+))$/i;

function differsInJson({ type, tag, value, source = "" }: Scalar): boolean {
  if (type !== "PLAIN" || tag !== undefined) return false;
  if (typeof value === "string") return TYPED_BY_GO.test(source);
  return (typeof value === "number" || typeof value === "boolean") && JSON.stringify(value) !== source;
}

/** Has the library resolve the whole file once, whose aliases must be within their limits. Gives each part's text. */
export function resolveAsTyped(yaml: string): (path: KeyPath) => string {
  const document = parseDocument(yaml, OPTIONS);
  const mark = randomUUID();
  visit(document, {
    Scalar: (_position, node) => {
      if (differsInJson(node)) node.value = mark + node.source!;
    },
  });
  const data: unknown = document.toJS({ maxAliasCount: -1 });
  const marked = new RegExp(`"${mark}([^"]*)"(:?)`, "g");
  const child = (at: unknown, key: PropertyKey) => {
    const parent = at as Record<PropertyKey, unknown>;
    return parent[key] ?? parent[mark + String(key)];
  };
  return (path) =>
    JSON.stringify(path.reduce(child, data)).replace(marked, (_all, typed: string, colon: string) =>
      colon ? `${typed}: ` : typed,
    );
}
