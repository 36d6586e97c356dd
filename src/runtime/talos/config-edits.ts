import { Document, isMap, parseAllDocuments, parseDocument, stringify } from "yaml";
import { MachineConfig } from "./machine-config";
import { isDocumentKey } from "./setting-places";
import type { ConfigPath } from "./setting-places";

/** Every scalar is a text, and is written as it was typed: to Talos, 0644 is not 644. */
export const AS_TYPED = { schema: "failsafe", logLevel: "silent", prettyErrors: false } as const;

/** Without a value, the place is removed, and so are the maps that this leaves empty. */
export type ConfigValue = readonly [path: ConfigPath, value: unknown];

/** A node's config with other values. All else stays as it was typed. It takes no document that has a name. */
export function withValues(config: MachineConfig, values: readonly ConfigValue[]): MachineConfig {
  let documents: Document[] = parseAllDocuments(config.text, AS_TYPED).filter(({ contents }) => isMap(contents));
  for (const [path, value] of values) {
    const kind = isDocumentKey(path[0]!) ? path[0] : undefined;
    const keys = kind ? path.slice(1) : path;
    let document = documents.find((one) => one.get("kind") === kind);
    if (value !== undefined) {
      if (!document) documents.push((document = new Document({ apiVersion: "v1alpha1", kind }, AS_TYPED)));
      // Go's readers take more words for booleans, which the older rules quote.
      document.setIn(keys, parseDocument(stringify(value, { version: "1.1", lineWidth: 0 }), AS_TYPED).contents);
    } else if (keys.length === 0) documents = documents.filter((one) => one !== document);
    else if (document?.hasIn(keys)) remove(document, keys);
  }
  const style = { indent: 4, lineWidth: 0, directives: false };
  return new MachineConfig(documents.map((document) => document.toString(style)).join("---\n"));
}

function remove(document: Document, keys: ConfigPath): void {
  document.deleteIn(keys);
  const above = keys.slice(0, -1);
  const parent = document.getIn(above, true);
  if (above.length > 0 && isMap(parent) && parent.items.length === 0) remove(document, above);
}
