import { mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import path from "node:path";
import { isDeepStrictEqual } from "node:util";
import ts from "typescript";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import YAML from "yaml";
import { simulate, type Simulator } from "../simulator";
import { CHECKOUT, linkModules, Project, specFor, succeeds, Workspace, workspaceForTest } from "../support";
import { addRecipient } from "../support/backups";
import { buildCommit } from "../support/earlier-commit";
import { editProgram } from "../support/migrated-project";
import { OldProject } from "../support/old-project";
import { referenceStack } from "../support/pulumiverse-state";

/** What these made must work under every later commit. Add each release. */
const RELEASES = [
  { version: "0.1.0", commit: "d5c925551d1cc24e63a20fc77d015ee00b8ed411", misreadsAliases: true },
  { version: "0.2.0", commit: "9f224e81cbbe03d6592a67903b0e578d93256027", misreadsAliases: false },
];

const RUNTIME = "sdks/talos-stack";
const PUBLIC_MODULE = /^(index|provider|run|(machine|cluster|client|imagefactory|types|config)\/(?!shapes)\w+)\.js$/;

/** Prints every name that each path gives, with those inside namespaces, by require and by import. */
const LIST_EXPORTS = `
const namesIn = (value, prefix) =>
  Object.entries(value).flatMap(([name, inner]) => [
    \`\${prefix}.\${name}: \${typeof inner}\`,
    ...(inner?.__esModule ? namesIn(inner, \`\${prefix}.\${name}\`) : []),
  ]);
(async () => {
  const names = [];
  for (const path of JSON.parse(process.env.PATHS))
    names.push(path, ...namesIn(require(path), \`require(\${path})\`), ...namesIn(await import(path), \`import(\${path})\`));
  // Loading talos-stack/run starts a step, which fails for want of a request.
  process.stdout.write(JSON.stringify(names), () => process.exit(0));
})();`;

const entriesBelow = (directory: string) => (readdirSync(directory, { recursive: true }) as string[]).sort();

/** The names that declaration files export, types included. */
function declaredNames(directory: string, files: string[]): string[] {
  const options = { noLib: true, types: [], module: ts.ModuleKind.Node16 };
  const host = ts.createCompilerHost(options);
  host.fileExists = (file) => !file.includes("node_modules") && ts.sys.fileExists(file);
  const program = ts.createProgram(
    files.map((file) => path.join(directory, file)),
    options,
    host,
  );
  const checker = program.getTypeChecker();
  const namesIn = (module: ts.Symbol, prefix: string): string[] =>
    checker.getExportsOfModule(module).flatMap((symbol) => {
      const target = symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
      const name = `${prefix}.${symbol.name}`;
      return [name, ...(target.flags & ts.SymbolFlags.Module ? namesIn(target, name) : [])];
    });
  return files.flatMap((file) => {
    const module = checker.getSymbolAtLocation(program.getSourceFile(path.join(directory, file))!);
    return module ? namesIn(module, file) : [];
  });
}

/** The inputs of each Command that has a delete. */
async function storedDeletes(project: Project) {
  const { resources } = (await project.exportState({ showSecrets: true })).deployment;
  return Object.fromEntries(resources.filter(({ inputs }) => inputs?.delete).map(({ urn, inputs }) => [urn, inputs]));
}

async function update(project: Project): Promise<void> {
  const { stdout, stderr } = await succeeds(project.workspace.generator(["update", project.directory, "--no-install"]));
  expect(stdout).toContain(`${RUNTIME}/`);
  expect(stderr).toMatch(/^note: .*YAML alias/m);
  linkModules(project.directory);
}

/**
 * The state comes from the release's own backup. No up comes between the update and the removal, and the destroy meets
 * the requests that the release stored. Only the nodes in `corrected`, which it rendered wrongly, get a config.
 */
async function expectToBeTakenOver(
  project: Project,
  simulator: Simulator,
  removeWorker: () => void,
  { key = [], corrected = [] }: { key?: string[]; corrected?: string[] },
) {
  const stored = await storedDeletes(project);
  const backup = (await succeeds(project.talosStack(["backup"]))).stdout.trim();
  const journal = simulator.journal.fromNow();
  await update(project);
  const { stdout } = await succeeds(project.talosStack(["backup", "--verify", backup, ...key]));
  expect(stdout).toMatch(/opens and is whole[^]*manual\.etcd\.age/);
  await succeeds(project.pulumi(["stack", "rm", "--yes", "--force"]));
  await succeeds(project.talosStack(["restore", backup, "--stack", "dev", "--yes", ...key]));
  expect(await project.preview()).toEqual(corrected.map((name) => `update cluster-node-${name}`));
  expect(journal.contacted()).toEqual([]);

  removeWorker();
  const { output } = await project.up();
  expect([journal.nodes("reset"), journal.nodes("apply")]).toEqual([["w-2"], corrected]);
  for (const name of corrected) expect(output).toMatch(new RegExp(`${name} .*sysctls`));
  const remaining = Object.entries(await storedDeletes(project));
  expect(remaining.length).toBeGreaterThanOrEqual(2);
  const rewritten = remaining.filter(([urn, inputs]) => !isDeepStrictEqual(inputs, stored[urn]));
  expect(rewritten.map(([urn]) => urn.split("cluster-node-").at(-1))).toEqual(corrected);

  await succeeds(project.tryDestroy());
  expect(journal.nodes("reset").sort()).toEqual(["cp-1", "w-1", "w-2"]);
  expect((await project.exportState()).deployment.resources ?? []).toEqual([]);

  await succeeds(project.talosStack(["restore", backup, "--yes", ...key]));
  await succeeds(project.talosStack(["recover", backup, "--applied", "--yes", ...key]));
  expect(journal.of("bootstrap")).toMatchObject([{ recover: true }]);
}

describe.each(RELEASES)("the release $version", ({ commit, misreadsAliases }) => {
  let home: Workspace;
  let release: string;
  let generator: string;

  beforeAll(async () => {
    home = new Workspace();
    release = await buildCommit(home, commit);
    generator = path.join(release, "lib/cli/main.js");
  });
  afterAll(() => home.remove());

  async function createProject(workspace: Workspace): Promise<Project> {
    const flags = ["--yes", "--no-install", "--no-git", "--ci", "none", "--package-manager", "npm"];
    await succeeds(workspace.run(process.execPath, [generator, "lab", ...flags]));
    linkModules(workspace.path("lab"));
    return new Project(workspace, workspace.path("lab"));
  }

  it("made a TalosCluster that previews only corrections, loses a node and is destroyed", async () => {
    const simulator = await simulate({ controlPlanes: 1, workers: 2 });
    const project = await (await createProject(workspaceForTest())).initStack();
    const spec = specFor(simulator, { onRemove: "reset", protect: false });
    Object.assign(spec.nodes["w-1"], { labels: { zone: "a" }, taints: { gpu: "true:NoSchedule" } });
    // The first release sends this 1.10 as 1.1.
    const aliased = "{ machine: { sysctls: { vm.a: &revision 1.10, vm.b: *revision } } }";
    spec.nodes["w-1"].patches = ["ALIASED"];
    const specText = () => YAML.stringify(spec).replace("ALIASED", aliased);
    project.write({
      "cluster.yaml": specText(),
      "patches/all/a.yaml": "machine: { sysctls: { vm.swappiness: '1' } }",
    });
    await project.up();

    const removeWorker = () => {
      delete spec.nodes["w-2"];
      project.write({ "cluster.yaml": specText() });
    };
    await expectToBeTakenOver(project, simulator, removeWorker, { corrected: misreadsAliases ? ["w-1"] : [] });
    expect(simulator.node("w-1").journal.of("apply").at(-1).config).toContain('b: "1.10"');
  });

  it("migrated a program that previews no change, loses a node and is destroyed", async () => {
    const simulator = await simulate({ controlPlanes: 1, workers: 2 });
    const { files, state } = await referenceStack({ simulator });
    const project = await OldProject.create(workspaceForTest(), files, { dev: state });
    await succeeds(project.run(process.execPath, [generator, "migrate", "--yes"]));
    editProgram(project, ['Secrets("secrets", {})', 'Secrets("secrets", {}, { protect: false })']);
    await project.up();

    await expectToBeTakenOver(project, simulator, () => editProgram(project, [/,"w-2":"[^"]*"/, ""]), {
      key: await addRecipient(project),
    });
  });

  it("gave pull requests the secrets, which an update takes from them while it tells what is left to do", async () => {
    const workspace = workspaceForTest();
    const flags = ["--yes", "--no-install", "--no-git", "--ci", "github", "--runner", "inside"];
    await succeeds(workspace.run(process.execPath, [generator, "lab", ...flags]));
    const workflow = () => new Project(workspace, workspace.path("lab")).read(".github/workflows/talos-preview.yml");
    expect(workflow()).toMatch(/inside[^]*secrets\./);
    const { stderr } = await succeeds(workspace.generator(["update", "lab", "--no-install"]));
    expect(stderr).toMatch(/^note: On GitHub, make an environment `STACK-secrets`/m);
    expect(workflow()).not.toMatch(/inside|secrets\./);
  });

  it("has a runtime that an update replaces whole, with every public path and name still there", async () => {
    const workspace = workspaceForTest();
    const project = await createProject(workspace);
    const before = entriesBelow(project.path(RUNTIME));
    const modules = before.filter((file) => PUBLIC_MODULE.test(file));
    const paths = modules.flatMap((file) =>
      [file, file.replace(/\.js$/, ""), file.replace(/\/?index\.js$/, "")].map((end) => path.join("talos-stack", end)),
    );
    const declarations = modules.map((file) => file.replace(/js$/, "d.ts")).filter((file) => before.includes(file));
    const namesWith = async (generatorPackage: string) => {
      const modulesAbove = workspace.path("node_modules");
      rmSync(modulesAbove, { recursive: true, force: true });
      mkdirSync(modulesAbove);
      symlinkSync(generatorPackage, path.join(modulesAbove, "create-talos-stack"));
      const env = { PATHS: JSON.stringify([...new Set(paths), "create-talos-stack"]) };
      const { stdout } = await succeeds(project.run(process.execPath, ["-e", LIST_EXPORTS], { env }));
      return [
        ...JSON.parse(stdout),
        ...declaredNames(project.path(RUNTIME), declarations),
        ...declaredNames(generatorPackage, ["lib/index.d.ts"]),
      ];
    };
    const promised = await namesWith(release);
    expect(promised).toEqual(
      expect.arrayContaining([
        "import(talos-stack/machine/secrets).Secrets: function",
        "require(talos-stack).cluster.getHealthOutput: function",
        "import(create-talos-stack).TalosStackProject: function",
        "index.d.ts.machine.GetDisksArgs",
        "lib/index.d.ts.Answers",
      ]),
    );

    await update(project);

    const present = new Set(await namesWith(CHECKOUT));
    // The compiler's own mark is no name that a program uses.
    expect(promised.filter((name) => !present.has(name) && !name.includes(".__esModule:"))).toEqual([]);
    await succeeds(workspace.generator(["fresh", "--yes", "--no-install", "--no-git"]));
    expect(entriesBelow(project.path(RUNTIME))).toEqual(entriesBelow(workspace.path("fresh", RUNTIME)));
  });
});
