import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, expect, it } from "vitest";
import { validateSpec } from "../../src/runtime/features/validate";
import { scratchFolder, treeOf } from "../project/projects";
import { CHECKOUT } from "../support/checkout";
import { useTalosctl } from "../toolchain";
import { blocksOf, readPage } from "./manual";

const talosctl = useTalosctl();
const EXAMPLES = path.join(CHECKOUT, "examples");
/** The fleet has a spec for each stack, and a test of its own. */
const names = readdirSync(EXAMPLES).filter((name) => name !== "fleet");

describe.each([13, 14])("under contract 1.%i", (minor) => {
  it.skipIf(talosctl.minor < minor).each(names)("examples/%s is valid", async (name) => {
    const directory = scratchFolder();
    cpSync(path.join(EXAMPLES, name), directory, { recursive: true });
    const file = path.join(directory, "cluster.yaml");
    const spec = readFileSync(file, "utf8");
    expect(spec).toContain("\ncontract: v1.14\n");
    writeFileSync(file, spec.replace("contract: v1.14", `contract: v1.${minor}`));

    const { problems, warnings } = await validateSpec({ directory });
    expect([...problems, ...warnings.filter((warning) => !warning.startsWith("talosctl"))]).toEqual([]);
  });
});

it.each(["docs/storage.md", "docs/gitops.md"])("%s shows only YAML that an example has", (page) => {
  const files = Object.values(treeOf(EXAMPLES, "utf8"));
  const blocks = blocksOf(readPage(page), "yaml").map((block) =>
    block.replace(new RegExp(`^${/^ */.exec(block)![0]}`, "gm"), ""),
  );
  expect(blocks).not.toEqual([]);
  expect(blocks.filter((block) => !files.some((file) => file.includes(block)))).toEqual([]);
});
