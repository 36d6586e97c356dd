// What only the engine decides about releases: their order, what stops an up early, and what each kind of delete does.
import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { describe, expect, it, onTestFinished } from "vitest";
import { PASSPHRASE, sealed } from "../../runtime/site-support";
import { simulate } from "../../simulator";
import { clusterProject, secretsOf, succeeds, workspaceForTest, writeFiles } from "../../support";
import { hasTools } from "../../toolchain";
import { chartFiles, chartRepository, demoRelease, runDeployments, useHelm } from "./charts";
import { defineKind, FLUX } from "./gitops";

const [VALUE, PATCHED, FROM_CODE] = [1, 2, 3].map(() => `marker-${randomBytes(12).toString("hex")}`) as [
  string,
  string,
  string,
];
const PATCH = `machine:\n  sysctls:\n    kernel.domainname: ${PATCHED}\n`;

const PROGRAM = `
import * as fs from "node:fs";
import * as pulumi from "@pulumi/pulumi";
import { loadClusterSpec, TalosCluster } from "talos-stack";

const spec = loadClusterSpec();
const local = spec.releases?.find(({ name }) => name === "local");
if (local) local.values = { password: pulumi.secret(fs.readFileSync("node_modules/password", "utf8")) };
export const kubeconfig = new TalosCluster("lab", spec).kubeconfig;
`;

describe.runIf(hasTools("etcd", "kube-apiserver", "helm"))("releases in the spec", () => {
  it("come with the first up, keep their secrets, and are uninstalled only on request", async () => {
    const workspace = workspaceForTest({ watchProcesses: true });
    const simulator = await simulate({ kubernetes: "real" });
    const repository = await chartRepository(workspace, ["1.0.0", "1.1.0"]);
    onTestFinished(repository.stop);
    onTestFinished(runDeployments(simulator));
    const values = [{ image: "app:1" }, "values/demo.yaml.age"];
    const project = await clusterProject(workspace, simulator, {
      probes: [{ deployment: "apps/demo" }],
      releases: [
        { chart: "./chart", name: "local" },
        { chart: "./chart", name: "kept" },
        { chart: "demo", repository: repository.url, version: "1.1.0", namespace: "apps", values },
        { chart: "./chart", name: "handed" },
      ].map((release) => ({ ...release, onRemove: release.name === "kept" ? "keep" : "uninstall" })),
    });
    workspace.env.TALOS_STACK_PASSPHRASE = PASSPHRASE;
    project.write({ "index.ts": PROGRAM, "node_modules/password": FROM_CODE, ...chartFiles("chart", "0.1.0") });
    project.write({ "patches/all/note.yaml.age": await sealed(PATCH) });
    await succeeds(
      project.talosStack(["values", "encrypt", "--stdin", "values/demo.yaml"], { stdin: `password: ${VALUE}` }),
    );
    const histories = async () => {
      const all = [
        ["default", "local"],
        ["default", "kept"],
        ["apps", "demo"],
      ] as const;
      return (await Promise.all(all.map(([namespace, name]) => demoRelease(simulator, namespace, name)))).map(
        ({ history }) => history.join(),
      );
    };
    const steps = () =>
      project
        .read(".talos-stack/dev/logs/steps.jsonl")
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line));

    expect((await succeeds(project.talosStack(["doctor"]))).stdout).toMatch(/helm: ok/);
    expect((await succeeds(project.talosStack(["render", "cp-1"]))).stdout).toContain("kernel.domainname:");
    await project.up();
    expect(await demoRelease(simulator, "apps")).toMatchObject({ chart: "1.1.0", password: VALUE });
    expect((await demoRelease(simulator, "default", "local")).password).toBe(FROM_CODE);
    expect(simulator.node("cp-1").config!.text).toContain(PATCHED);
    const order = steps().map(({ phase, node }) => `${phase} ${node ?? ""}`.trim());
    expect(order.filter((step) => /^(preflight|apply|bootstrap|helm)/.test(step))).toEqual([
      ...["preflight", "apply cp-1", "bootstrap"],
      ...["helm default/local", "helm default/kept", "helm apps/demo", "helm default/handed"],
    ]);
    expect(order.at(-1)).toBe("verify");

    // Flux takes one over and upgrades it, so that the spec's version would now be a downgrade.
    await (await defineKind(simulator, FLUX)).create("handed", {});
    writeFiles(workspace.root, { "of-flux": (await project.outputs()).kubeconfig });
    await useHelm(workspace)("upgrade", "handed", "./charts/1.1.0", "--kubeconfig=of-flux");
    rmSync(workspace.path("of-flux"));
    const leftToFlux = "default/handed is managed by Flux's HelmRelease default/handed, so it is left alone";
    expect((await succeeds(project.talosStack(["diff", "--applied"]))).stdout).toContain(leftToFlux);
    expect((await succeeds(project.talosStack(["repair", "--yes"]))).stdout).toContain(leftToFlux);

    project.write({ "patches/all/note.yaml.age": await sealed(PATCH) });
    expect(await project.preview()).toEqual([]);

    // Each of these comes with a change for the node, which must not get it.
    const journal = simulator.journal.fromNow();
    const original = {
      "values/demo.yaml.age": project.read("values/demo.yaml.age"),
      "cluster.yaml": project.read("cluster.yaml"),
    };
    project.write({ "patches/all/more.yaml": "machine: { sysctls: { vm.swappiness: '1' } }" });
    project.write({ "values/demo.yaml.age": original["values/demo.yaml.age"].replace(/\n[^\n]+(\n-----END)/, "$1") });
    expect((await project.tryUp()).output).toContain("values/demo.yaml.age does not match its checksum");
    project.write(original);
    project.editSpec((spec) => (spec.releases[2].version = "1.0.0"));
    expect((await project.tryUp()).output).toContain("1.0.0 would be a downgrade");
    expect(steps().at(-1)).toMatchObject({ phase: "preflight", outcome: "failure" });
    expect(journal.contacted()).toEqual([]);
    project.write({ ...original, "patches/all/more.yaml": "" });

    expect((await project.tryDestroy()).output).toMatch(/protect/);
    expect(await histories()).toEqual(Array(3).fill("1 deployed"));
    expect((await project.up()).output).toContain(leftToFlux);
    await project.up("--replace", "**lab-release-apps/demo");
    expect(await histories()).toEqual([
      "1 superseded,2 deployed",
      "1 superseded,2 deployed",
      "1 superseded,2 superseded,3 deployed",
    ]);

    // From here on, an export during an update is the state from before it.
    Object.assign(workspace.env, { PULUMI_EXPERIMENTAL: "true", PULUMI_SKIP_CHECKPOINTS: "true" });
    project.editSpec((spec) => Object.assign(spec, { releases: spec.releases.slice(2, 3), protect: false }));
    const { output } = await project.up();
    expect(output).toContain("default/kept keeps running");
    expect(output).toContain(`${leftToFlux}, and is not uninstalled`);
    expect((await demoRelease(simulator, "default", "handed")).history).toEqual(["1 superseded", "2 deployed"]);
    expect((await histories()).map(Boolean)).toEqual([false, true, true]);
    expect(steps()).toContainEqual(
      expect.objectContaining({ phase: "helm", node: "default/kept", outcome: "warning" }),
    );

    simulator.node("cp-1").powerOff();
    await succeeds(project.tryDestroy());
    expect(workspace.leaks([VALUE, PATCHED, FROM_CODE, ...secretsOf(simulator)])).toEqual([]);
    // The passphrase is in the environment, where the operator put it, and nowhere else.
    expect(workspace.leaks([PASSPHRASE]).filter((place) => !place.startsWith("process "))).toEqual([]);
  });
});
