import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { joinNode } from "../../../src/runtime/features/enrolment/join";
import { TokenFile } from "../../../src/runtime/features/enrolment/token-file";
import { inspectSpec } from "../../../src/runtime/spec/checks";
import { loadSpec, readSpec } from "../../../src/runtime/spec/load";
import { scratch } from "../scratch";
import { SAMPLE, sampleWith } from "../spec/sample";
import { documentsIn, nodeOf, problemsOf, specOf } from "./project";

const over = (own: string, base = SAMPLE, files = {}) => ({
  "cluster.yaml": `extends: base.yaml\n${own}`,
  "base.yaml": base,
  ...files,
});

it("merges maps, replaces lists, and removes what is null", () => {
  const base = `${SAMPLE}    labels: { a: "1", b: "2" }\nextraSANs: [a.example]\ntimeouts: { node: 1m, drain: 2m }\ncni: none\n`;
  const own = `name: prod\nextraSANs: [b.example]\ntimeouts: { drain: 3m }\ncni: null
nodes: { w-1: { labels: { b: ~, c: 1.10 } }, w-2: { role: worker, address: 192.0.2.22 } }`;
  const spec = specOf(over(own, base));
  expect(spec).toMatchObject({ name: "prod", extraSANs: ["b.example"], cni: "flannel" });
  expect(spec.timeouts).toMatchObject({ node: "1m", drain: "3m" });
  expect(Object.keys(spec.nodes)).toEqual(["cp-1", "w-1", "w-2"]);
  expect(spec.nodes["w-1"].labels).toEqual({ a: "1", c: "1.10" });
  expect(Object.keys(specOf(over("nodes: { w-1: null }")).nodes)).toEqual(["cp-1"]);
});

it("counts each path from the file that names it, through several files", () => {
  const files = {
    "cluster.yaml": "extends: shared/site.yaml\npatches: { worker: [p.yaml] }",
    "shared/site.yaml": `extends: deep/base.yaml\nvars: v.yaml
releases: [{ chart: ./chart, namespace: a, values: v.yaml }]
airgap: { bundle: site.tar, registry: "http://192.0.2.5:5000", timeServers: [], binaries: [talosctl, bin/x] }`,
    "shared/deep/base.yaml": `${SAMPLE}patches: { all: [p.yaml.tpl, ../more, { mode: 0644 }] }`,
    "shared/deep/p.yaml.tpl": "a: ${a}",
    "shared/more/1.yaml": "b: 1",
    "shared/v.yaml": "a: shared",
    "shared/chart/Chart.yaml": "name: chart",
    "p.yaml": "c: 1",
  };
  expect(nodeOf(files).patches.map(({ source, text }) => `${source} ${text}`)).toEqual([
    'shared/deep/p.yaml.tpl a: "shared"',
    "shared/more/1.yaml b: 1",
    "shared/deep/base.yaml { mode: 0644 }",
    "p.yaml c: 1",
  ]);
  expect(specOf(files)).toMatchObject({
    releases: [{ chart: "./shared/chart", values: [{ source: "shared/v.yaml" }] }],
    airgap: { bundle: "shared/site.tar", binaries: ["talosctl", "shared/bin/x"] },
  });
});

it("merges variables like any other map", () => {
  const base = `${SAMPLE}vars:\n  net: { mtu: 1500, dns: a }\n  gone: 1\n`;
  const files = (patch: string) =>
    over("vars: { net: { mtu: 9000 }, gone: null }", base, { "patches/all/a.yaml.tpl": patch });
  expect(documentsIn(nodeOf(files("a: ${net}")).patches[0].text)).toEqual([{ a: { mtu: 9000, dns: "a" } }]);
  expect(problemsOf(files("a: ${gone}"))).toEqual([expect.stringContaining("gone is not set")]);
});

it.each<[string, Record<string, string>, RegExp]>([
  [
    "a bad value in the base",
    over("name: a", sampleWith(["192.0.2.21", "1.2.3.4/24"])),
    /^base.yaml:13 nodes.*address/,
  ],
  ["a bad value over a good one", over("\nnodes:\n  w-1: { address: a b }"), /^cluster.yaml:4 nodes.*address/],
  ["an unknown key in the base", over("", `${SAMPLE}cnii: none`), /^base.yaml:14 Unknown key cnii. Did you mean cni/],
  ["a phrase in the base", over("", `${SAMPLE}confirm: [remove w-1]`), /^base.yaml:14 confirm stands in a base/],
  ["broken YAML in the base", over("", "a: b\n\tc: d"), /^base.yaml:\d This is not valid YAML/],
  [
    "a missing patch of the base",
    over("", `${SAMPLE}patches: { all: [a.yaml] }`),
    /^base.yaml:14 a.yaml does not exist/,
  ],
  [
    "a key that a replacing list lacks",
    over("\nprobes: [{}]", `${SAMPLE}probes: [{ url: "http://a.example" }]`),
    /^cluster.yaml:3 /,
  ],
  [
    "a missing base",
    { "cluster.yaml": "name: a\nextends: b.yaml" },
    /^cluster.yaml:2 b.yaml does not exist.*from the folder/,
  ],
  ["a list of bases", { "cluster.yaml": "extends: [a.yaml, b.yaml]" }, /^cluster.yaml:1 .*one file/],
  ["a base that is a list", over("", "- a"), /^cluster.yaml:1 base.yaml is not a mapping/],
  ["a file that extends itself", { "cluster.yaml": "extends: ./cluster.yaml" }, /^cluster.yaml:1 .*circle/],
  [
    "a circle",
    over("", "\nextends: a/b.yaml", { "a/b.yaml": "name: a\nextends: ../base.yaml" }),
    /^a\/b.yaml:2 .*circle: cluster.yaml extends base.yaml extends a\/b.yaml extends base.yaml. Remove extends/,
  ],
  [
    "a node whose keys are commented out",
    over("nodes:\n  w-1:\n    # skip: true\n"),
    /^cluster.yaml:3 nodes.w-1 has no value.*Write null/,
  ],
  [
    "too long a chain",
    {
      "cluster.yaml": "extends: 0.yaml",
      ...Object.fromEntries([...Array(20).keys()].map((n) => [`${n}.yaml`, `extends: ${n + 1}.yaml`])),
    },
    /More than 16 files/,
  ],
])("refuses %s at its line", (_name, files, expected) => {
  expect(problemsOf(files)).toEqual([expect.stringMatching(expected)]);
});

it("finds a circle through a link", () => {
  const directory = scratch({ "cluster.yaml": "extends: again/cluster.yaml" });
  symlinkSync(".", join(directory, "again"));
  expect(readSpec({ directory }).problems[0].message).toContain("circle");
});

it("refuses extends in a spec from code, which would pass it over", () => {
  const { findings } = inspectSpec({ ...documentsIn(SAMPLE)[0], extends: "base.yaml" });
  expect(findings).toMatchObject([{ message: "extends works only in a spec's file." }]);
});

it("enrols a node of a pool into the stack's own file, and no worker into a pool of control planes", async () => {
  const base = `${SAMPLE}pools: { gpu: { role: worker, labels: { gpu: a } }, core: { role: controlplane } }\n`;
  const directory = scratch(over("name: prod\n", base));
  const tokens = new TokenFile(directory);
  const { token } = await tokens.create({ scope: "worker", creator: "test", lifetimeMs: 60_000 });
  const add = (pool: string, name = "g-1") => joinNode(tokens, { token, node: { name, address: "192.0.2.31", pool } });

  await expect(add("core")).rejects.toThrow("has the role controlplane");
  await expect(add("gpus")).rejects.toThrow("Its pools are: gpu, core");
  await expect(add("gpu", "w-1")).rejects.toThrow("has a node w-1 already");
  await add("gpu");

  expect(loadSpec({ directory }).nodes["g-1"]).toMatchObject({ pool: "gpu", labels: { gpu: "a" } });
  expect(Object.keys(loadSpec({ directory, file: "base.yaml" }).nodes)).toEqual(["cp-1", "w-1"]);
});
