import { createRequire } from "node:module";
import path from "node:path";
import { expect, it } from "vitest";
import { MANAGED_MARKER } from "../../src/project/manifest";
import { runtimeFiles } from "../../src/project/runtime-package";
import { linkModules } from "../support/checkout";
import { run, succeeds } from "../support/run";
import { exampleProject } from "./projects";

it("marks every file but the licence as managed", () => {
  const unmarked = runtimeFiles().filter(({ content }) => !String(content).slice(0, 200).includes(MANAGED_MARKER));
  expect(unmarked.map((file) => file.path)).toEqual(["sdks/talos-stack/LICENSE"]);
});

it("loads every module with only the dependencies that it declares, by require and by import", async () => {
  const project = await exampleProject();
  linkModules(project.directory);
  const { dependencies } = project.json("sdks/talos-stack/package.json");
  expect(Object.keys(dependencies)).not.toEqual(expect.arrayContaining([expect.stringMatching(/projen|handlebars/)]));

  const modules = Object.keys(project.tree())
    .flatMap((file) => /^sdks\/(talos-stack\/.*)\.js$/.exec(file)?.[1] ?? [])
    .filter((name) => !/\/(run|cli\/main)$/.test(name));
  const isPublic = /^talos-stack\/(index$|provider$|(machine|cluster|client|imagefactory|types|config)\/)/;
  const subpaths = modules.flatMap((name) =>
    isPublic.test(name) ? [name, `${name}.js`, name.replace(/\/index$/, "")] : `./sdks/${name}.js`,
  );
  project.write({
    "load.mjs": `
      import { createRequire } from "node:module";
      for (const name of ${JSON.stringify(subpaths)}) {
        const [imported, required] = [await import(name), createRequire(import.meta.url)(name)];
        const missing = Object.keys(required).filter((key) => !(key in imported));
        if (missing.length > 0) console.log(name, "hides from ES modules:", missing);
      }`,
  });
  expect(subpaths).toContain("talos-stack");
  expect((await succeeds(run(process.execPath, ["load.mjs"], { cwd: project.directory }))).stdout).toBe("");
  const help = await run(path.join(project.directory, "node_modules/.bin/talos-stack"), ["--help"]);
  expect(help.stdout).toContain("Usage: talos-stack");
});

it("exports what stored Commands and pipelines load, and nothing internal", async () => {
  const project = await exampleProject();
  linkModules(project.directory);
  const { resolve } = createRequire(path.join(project.directory, "index.js"));
  for (const name of ["run", "cli/main", "spec/load"]) expect(resolve(`talos-stack/${name}`)).toContain(`/${name}.js`);
  for (const name of ["support/json", "steps/dispatch.js", "program/sdk-internals"])
    expect(() => resolve(`talos-stack/${name}`)).toThrow('is not defined by "exports"');
});

it("is committed even where the project ignores *.js", async () => {
  const project = await exampleProject();
  project.write({ ".gitignore": "*.js\n*.d.ts\nbackup\n", "sdks/talos-stack/node_modules/a/index.js": "" });
  const git = (...args: string[]) => succeeds(run("git", args, { cwd: project.directory }));
  await git("init");
  const { stdout } = await git("ls-files", "--others", "--exclude-standard", "sdks/talos-stack");
  expect(stdout.trim().split("\n").sort()).toEqual(
    runtimeFiles()
      .map((file) => file.path)
      .sort(),
  );
});
