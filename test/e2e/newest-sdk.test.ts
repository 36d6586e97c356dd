import { readdirSync } from "node:fs";
import path from "node:path";
import semver from "semver";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import YAML from "yaml";
import { simulate, type Simulator } from "../simulator";
import { findLeaks, GENERATOR, Project, secretsOf, specFor, succeeds, Workspace } from "../support";
import { startImageFactory } from "../support/image-factory";
import { hasTools, toolPath } from "../toolchain";

/** Reaches each of the SDK's internals that the runtime uses: a provider, inherited protection and dependsOn. */
const compatibleProgram = (simulator: Simulator, factoryUrl: string) => `
import * as command from "@pulumi/command";
import { cluster, imagefactory, machine, Provider } from "talos-stack";

const provider = new Provider("factory", { imageFactoryUrl: "${factoryUrl}" });
export const schematic = new imagefactory.Schematic("image", {}, { provider }).id;
const secrets = new machine.Secrets("secrets");
new command.local.Command("child", {}, { parent: secrets });
const access = { clientConfiguration: secrets.clientConfiguration, node: "${simulator.node("cp-1").address}" };
const { machineConfiguration } = machine.getConfigurationOutput({
  clusterName: "lab",
  clusterEndpoint: "${simulator.endpoint}",
  machineType: "controlplane",
  machineSecrets: secrets.machineSecrets,
});
const apply = new machine.ConfigurationApply("cp-1", { ...access, machineConfigurationInput: machineConfiguration });
const bootstrap = new machine.Bootstrap("cp-1", access, { dependsOn: apply });
export const host = new cluster.Kubeconfig("admin", access, { dependsOn: bootstrap }).kubernetesClientConfiguration.host;
const selector = "disk.dev_path == '/dev/sda' && disk.size > 1u * GB";
export const disk = machine.getDisksOutput({ ...access, selector }, { dependsOn: bootstrap }).disks[0].devPath;
`;

// The checkout's own SDK is the last that runs on Node 20. A new project on a newer Node gets the newest.
describe.runIf(hasTools("pulumi", "node24"))("the newest Pulumi SDK under Node 24", () => {
  let workspace: Workspace;
  let project: Project;

  beforeAll(async () => {
    workspace = new Workspace();
    workspace.env.PATH = [path.dirname(toolPath("node24")), workspace.env.PATH].join(path.delimiter);
    const flags = ["lab", "--yes", "--no-git", "--ci", "none", "--package-manager", "npm"];
    await succeeds(workspace.run(toolPath("node24"), [GENERATOR, ...flags]));
    project = new Project(workspace, workspace.path("lab"));
    const { version } = JSON.parse(project.read("node_modules/@pulumi/pulumi/package.json"));
    expect(semver.gte(version, "3.279.0"), `${version} was installed`).toBe(true);
  });
  afterAll(() => workspace.remove());

  async function upAndPreview(program: string, simulator: Simulator) {
    project.write({ "index.ts": `${program}\nexport const nodeVersion = process.version;\n` });
    const { output } = await project.up("--debug");
    expect(output).toContain("debug: ");
    expect(findLeaks(secretsOf(simulator), { "the output with --debug": output })).toEqual([]);
    expect(readdirSync(project.path("node_modules/.cache/talos-stack"))[0]).toMatch(/^v24\./);
    const journal = simulator.journal.fromNow();
    expect(await project.preview()).toEqual([]);
    expect(journal.changes()).toEqual([]);
    const outputs = await project.outputs();
    expect(outputs.nodeVersion).toMatch(/^v24\./);
    return outputs;
  }

  it("runs a TalosCluster, and removes a node", async () => {
    const simulator = await simulate({ controlPlanes: 1, workers: 1 });
    await project.initStack("spec");
    project.write({ "cluster.yaml": YAML.stringify(specFor(simulator, { onRemove: "reset" })) });

    const { kubeconfig } = await upAndPreview(project.read("index.ts"), simulator);
    expect(kubeconfig).toContain(simulator.endpoint);
    expect(simulator.journal.nodes("bootstrap")).toEqual(["cp-1"]);

    project.editSpec(({ nodes }) => delete nodes["w-1"]);
    await project.up();
    expect(simulator.journal.nodes("reset")).toEqual(["w-1"]);
    const state = JSON.stringify(await project.exportState());
    expect(findLeaks(secretsOf(simulator), { state })).toEqual([]);
  });

  it("runs a program on the compatible API", async () => {
    const [simulator, factory] = await Promise.all([simulate({ controlPlanes: 1, workers: 0 }), startImageFactory()]);
    onTestFinished(() => factory.stop());
    await project.initStack("compatible");
    const program = compatibleProgram(simulator, factory.url);
    project.write({ "index.ts": program });
    expect(await project.preview()).toContainEqual(expect.stringMatching(/^create cp-1-talos-/));
    expect(simulator.journal.contacted()).toEqual([]);

    expect(await upAndPreview(program, simulator)).toMatchObject({ host: simulator.endpoint, disk: "/dev/sda" });
    expect(factory.requests).not.toEqual([]);
    const state = await project.exportState();
    const isProtected = (name: string) =>
      state.deployment.resources.some(({ urn, protect }) => urn.endsWith(`::${name}`) && protect);
    expect(["secrets-talos-secrets", "child"].map(isProtected)).toEqual([true, false]);
    expect(findLeaks(secretsOf(simulator), { state: JSON.stringify(state) })).toEqual([]);
  });
});
