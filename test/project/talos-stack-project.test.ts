import { mkdirSync, symlinkSync } from "node:fs";
import path from "node:path";
import { TextFile } from "projen/lib/textfile";
import { afterEach, beforeEach, expect, it, vi } from "vitest";
import YAML from "yaml";
import { TalosStackProject } from "../../src";
import { loadSpec } from "../../src/runtime/spec/load";
import { CHECKOUT } from "../support/checkout";
import { run, succeeds } from "../support/run";
import { exampleProject, folderAt, scratchFolder } from "./projects";

const DRIFT = ".github/workflows/talos-drift.yml";

beforeEach(() => void vi.stubEnv("PROJEN_DISABLE_POST", "true"));
afterEach(() => void vi.unstubAllEnvs());

function consumerOfCheckout() {
  const folder = scratchFolder();
  mkdirSync(path.join(folder, "node_modules"));
  symlinkSync(CHECKOUT, path.join(folder, "node_modules", "create-talos-stack"));
  return folder;
}

it("synthesizes exactly what the generator wrote, and restores what is missing", async () => {
  const project = await exampleProject({ projen: true, ci: "github" });
  const generated = project.tree();
  project.remove(DRIFT);
  project.remove("sdks/talos-stack");
  new TalosStackProject({ outdir: project.directory }).synth();
  expect(project.tree()).toEqual(generated);
});

it("writes those files with its own libraries, whichever releases of them the project has installed", async () => {
  const project = await exampleProject({ projen: true, ci: "github" });
  const generated = project.tree();
  const synthesize = `
    import { createRequire } from "node:module";
    import { TalosStackProject } from "create-talos-stack";
    new TalosStackProject({ outdir: process.argv[1] }).synth();
    console.log(Object.keys(createRequire(import.meta.url).cache).join("\\n"));`;
  const args = ["--input-type=module", "--eval", synthesize, project.directory];

  const { stdout: loaded } = await succeeds(run(process.execPath, args, { cwd: consumerOfCheckout() }));

  expect(loaded).toContain("/node_modules/projen/");
  expect(loaded).not.toMatch(/\/node_modules\/(zod|handlebars)\//);
  expect(project.tree()).toEqual(generated);
});

it("can be subclassed, and update then leaves the managed files to .projenrc.ts", async () => {
  class TeamProject extends TalosStackProject {
    constructor(outdir: string) {
      super({ outdir, runners: ["team"] });
      this.editManagedYaml(DRIFT, (workflow) => workflow.setIn(["on", "schedule", 0, "cron"], "0 * * * *"));
      this.editManagedFile(".github/workflows/talos-backup.yml", () => undefined);
      new TextFile(this, "CODEOWNERS", { lines: ["* @team"] });
    }
  }
  const project = await exampleProject({ projen: true, ci: "github" });
  project.write({ ".projenrc.ts": "// the subclass" });
  new TeamProject(project.directory).synth();
  expect(YAML.parse(project.read(DRIFT))).toMatchObject({
    on: { schedule: [{ cron: "0 * * * *" }] },
    jobs: { drift: { "runs-on": ["team"] } },
  });
  expect(project.read("CODEOWNERS")).toBe("* @team");
  expect(project.tree()).not.toHaveProperty([".github/workflows/talos-backup.yml"]);
  expect(await project.update()).toMatchObject({ changes: [], kept: [], needsProjen: true });
});

it("names the managed files when asked to edit another", async () => {
  const project = new TalosStackProject({ outdir: (await exampleProject()).directory });
  project.editManagedFile("index.ts", () => "");
  expect(() => project.synth()).toThrow(/index\.ts is not a managed file.*cluster\.schema\.json/);
});

it("writes a whole project around a bare .projenrc.ts, and keeps what is there", () => {
  const folder = folderAt(scratchFolder());
  folder.write({ "README.md": "mine", "package.json": '{"name":"mine","devDependencies":{"typescript":"5.8.0"}}' });
  const cluster = { controlPlanes: [{ name: "solo", address: "192.0.2.1" }] };
  new TalosStackProject({ outdir: folder.directory, name: "edge", cluster }).synth();
  expect(loadSpec(folder)).toMatchObject({ name: "edge", allowSchedulingOnControlPlanes: true });
  expect(folder.read("README.md")).toBe("mine");
  expect(folder.json("package.json")).toMatchObject({
    name: "mine",
    dependencies: { "talos-stack": "file:sdks/talos-stack" },
    devDependencies: { typescript: "5.8.0" },
  });
});

it("is added to a project later, and swaps the packed generator for a newer one", async () => {
  const project = await exampleProject();
  expect(JSON.stringify(project.json("package.json"))).not.toContain("projen");
  project.write({ "sdks/create-talos-stack-0.0.9-0123abcd.tgz": "old" });
  expect((await project.update({ projen: true })).needsInstall).toBe(true);
  const tarballs = Object.keys(project.tree()).filter((file) => file.endsWith(".tgz"));
  expect(tarballs.map((file) => `file:${file}`)).toEqual([
    project.json("package.json").devDependencies["create-talos-stack"],
  ]);
});

it("does not take over a project that another projen type manages", async () => {
  const project = await exampleProject();
  project.write({ ".projenrc.js": "", ".projen/tasks.json": "{}" });
  await expect(project.update({ projen: true })).rejects.toThrow(/already manages/);
});
