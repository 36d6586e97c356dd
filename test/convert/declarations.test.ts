import { expect, it } from "vitest";
import { findDeclarations } from "../../src/convert/declarations";

const found = (files: Record<string, string>) =>
  findDeclarations(new Map(Object.entries(files).map(([name, text]) => [`/p/${name}`, text])), "/p").map(
    ({ file, line, name }) => `${file}:${line} ${name}`,
  );

it.each([
  ['import * as t from "talos-stack";', "new t.machine.Bootstrap(a)"],
  ['import t from "talos-stack";', 'new t["machine"].Bootstrap(a)'],
  ['import t = require("talos-stack");', "new t.machine.Bootstrap(a)"],
  ['import { machine as m } from "talos-stack";', "[1].map(() => new m.Bootstrap(a))"],
  ['import { Bootstrap as B } from "talos-stack/machine/bootstrap";', "new B(a)"],
  ['const { machine: { Bootstrap } } = require("talos-stack");', "new Bootstrap(a)"],
  ['const t = await import("talos-stack"), m = t.machine;', "new m.Bootstrap(a)"],
  ['import { machine } from "talos-stack";', "class Own extends machine.Bootstrap {}"],
])("follows %s", (head, use) => {
  expect(found({ "index.ts": `${head}\r\n${use}` })).toEqual(["index.ts:2 machine.Bootstrap"]);
});

it.each([
  ['export * as talos from "talos-stack";', "talos", "talos.machine.Secrets"],
  ['export { machine as m } from "talos-stack";', "m", "m.Secrets"],
  ['export * from "talos-stack/machine";', "Secrets", "Secrets"],
  ['import { machine } from "talos-stack"; export const Keys = machine.Secrets;', "Keys", "Keys"],
])("follows %s into another file", (text, name, use) => {
  const files = { "a.ts": `import { ${name} } from "./lib"; // Secrets\nnew ${use}("a")`, "lib.ts": text };
  expect(found(files)).toEqual(["a.ts:2 machine.Secrets"]);
});

it("tells the two getConfigurations apart, and passes over comments, types and namesakes", () => {
  const text = `import * as talos from "talos-stack";
import { Secrets } from "vault";
// new talos.machine.Secrets("old");
let later: talos.machine.Secrets = new Secrets();
function getConfiguration() { return talos.machine.getConfigurationOutput(a); }
talos.client.getConfiguration(getConfiguration());`;
  expect(found({ "index.ts": text })).toEqual([
    "index.ts:5 machine.getConfiguration",
    "index.ts:6 client.getConfiguration",
  ]);
});
