// These pages are written from the code. `npm run docs` refreshes them.
import path from "node:path";
import { format } from "prettier";
import { beforeAll, expect, it } from "vitest";
import { resolveAnswers } from "../../src/project/answers";
import { specSchema } from "../../src/runtime/spec/schema";
import { isRecord } from "../../src/runtime/support/json";
import { parseSettings } from "../../src/runtime/talos/settings";
import { CHECKOUT } from "../support/checkout";
import { loadPrograms } from "./programs";
import { apiPage } from "./reference/api";
import { commandsPage } from "./reference/commands";
import { documentedVariables, environmentSection, variablesInSource } from "./reference/environment";
import { defaultText, type Key, keysPage, settingsKeys, specKeys } from "./reference/keys";
import { supportMatrixPage } from "./reference/support-matrix";

let programs: Awaited<ReturnType<typeof loadPrograms>>;

beforeAll(async () => {
  programs = await loadPrograms();
});

it.each<[string, () => string[]]>([
  ["spec-reference.md", keysPage],
  ["commands.md", () => [...commandsPage(programs.generator, programs.runtime), ...environmentSection()]],
  ["api.md", apiPage],
  ["support-matrix.md", supportMatrixPage],
])("docs/%s is what the code gives", async (name, parts) => {
  const text = ["<!-- Generated from the code by: npm run docs -->", ...parts()].join("\n\n");
  const page = await format(text, { parser: "markdown", printWidth: 120 });
  await expect(page).toMatchFileSnapshot(path.join(CHECKOUT, "docs", name));
});

it("explains every environment variable that the source names, and no other", () => {
  expect(documentedVariables()).toEqual(variablesInSource());
});

/** What parsing has added to `given`, by path. */
function filledIn(given: unknown, parsed: unknown, at = ""): [string, unknown][] {
  if (Array.isArray(given)) return filledIn(given[0], (parsed as unknown[])[0], `${at}[]`);
  if (isRecord(parsed) && Object.keys(parsed).length > 0) {
    return Object.entries(parsed).flatMap(([key, value]) =>
      filledIn((given as object | undefined)?.[key], value, `${at}${at && "."}${key === "x" ? "NAME" : key}`),
    );
  }
  return given === undefined && parsed !== undefined ? [[at, parsed]] : [];
}

function expectDefaults(keys: Key[], defaults: [string, unknown][], section: string) {
  const rows = keysPage().join("\n").split(`## ${section}\n`)[1]!;
  for (const [key, value] of defaults) {
    expect(keys.find((known) => known.path === key)?.schema.default, `the schema's default of ${key}`).toEqual(value);
    if (!key.startsWith("pools.NAME.")) expect(rows).toContain(`| \`${key}\` | ${defaultText(value)} |`);
  }
}

it("shows each default that a spec gets, in the JSON Schema and in the reference", () => {
  const least = {
    ...{ version: 1, name: "lab", talosVersion: "v1.14.1", kubernetesVersion: "v1.37.0", contract: "v1.14" },
    airgap: { bundle: "site.tar", registry: "http://192.0.2.5:5000", timeServers: [] },
    releases: [{ chart: "./chart" }],
    pools: { x: {} },
    nodes: { x: { role: "worker", address: "192.0.2.21" } },
  };
  const defaults = filledIn(least, specSchema.parse(least));
  expect(defaults).toContainEqual(["releases[].timeout", "10m"]);
  expectDefaults(specKeys(), defaults, "cluster.yaml");
});

it("shows each default that talos-stack.json gets", () => {
  const settings = { ...parseSettings('{ "version": 1 }', "talos-stack.json"), answers: resolveAnswers({}) };
  const defaults = filledIn({ version: 1 }, settings);
  expect(defaults).toContainEqual(["backup.keep", 10]);
  expectDefaults(settingsKeys(), defaults, "talos-stack.json");
});
