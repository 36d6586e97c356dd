import { createHash } from "node:crypto";
import { sha256 } from "../../src/runtime/support/json";

const HEAD = ["cluster:", "  inlineManifests:", "    - name: large", "      contents: |"];

/** A patch with an inline manifest of this many bytes. A fifth of it cannot be compressed, which is more than of a CRD. */
export function largeManifestPatch(bytes: number): string {
  const lines = [...HEAD];
  for (let index = 0, size = 0; size < bytes; index++) {
    const manifest = [
      "---",
      "apiVersion: v1",
      "kind: ConfigMap",
      `metadata: { name: part-${index}, namespace: default }`,
      "data:",
      ...["a", "b", "c", "d", "e", "f", "g", "h"].map(
        (key) =>
          `  ${key}: The field ${sha256(key + index).slice(0, 24)} selects the objects that this rule applies to, if it has been given any.`,
      ),
    ];
    size += manifest.join("\n").length;
    lines.push(...manifest.map((line) => `        ${line}`));
  }
  return `${lines.join("\n")}\n`;
}

/** The same with ConfigMaps of random bytes in base64, which no compression makes smaller than those bytes. */
export function randomManifestPatch(bytes: number, seed = ""): string {
  const manifests = Array.from({ length: bytes / 50_000 }, (_, index) => [
    ...["---", "apiVersion: v1", "kind: ConfigMap", `metadata: { name: part-${index}, namespace: default }`],
    "binaryData:",
    `  a: ${createHash("shake256", { outputLength: 37_500 }).update(`${seed}${index}`).digest("base64")}`,
  ]);
  return [...HEAD, ...manifests.flat().map((line) => `        ${line}`), ""].join("\n");
}
