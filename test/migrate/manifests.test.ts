import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import path from "node:path";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { planCode } from "../../src/migrate/code-plan";
import { providerVersionInCode } from "../../src/migrate/manifests/provider-version";
import { removeJson, setJson } from "../../src/project/json-edit";
import { applyPlan } from "../../src/project/plan";
import { findCodeScope } from "../../src/runtime/features/remnants/code-scope";
import { CHECKOUT } from "../support/checkout";
import { folderOf, json, manifest, PROGRAM, PULUMI_YAML, SIMPLE } from "./projects";

/** The new text of each file by its path from the top, without the runtime's files. Null is a removal. */
async function planFor(files: Record<string, string | Buffer>, project = ".") {
  const root = folderOf(files);
  const directory = path.join(root, project);
  const { changes, warnings, defaults } = await planCode(findCodeScope(directory));
  const own = changes.filter((change) => !change.path.includes("sdks/talos-stack"));
  const texts = Object.fromEntries(
    own.map((change) => [
      path.join(project, change.path),
      change.action === "remove" ? null : Buffer.from(change.content).toString("latin1"),
    ]),
  );
  const runtime = changes.find((change) => change.path.endsWith("talos-stack/package.json"))?.path;
  return { root, own, texts, warnings, defaults, runtime, dataOf: (name: string) => JSON.parse(texts[name]!) };
}

const onNode20 = parseInt(process.versions.node) < 22;

describe("package.json", () => {
  it("changes only the entries that it must", async () => {
    const file = (dependencies: string, scripts: string) =>
      `\xEF\xBB\xBF{\r\n\t"files": ["a", "b"],\r\n\t"scripts": {\r\n\t\t"backup": "tar"${scripts}\r\n\t},\r\n\t"devDependencies": {\r\n\t\t${dependencies}\r\n\t}\r\n}`;
    const before = file(
      '"@pulumi/pulumi": "3.100.0",\r\n\t\t"@pulumiverse/talos": "0.7.1",\r\n\t\t"@pulumiverse/time": "0.1.1"',
      "",
    );
    const { texts } = await planFor({ ...SIMPLE, "package.json": Buffer.from(before, "latin1") });
    expect(texts["package.json"]).toBe(
      file(
        '"@pulumi/command": "^1.2.1",\r\n\t\t"@pulumi/pulumi": "3.226.0",\r\n\t\t"@pulumiverse/time": "0.1.1",\r\n\t\t"talos-stack": "file:sdks/talos-stack"',
        ',\r\n\t\t"restore": "talos-stack restore",\r\n\t\t"talos:backup": "talos-stack backup"',
      ),
    );
  });

  it("drops an alias and the package manager's entries for the provider", async () => {
    const { dataOf, texts } = await planFor({
      "index.ts": 'import { machine } from "talos";',
      "package.json": json({
        dependencies: { talos: "npm:@pulumiverse/talos@0.6.1" },
        overrides: { "@pulumiverse/talos": "0.6.1", ms: "2" },
        trustedDependencies: ["@pulumiverse/talos", "@pulumiverse/time"],
        keywords: ["@pulumiverse/talos"],
      }),
    });
    expect(texts["index.ts"]).toBe('import { machine } from "talos-stack";');
    expect(dataOf("package.json")).toMatchObject({
      trustedDependencies: ["@pulumiverse/time"],
      keywords: ["@pulumiverse/talos"],
    });
    expect(dataOf("package.json").overrides).toEqual({ ms: "2" });
    expect(Object.keys(dataOf("package.json").dependencies)).toEqual([
      "@pulumi/command",
      "@pulumi/pulumi",
      "talos-stack",
    ]);
  });

  it("keeps Yarn from picking an SDK that this Node cannot run", async () => {
    const { dataOf } = await planFor({ ...SIMPLE, "yarn.lock": "" });
    expect(dataOf("package.json").resolutions).toEqual(onNode20 ? { "@pulumi/pulumi": "~3.248.0" } : undefined);
  });

  it("keeps the bytes of source that is not UTF-8", async () => {
    const { texts } = await planFor({
      ...SIMPLE,
      "index.ts": Buffer.from(`// caf\xE9\n${PROGRAM}`, "latin1"),
      "wide.ts": Buffer.from(`\uFEFF${PROGRAM}`, "utf16le"),
    });
    const converted = PROGRAM.replace("@pulumiverse/talos", "talos-stack");
    expect(texts["index.ts"]).toBe(`// caf\xE9\n${converted}`);
    expect(Buffer.from(texts["wide.ts"]!, "latin1").toString("utf16le")).toBe(`\uFEFF${converted}`);
  });

  it("edits any JSON as the same edit of its data would", () => {
    const key = fc.constantFrom("a", "b", "é😀", 'q"', "z");
    const data = fc.dictionary(key, fc.dictionary(key, fc.oneof(fc.integer(), fc.string(), fc.array(fc.boolean()))));
    fc.assert(
      fc.property(data, key, key, fc.constantFrom("", "\t", "    "), (before, outer, inner, indent) => {
        const text = JSON.stringify(before, null, indent);
        expect(JSON.parse(setJson(text, [outer, inner], [1]))).toEqual({
          ...before,
          [outer]: { ...before[outer], [inner]: [1] },
        });
        const after = JSON.parse(text);
        delete after[outer]?.[inner];
        expect(JSON.parse(removeJson(text, [outer, inner]))).toEqual(after);
      }),
      { seed: 1, numRuns: 200 },
    );
  });
});

describe("where the packages are", () => {
  it("converts all that a manifest above the project serves, and leaves a separate project", async () => {
    const { texts, dataOf, warnings } = await planFor(
      {
        "package.json": manifest(),
        "shared/talos.ts": PROGRAM,
        "my infra/Pulumi.yaml": PULUMI_YAML,
        "apps/Pulumi.yaml": PULUMI_YAML,
        "other/package.json": manifest("0.4.1"),
        "other/index.ts": PROGRAM,
        "node_modules/x/index.js": PROGRAM,
      },
      "my infra",
    );
    expect(Object.keys(texts).sort()).toEqual(["package.json", "shared/talos.ts"]);
    expect(dataOf("package.json").dependencies["talos-stack"]).toBe("file:my infra/sdks/talos-stack");
    expect(dataOf("package.json").scripts.backup).toBe("talos-stack backup --project 'my infra'");
    expect(warnings).toEqual([
      expect.stringMatching(/share the converted.*\.\.\/apps/),
      expect.stringMatching(/stay on the old.*\.\.\/other/),
    ]);
  });

  const members = {
    "lib/package.json": json({
      name: "lab-lib",
      dependencies: { "@pulumi/pulumi": "catalog:", "@pulumiverse/talos": "catalog:" },
    }),
    "lib/index.ts": PROGRAM,
    "stacks/a/package.json": json({ name: "a", dependencies: { "lab-lib": "workspace:*" } }),
    "stacks/a/Pulumi.yaml": PULUMI_YAML,
  };
  const sibling = { "stacks/b/package.json": manifest(), "stacks/b/index.ts": PROGRAM };

  it("converts the workspace members that the project needs, with one runtime", async () => {
    const root = { "package.json": json({ workspaces: ["lib", "stacks/*"] }) };
    const { texts, dataOf } = await planFor({ ...root, ...members, ...sibling }, "stacks/a");
    expect(Object.keys(texts).sort()).toEqual(["lib/index.ts", "lib/package.json", "stacks/a/package.json"]);
    expect(dataOf("lib/package.json").dependencies["talos-stack"]).toBe("file:../stacks/a/sdks/talos-stack");
    expect(dataOf("stacks/a/package.json").dependencies["talos-stack"]).toBe("file:sdks/talos-stack");
    expect(Object.keys((await planFor({ ...root, ...members, ...sibling })).texts)).toContain("stacks/b/index.ts");
  });

  it("edits pnpm's catalog and build decisions", async () => {
    const file = (rest: string) =>
      `packages: [lib, "stacks/*"] # members\ncatalog:\n  '@pulumi/pulumi': ${rest}  protobufjs: true\n`;
    const before = file(
      "^3.100.0\n  '@pulumiverse/talos': 0.7.1\nonlyBuiltDependencies: [a, '@pulumiverse/talos']\nallowBuilds:\n",
    );
    const { texts } = await planFor({ "pnpm-workspace.yaml": before, ...members }, "stacks/a");
    expect(texts["pnpm-workspace.yaml"]).toBe(
      file(
        `${onNode20 ? "~3.248.0" : "^3.226.0"}\nonlyBuiltDependencies: [a]\nallowBuilds:\n  '@pulumi/command': false\n`,
      ),
    );
  });

  it("takes the bridge out of Pulumi.yaml, and removes its generated SDK", async () => {
    const flux = "  flux:\n    source: terraform-provider\n    parameters: [fluxcd/flux]\n";
    const talos = "  talos:\n    source: terraform-provider\n    parameters:\n      - siderolabs/talos\n";
    const plugins = "plugins:\n  providers:\n    - name: talos\n      path: ./bin\n";
    const { texts, defaults } = await planFor({
      "Pulumi.yaml": `${PULUMI_YAML}${plugins}# providers\npackages:\n${talos}${flux}`,
      "package.json": json({ dependencies: { "@pulumi/talos": "file:sdks/talos" } }),
      "sdks/talos/package.json": json({ name: "@pulumi/talos", version: "0.9.0" }),
      "sdks/talos/index.ts": '// import * as talos from "@pulumi/talos";',
    });
    expect(texts["Pulumi.yaml"]).toBe(`${PULUMI_YAML}# providers\npackages:\n${flux}`);
    expect(texts).toMatchObject({ "sdks/talos/package.json": null, "sdks/talos/index.ts": null });
    expect(defaults).toMatchObject({ provider: "0.6.1", contract: "v1.11" });
  });
});

describe("a manifest that projen writes", () => {
  it("keeps the change through projen's next run", async () => {
    const rc = `const { javascript } = require(${JSON.stringify(path.join(CHECKOUT, "node_modules/projen"))});
const project = new javascript.NodeProject({
  name: "lab", defaultReleaseBranch: "main", github: false, jest: false, licensed: false, packageManager: "npm",
  deps: ["@pulumi/pulumi@^3.100.0", "@pulumiverse/talos@0.7.1"],
});
project.synth();
`;
    const root = folderOf({ ".projenrc.js": rc, "index.ts": PROGRAM });
    const synth = () => {
      execFileSync(process.execPath, [".projenrc.js"], {
        cwd: root,
        env: { ...process.env, PROJEN_DISABLE_POST: "true" },
      });
      return read();
    };
    const read = () =>
      ["package.json", ".projen/deps.json"].map((name) => JSON.parse(readFileSync(path.join(root, name), "utf8")));
    synth();
    const { changes } = await planCode(findCodeScope(root));
    applyPlan(
      root,
      changes.filter((change) => !change.path.startsWith("sdks/")),
    );
    const migrated = read();
    expect(migrated[0].dependencies).toEqual({
      "@pulumi/command": "^1.2.1",
      "@pulumi/pulumi": "^3.226.0",
      "talos-stack": "file:sdks/talos-stack",
    });
    expect(migrated[0].scripts.backup).toBe("talos-stack backup");
    expect(synth()).toEqual(migrated);
  });

  const managed = {
    ...SIMPLE,
    "package.json": manifest("0.7.1", { "//": "~~ Generated by projen. To modify, edit it." }),
  };

  it("edits an rc file in JSON", async () => {
    const { dataOf } = await planFor({ ...managed, ".projenrc.json": json({ deps: ["@pulumiverse/talos", "ms"] }) });
    expect(dataOf(".projenrc.json").deps).toEqual([
      "ms",
      "talos-stack@file:sdks/talos-stack",
      "@pulumi/command@^1.2.1",
    ]);
  });

  it("says what to write when the dependency is declared out of sight, and then goes on", async () => {
    const rc = (deps: string) => ({ ...managed, ".projenrc.ts": `new Preset({ deps: [${deps}] }).synth();` });
    await expect(planFor(rc(""))).rejects.toThrow(
      /\.projenrc\.ts:1: projen[^]*declare talos-stack@file:sdks\/talos-stack/,
    );
    expect((await planFor(rc('"talos-stack@file:sdks/talos-stack", "@pulumi/command@^1.2.1"'))).texts).toHaveProperty([
      "index.ts",
    ]);
  });
});

describe("the provider's version", () => {
  const versionOf = (files: Record<string, string>, range = "^0.6.0") =>
    providerVersionInCode(findCodeScope(folderOf({ "package.json": manifest(range), ...files }))).defaults?.provider;

  it.each([
    ["package-lock.json", json({ packages: { "node_modules/@pulumiverse/talos": { version: "0.6.1" } } })],
    ["package-lock.json", json({ dependencies: { "@pulumiverse/talos": { version: "0.6.1" } } })],
    ["pnpm-lock.yaml", "packages:\n  '@pulumiverse/talos@0.4.1':\n  '@pulumiverse/talos@0.6.1(typescript@5.9.3)':\n"],
    ["pnpm-lock.yaml", "packages:\n  /@pulumiverse/talos/0.6.1:\n"],
    ["yarn.lock", '"@pulumiverse/talos@^0.6.0":\r\n  version "0.6.1"\r\n'],
    ["yarn.lock", '"@pulumiverse/talos@npm:^0.6.0":\n  version: 0.6.1\n'],
    ["bun.lock", '"@pulumiverse/talos": "^0.6.0",\n"@pulumiverse/talos": ["@pulumiverse/talos@0.6.1", ""],'],
  ])("comes from %s", (name, text) => {
    expect(versionOf({ [name]: text })).toBe("0.6.1");
  });

  it("comes from an exact dependency, and is never guessed", () => {
    expect(versionOf({}, "=0.5.2")).toBe("0.5.2");
    expect(versionOf({})).toBeUndefined();
    expect(versionOf({}, "latest")).toBeUndefined();
    expect(
      versionOf({ "bun.lock": "@pulumiverse/talos@0.6.0", "pnpm-lock.yaml": "@pulumiverse/talos@0.6.1" }),
    ).toBeUndefined();
  });

  it.each(["0.8.2", "0.9.0", "^1.0.0"])("is left to the stacks when it is the newer %s", (range) => {
    expect(versionOf({}, range)).toBeUndefined();
  });

  it.each(["0.7.2", "^0.0.3", "0.1.0-alpha.9"])("is refused when it is %s", (range) => {
    expect(() => versionOf({}, range)).toThrow(/defaults of @pulumiverse\/talos .* are unknown/);
  });
});
