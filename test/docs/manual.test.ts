import { existsSync } from "node:fs";
import path from "node:path";
import { expect, it } from "vitest";
import { CHECKOUT } from "../support/checkout";
import { pages, readPage, sourceText, withoutBlocks } from "./manual";

/** As GitHub makes them. */
const anchorsOf = (page: string) =>
  [...withoutBlocks(readPage(page)).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading!
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

const linksOf = (page: string) =>
  [...withoutBlocks(readPage(page)).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, file, anchor]) => ({
    page,
    target: file ? path.join(path.dirname(page), file) : page,
    anchor,
  }));

it("links only to pages and headings that exist", () => {
  const broken = pages()
    .flatMap(linksOf)
    .filter(
      ({ target, anchor }) =>
        !existsSync(path.join(CHECKOUT, target)) || (anchor && !anchorsOf(target).includes(anchor)),
    );
  expect(broken).toEqual([]);
});

it("has every page that the source names", () => {
  const named = sourceText().match(/\bdocs\/[\w-]+\.md/g) ?? [];
  expect(pages()).toEqual(expect.arrayContaining([...new Set(named)]));
});

it("lists every page in the README's index", () => {
  const index = readPage("README.md").split("## Manual")[1]!;
  expect(pages().filter((page) => page !== "README.md" && !index.includes(`(${page})`))).toEqual([]);
});

it("quotes only messages that the source has", () => {
  // A long message is written as several literals.
  const source = sourceText().replace(/["'`] \+\s+["'`]/g, "");
  const firstCells = readPage("docs/troubleshooting.md").match(/^\| [^|]*/gm)!;
  const pieces = firstCells
    .flatMap((cell) => cell.match(/`[^`]+`/g) ?? [])
    .flatMap((quote) => quote.slice(1, -1).split("…"))
    .map((piece) => piece.trim());
  expect(pieces.length).toBeGreaterThan(20);
  expect(pieces.filter((piece) => !source.includes(piece))).toEqual([]);
});
