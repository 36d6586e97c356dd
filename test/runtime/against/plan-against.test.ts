// That it agrees with the plan from a real stack is a property in test/e2e/ci.test.ts.
import { readdirSync, rmSync } from "node:fs";
import path from "node:path";
import { expect, it } from "vitest";
import { writeFiles } from "../../support/checkout";
import { commitAll, git } from "../../support/git";
import { useTalosctl } from "../../toolchain";
import { scratch } from "../scratch";
import { sealed, talosStackIn } from "../site-support";
import { SAMPLE, sampleWith } from "../spec/sample";

useTalosctl();

const sysctl = (value: string) => `machine: { sysctls: { vm.swappiness: "${value}" } }\n`;
const stacks = (...names: string[]) => JSON.stringify({ version: 1, answers: { stacks: names } });

/** A project in a subfolder, with these files committed. It has no Pulumi, no passphrase and no node. */
async function committed(files: Record<string, string> = {}) {
  const root = scratch();
  const directory = path.join(root, "clusters/lab");
  const write = (edits: Record<string, string>) => writeFiles(directory, edits);
  write({ "Pulumi.yaml": "name: lab\nruntime: nodejs\n", "talos-stack.json": stacks("prod"), "cluster.yaml": SAMPLE });
  write(files);
  await commitAll(root);
  const env = { TALOS_STACK_PASSPHRASE: undefined, TMPDIR: scratch() };
  const plan = (...more: string[]) => talosStackIn(directory, ["plan", "--against", "HEAD", ...more], { env });
  return { root, directory, write, plan, temporary: env.TMPDIR };
}

it("plans an edit of a file above the project, and leaves the repository and the temporary folder as they were", async () => {
  const { root, write, plan, temporary } = await committed({
    "cluster.yaml": `extends: ../base.yaml\n${SAMPLE}`,
    "../base.yaml": "patches: { worker: [swap.yaml] }\n",
    "../swap.yaml": sysctl("1"),
    "../.gitattributes": "* export-ignore\n",
    ".gitignore": "local.yaml\n",
    "patches/all/local.yaml": "machine: { nodeAnnotations: { kept: out-of-git } }\n",
  });
  expect(await plan()).toMatchObject({ code: 0, stdout: expect.stringContaining("an update would change no node") });
  write({ "../swap.yaml": sysctl("987654") });
  const status = await git(root, "status", "--porcelain");
  const { stdout } = await plan();
  expect(stdout).toMatch(/^Plan for prod, from cluster.yaml\n {2}w-1 +change machine\.sysctls\S*\n$/);
  expect(stdout).not.toContain("987654");
  expect([await git(root, "status", "--porcelain"), readdirSync(temporary)]).toEqual([status, []]);
});

it("names the encrypted files that changed and the nodes that read them, and opens none", async () => {
  const { write, plan } = await committed({
    "cluster.yaml": `vars: [keys.yaml.age]\n${SAMPLE}`,
    "keys.yaml.age": await sealed("swap: 1"),
    "patches/controlplane/a.yaml.tpl": sysctl("${swap}"),
    "patches/worker/b.yaml.age": await sealed(sysctl("2")),
    "patches/all/same.yaml.age": await sealed("debug: false"),
  });
  expect(JSON.parse((await plan("--json")).stdout)).toMatchObject({ nodes: [], unknown: [], refused: false });
  write({ "keys.yaml.age": await sealed("swap: 3"), "patches/worker/b.yaml.age": await sealed(sysctl("4")) });
  write({ "index.ts": "" });
  const { code, stdout } = await plan();
  expect(code).toBe(0);
  expect(stdout).toMatch(/cp-1 +may be changed or rebooted by keys.yaml.age\n +w-1 +may [^\n]*worker\/b.yaml.age\n/);
  expect(stdout).toMatch(/What this plan cannot know\n +keys.yaml.age has changed/);
  expect(stdout).not.toContain("same.yaml");
});

it("names encrypted Helm values, and an encrypted patch that only a new node reads", async () => {
  const release = "releases: [{ chart: a, repository: https://charts.invalid, version: 1.0.0, values: [a.yaml.age] }]";
  const { write, plan } = await committed({
    "cluster.yaml": `${release}\n${SAMPLE}`,
    "a.yaml.age": await sealed("a: 1"),
  });
  const added = SAMPLE.replace("nodes:\n", "nodes:\n  w-0: { role: worker, address: 192.0.2.20 }\n");
  const [values, patch] = await Promise.all([sealed("a: 2"), sealed(sysctl("1"))]);
  write({ "cluster.yaml": `${release}\n${added}`, "a.yaml.age": values, "patches/node/w-0/b.yaml.age": patch });
  expect((await plan()).stdout).toMatch(
    /upgrade Helm release[^]*cannot know\n +a.yaml.age has changed.*\n.*b.yaml.age has/,
  );
});

it("follows nodes whose addresses come from the program, and says that the program changed", async () => {
  const fromCode = sampleWith(["192.0.2.11", "from-code"], ["192.0.2.21", "from-code"]);
  const { write, plan } = await committed({ "cluster.yaml": fromCode, "index.ts": "1" });
  const added = fromCode.replace("nodes:\n", "nodes:\n  w-0: { role: worker, address: from-code }\n");
  write({ "cluster.yaml": added, "index.ts": "2" });
  expect(JSON.parse((await plan("--json")).stdout)).toMatchObject({
    nodes: [{ name: "w-0", install: { disk: "/dev/sda" } }],
    unknown: [expect.stringContaining("index.ts has changed")],
  });
});

it("refuses what the update would refuse", async () => {
  const { write, plan } = await committed();
  write({ "cluster.yaml": sampleWith(["v1.33.2", "v1.35.2"]) });
  expect(await plan()).toMatchObject({ code: 2, stderr: expect.stringContaining("1.34") });
});

it("plans a new stack's first up, and not a change of the cluster in cluster.yaml", async () => {
  const { write, plan } = await committed();
  const other = SAMPLE.replace("name: lab", "name: qa").replaceAll("192.0.2.", "198.51.100.");
  write({ "cluster.qa.yaml": other, "talos-stack.json": stacks("prod", "qa") });
  expect(await plan("--stack", "qa")).toMatchObject({ code: 0, stdout: expect.stringMatching(/ERASES[^]*first up/) });
  expect(await plan()).toMatchObject({ code: 2, stderr: expect.stringContaining("--stack") });
});

it("lets an edit through that mends a broken spec", async () => {
  const { write, plan } = await committed({ "cluster.yaml": "nodes: [" });
  write({ "cluster.yaml": SAMPLE });
  expect(await plan()).toMatchObject({ code: 0, stdout: expect.stringContaining("The spec at HEAD is not valid") });
});

it("says what is wrong with a ref, or with a folder outside git", async () => {
  const { root, directory, plan } = await committed();
  for (const ref of ["origin/gone", "--output=x"]) {
    const result = await talosStackIn(directory, ["plan", `--against=${ref}`]);
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining("has no commit") });
  }
  rmSync(path.join(root, ".git"), { recursive: true });
  expect(await plan()).toMatchObject({ code: 2, stderr: expect.stringContaining("needs a git repository") });
});

it("refuses an edit that would harm the machines of a platform, and says that a removal deletes one", async () => {
  const spec = `hcloud: { serverType: cpx22 }\nonRemove: delete\n${SAMPLE.replace(/192\.0\.2\.\d1/g, "from-code")}`;
  const { write, plan } = await committed({ "cluster.yaml": spec });
  write({ "cluster.yaml": spec.replace("cpx22", "cpx32") });
  expect(await plan()).toMatchObject({ code: 2, stderr: expect.stringContaining("switches the server off") });
  write({ "cluster.yaml": spec.replace("w-1:", "w-one:\n    machine: w-1") });
  expect((await plan()).stdout).toMatch(/^(?![^]*(remove|install))[^]*renamed from w-1/);
  write({ "cluster.yaml": spec.replace("w-1:", "w-2:") });
  expect((await plan()).stdout).toMatch(/w-2 +install[^]*w-1 +remove: drains it and DELETES its machine/);
});
