import { chmodSync, existsSync, mkdirSync, readdirSync } from "node:fs";
import path from "node:path";
import { describe, expect, it, vi } from "vitest";
import { loadSpec } from "../../src/runtime/spec/load";
import { cli, folderAt, scratchFolder, startCli } from "../project/projects";
import { talosctlVersions } from "../toolchain";

const words = (line: string) => line.split(" ");

/** A PATH whose npm is this script. */
function pathWithNpm(script: string) {
  const bin = folderAt(scratchFolder());
  bin.write({ npm: `#!/bin/sh\n${script}\n` });
  chmodSync(path.join(bin.directory, "npm"), 0o755);
  return [bin.directory, process.env.PATH].join(path.delimiter);
}

describe("a new project", () => {
  it("is an example with --yes alone: installed, in a repository, and followed by the next commands", async () => {
    const cwd = scratchFolder();
    const { code, stdout, stderr } = await cli(["--yes"], { cwd, env: { PATH: pathWithNpm('echo "npm $1"') } });
    expect(code).toBe(0);
    expect(stderr).toContain("\nnpm install\n");
    expect(stdout).toMatch(
      /example addresses[^]*cd talos-cluster\n {2}npx --no-install talos-stack doctor[^]*pulumi up/,
    );
    const project = folderAt(path.join(cwd, "talos-cluster"));
    expect(project.read(".git/HEAD")).toContain("refs/heads/main");
    expect(Object.keys(loadSpec(project).nodes)).toHaveLength(5);
    expect(JSON.stringify(project.json("package.json"))).not.toContain("pulumiverse");
  });

  it("takes its cluster from flags, its versions from talosctl, and its package manager from the caller", async () => {
    const cwd = scratchFolder();
    const talosctl = talosctlVersions().toSorted((a, b) => a.minor - b.minor)[0]!;
    const flags = "--control-plane a=192.0.2.1 --worker b=Node.Example.com --vip 192.0.2.9 --vip-link bond0";
    const env = { TALOS_STACK_TALOSCTL: talosctl.path, npm_config_user_agent: "pnpm/10.1.0 npm/? node/v20" };
    const { stdout } = await cli(["my lab", "--no-install", "--endpoint", "k8s.example.com", ...words(flags)], {
      cwd,
      env,
    });
    expect(stdout).toContain("cd 'my lab'\n  pnpm install\n  pnpm exec talos-stack doctor");
    expect(loadSpec({ directory: path.join(cwd, "my lab") })).toMatchObject({
      name: "my-lab",
      endpoint: "https://k8s.example.com:6443",
      vip: { address: "192.0.2.9", link: "bond0" },
      talosVersion: talosctl.version,
      contract: `v1.${talosctl.minor}`,
      allowSchedulingOnControlPlanes: false,
      nodes: { a: { role: "controlplane" }, b: { role: "worker", address: "node.example.com" } },
    });
  });

  it("takes a finished spec as Windows saves it, with its comments and patches", async () => {
    const folder = folderAt(scratchFolder());
    const spec = [
      "# mine",
      ...["version: 1", "name: edge", "endpoint: https://192.0.2.1:6443"],
      ...["talosVersion: 1.10.3", "kubernetesVersion: 1.33.1", "contract: 1.10"],
      "nodes: { a: { role: controlplane, address: 192.0.2.1, patches: [extra/a.yaml] } }",
    ];
    const patch = "machine: { sysctls: { a: b } }\n";
    const windows = Buffer.from(`\uFEFF${spec.join("\r\n")}`);
    folder.write({ "old/edge.yml": windows, "old/extra/a.yaml": patch, "old/patches/all/b.yaml": patch });
    expect(await cli(words("new --spec old/edge.yml --no-install --no-git"), { cwd: folder.directory })).toMatchObject({
      code: 0,
    });
    expect(folder.read("new/cluster.yaml")).toContain(`${spec.join("\n")}\n`);
    const { patches, nodes, contract } = loadSpec({ directory: path.join(folder.directory, "new") });
    expect([patches.all.length, nodes.a!.patches.length, contract]).toEqual([1, 1, "v1.10"]);
    expect(folder.json("new/talos-stack.json").talosctl.version).toBe("v1.14.1");
  });

  it("is only listed by --dry-run", async () => {
    const cwd = scratchFolder();
    expect((await cli(words("lab --yes --dry-run"), { cwd })).stdout).toMatch(/^create {2}cluster\.yaml$/m);
    expect(readdirSync(cwd)).toEqual([]);
  });
});

describe("leaves nothing behind", () => {
  const halfInstall = "mkdir node_modules; touch package-lock.json";

  it("when the install fails, not even the folders on the way", async () => {
    const cwd = scratchFolder();
    const result = await cli(words("a/b/lab --yes"), { cwd, env: { PATH: pathWithNpm(`${halfInstall}; exit 7`) } });
    expect(result).toMatchObject({ code: 1, stderr: expect.stringMatching(/exit code 7.*--no-install/) });
    expect(readdirSync(cwd)).toEqual([]);
  });

  it("when it is interrupted, and keeps the fresh clone that it was given", async () => {
    const clone = folderAt(scratchFolder());
    clone.write({ ".git/HEAD": "mine" });
    const env = { PATH: pathWithNpm(`${halfInstall}; exec sleep 600`) };
    const running = startCli([".", "--yes"], { cwd: clone.directory, env });
    await vi.waitUntil(() => existsSync(path.join(clone.directory, "package-lock.json")), { timeout: 100_000 });
    process.kill(running.pid, "SIGINT");
    expect(await running.done).toMatchObject({ code: 1, stderr: expect.stringContaining("Interrupted") });
    expect([readdirSync(clone.directory), clone.tree()]).toEqual([[".git"], { ".git/HEAD": "mine" }]);
  });
});

it.each([
  ["lab", /no terminal.*--control-plane NAME=ADDRESS or --spec FILE/],
  ["full --yes", /full is not empty: it holds mine\.txt/],
  ["full/mine.txt/lab --yes", /mine\.txt is a file/],
  ["lab --control-plane 192.0.2.1 --worker B=192.0.2.2", /2 problems[^]*NAME=ADDRESS[^]*lower-case/],
  ["lab --control-plane a=192.0.2.1 --worker b=192.0.2.1 --cni calico", /2 problems[^]*cni cannot be "calico"/],
  ["lab --yes --talos-version 1.12", /not a full release/],
  ["lab --yes --ci jenkins", /--ci cannot be "jenkins"[^]*github or gitlab/],
  ["lab --spec full/mine.txt", /full\/mine\.txt:1: /],
  ["lab --spec full/mine.txt --name lab", /cannot be used with/],
  ["--dry-run update", /put --dry-run after the command/],
])("refuses %s with exit code 2", async (line, message) => {
  const folder = folderAt(scratchFolder());
  mkdirSync(path.join(folder.directory, "full"));
  folder.write({ "full/mine.txt": "mine" });
  const { code, stdout, stderr } = await cli(words(line), { cwd: folder.directory });
  expect({ code, stdout, stderr }).toEqual({ code: 2, stdout: "", stderr: expect.stringMatching(message) });
  expect([readdirSync(folder.directory), folder.tree()]).toEqual([["full"], { "full/mine.txt": "mine" }]);
});
