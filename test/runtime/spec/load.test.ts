import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { installerImageOf } from "../../../src/runtime/spec/installer";
import { checkSpecText, loadSpec, readSpec } from "../../../src/runtime/spec/load";
import { endpointOf, planNodes } from "../../../src/runtime/spec/node-plan";
import { ProblemsError } from "../../../src/runtime/support/errors";
import { schematicIdOf } from "../../../src/runtime/talos/image-names";
import { scratch } from "../scratch";
import { SAMPLE, sampleWith } from "./sample";

const read = (spec, more = {}) => readSpec({ directory: scratch({ "cluster.yaml": spec, ...more }) });
const described = ({ problems }) => problems.map((p) => `${p.file}:${p.line} ${p.message} ${p.fix}`);
const top = (line): [string, string] => ["nodes:", `${line}\nnodes:`];
const worker = (line): [string, string] => ["    address: 192.0.2.21", `    address: 192.0.2.21\n    ${line}`];

describe("a mistake in the spec is reported with its line and its fix", () => {
  it.each<[string, [string, string], RegExp]>([
    ["an unknown key", top("podSubnet: [10.1.0.0/16]"), /:7 Unknown key podSubnet\. Did you mean podSubnets\?/],
    ["a key in another case", worker("InstallDisk: /dev/vda"), /:14 Unknown key .*Did you mean installDisk\?/],
    [
      "a duplicate name",
      ["  w-1:", "  w-1: { role: worker, address: 192.0.2.22 }\n  w-1:"],
      /:12 Duplicate name w-1, also on line 11/,
    ],
    ["a duplicate address", ["192.0.2.21", "192.0.2.11"], /:13 Nodes cp-1 and w-1 share the address/],
    ["a duplicate hostname", worker("hostname: cp-1"), /:14 .*share the hostname/],
    ["no control plane", ["controlplane", "worker"], /:7 There is no control plane/],
    ["a VIP that is a node's address", ["192.0.2.10", "192.0.2.21"], /:3 The VIP .* node w-1/],
    ["a node reached through the VIP", worker("endpoint: 192.0.2.10"), /:14 .*gone whenever etcd is down/],
    ["overlapping subnets", top("serviceSubnets: [10.244.128.0/20]"), /:7 serviceSubnets .* overlaps podSubnets/],
    ["a subnet that holds a node", top("podSubnets: [192.0.2.0/24]"), /:7 .*holds the address of node cp-1/],
    [
      "Kubernetes out of range",
      ["v1.33.2", "v1.36.0"],
      /:5 .*does not run Kubernetes v1.36.0\. Use Kubernetes 1.30 to 1.35/,
    ],
    ["a contract newer than Talos", ["contract: v1.12", "contract: v1.13"], /:6 .*cannot read configs/],
    ["a contract that no check knows", ["contract: v1.12", "contract: v1.15"], /:6 .*Use contract v1.14/],
    ["a name that JavaScript reserves", ["  w-1:", "  __proto__:"], /:11 __proto__ cannot be a name/],
    ["a contract that is too old", ["contract: v1.12", "contract: 1.6"], /:6 .*too old/],
    ["a version without a patch", ["v1.12.6", "1.12"], /:4 talosVersion cannot be "v1.12"\. Use a full version/],
    ["a missing key", ["contract: v1.12\n", ""], /contract is missing\. Add it\. The machine configs' layout/],
    ["no endpoint", ["vip: { address: 192.0.2.10, link: eth0 }\n", ""], /neither an endpoint nor a vip/],
    ["an endpoint without a port", top("endpoint: https://lab.example"), /:7 .*Use https:\/\/HOST:PORT/],
    ["a mistyped address", ["192.0.2.21", "192.0.2.321"], /:13 .*Use an IPv4 or IPv6 address/],
    ["an address with a prefix", ["192.0.2.21", "192.0.2.21/24"], /:13 .*prefix length/],
    ["an unknown role", ["role: worker", "role: agent"], /:12 .*Use controlplane or worker/],
    ["a name that is no hostname", ["w-1:", "Worker One:"], /:11 .*not a valid name/],
    ["a taint without an effect", worker("taints: { gpu: yes }"), /:14 .*NoSchedule/],
    ["a disk that would break out of its selector", worker(`installDisk: '/dev/x" || true'`), /:14 .*device path/],
    ["an installer of another version", top("installerImage: r.example/installer:v1.11.0"), /:7 .*tagged v1.11.0/],
    ["a tab", ["  w-1:", "\tw-1:"], /:11 This is not valid YAML/],
    ["a newer format", ["version: 1", "version: 2"], /:1 The spec has format 2/],
    ["a missing patch file", worker("patches: [gone.yaml]"), /:14 gone.yaml does not exist/],
  ])("%s", (_name, edit, expected) => {
    const result = read(sampleWith(edit));
    expect(described(result)).toEqual([expect.stringMatching(expected)]);
    expect(result.spec).toBeUndefined();
  });

  it("all at once, across the spec and the patches", () => {
    const spec = sampleWith(
      top("cnii: none"),
      ["v1.33.2", "v1.20.0"],
      ["192.0.2.21", "192.0.2.11"],
      ["role: worker", "role: x"],
    );
    const files = { "patches/all/a.yaml": "a: b\n c: d\n", "patches/workers/b.yaml": "", "patches/node/w1/c.yaml": "" };
    const places = read(spec, files).problems.map(({ file, line }) => `${file}:${line ?? ""}`);
    expect(places).toEqual([
      ...["cluster.yaml:5", "cluster.yaml:7", "cluster.yaml:13", "cluster.yaml:14"],
      ...["patches/all/a.yaml:1", "patches/node/w1:", "patches/workers:"],
    ]);
  });

  it("refuses a file past the limit, and one that expands without bound", () => {
    expect(() => read(`${SAMPLE}#${"x".repeat(5 << 20)}`)).toThrow(/larger than the limit of 4 MiB/);
    const levels = Array.from({ length: 12 }, (_, i) => `a${i + 1}: &a${i + 1} [${`*a${i},`.repeat(9)}]`);
    expect(described(read(`a0: &a0 x\n${levels.join("\n")}`))).toEqual([expect.stringMatching(/anchors and aliases/)]);
  });

  it("never fails in any other way", () => {
    const scraps = fc.constantFrom(
      "",
      ":",
      "[",
      "{}",
      "~",
      "- a",
      "*x",
      "&x",
      "\n",
      "  ",
      "'",
      "nodes: 1",
      "__proto__: {}",
      "patches: [[]]",
    );
    fc.assert(
      fc.property(fc.nat(SAMPLE.length), fc.nat(12), scraps, (at, cut, scrap) => {
        try {
          expect(checkSpecText(SAMPLE.slice(0, at) + scrap + SAMPLE.slice(at + cut), "cluster.yaml").version).toBe(1);
        } catch (error) {
          expect(error).toBeInstanceOf(ProblemsError);
        }
      }),
      { seed: 1, numRuns: 300 },
    );
  });
});

describe("a spec reads the same", () => {
  it.each([
    ["with a BOM and CRLF", `\uFEFF${SAMPLE.replaceAll("\n", "\r\n")}`],
    [
      "with or without v",
      sampleWith(["v1.12.6", "1.12.6"], ["v1.33.2", "V1.33.2"], ["contract: v1.12", "contract: 1.12"]),
    ],
    [
      "with other case and stray spaces",
      sampleWith(["controlplane", "Control-Plane  "], ["192.0.2.21", '" 192.0.2.21 "']),
    ],
    ["with keys whose entries are commented out", sampleWith(top("extraSANs:\n  # - a.example"), worker("labels:"))],
    ["with anchors", sampleWith(["    role: worker", "    <<: { role: worker }"])],
  ])("%s", (_name, text) => expect(read(text).spec).toEqual(checkSpecText(SAMPLE, "sample")));
});

it("names the cause for a spec in UTF-16", () => {
  expect(() => read(Buffer.from(`\uFEFF${SAMPLE}`, "utf16le"))).toThrow("is not UTF-8 text. Save it as UTF-8.");
});

describe("values", () => {
  it("keep what was typed where YAML would see a number or a boolean", () => {
    const edits = [["contract: v1.12", "contract: 1.10"], worker("labels: { rack: 010, ssd: true }\n    machine: 1e3")];
    const spec = checkSpecText(sampleWith(...(edits as [string, string][])), "f");
    expect(spec).toMatchObject({
      contract: "v1.10",
      nodes: { "w-1": { labels: { rack: "010", ssd: "true" }, machine: "1e3" } },
    });
  });

  it("have one spelling for an IPv6 address", () => {
    const twice = sampleWith(["192.0.2.11", "2001:db8::1"], ["192.0.2.21", '"[2001:DB8:0::0001]"']);
    expect(described(read(twice))).toEqual([expect.stringMatching(/share the address 2001:db8::1/)]);
    expect(endpointOf(checkSpecText(sampleWith(["192.0.2.10", '"2001:db8::a"']), "f"))).toBe(
      "https://[2001:db8::a]:6443",
    );
  });

  it("give the Image Factory's own id for a schematic, whatever the order of extensions", () => {
    const idOf = (line) => schematicIdOf(installerImageOf(checkSpecText(sampleWith(top(line)), "f")));
    expect(idOf("")).toBe("376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba");
    expect(idOf("image: { extensions: [siderolabs/iscsi-tools] }")).toBe(
      "c9078f9419961640c712a8bf2bb9174933dfcf1da383fd8ea2b7dc21493f8bac",
    );
    expect(idOf("image: { extensions: [a/b, a/c] }")).toBe(idOf("image: { extensions: [a/c, a/b] }"));
  });

  it("tell a node's own endpoint from a control plane that forwards", () => {
    const routeOf = (endpoint) => planNodes(checkSpecText(sampleWith(worker(`endpoint: ${endpoint}`)), "f"))[1].route;
    expect(routeOf("192.0.2.11:50000").proxied).toBe(true);
    expect(routeOf("192.0.2.11:50021").proxied).toBeUndefined();
    expect(routeOf("w.example").proxied).toBeUndefined();
  });
});

describe("patches", () => {
  it("apply by folder, then by file name, and the spec's own come last", () => {
    const patch = "machine: { sysctls: { a: b } }";
    const names = ["node/w-1/a.yaml", "worker/a.YML", "all/b.yaml", "all/10.yaml", "controlplane/a.yaml"];
    const files = Object.fromEntries(names.map((name) => [`patches/${name}`, patch]));
    const ignored = {
      "patches/all/README.md": "x",
      "patches/all/.keep": "",
      "patches/all/empty.yaml": "# later\n---\n",
    };
    const inline = "patches:\n      - extra.yaml\n      - machine:\n          files: [{ permissions: 0644 }]";
    const { spec } = read(sampleWith(worker(inline)), { ...files, ...ignored, "extra.yaml": patch });
    const { patches } = planNodes(spec)[1];
    expect(patches.map(({ source }) => source)).toEqual([
      ...["patches/all/10.yaml", "patches/all/b.yaml", "patches/worker/a.YML", "patches/node/w-1/a.yaml"],
      ...["extra.yaml", "cluster.yaml"],
    ]);
    expect(patches.at(-1)).toMatchObject({ line: 16, text: "machine:\n  files: [{ permissions: 0644 }]\n" });
  });

  it("are never silently left out", () => {
    const result = read(SAMPLE, { "patches/all/a.yaml.txt": "a: b", "patches/b.yaml": "a: b" });
    expect(result.problems.map(({ file }) => file)).toEqual(["patches/all/a.yaml.txt", "patches/b.yaml"]);
  });

  it("do not show their values in a syntax error", () => {
    const result = read(SAMPLE, { "patches/all/a.yaml": 'password: "hunter2\\q"\nb: |hunter2\n' });
    expect(described(result)).toEqual([expect.not.stringContaining("hunter2")]);
  });
});

it("a stack's own spec replaces cluster.yaml, and its nodes may have patch folders", () => {
  const files = {
    "cluster.yaml": SAMPLE,
    "cluster.big.yaml": sampleWith(["w-1", "w-9"]),
    "patches/node/w-9/a.yaml": "a: b",
  };
  const directory = scratch(files);
  expect(Object.keys(loadSpec({ directory, stack: "org/lab/big" }).nodes)).toEqual(["cp-1", "w-9"]);
  expect(Object.keys(loadSpec({ directory, stack: "other" }).nodes)).toEqual(["cp-1", "w-1"]);
});
