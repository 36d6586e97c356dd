import { existsSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { wrapSecret } from "../../src/runtime/tools/pulumi/state";
import { type Simulator, startSimulator } from "../simulator";
import { kubeconfigFor } from "../simulator/api/credentials";
import { MachineConfig } from "../simulator/machine-config";
import { newSecrets } from "../simulator/operator";
import { linkModules, succeeds, Workspace } from "../support";
import { editProgram } from "../support/migrated-project";
import { OldProject } from "../support/old-project";
import { installOldProvider } from "../support/old-provider";
import { oldCredentials, OldState } from "../support/old-state";
import { oldConfig, referenceStack, runConfigs } from "../support/pulumiverse-state";
import { hasTools } from "../toolchain";

const programFor = (node: string, clusterEndpoint: string) => `import * as command from "@pulumi/command";
import * as talos from "@pulumiverse/talos";

const { machineSecrets, clientConfiguration } = new talos.machine.Secrets("secrets", {});
const config = talos.machine.getConfigurationOutput({
  clusterName: "lab",
  clusterEndpoint: "${clusterEndpoint}",
  machineType: "controlplane",
  machineSecrets,
});
const access = { clientConfiguration, node: "${node}" };
new talos.machine.ConfigurationApply("cp-1", { ...access, machineConfigurationInput: config.machineConfiguration });

export const kubeconfig = talos.cluster.getKubeconfigOutput(access).kubeconfigRaw.apply(btoa);
new command.local.Command("kubernetes", { stdin: kubeconfig, triggers: [kubeconfig] });
new command.local.Command("stamp", { stdin: "same", triggers: ["same"] });
`;

// Each test goes on from the one before.
describe.runIf(hasTools("pulumi"))("a program that calls getKubeconfig, so that its preview was never clean", () => {
  let workspace: Workspace;
  let simulator: Simulator;
  let project: OldProject;

  beforeAll(async () => {
    workspace = new Workspace();
    simulator = await startSimulator({ controlPlanes: 1, workers: 0 });
    const { endpoint } = simulator;
    const [node, secrets] = [simulator.node("cp-1").address, await newSecrets()];
    const config = await oldConfig(secrets, "0.7.1", "controlplane", endpoint);
    await runConfigs(simulator, { "cp-1": config });

    const fetchKubeconfig = () => kubeconfigFor(new MachineConfig(config));
    const old = new OldState(oldCredentials(secrets, { endpoint }));
    const kubeconfig = wrapSecret(btoa(fetchKubeconfig()));
    old.apply("cp-1", config, { node }, { dependsOn: [old.secrets("secrets")] });
    old.consumer("kubernetes", kubeconfig);
    old.consumer("stamp", "same");
    old.root.outputs = { kubeconfig };
    const { files } = await referenceStack({ secrets });
    project = await OldProject.create(
      workspace,
      { ...files, "index.ts": programFor(node, endpoint) },
      { dev: old.export },
    );
    linkModules(project.directory);
    installOldProvider(project, { config, kubeconfig: fetchKubeconfig() });
  });
  afterAll(() => Promise.all([workspace.remove(), simulator.stop()]));

  it("is refused while a change to a node's config is pending", async () => {
    const program = project.read("index.ts");
    editProgram(project, ["{ ...access,", '{ ...access, configPatches: ["machine: {}"],']);
    const before = await project.everything(["dev"]);
    const { code, stderr } = await project.cli(["migrate", "--yes", "--allow-dirty"]);
    expect({ code, stderr }).toEqual({
      code: 2,
      stderr: expect.stringMatching(/pending changes[^]*ConfigurationApply cp-1 \(configPatches\)/),
    });
    expect(await project.everything(["dev"])).toEqual(before);
    project.write({ "index.ts": program });
  });

  it("migrates, and the report names the changes that were already there", async () => {
    const program = project.read("index.ts");
    editProgram(project, ['stdin: "same"', "stdin: String(Math.random())"]);
    const journal = simulator.journal.fromNow();
    const { stdout } = await succeeds(project.cli(["migrate", "--yes", "--allow-dirty"]));
    expect(stdout).toMatch(/allowed: replace command:local:Command kubernetes .*the old program's preview had it too/);
    expect(stdout).toMatch(
      /allowed: update command:local:Command stamp \(stdin\): the old program's preview had it too/,
    );
    expect(journal.changes()).toEqual([]);

    const { stderr } = await succeeds(project.cli(["rollback", "--yes"]));
    expect(stderr).toContain("The old provider was put back into node_modules");
    expect(existsSync(project.path("node_modules/@pulumiverse/talos/index.js"))).toBe(true);
    project.write({ "index.ts": program });
  });

  it("migrates with no baseline too, the code first and the state after an install by hand", async () => {
    const first = await project.cli(["migrate", "--yes", "--no-install"], { env: { OLD_PROVIDER_RESULTS: "broken" } });
    expect(first).toMatchObject({ code: 3, stdout: expect.stringContaining("No stack was migrated") });
    expect(first.stderr).toMatch(/old provider cannot be run \(its preview failed/);
    await succeeds(project.run("npm", ["install"]));
    const { stdout } = await succeeds(project.cli(["migrate", "--yes", "--no-install"]));
    expect(stdout).toMatch(
      /allowed: replace command:local:Command kubernetes .*only the client certificate from getKubeconfig/,
    );
    expect(stdout).toMatch(/allowed: stack output kubeconfig .*only the client certificate/);
  });

  it("has a clean preview once the stack holds the kubeconfig as it is", async () => {
    editProgram(project, [".apply(btoa)", ""]);
    await project.up();
    await succeeds(project.pulumi(["preview", "--expect-no-changes"]));
  });
});
