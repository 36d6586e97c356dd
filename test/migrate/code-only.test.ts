import { chmodSync, existsSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, expect, it } from "vitest";
import { GENERATOR, writeFiles } from "../support/checkout";
import { run, succeeds } from "../support/run";
import { onPath } from "../toolchain/search-path";
import { folderOf, json, manifest, PROGRAM, SIMPLE, snapshot } from "./projects";

/** With git and nothing else on PATH: no Pulumi, talosctl or package manager. */
function generatorIn(cwd: string, tools: Record<string, string> = {}) {
  const bin = folderOf(tools);
  for (const name of Object.keys(tools)) chmodSync(path.join(bin, name), 0o755);
  symlinkSync(onPath("git")[0]!, path.join(bin, "git"));
  return (...args: string[]) => run(process.execPath, [GENERATOR, ...args], { cwd, env: { PATH: bin, HOME: bin } });
}

const git = (cwd: string, ...args: string[]) =>
  succeeds(
    run("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false", ...args], {
      cwd,
    }),
  );
const CODE_ONLY = ["migrate", "--code-only", "--no-install"];

describe("migrate --code-only", () => {
  it("shows, converts, rests and rolls back a project", async () => {
    const folder = folderOf({ ...SIMPLE, ".gitignore": "*.js\n", "MIGRATION.md": "ours\n" });
    chmodSync(path.join(folder, "index.ts"), 0o775);
    for (const args of [["init"], ["add", "."], ["commit", "-m", "start"]]) await git(folder, ...args);
    const [cli, before] = [generatorIn(folder), snapshot(folder)];
    const read = (name: string) => readFileSync(path.join(folder, name), "utf8");

    const dryRun = await succeeds(cli(...CODE_ONLY, "--dry-run"));
    expect(dryRun.stdout).toContain(
      '-import * as talos from "@pulumiverse/talos";\n+import * as talos from "talos-stack";',
    );
    expect(readdirSync(folder)).not.toContain("backups");
    expect(snapshot(folder)).toEqual(before);

    await succeeds(cli(...CODE_ONLY));
    expect(JSON.parse(read("talos-stack.json")).migrated["*"]).toMatchObject({
      contract: "v1.12",
      kubernetesVersion: "v1.35.0",
    });
    expect(read("MIGRATION.md")).toBe("ours\n");
    expect(read("MIGRATION.talos-stack.md")).toContain("No stack has been migrated yet");
    const untracked = (await git(folder, "status", "--porcelain", "-uall")).stdout;
    expect(untracked).toContain("sdks/talos-stack/index.js");
    expect(untracked).not.toMatch(/ (backups|\.talos-stack)\//);
    const [record] = readdirSync(path.join(folder, "backups/.migration")).filter((name) => name.endsWith(".json"));
    expect(statSync(path.join(folder, "backups/.migration", record!)).mode & 0o777).toBe(0o600);

    const migrated = snapshot(folder);
    expect((await succeeds(cli(...CODE_ONLY))).stdout).toMatch(/^Nothing to migrate/);
    await succeeds(cli("update", "--no-install"));
    expect(snapshot(folder)).toEqual(migrated);

    writeFiles(folder, { "index.ts": "// later\n", "later.ts": 'import "talos-stack";' });
    const asked = await cli("rollback", "--no-install");
    expect(asked.code).toBe(2);
    expect(asked.stderr).toMatch(/index\.ts has changed since[^]*later\.ts has come to import[^]*--yes/);
    const { stderr } = await succeeds(cli("rollback", "--no-install", "--yes"));
    expect(readFileSync(path.join(/kept in (.*)\./.exec(stderr)![1]!, "index.ts.saved"), "utf8")).toBe("// later\n");
    expect(snapshot(folder)).toEqual({ ...before, "later.ts": expect.any(String) });
    expect(await cli("rollback", "--yes")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("no migration to roll back"),
    });
  });

  it.each([
    ["the folder, from above", { ".gitignore": "stacks/*/sdks/\n" }, false],
    ["the folder, with CRLF and no last line end", { "stacks/lab/.gitignore": "bin\r\nsdks" }, false],
    ["what the folder holds", { "stacks/lab/.gitignore": "sdks/*\n!sdks/other/\n" }, true],
    ["everything below the folder", { ".gitignore": "**/sdks/**\n" }, false],
    ["names that start with talos", { ".gitignore": "talos*\n" }, true],
  ])("gets the runtime, and nothing else, past a rule that ignores %s", async (_, rules, isOtherKept) => {
    const root = folderOf(rules);
    const folder = path.join(root, "stacks/lab");
    writeFiles(folder, { ...SIMPLE, "sdks/other/index.js": "" });
    for (const args of [["init"], ["add", "--force", "."], ["commit", "-m", "start"]]) await git(root, ...args);
    const [cli, before] = [generatorIn(folder), snapshot(root)];

    await succeeds(cli(...CODE_ONLY));
    writeFiles(folder, { "sdks/other/new.js": "" });
    await git(root, "add", ".");
    const tracked = (await git(folder, "ls-files")).stdout.split("\n");
    const needed = Object.keys(snapshot(folder)).filter((name) => /^(sdks\/)?talos-stack.*[^/]$/.test(name));
    expect(needed).toEqual(expect.arrayContaining(["sdks/talos-stack/index.js", "talos-stack.json"]));
    expect(tracked).toEqual(expect.arrayContaining(needed));
    expect(tracked.includes("sdks/other/new.js")).toBe(isOtherKept);

    await succeeds(cli("rollback", "--no-install", "--yes"));
    expect(snapshot(root)).toEqual({ ...before, "stacks/lab/sdks/other/new.js": expect.any(String) });
  });

  it.each([
    ["that projen writes", "# ~~ Generated by projen.\nsdks/\n", true],
    ["that keeps the whole project out", "*\n", false],
    ["that already lets the runtime in", "sdks/*\n!sdks/talos-stack*\n", false],
  ])("leaves a .gitignore %s", async (_, text, warns) => {
    const folder = folderOf({ ...SIMPLE, ".gitignore": text });
    await git(folder, "init");
    const { stderr } = await succeeds(generatorIn(folder)(...CODE_ONLY, "--allow-dirty"));
    expect(readFileSync(path.join(folder, ".gitignore"), "utf8")).toBe(text);
    expect(/warning: Git ignores .* !\/sdks\/talos-stack\//.test(stderr)).toBe(warns);
  });

  it("refuses a dirty tree until it is allowed, and leaves the pin of a mere range open", async () => {
    const folder = folderOf({ ...SIMPLE, "package.json": manifest("^0.6.0") });
    await git(folder, "init");
    const [cli, before] = [generatorIn(folder), snapshot(folder)];
    expect(await cli(...CODE_ONLY)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/dirty[^]*index\.ts[^]*--allow-dirty/),
    });
    expect(snapshot(folder)).toEqual(before);
    await succeeds(cli(...CODE_ONLY, "--allow-dirty"));
    expect(JSON.parse(readFileSync(path.join(folder, "talos-stack.json"), "utf8")).migrated).toEqual({ "*": null });

    const records = path.join(folder, "backups/.migration");
    const record = path.join(
      records,
      readdirSync(records).find((name) => name.endsWith(".json"))!,
    );
    writeFileSync(record, readFileSync(record, "utf8").replace('"index.ts"', '"other.ts"'));
    expect(await cli("rollback", "--yes")).toMatchObject({ code: 2, stderr: expect.stringContaining("is damaged") });
  });

  it("puts the files and the old package back when the install fails", async () => {
    const installed = "node_modules/@pulumiverse/talos/package.json";
    const folder = folderOf({ ...SIMPLE, "package-lock.json": "{}", [installed]: json({ version: "0.7.1" }) });
    const before = snapshot(folder);
    const npm = "#!/bin/sh\n/bin/rm -rf node_modules\necho half > package-lock.json\nexit 1\n";
    const { code, stderr } = await generatorIn(folder, { npm })("migrate", "--code-only");
    expect({ code, stderr }).toEqual({
      code: 1,
      stderr: expect.stringMatching(/npm install .* failed[^]*were restored/),
    });
    expect(snapshot(folder)).toEqual(before);
    expect(existsSync(path.join(folder, installed))).toBe(true);
  });

  it.each([
    [
      "source that does not parse",
      { "broken.ts": `${PROGRAM}let = = 1;` },
      CODE_ONLY,
      /broken\.ts:3: This file does not parse/,
    ],
    [
      "a truncated package.json",
      { "package.json": manifest().slice(0, 40) },
      CODE_ONLY,
      /package\.json is not valid JSON/,
    ],
    ["an unknown version", { "package.json": manifest("0.7.3") }, CODE_ONLY, /0\.7\.3 are unknown/],
    [
      "a wrapping component",
      { "index.ts": 'import "@spigell/pulumi-talos-cluster";' },
      CODE_ONLY,
      /index\.ts:1: [^]*adopt/,
    ],
    ["a missing package manager", {}, ["migrate", "--code-only"], /npm was not found.*--no-install/],
    ["a missing Pulumi", {}, ["migrate", "--yes"], /Pulumi CLI was not found/],
  ])("refuses %s and writes nothing", async (_title, files, args, message) => {
    const folder = folderOf({ ...SIMPLE, ...files });
    const [before, names] = [snapshot(folder), readdirSync(folder)];
    expect(await generatorIn(folder)(...args)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
    expect([snapshot(folder), readdirSync(folder)]).toEqual([before, names]);
  });
});
