import { randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, symlinkSync, readFileSync } from "node:fs";
import { Decrypter } from "age-encryption";
import { expect, it } from "vitest";
import { stateServerForTest } from "../state-server";
import { type Project, succeeds, workspaceForTest } from "../support";
import { addRecipient, stateOf } from "../support/backups";
import { keyServiceForTest } from "../support/key-service";
import { importState } from "../support/pulumiverse-state";

const SECRET = randomUUID();
const refusal = (words: RegExp) => ({ code: 2, stderr: expect.stringMatching(words) });

async function backUp(project: Project) {
  const { stdout, stderr } = await succeeds(project.talosStack(["backup", "--state-only"]));
  return { file: stdout.trim(), stderr };
}

it("tells two organizations' stacks apart, and follows a renamed stack's key until the stack is deleted", async () => {
  const stateServer = await stateServerForTest({ organizations: ["acme", "other"] });
  const workspace = workspaceForTest({ stateServer });
  const project = await workspace.project("lab", { "talos-stack.json": '{"version":1,"backup":{"keep":1}}' });
  const restore = (file: string, ...flags: string[]) => project.talosStack(["restore", file, "--yes", ...flags]);
  await importState(project, stateOf("dev", SECRET));
  const ours = await backUp(project);
  expect(ours.stderr).toMatch(/opens only with the key that Pulumi Cloud holds for acme\/lab\/dev/);

  await importState(await project.initStack("other/dev"), stateOf("dev", "theirs", "2026-02-02T00:00:00Z"));
  expect((await backUp(project)).file).toContain("/backups/dev@other/");
  expect(await restore(ours.file, "--force")).toMatchObject(
    refusal(/another stack: acme\/lab\/dev, not other\/lab\/dev/),
  );

  // The namesake's lock is not this stack's.
  const theirs = [...stateServer.stacks][1]!;
  theirs.start(theirs.createUpdate("update"));
  await succeeds(restore(ours.file, "--stack", "acme/dev"));
  await succeeds(project.pulumi(["stack", "rename", "--stack", "acme/dev", "prod"]));
  await succeeds(restore(ours.file));
  expect(await project.outputs()).toEqual({ value: SECRET });

  await succeeds(project.pulumi(["stack", "rm", "--yes", "--force"]));
  expect(await restore(ours.file, "--stack", "dev")).toMatchObject(refusal(/did not decrypt.*Pulumi Cloud holds/));
  expect([stateServer.stacks.size, workspace.leaks([SECRET])]).toEqual([1, []]);
});

it("restores the state and the config's secrets from a lost KMS key into the state server, under a new name", async () => {
  const [stateServer, keys] = [await stateServerForTest(), await keyServiceForTest()];
  const workspace = workspaceForTest({ stateServer, watchProcesses: true });
  Object.assign(workspace.env, keys.env);
  const project = await workspace.project("lab", {});
  await succeeds(project.pulumi(["stack", "change-secrets-provider", "hashivault://lab"]));
  await importState(project, stateOf("dev", SECRET));
  const token = `${randomUUID()}\n`;
  await succeeds(project.pulumi(["config", "set", "--secret", "cloud:token"], { stdin: `${token}\n` }));
  const keyed = await backUp(project);
  expect(keyed.stderr).toContain("opens only with the key hashivault://lab");
  const key = await addRecipient(project);
  const { file } = await backUp(project);

  keys.loseKeys();
  expect((await backUp(project)).stderr).toContain("opens only with the key hashivault://lab");
  expect(await project.talosStack(["backup", "--verify", keyed.file])).toMatchObject(refusal(/did not decrypt/));
  const config = project.read("Pulumi.dev.yaml");
  project.write({ "Pulumi.next.yaml": config });
  const args = ["--stack", "next", "--yes"];
  expect(await project.talosStack(["restore", file, ...key, ...args])).toMatchObject(refusal(/another stack.*--force/));
  expect(await project.talosStack(["restore", file, ...key, ...args, "--force"])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/No stack was made.*Pulumi\.next\.yaml/),
  });
  expect([stateServer.stacks.size, project.read("Pulumi.next.yaml")]).toEqual([1, config]);

  project.write({ "Pulumi.next.yaml": config.replace(/^(secretsprovider|encryptedkey):.*\n/gm, "") });
  const age = new Decrypter();
  age.addIdentity(readFileSync(key[1]!, "utf8"));
  const stdin = await age.decrypt(readFileSync(file), "text");
  const { stdout } = await succeeds(project.talosStack(["restore", "-", ...args, "--force"], { stdin }));

  expect(stdout).toContain("Set cloud:token");
  expect(await project.outputs()).toEqual({ value: SECRET });
  expect([...stateServer.stacks][1]!.deployment.secrets_providers).toMatchObject({ type: "service" });
  expect(workspace.leaks([SECRET, token.trim()])).toEqual([]);
  expect((await succeeds(project.pulumi(["config", "get", "cloud:token"]))).stdout).toBe(`${token}\n`);
});

it("reads the state from a relative backend when the program is in a folder of its own", async () => {
  const workspace = workspaceForTest();
  delete workspace.env.PULUMI_BACKEND_URL;
  mkdirSync(workspace.path("lab", "state"), { recursive: true });
  const runtime = "runtime: { name: nodejs, options: { typescript: false } }";
  const project = await workspace.project("lab", {
    "Pulumi.yaml": `name: lab\n${runtime}\nmain: src/\nbackend: { url: "file://./state" }\n`,
    "src/index.js": 'new (require("talos-stack").machine.Secrets)("secrets", { talosVersion: "v1.12" });',
  });
  expect(await project.preview()).toContain("create secrets-talos-secrets");
  expect(readdirSync(project.path("src"))).toEqual(["index.js"]);
});

it("finds the project from a program outside its folder, in the program and in its steps", async () => {
  const workspace = workspaceForTest();
  delete workspace.env.PULUMI_BACKEND_URL;
  mkdirSync(workspace.path("lab", "state"), { recursive: true });
  const runtime = "runtime: { name: nodejs, options: { typescript: false } }";
  const project = await workspace.project("lab", {
    "Pulumi.yaml": `name: lab\n${runtime}\nmain: ../src/\nbackend: { url: "file://./state" }\n`,
    "../src/index.js": 'new (require("talos-stack").machine.Secrets)("secrets", { talosVersion: "v1.12" });',
  });
  symlinkSync(project.path("node_modules"), workspace.path("src", "node_modules"));
  await project.up();
  expect(readdirSync(project.path(".talos-stack"))).toContain("dev");
  expect(readdirSync(workspace.path("src", ".talos-stack")).sort()).toEqual([".gitignore", "project folders"]);
});
