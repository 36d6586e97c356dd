import { readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { CHECKOUT } from "../support/checkout";

/** By its path in the checkout. */
export const readPage = (page: string) => readFileSync(path.join(CHECKOUT, page), "utf8");

export const pages = () => [
  "README.md",
  ...readdirSync(path.join(CHECKOUT, "docs")).flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : [])),
];

/** All of src/ and templates/. */
export const sourceText = () =>
  ["src", "templates"]
    .flatMap((folder) => readdirSync(path.join(CHECKOUT, folder), { recursive: true, withFileTypes: true }))
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(path.join(entry.parentPath, entry.name), "utf8"))
    .join("\n");

/** The text of each fenced block of a language. */
export const blocksOf = (text: string, language: string) =>
  [...text.matchAll(new RegExp(`^ *\`\`\`${language}\\n([^]*?)\\n *\`\`\``, "gm"))].map(([, block]) => block!);

export const withoutBlocks = (text: string) => text.replace(/^ *```[^]*?^ *```/gm, "");
