import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { commandsOf, type PackageManager } from "../../src/project/package-managers";
import { CHECKOUT, Project, succeeds, Workspace } from "../support";
import { hasTools, pathWith, type ToolName } from "../toolchain";

let workspace: Workspace;
/** The package as npm installs it from its tarball, outside the checkout. */
let installed: string;

beforeAll(async () => {
  workspace = new Workspace();
  const registry = (await succeeds(workspace.run("npm", ["config", "get", "registry"]))).stdout.trim();
  Object.assign(workspace.env, {
    npm_config_prefer_offline: "true",
    YARN_NPM_REGISTRY_SERVER: registry,
    YARN_REGISTRY: registry,
  });
  await succeeds(workspace.run("npm", ["install", "--prefix", workspace.path("generator"), await workspace.pack()]));
  installed = workspace.path("generator/node_modules/create-talos-stack");
});
afterAll(() => workspace.remove());

const generator = (args: string[], env = {}) =>
  succeeds(workspace.run(workspace.path("generator/node_modules/.bin/create-talos-stack"), args, { env }));

/** Runs `work` while the installed generator is a release with a changed runtime. */
async function withChangedRuntime(work: () => Promise<unknown>) {
  const file = path.join(installed, "lib/runtime/provider.js");
  const original = readFileSync(file, "utf8");
  writeFileSync(file, `${original}\nexports.release = "next";\n`);
  await work().finally(() => writeFileSync(file, original));
}

const releaseOfRuntime = async (project: Project, env = {}) =>
  (await succeeds(project.run("node", ["-p", 'require("talos-stack/provider").release'], { env }))).stdout.trim();

const COUNT_SDKS = `
  for (const name of ["@pulumi/pulumi", "@pulumi/command", "talos-stack"]) require(name);
  Object.keys(require.cache).filter((file) => file.endsWith("/@pulumi/pulumi/index.js")).length`;

it.runIf(hasTools("node24", "npm-12"))("runs from a git URL with the documented command, under npm 12", async () => {
  const repository = workspace.path("repository");
  const listed = await succeeds(
    workspace.run("git", ["ls-files", "-z", "-co", "--exclude-standard"], { cwd: CHECKOUT }),
  );
  for (const file of listed.stdout.split("\0").filter((name) => name && existsSync(path.join(CHECKOUT, name)))) {
    cpSync(path.join(CHECKOUT, file), path.join(repository, file));
  }
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
  for (const args of [["init"], ["add", "."], [...identity, "commit", "-m", "test"]]) {
    await succeeds(workspace.run("git", args, { cwd: repository }));
  }
  const documented = /`npx ([^`]*git\+file[^`]*) lab`/.exec(
    readFileSync(path.join(CHECKOUT, "docs/generator.md"), "utf8"),
  )!;
  const args = documented[1].replace("file:///path/to/clone", pathToFileURL(repository).href).split(" ");
  const env = { PATH: [pathWith("npm-12", "node24"), workspace.env.PATH].join(path.delimiter) };
  await succeeds(workspace.run("npx", ["--yes", ...args, "cloned", "--yes", "--no-install"], { env }));
  expect(readdirSync(workspace.path("cloned"))).toEqual(expect.arrayContaining([".git", ".gitignore", "cluster.yaml"]));
  expect(readdirSync(workspace.path("cloned/sdks/talos-stack"))).toContain("run.js");
});

describe.runIf(hasTools("node24", "npm-12", "pnpm", "pnpm-12", "yarn", "yarn-berry", "bun"))(
  "a generated project",
  () => {
    const managers: PackageManager[] = ["npm", "pnpm", "yarn", "yarn-berry", "bun"];
    const cases = managers.flatMap((manager) => [[manager, "this Node"] as const, [manager, "Node 24"] as const]);

    it.each(cases)("installs and type-checks with %s on %s, and takes a changed runtime", async (manager, node) => {
      // Their versions 12 run no install script that nobody has allowed.
      const newest = manager === "npm" || manager === "pnpm" ? `${manager}-12` : manager;
      const tools = (node === "Node 24" ? [newest, "node24"] : manager === "npm" ? [] : [manager]) as ToolName[];
      const env = { PATH: [pathWith(...tools), workspace.env.PATH].join(path.delimiter) };
      const project = new Project(workspace, workspace.path(`${manager} on ${node}`));
      const { program, frozenInstall, noScripts } = commandsOf(manager);
      await generator([project.directory, "--yes", "--package-manager", manager], env);
      await succeeds(project.run(program, ["run", "typecheck"], { env }));
      await succeeds(project.run(program, ["run", "validate"], { env }));
      const lockFile = readdirSync(project.directory).find((name) => name.includes("lock"))!;
      expect(project.read(lockFile)).toContain("@pulumi/command");
      expect(project.read(lockFile)).not.toMatch(/pulumiverse|projen/);
      expect((await succeeds(project.run("node", ["-p", COUNT_SDKS], { env }))).stdout.trim()).toBe("1");
      if (node === "Node 24") return;

      await withChangedRuntime(() => generator(["update", project.directory], env));
      expect(await releaseOfRuntime(project, env)).toBe("next");
      // What CI runs: the lock file must have followed the update.
      await succeeds(project.run("sh", ["-c", `${frozenInstall} ${noScripts}`], { env }));
    });
  },
);

it("gives a --projen project that npx projen keeps, and that update carries to a new release through its subclass", async () => {
  await generator(["team", "--yes", "--projen", "--ci", "github", "--package-manager", "npm"]);
  const project = new Project(workspace, workspace.path("team"));
  const git = async (...args: string[]) => (await succeeds(project.run("git", args))).stdout;
  await git("add", ".");
  await succeeds(project.run("npx", ["projen"]));
  expect(await git("status", "--porcelain")).toMatch(/^(A {2}.*\n)+$/);

  project.write({
    ".projenrc.ts": `
      import { TalosStackProject } from "create-talos-stack";
      import { TextFile } from "projen";
      class TeamProject extends TalosStackProject {
        constructor() {
          super({ runners: ["team"] });
          new TextFile(this, "CODEOWNERS", { lines: ["* @team"] });
        }
      }
      new TeamProject().synth();`,
  });
  await succeeds(project.run("npm", ["run", "typecheck"]));
  await withChangedRuntime(() => generator(["update", "team"]));
  expect(await releaseOfRuntime(project)).toBe("next");
  expect(project.read(".github/workflows/talos-drift.yml")).toContain("runs-on: [team]");
  expect(project.read("CODEOWNERS")).toBe("* @team");
});
