import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import YAML from "yaml";
import { rewriteState } from "../../src/migrate/state";
import { clusterFiles, writeExport } from "../../src/runtime/features/export";
import { clustersIn } from "../../src/runtime/stack/stack-cluster";
import { resourcesOf } from "../../src/runtime/tools/pulumi/state";
import { Talosctl } from "../../src/runtime/tools/talosctl/talosctl";
import { referenceStack } from "../support/pulumiverse-state";
import { useTalosctl } from "../toolchain";
import { scratch } from "./scratch";

const FILES = ["secrets.yaml", "talosconfig", "nodes/cp-1.yaml"].map((path) => ({ path, text: `text of ${path}` }));

describe("an export", () => {
  useTalosctl();

  it("has a migrated stack's configs as they were sent, and secrets that talosctl makes the same cluster from", async () => {
    const reference = await referenceStack();
    const resources = resourcesOf(rewriteState(reference.state, { organization: "organization" }).state);
    const [talosctl, cluster] = [await Talosctl.open(), clustersIn(resources)[0]!];
    const [secrets, talosconfig, ...nodes] = await clusterFiles(talosctl, cluster);

    const sent = Object.entries(reference.nodes).map(([name, address]) => [
      address,
      YAML.parseAllDocuments(reference.configs[name]!)[0]!.toJS(),
    ]);
    const exported = nodes.map(({ node, text }) => [node!.address, YAML.parseAllDocuments(text)[0]!.toJS()]);
    expect(Object.fromEntries(exported)).toEqual(Object.fromEntries(sent));
    expect(new Set(nodes.map(({ path }) => path)).size).toBe(5);
    expect(YAML.parse(talosconfig!.text).contexts.lab.endpoints).toHaveLength(3);
    const generate = ["gen", "config", "lab", reference.endpoint, "-t", "controlplane", "-o", "-", "--with-secrets"];
    const made = YAML.parseAllDocuments(
      await talosctl.run([...generate, { content: secrets!.text }, "--talos-version=v1.12"]),
    );
    expect(made[0]!.toJS().machine.ca).toEqual(exported[0]![1].machine.ca);

    // As for a program that gets its secrets from elsewhere.
    const [derived] = await clusterFiles(talosctl, { ...cluster, bundle: undefined });
    expect(YAML.parse(derived!.text).certs).toEqual(YAML.parse(secrets!.text).certs);
  });

  it("is private, and goes only into a new or empty folder", async () => {
    const directory = join(scratch(), "a", "out");
    await writeExport(directory, FILES);
    const modes = ["", "nodes", ...FILES.map(({ path }) => path)].map(
      (name) => statSync(join(directory, name)).mode & 0o777,
    );
    expect(modes).toEqual([0o700, 0o700, 0o600, 0o600, 0o600]);
    for (const taken of [directory, join(directory, "talosconfig")]) {
      await expect(writeExport(taken, [{ path: "talosconfig", text: "" }])).rejects.toThrow(/not an empty folder/);
    }
    expect(readFileSync(join(directory, "talosconfig"), "utf8")).toBe("text of talosconfig");

    const failing = join(directory, "..", "failing");
    await expect(writeExport(failing, [...FILES, { path: "talosconfig/below", text: "" }])).rejects.toThrow(
      /Nothing was exported/,
    );
    expect(existsSync(failing)).toBe(false);
  });

  it("refuses a folder of which git would commit any file", async () => {
    const outside = scratch({
      "repo/.gitignore": "ignored*/\ntracked/\npartly/*.yaml\n",
      "repo/own/.gitignore": "*\n",
      "repo/tracked/talosconfig": "",
      "broken/.git": "gitdir: nowhere",
    });
    const repository = join(outside, "repo");
    execFileSync("git", ["init", "--quiet"], { cwd: repository });
    execFileSync("git", ["add", "--force", "tracked"], { cwd: repository });
    rmSync(join(repository, "tracked"), { recursive: true });
    symlinkSync(repository, join(outside, "link"));
    const before = readdirSync(repository);

    for (const name of ["repo/out", "repo/:(x", "repo/partly", "repo/tracked", "link/out", "repo/ignored/../out"]) {
      await expect(writeExport(`${outside}/${name}`, FILES)).rejects.toMatchObject({
        exitCode: 2,
        message: expect.stringContaining("Git would commit"),
      });
    }
    await expect(writeExport(join(outside, "broken/out"), FILES)).rejects.toThrow(/git could not tell/);
    expect(readdirSync(repository)).toEqual(before);

    for (const name of ["ignored é/out", "own"]) await writeExport(join(repository, name), FILES);
    expect(readdirSync(join(repository, "own")).sort()).toEqual([".gitignore", "nodes", "secrets.yaml", "talosconfig"]);
  });
});
