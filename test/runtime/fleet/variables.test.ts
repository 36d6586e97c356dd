import { describe, expect, it } from "vitest";
import { inspectSpec } from "../../../src/runtime/spec/checks";
import { readSpec } from "../../../src/runtime/spec/load";
import { planNodes } from "../../../src/runtime/spec/node-plan";
import { requireTemplates, requireVariables } from "../../../src/runtime/spec/user-patches";
import { unknownVariables } from "../../../src/runtime/spec/variables";
import { scratch } from "../scratch";
import { check, CP, doc, worker } from "../spec/checked-project";
import { sampleWith } from "../spec/sample";
import { documentsIn, nodeOf, problemsOf, sample, specOf } from "./project";

const TEMPLATE = "patches/all/a.yaml.tpl";
const textOf = (template: string, more = "", files = {}) =>
  nodeOf(sample(more, { [TEMPLATE]: template, ...files })).patches[0].text;
const filled = (...args: Parameters<typeof textOf>) => documentsIn(textOf(...args))[0];

it("knows the node, the cluster and the stack", () => {
  const all = "a: [${node.name}, ${node.address}/24, ${node.role}, ${node.pool}, ${cluster.name}-${ stack }]";
  expect(filled(all, "    pool: p\npools: { p: {} }").a).toEqual(["w-1", "192.0.2.21/24", "worker", "p", "lab-dev"]);
});

it("takes the nearest value, and the last of a list", () => {
  const vars = `    pool: p\n    vars: { a: node, net: { ip: node } }
pools: { p: { vars: { a: pool, b: pool } } }
vars: [v.yaml, { a: all, b: all, c: last }]`;
  const files = { "v.yaml": "c: first\nd: file\nnet: { ip: all, dns: all }" };
  expect(filled("x: ${a} ${b} ${c} ${d} ${net.ip} ${net.dns}", vars, files).x).toBe("node pool last file node all");
});

it("gives a variable that stands alone its type, as it was typed", () => {
  const vars = 'vars: { n: 1.10, mode: 0644, on: true, text: "7", list: [1, { a: b }] }';
  expect(textOf('a: [${n}, "${mode}", ${on}, ${text}, ${list}, v${n}]', vars)).toBe(
    'a: [1.10, 0644, true, "7", [1, {"a": "b"}], "v1.10"]',
  );
});

it("leaves escapes, comments, line numbers and other patches alone", () => {
  const template = "# ${nothing}\na: |\n  echo $${HOME} $$ ${x}\n  done\nb: [$${y}, one\n  ${x}]\n${x}.key: 0644\n";
  const text = textOf(template, "vars: { x: X }");
  expect(documentsIn(text)).toEqual([{ a: "echo ${HOME} $$ X\ndone\n", b: ["${y}", "one X"], "X.key": 644 }]);
  expect(text.split("\n")).toMatchObject({ 0: "# ${nothing}", 6: '"X.key": 0644' });
  expect(nodeOf(sample("vars: { x: X }", { "patches/all/a.yaml": "a: ${x}" })).patches[0].text).toBe("a: ${x}");
});

it("keeps any value one value, wherever it stands", () => {
  const bits = [
    "'",
    '"',
    "\n",
    "${x}",
    "$${",
    ": ",
    " #",
    "\\",
    "]",
    "}",
    ",",
    "---",
    "&a",
    "*a",
    "é",
    "\uE0000\uE000",
    "$&",
  ];
  let seed = 14;
  const next = () => bits[(seed = (seed * 48271) % 2147483647) % bits.length];
  const values = Array.from({ length: 60 }, () => Array.from({ length: 6 }, next).join(""));
  const vars = JSON.stringify(Object.fromEntries(values.map((value, n) => [`v${n}`, value])));
  const uses = "- a: X\n  b: 'pre X'\n  c: { d: [X, \"X!\"] }\n  e: >-\n    X\n";
  const template = values.map((_, n) => uses.replaceAll("X", () => `\${v${n}}`)).join("");
  expect(filled(template, "vars: v.json", { "v.json": vars })).toEqual(
    values.map((value) => ({ a: value, b: `pre ${value}`, c: { d: [value, `${value}!`] }, e: value })),
  );
});

it.each<[string, string, string, RegExp]>([
  [
    "an unknown name",
    "a: b\nc: |\n  x\n  ${gatway}",
    "vars: { gateway: a }",
    /tpl:4 cp-1, w-1: .*gatway is not set. Did you mean gateway\?/,
  ],
  ["a name that one node lacks", "a: ${x}", "    vars: { x: 1 }", /tpl:1 cp-1: The variable x is not set/],
  ["an empty variable", "a: ${x}", "vars: { x: }", /x is not set/],
  ["a name of every object", "a: ${constructor}", "vars: { x: 1 }", /constructor is not set/],
  ["a shell's default", "a: [${X:-b}]", "", /tpl:1 .*starts no variable.*\$\$\{/],
  ["an open brace", "\na: ${x", "vars: { x: 1 }", /tpl:2 .*starts no variable/],
  ["a list in a text", "a: b${x}", "vars: { x: [1] }", /tpl:1 .*list or a mapping/],
  ["a taken name", "a: ${x}", "vars:\n  x: 1\n  node: 2", /^cluster.yaml:16 "node" cannot be a variable's name/],
  ["a missing file", "a: ${x}", "vars: v.yaml", /^cluster.yaml:14 v.yaml does not exist/],
  ["variables that are no mapping", "a: ${x}", "vars: [[1]]", /^cluster.yaml:14 .*not a mapping/],
  ["a stray alias", "a: b", 'vars: "x: *secret"', /^cluster.yaml:14 An alias/],
  ["broken YAML", "a: ${x}\n b: c: d", "vars: { x: 1 }", /tpl:1 This is not valid YAML/],
  ["endless text", `a: ${"${x}".repeat(999)}`, `vars: { x: ${"x".repeat(9999)} }`, /limit of 8 MiB/],
])("refuses %s", (_name, template, vars, expected) => {
  expect(problemsOf(sample(vars, { [TEMPLATE]: template }))).toEqual([expect.stringMatching(expected)]);
});

describe("a value that only the program has", () => {
  const files = sample("vars: { token: from-code }", { [TEMPLATE]: "\na: ${token}" });
  const withVars = (entry: unknown) => {
    const { unresolved } = readSpec({ directory: scratch(files) });
    return inspectSpec({ ...unresolved, vars: [...(unresolved.vars as object[]), entry] }).spec;
  };

  it("leaves its template out with a warning, and stops a program that does not set it", () => {
    const warnings: string[] = [];
    expect(planNodes(requireTemplates(specOf(files), warnings))[0].patches).toEqual([]);
    expect(warnings).toEqual([expect.stringMatching(/a.yaml.tpl was left out/)]);
    expect(() => requireVariables(specOf(files))).toThrow(/tpl:2: The variable token is from-code/);
  });

  it("makes the patch one from code, and waits for an Output", () => {
    expect(planNodes(requireVariables(withVars({ token: 7 })))[0].patches).toMatchObject([
      { text: "\na: 7", code: true },
    ]);
    expect(planNodes(requireVariables(withVars(unknownVariables("vars/1"))))[0].patches).toEqual([]);
  });

  it("is also an address from code", () => {
    const spec = specOf({ "cluster.yaml": sampleWith(["192.0.2.21", "from-code"]), [TEMPLATE]: "a: ${node.address}" });
    expect(planNodes(spec).map(({ patches }) => patches.length)).toEqual([1, 0]);
  });
});

describe("talosctl", () => {
  it("takes awkward values as they are, and its errors name the template's line", async () => {
    const value = 'a "b"\n${c}: \u2028 {{ .D }}';
    const top = `vars: { v: ${JSON.stringify(value).replace("\u2028", "\\L")}, n: 1.10 }`;
    const good = "machine:\n  nodeLabels: { n: ${n} }\n  env:\n    A: |\n      ${v}\n    B: $${KEPT}\n";
    const { problems, warnings, rendered } = await check({ top, files: { [TEMPLATE]: good } });
    expect([...problems, ...warnings]).toEqual([]);
    const { config } = rendered.get("cp-1");
    expect(config.valueAt("machine.env.B")).toBe("${KEPT}");
    expect(config.nodeLabels.n).toBe("1.10");
    expect(config.valueAt("machine.env.A").replace(/\s+/g, " ")).toBe('a "b" ${c}: {{ .D }} ');

    const bad = await check({ top, files: { [TEMPLATE]: `${good}  nonsense: 1\n` } });
    expect(bad.problems).toEqual([expect.stringMatching(/a.yaml.tpl:7 .*nonsense/s)]);
  });

  it("renders once for nodes that differ in names and addresses, and still judges each", async () => {
    const link = doc("LinkConfig", "name: eth0\naddresses: [{ address: ${ip}/24 }]");
    const template = `${link}---\n${doc("HostnameConfig", "hostname: ${node.name}.example")}`;
    const nodes = [
      CP,
      ...["192.0.2.21", "192.0.2.22", "192.0.2.99", "192.0.2.999"].map((ip, n) => worker(n + 1, `vars: { ip: ${ip} }`)),
    ];
    const { problems, warnings, rendered } = await check({ nodes, files: { "patches/worker/a.yaml.tpl": template } });
    expect(rendered.get("w-1").config).toBe(rendered.get("w-3").config);
    expect(problems).toEqual([expect.stringContaining("192.0.2.999")]);
    expect(warnings.filter((warning) => warning.includes("static address"))).toEqual([
      expect.stringMatching(/tpl:4: w-3: .*192.0.2.99\/24, but its address in the spec is 192.0.2.23/),
    ]);
  });
});
