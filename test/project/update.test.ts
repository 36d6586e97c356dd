import { cpSync, statSync } from "node:fs";
import path from "node:path";
import { describe, expect, it } from "vitest";
import { MANIFEST_FILE } from "../../src/project/manifest";
import { loadSpec } from "../../src/runtime/spec/load";
import { sha256 } from "../../src/runtime/support/json";
import { exampleProject, folderAt, scratchFolder } from "./projects";

const DRIFT = ".github/workflows/talos-drift.yml";
const RUN = "sdks/talos-stack/run.js";

/** Makes it look as if an earlier release had written these files. */
function writeAsEarlierRelease(project: ReturnType<typeof folderAt>, files: Record<string, string>) {
  project.write(files);
  project.editJson(MANIFEST_FILE, (manifest) => {
    manifest.generator = "0.0.9";
    for (const [file, text] of Object.entries(files)) manifest.files[file] = sha256(text);
  });
}

describe("managed files", () => {
  it("rewrites outdated ones, removes stale ones, leaves the user's, and then has nothing to do", async () => {
    const project = await exampleProject({ ci: "github", projen: true });
    project.write({
      "index.ts": "// mine",
      "sdks/talos-stack/notes.txt": "mine",
      ".github/workflows/talos-mine.yml": "",
    });
    project.remove("renovate.json");
    project.remove("README.md");
    const current = project.tree();
    writeAsEarlierRelease(project, { [RUN]: "old", "sdks/talos-stack/gone/old.js": "old" });
    project.remove(DRIFT);

    expect(await project.update()).toMatchObject({ needsInstall: true, kept: [] });
    expect(project.tree()).toEqual(current);

    const written = statSync(path.join(project.directory, MANIFEST_FILE)).mtimeMs;
    expect(await project.update()).toMatchObject({ changes: [], needsInstall: false });
    expect(statSync(path.join(project.directory, MANIFEST_FILE)).mtimeMs).toBe(written);
  });

  it("keeps and reports an edited one on every run, until it is forced", async () => {
    const project = await exampleProject({ ci: "github" });
    const edited = `${project.read(DRIFT)}# mine\n`;
    project.write({ [DRIFT]: edited });
    for (const answers of [{ runners: ["lan"] }, {}]) {
      expect((await project.update(answers)).kept).toEqual([{ path: DRIFT, reason: "edited" }]);
      expect(project.read(DRIFT)).toBe(edited);
    }
    expect((await project.update({}, true)).kept).toEqual([]);
    expect(project.read(DRIFT)).toContain("runs-on: [lan]");
  });

  it("keeps a stale one that was edited, and lets go of one whose marker was taken out", async () => {
    const project = await exampleProject({ ci: "github" });
    const backup = DRIFT.replace("drift", "backup");
    project.write({ [DRIFT]: `${project.read(DRIFT)}# mine\n`, [backup]: "name: mine\n" });
    expect((await project.update({ ci: "none" })).kept).toEqual([
      { path: DRIFT, reason: "edited and no longer needed" },
    ]);
    await project.update({}, true);
    expect(Object.keys(project.tree()).filter((file) => file.startsWith(".github"))).toEqual([backup]);
  });

  it("does not overwrite a file that it never wrote", async () => {
    const project = await exampleProject();
    project.write({ [DRIFT]: "mine" });
    expect((await project.update({ ci: "github" })).kept).toMatchObject([{ path: DRIFT }]);
    expect(project.read(DRIFT)).toBe("mine");
  });

  it("never leaves a mixture of two runtimes", async () => {
    const project = await exampleProject();
    writeAsEarlierRelease(project, { [RUN]: "old", "sdks/talos-stack/index.js": "old" });
    project.write({ [RUN]: "old, with a fix of mine" });
    await expect(project.update()).rejects.toThrow(/run\.js was edited.*nothing was changed/);
    expect(project.read("sdks/talos-stack/index.js")).toBe("old");
  });

  it("finishes an update that was killed before it wrote the manifest", async () => {
    const project = await exampleProject();
    const current = project.tree();
    writeAsEarlierRelease(project, { [RUN]: "old", "sdks/talos-stack/index.js": "old" });
    project.write({ [RUN]: Buffer.from(current[RUN]!, "latin1") });
    expect((await project.update()).kept).toEqual([]);
    expect(project.tree()).toEqual(current);
  });

  it("takes CRLF and a BOM for no edit", async () => {
    const project = await exampleProject({ ci: "github" });
    for (const file of [DRIFT, RUN, MANIFEST_FILE, "talos-stack.json"]) {
      project.write({ [file]: `\uFEFF${project.read(file).replaceAll("\n", "\r\n")}` });
    }
    expect(await project.update()).toMatchObject({ changes: [], kept: [] });
  });
});

describe("answers", () => {
  it("adds CI later, with the files of a project that had it from the start", async () => {
    const answers = { ci: "github", backend: "gs://state", runners: ["self-hosted"] } as const;
    const [early, late] = [await exampleProject(answers), await exampleProject()];
    await late.update(answers);
    const butTheReadme = (tree: object) => ({ ...tree, "README.md": "" });
    expect(butTheReadme(late.tree())).toEqual(butTheReadme(early.tree()));
  });

  it("keeps the other settings, and the file's style", async () => {
    const project = await exampleProject({ backend: "s3://state" });
    const settings = { ...project.json("talos-stack.json"), backup: { keep: 3 } };
    project.write({ "talos-stack.json": JSON.stringify(settings, null, "\t").replaceAll("\n", "\r\n") });
    await project.update({ backend: "", organization: "acme" });
    expect(project.read("talos-stack.json")).toContain('\r\n\t\t"organization": "acme"');
    const answers = { ...settings.answers, backend: undefined, organization: "acme" };
    expect(project.json("talos-stack.json")).toEqual({ ...settings, answers });
  });

  it("gives an added stack its own spec, and a renamed one none", async () => {
    const project = await exampleProject();
    expect((await project.update({ stacks: ["live"] })).done).toEqual(["update talos-stack.json"]);
    expect((await project.update({ stacks: ["acme/test", "live"] })).done).toContain("create cluster.test.yaml");
    expect(loadSpec({ directory: project.directory, stack: "test" }).name).toBe("lab-test");
    expect(loadSpec({ directory: project.directory, stack: "live" }).name).toBe("lab");
  });

  it("leaves a .gitlab-ci.yml of the user's, and says what to include", async () => {
    const project = await exampleProject();
    project.write({ ".gitlab-ci.yml": "mine: {}\n", ".renovaterc": "{}" });
    const { notes, done, kept } = await project.update({ ci: "gitlab" }, true);
    expect([project.read(".gitlab-ci.yml"), kept]).toEqual(["mine: {}\n", []]);
    expect(done).toContain("create sdks/talos-stack-ci/gitlab.yml");
    expect(done).not.toContain("create renovate.json");
    expect(notes.join("\n")).toContain('local: "/sdks/talos-stack-ci/gitlab.yml"');
  });
});

describe("a project in a folder of a larger repository", () => {
  it("has its workflows at the root, where a copy of the project leaves them alone", async () => {
    const repository = folderAt(scratchFolder());
    repository.write({ ".git/HEAD": "" });
    const first = await exampleProject({ ci: "github" }, path.join(repository.directory, "infra/a"));
    const workflow = repository.read(".github/workflows/talos-infra-a-drift.yml");
    expect(workflow).toContain("working-directory: infra/a");

    const copy = folderAt(path.join(repository.directory, "infra/b"));
    cpSync(first.directory, copy.directory, { recursive: true });
    await copy.update();
    expect(repository.read(".github/workflows/talos-infra-b-drift.yml")).toContain("working-directory: infra/b");
    await copy.update({ ci: "none" });
    expect(Object.keys(repository.tree()).filter((file) => file.includes("drift.yml"))).toEqual([
      ".github/workflows/talos-infra-a-drift.yml",
    ]);
  });
});

describe("a migrated project", () => {
  function migratedProject(runtime = "program/sdks/talos-stack") {
    const root = folderAt(scratchFolder());
    root.write({
      "package.json": JSON.stringify({ dependencies: { "talos-stack": `file:${runtime}` } }),
      "pnpm-lock.yaml": "",
      "program/Pulumi.yaml": "name: old\nruntime: nodejs\n",
      "program/talos-stack.json": '{"version":1}',
    });
    return folderAt(path.join(root.directory, "program"));
  }

  it("gets only the runtime", async () => {
    const project = migratedProject();
    const { done, layout } = await project.update();
    expect(done.filter((line) => !line.includes(" sdks/talos-stack/"))).toEqual([`create ${MANIFEST_FILE}`]);
    expect(layout.packageDirectory).toBe(path.dirname(project.directory));
  });

  it("gets CI for its stacks and package manager, with a talosctl pin and with no step that needs a spec", async () => {
    const project = migratedProject();
    await expect(project.update({ ci: "github" })).rejects.toThrow(/--stack NAME/);
    project.write({ "Pulumi.home.yaml": "" });
    await project.update({ ci: "github" });
    expect(project.json("talos-stack.json")).toMatchObject({
      answers: { origin: "migrated", stacks: ["home"], packageManager: "pnpm" },
      talosctl: { version: expect.stringMatching(/^v1\./) },
    });
    expect(project.read("sdks/talos-stack-ci/job.sh")).not.toMatch(/talos_stack (validate|plan --against)/);
    expect((await project.update()).changes).toEqual([]);
  });

  it("gets no second runtime when it shares another program's", async () => {
    const { done, notes } = await migratedProject("other/sdks/talos-stack").update();
    expect(done).not.toContain(`create ${RUN}`);
    expect(notes).toEqual([expect.stringMatching(/uses the runtime of .*other\./)]);
  });
});

it("refuses damaged records and older releases, even when forced, and changes nothing", async () => {
  const project = await exampleProject({ ci: "github" });
  project.write({ "../outside.txt": "mine" });
  const records = [MANIFEST_FILE, "talos-stack.json", "sdks/talos-stack/package.json"];
  const intact = Object.fromEntries(records.map((file) => [file, project.read(file)]));
  const list = (file: string) => () =>
    project.editJson(MANIFEST_FILE, ({ files }) => (files[file] = sha256(project.read(file))));
  const settings = (edit: Parameters<typeof project.editJson>[1]) => () => project.editJson("talos-stack.json", edit);
  const damages: [() => void, RegExp][] = [
    [() => project.write({ [MANIFEST_FILE]: "<<<<<<< HEAD\n{" }), /manifest\.json is damaged/],
    [() => project.editJson(MANIFEST_FILE, (manifest) => (manifest.files = [])), /files is not an object/],
    [list("cluster.yaml"), /cannot be a managed file/],
    [list("../outside.txt"), /cannot be a managed file/],
    [list("sdks/talos-stack/../../index.ts"), /cannot be a managed file/],
    [() => project.editJson(MANIFEST_FILE, (manifest) => (manifest.generator = "99.0.0")), /Use 99\.0\.0 or later/],
    [() => project.editJson(records[2]!, (runtime) => (runtime.version = "99.0.0")), /Use 99\.0\.0 or later/],
    [() => project.write({ "talos-stack.json": "" }), /not valid JSON/],
    [settings((data) => delete data.answers), /has lost answers\.ci/],
    [settings(({ answers }) => (answers.ci = "jenkins")), /talos-stack\.json: ci cannot be "jenkins"/],
    [settings(({ answers }) => (answers.runers = [])), /Did you mean runners/],
  ];
  for (const [damage, message] of damages) {
    project.write(intact);
    damage();
    const before = project.tree();
    await expect(project.update({}, true)).rejects.toMatchObject({
      exitCode: 2,
      message: expect.stringMatching(message),
    });
    expect(project.tree()).toEqual(before);
  }
});
