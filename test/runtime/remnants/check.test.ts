import path from "node:path";
import { describe, expect, it } from "vitest";
import { checkProject } from "../../../src/runtime/features/remnants/check-project";
import { describeRemnant } from "../../../src/runtime/features/remnants/remnant";
import { folderOf, json, PULUMI_YAML, SIMPLE } from "../../migrate/projects";
import { GENERATOR, run } from "../../support";

const CLEAN = { "Pulumi.yaml": PULUMI_YAML, "package.json": json({ dependencies: { "@pulumiverse/time": "1" } }) };
const check = (files: Record<string, string>) => checkProject(folderOf(files), { codeOnly: true });
const entry = (type: string, name: string, more = {}) => ({
  urn: `urn:pulumi:prod::lab::${type}::${name}`,
  type: type.split("$").at(-1),
  custom: true,
  ...more,
});
const stateOf = (...resources: object[]) => json({ version: 3, deployment: { resources } });

function checkState(text: string | Buffer) {
  const folder = folderOf({ ...CLEAN, "state.json": text });
  return checkProject(folder, { state: path.join(folder, "state.json") });
}

describe("check", () => {
  it("finds each kind of remnant, with its line", async () => {
    const { remnants, steps } = await check({
      ...SIMPLE,
      "lib/a.cjs": "\r\nconst { machine } = require('@pulumiverse/talos/machine');",
      "yarn.lock": '"@pulumiverse/talos-extras@1":\n"@pulumiverse/talos@0.7.1":',
      "Pulumi.yaml": `${PULUMI_YAML}packages:\n  tf:\n    parameters: [siderolabs/talos]\n`,
    });
    expect(remnants.map(describeRemnant)).toEqual([
      "index.ts:1: imports @pulumiverse/talos",
      "lib/a.cjs:2: imports @pulumiverse/talos/machine",
      "package.json:6: depends on @pulumiverse/talos",
      "yarn.lock:2: locks @pulumiverse/talos",
      "Pulumi.yaml:4: lists the Talos provider under packages",
    ]);
    expect(steps.join()).toContain("create-talos-stack migrate --dry-run");
  });

  it("takes no comment, text, dependency's file or other package for one", async () => {
    const { remnants } = await check({
      ...CLEAN,
      "index.ts":
        '// import "@pulumiverse/talos"\n/* require("@pulumiverse/talos") */\nlog("@pulumiverse/talos", `import "@pulumiverse/talos"`);',
      "node_modules/a/index.js": SIMPLE["index.ts"],
      "Pulumi.prod.yaml": "config:\n  talos:imageFactoryUrl: https://factory.example\n",
    });
    expect(remnants).toEqual([]);
  });

  it.each([
    ["python", "__main__.py", "import pulumiverse_talos as talos", "Python"],
    ["go", "go.mod", "require github.com/pulumiverse/pulumi-talos/sdk v0.7.1", "Go"],
    ["dotnet", "Lab.csproj", '<PackageReference Include="Pulumiverse.Talos" />', ".NET"],
    ["yaml", "Main.yaml", "resources:\n  s:\n    type: talos:machine:Secrets", "YAML"],
  ])("points a %s program to adopt", async (runtime, name, text, language) => {
    const { steps } = await check({ "Pulumi.yaml": `name: lab\nruntime: ${runtime}\n`, [name]: text });
    expect(steps).toEqual([
      expect.stringContaining(`written in ${language}`),
      expect.stringContaining("create-talos-stack adopt"),
    ]);
  });

  it("points to adopt when a library or a component wraps the provider", async () => {
    const library = await check({
      "package.json": json({ dependencies: { wrapper: "1" } }),
      "node_modules/wrapper/package.json": json({ dependencies: { "@pulumiverse/talos": "0.6.0" } }),
    });
    const component = await checkState(stateOf(entry("talos-cluster:index:Cluster", "c", { custom: false })));
    for (const { steps } of [library, component]) expect(steps.join()).toMatch(/wraps the provider.*adopt/);
  });

  it("reads a state file, also one that PowerShell saved", async () => {
    const own = entry("lab:index:Talos", "own", { custom: false });
    const text = stateOf(own, entry("lab:index:Talos$talos:machine/secrets:Secrets", "s", { parent: own.urn }));
    const { remnants } = await checkState(Buffer.from(`\uFEFF${text}`));
    expect(remnants.map((remnant) => [describeRemnant(remnant), remnant.needsAdopt])).toEqual([
      ["stack prod: talos:machine/secrets:Secrets s", undefined],
    ]);
  });

  it.each([
    [stateOf(entry("a", "b")).slice(0, 60), /truncated or damaged/],
    ["", /is empty/],
    ["resources: []", /is not JSON/],
    [json({ version: 4, terraform_version: "1.9.0", resources: [] }), /not a Pulumi stack export/],
    [stateOf({ urn: 1 }), /not a Pulumi stack export/],
  ])("refuses a state file that is none (%#)", async (text, message) => {
    await expect(checkState(text)).rejects.toMatchObject({ exitCode: 2, message: expect.stringMatching(message) });
  });

  it("exits 3 on a remnant, and does not call a state clean that it could not read", async () => {
    const cli = (files: Record<string, string>, ...args: string[]) =>
      run(process.execPath, [GENERATOR, "check", folderOf(files), ...args], { env: { PATH: "" } });
    const [found, clean, unread] = await Promise.all([cli(SIMPLE, "--json"), cli(CLEAN, "--code-only"), cli(CLEAN)]);
    expect([found.code, clean.code, unread.code]).toEqual([3, 0, 2]);
    expect(JSON.parse(found.stdout).remnants[0]).toMatchObject({ kind: "source", file: "index.ts", line: 1 });
    expect(unread.stderr).toMatch(/could not be checked[^]*--code-only/);
  });
});
