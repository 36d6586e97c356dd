import { mkdirSync, symlinkSync } from "node:fs";
import path from "node:path";
import { afterEach, describe, expect, it, vi } from "vitest";
import YAML from "yaml";
import { readOwnPatches } from "../../src/adopt/keep/read";
import { scratch as folderOf } from "../runtime/scratch";

afterEach(() => void vi.unstubAllEnvs());

const SYSCTL = "machine:\n  sysctls:\n    a.b: c\n";
const WORKER = { name: "w-1", role: "worker", address: "10.0.0.21" } as const;
const talconfig = (more = {}) => YAML.stringify({ clusterName: "lab", nodes: [{ hostname: "w-1" }], ...more });
const topf = (more = {}) => YAML.stringify({ clusterName: "lab", clusterEndpoint: "x", ...more });

it("says what is wrong with the argument of --keep", async () => {
  const folder = folderOf({ "broken.yaml": "a: [\n", "patch.yaml": SYSCTL, "cut.yaml": "clusterName: lab\n" });
  mkdirSync(path.join(folder, "empty"));
  const mistakes = {
    "nothing.yaml": /does not exist/,
    "broken.yaml": /broken\.yaml:\d: This is not valid YAML/,
    "patch.yaml": /neither a whole talconfig\.yaml nor a topf\.yaml/,
    "cut.yaml": /neither a whole/,
    empty: /holds no Talos patch/,
  };
  for (const [name, message] of Object.entries(mistakes))
    await expect(readOwnPatches(path.join(folder, name))).rejects.toThrow(message);
});

describe("talhelper's files", () => {
  it("reads talenv.yaml as a dotenv file", async () => {
    const lines = [
      "---",
      "A: x: y # why",
      "export B=*z#1",
      'C: "${A}\\n\\$A" # why',
      "D: '$A'",
      "E: [1, 2]",
      "A=again",
    ];
    const own = await readOwnPatches(folderOf({ "talconfig.yaml": talconfig(), "talenv.yaml": lines.join("\n") }));
    const values = Object.fromEntries(own.variablesOf().map(({ name, value }) => [name, value]));
    expect(values).toEqual({ A: "again", B: "*z#1", C: "x: y\n$A", D: "$A", E: "[1, 2]" });
  });

  it("substitutes in a script's comments, and not in those of the YAML", async () => {
    vi.stubEnv("WHO", "me");
    const script = (line: string) => `# $schema\nmachine:\n  files: # $$\n    - content: |\n        ${line}\n`;
    const files = { "talconfig.yaml": talconfig({ patches: ["@a.yaml"] }), "a.yaml": script("# $WHO has $$HOME") };
    expect((await readOwnPatches(folderOf(files))).all[0].text).toBe(script("# ${WHO} has $HOME"));
  });

  it.each([
    [{ patches: ["@missing.yaml"] }, /missing\.yaml does not exist/],
    [{ patches: ["@sealed.yaml"] }, /sops/],
    [{ patches: ["@unset.yaml"] }, /uses NOWHERE_SET, which neither/],
    [{ endpoint: "${NOWHERE_SET}" }, /uses NOWHERE_SET, which neither/],
    [{ worker: { patches: [{ machine: {} }] } }, /worker\.patches is not a list of texts/],
  ])("refuses %j, whose values it could not recognise", async (keys, message) => {
    vi.stubEnv("TALOS_STACK_SOPS", "/nowhere/sops");
    const folder = folderOf({
      "talconfig.yaml": talconfig(keys),
      "sealed.yaml": "machine: ENC[x]\nsops:\n  mac: ENC[x]\n",
      "unset.yaml": SYSCTL.replace(": c", ": $NOWHERE_SET"),
    });
    await expect(readOwnPatches(folder)).rejects.toThrow(message);
  });
});

describe("topf's files", () => {
  it("lists the files that topf applies, in its order and through links", async () => {
    const names = [
      "all/a/1.yaml",
      "all/a-b.yaml",
      "all/c.yaml.off",
      "all/d.json",
      "shared/1.yml",
      "node/10.0.0.21/1.yaml",
    ];
    const files = Object.fromEntries(names.map((name) => [name, SYSCTL]));
    const folder = folderOf({ ...files, "topf.yaml": topf({ nodes: [{ host: "10.0.0.21" }] }) });
    symlinkSync("shared", path.join(folder, "worker"));
    symlinkSync("..", path.join(folder, "all/a/circle"));
    expect((await readOwnPatches(folder)).listFor(WORKER).map(({ patch }) => patch.label)).toEqual([
      ...names.slice(0, 3),
      "worker/1.yml",
      "node/10.0.0.21/1.yaml",
    ]);
  });

  it("keeps the cluster's data apart from a node's, and a host's domain", async () => {
    const nodes = [{ host: "w-1.lab.example", data: { zone: "own" } }];
    const own = await readOwnPatches(
      folderOf({
        "topf.yaml": topf({ data: { zone: "shared", cluster: { name: "other" } }, nodes }),
        "all/1.yaml.tpl": "{{ .Data.zone }} {{ .Node.Data.zone }} {{ .Data.cluster.name }} {{ .Node.Host }}",
      }),
    );
    expect(own.all[0].text).toBe("${zone} ${node_zone} ${cluster_cluster.name} ${node_host}");
    expect(own.variablesOf(WORKER)).toMatchObject([
      { name: "node_zone", value: "own" },
      { name: "node_host", value: "w-1.lab.example" },
    ]);
  });
});

it("takes a folder's variables from the environment, and leaves a script's alone", async () => {
  vi.stubEnv("NTP", "time.lab");
  const own = await readOwnPatches(
    folderOf({
      "flow.yaml": "machine:\n  time:\n    servers: [${NTP}]\n",
      "jinja.yaml.j2": "machine:\n  nodeLabels:\n    a: op://vault/item/a\n",
      "script.yaml": "machine:\n  files:\n    - content: echo ${HOME}\n",
    }),
  );
  expect(own.all.map(({ path: to, obstacle }) => obstacle ?? to)).toEqual([
    "patches/flow.yaml.tpl",
    "it has a reference to a vault",
    "patches/script.yaml",
  ]);
  expect(own.secretPlaces).toEqual([["machine", "nodeLabels", "a"]]);
});
