import { readdirSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { type Simulator, startSimulator } from "../simulator";
import { type Project, secretsOf, Workspace } from "../support";
import { startImageFactory } from "../support/image-factory";
import { editProgram } from "../support/migrated-project";
import { hasTools } from "../toolchain";

const programFor = (simulator: Simulator, factoryUrl: string) => `
import * as command from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import { cluster, imagefactory, machine, Provider } from "talos-stack";

const nodes = ${JSON.stringify(Object.fromEntries(simulator.nodes.map(({ name, address }) => [name, address])))};
const talosVersion = "v1.12.5";
const kubernetesVersion = "v1.33.3";

const provider = new Provider("factory", { imageFactoryUrl: "${factoryUrl}" });
const { clientConfiguration, machineSecrets } = new machine.Secrets("secrets");
const schematicId = new imagefactory.Schematic("image", {}, { provider }).id;
const imageOf = (talosVersion) => imagefactory.getUrlsOutput({ schematicId, talosVersion, platform: "metal" }, { provider }).urls.installer;
const apply = (name, node, kubernetesVersion, opts?) =>
  new machine.ConfigurationApply(name, {
    clientConfiguration,
    node,
    machineConfigurationInput: machine.getConfigurationOutput({
      clusterName: "lab", clusterEndpoint: "${simulator.endpoint}", machineSecrets, talosVersion: "v1.12", kubernetesVersion,
      machineType: name.startsWith("cp-") ? "controlplane" : "worker",
    }).machineConfiguration,
    configPatches: [pulumi.jsonStringify({ machine: { install: { image: imageOf("v1.12.5") } } })],
    onDestroy: { reset: true, reboot: true },
  }, opts);

const controlPlanes = ["cp-1", "cp-2", "cp-3"].map((name) => apply(name, nodes[name], kubernetesVersion));
const bootstraps = controlPlanes.map(({ node }, index) => new machine.Bootstrap("cp-" + (index + 1), { clientConfiguration, node }));
// workers
const vm = new command.local.Command("vm", { create: "cat", stdin: nodes["w-1"] });
apply("w-1", vm.stdout, kubernetesVersion, { deletedWith: vm });
apply("w-2", nodes["w-2"], kubernetesVersion, { retainOnDelete: true });
// end

const access = { clientConfiguration, node: nodes["cp-1"] };
const admin = new cluster.Kubeconfig("admin", access, { dependsOn: bootstraps });
export const host = admin.kubernetesClientConfiguration.host;
export const health = cluster.getHealthOutput(
  { clientConfiguration, controlPlaneNodes: controlPlanes.map(({ node }) => node), endpoints: [access.node], skipKubernetesChecks: true },
  { dependsOn: bootstraps },
).id;
`;

// Each test goes on from the one before.
describe.runIf(hasTools("pulumi"))("a new cluster on the compatible API", () => {
  let workspace: Workspace;
  let simulator: Simulator;
  let factory: Awaited<ReturnType<typeof startImageFactory>>;
  let project: Project;

  beforeAll(async () => {
    workspace = new Workspace({ watchProcesses: true });
    const machines = { controlPlanes: 3, workers: 2, workersNeedBootstrap: true, talosVersion: "v1.12.5" };
    [simulator, factory] = await Promise.all([startSimulator(machines), startImageFactory()]);
    project = await workspace.project("lab", { "index.ts": programFor(simulator, factory.url) });
  });
  afterAll(() => Promise.all([workspace.remove(), simulator.stop(), factory.stop()]));

  it("previews without contacting a node or the factory, though it asks for the cluster's health", async () => {
    expect(await project.preview()).toContain("create cp-1-talos-bootstrap");
    expect(simulator.journal.contacted()).toEqual([]);
    expect(factory.requests).toEqual([]);
  });

  it("founds one etcd with a Bootstrap for every control plane", async () => {
    await project.up();
    await simulator.settled();
    expect(simulator.journal.nodes("bootstrap")).toEqual(["cp-1"]);
    expect(simulator.etcd.members).toHaveLength(3);
    expect(factory.requests).toMatchObject([{ path: "/schematics", body: "customization: {}\n" }]);
    expect(await project.outputs()).toEqual({ host: simulator.endpoint, health: "cluster_health" });
  });

  it("resets neither a retained node nor one that is deleted with its machine", async () => {
    editProgram(project, [/\/\/ workers[\s\S]*\/\/ end/, ""]);
    const journal = simulator.journal.fromNow();
    expect((await project.up()).output).toContain("ERASES its data, unless vm is deleted too");
    expect(journal.changes()).toEqual([]);
  });

  it("upgrades Talos node by node and then Kubernetes, before any config with the new version", async () => {
    editProgram(
      project,
      ['talosVersion = "v1.12.5"', 'talosVersion = "v1.12.6"'],
      ['const kubernetesVersion = "v1.33.3";', ""],
      [
        "const controlPlanes =",
        `for (const name of ["cp-2", "cp-1", "cp-3"]) new machine.Upgrade(name, { clientConfiguration, node: nodes[name], image: imageOf(talosVersion) });
const { kubernetesVersion } = new cluster.KubernetesUpgrade("lab", { clientConfiguration, node: nodes["cp-1"], kubernetesVersion: "v1.34.3" });
const controlPlanes =`,
      ],
    );
    const journal = simulator.journal.fromNow();
    await project.up();
    expect(journal.nodes("upgrade")).toEqual(["cp-2", "cp-1", "cp-3"]);
    expect(journal.maxControlPlanesDown()).toBe(1);
    expect(journal.of("kubernetes-version")[0]!.at).toBeGreaterThan(journal.of("upgrade").at(-1)!.at);
    expect(simulator.nodes.map((node) => node.config!.image("kubelet"))).toEqual(
      Array(5).fill(expect.stringContaining("v1.34.3")),
    );
    expect(readdirSync(project.path("backups", "dev")).filter((name) => name.endsWith(".etcd.age"))).not.toEqual([]);
  });

  it("adds a node whose config waits for the Kubernetes upgrade, and whose own upgrade is declared before that", async () => {
    const { address } = await simulator.addNode("w-3");
    editProgram(
      project,
      ["const nodes = {", `const nodes = { "w-3": "${address}",`],
      ['["cp-2", "cp-1", "cp-3"]', '["cp-2", "cp-1", "w-3", "cp-3"]'],
      ["const access =", 'apply("w-3", nodes["w-3"], kubernetesVersion);\nconst access ='],
    );
    const journal = simulator.journal.fromNow();
    await project.up();
    expect(journal.changes()).toEqual(["apply w-3", "cordon w-3", "evict w-3", "upgrade w-3", "uncordon w-3"]);
  });

  it("refuses a downgrade in the preview", async () => {
    editProgram(project, ['talosVersion = "v1.12.6"', 'talosVersion = "v1.12.4"']);
    const { code, output } = await project.pulumi(["preview"]);
    expect(code).not.toBe(0);
    expect(output).toContain("is a downgrade");
  });

  it("left no secret in any output, file, argument list or environment", () => {
    expect(workspace.leaks(secretsOf(simulator))).toEqual([]);
  });
});
