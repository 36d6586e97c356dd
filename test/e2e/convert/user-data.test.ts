import { existsSync, rmSync } from "node:fs";
import { expect, it } from "vitest";
import YAML from "yaml";
import { simulate } from "../../simulator";
import { secretsIn, secretsOf, succeeds, workspaceForTest } from "../../support";
import { editProgram } from "../../support/migrated-project";
import { OldProject } from "../../support/old-project";
import { referenceStack, SCHEMATIC_ID } from "../../support/pulumiverse-state";
import { SERVER, startCloud } from "../../support/server-stack";
import { CONVERT, editLine, OLD_TALOS } from "./edits";

const WITH_USER_DATA = `import * as command from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import * as talos from "talos-stack";

${SERVER}
const spec = talos.loadClusterSpec();
const secrets = new talos.machine.Secrets("secrets", {});
const image = new talos.imagefactory.Schematic("image", { schematic: SCHEMATIC });
const userData = talos.machine.getConfigurationOutput({
  clusterName: "lab",
  clusterEndpoint: spec.endpoint!,
  machineType: "worker",
  machineSecrets: secrets.machineSecrets,
  kubernetesVersion: spec.kubernetesVersion,
  configPatches: [JSON.stringify({ machine: { install: { image: talos.installerOf(spec) } } })],
}).machineConfiguration;
for (const label of [] as string[]) {
  const server = new Server(label, { label, userData }, { ignoreChanges: ["userData"] });
  spec.nodes[label] = { role: "worker", hostname: "auto", address: server.address, machine: server.id, patches: [] };
}
const cluster = new talos.TalosCluster("cluster", { ...spec, secrets });

const consumer = (name: string, stdin: pulumi.Input<string>, opts?: pulumi.CustomResourceOptions) =>
  new command.local.Command(name, { stdin, triggers: [stdin] }, opts);
consumer("user-data", userData, { ignoreChanges: ["stdin", "triggers"] });
consumer("kubernetes", cluster.kubeconfig);
consumer("after-bootstrap", "done", { parent: cluster });

export const schematicId = image.id;
export const kubeconfig = cluster.kubeconfig;
export const host = cluster.kubernetesClientConfiguration.host;
export const talosconfig = talos.client.getConfigurationOutput({
  clusterName: "lab",
  clientConfiguration: cluster.clientConfiguration,
  endpoints: [spec.nodes["cp-1"].address],
}).talosConfig;
`;

it("converts a program with user data and children, which then adds machines after an upgrade and a rotation", async () => {
  // The machines booted a disk image, so they run a newer Talos than the installer that their configs name.
  const booted = { installed: true, schematic: SCHEMATIC_ID };
  const sim = await simulate({ workers: 1, ...OLD_TALOS, nodes: { "cp-1": booted, "w-1": booted } });
  const [workspace, cloud] = [workspaceForTest({ watchProcesses: true }), await startCloud(sim)];
  Object.assign(workspace.env, cloud.env);
  const reference = await referenceStack({ simulator: sim, installerTag: "v1.11.5" });
  const project = await OldProject.create(workspace, reference.files, { dev: reference.state });
  let journal = sim.journal.fromNow();
  const migrated = await succeeds(project.cli(["migrate", "--yes"]));
  expect(migrated.stdout).toMatch(/talos-stack diff --stack dev\n.*create-talos-stack convert --prepare/);
  expect(await project.talosStack(["validate"])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/it was migrated.*convert --prepare/),
  });

  const { stdout } = await succeeds(project.cli(["convert", "--prepare"]));
  expect(stdout).toMatch(
    /index\.ts:8: `machine\.Secrets`\. Keep it[^]*index\.ts:24: `machine\.ConfigurationApply`\. Delete/,
  );
  expect(stdout).toMatch(/after-bootstrap[^]*user-data needs ignoreChanges: \["stdin","triggers"\]/);
  expect(YAML.parse(project.read("cluster.yaml"))).toMatchObject({
    ...OLD_TALOS,
    contract: "v1.12",
    onRemove: "reset",
  });
  expect(existsSync(project.path("sdks/cluster.schema.json"))).toBe(true);

  const schematic = /schematic: (".*")/.exec(project.read("index.ts"))![1];
  const program = WITH_USER_DATA.replace("SCHEMATIC", () => schematic);
  project.write({
    "index.ts": program.replace("{ ...spec, secrets }", "spec").replace(/, \{ ignoreChanges: \["stdin".*\}/, ""),
  });
  const before = await project.everything(["dev"]);
  const byHand = await project.pulumi(["preview"]);
  expect(byHand.code).not.toBe(0);
  expect(byHand.output).toMatch(
    /already runs a cluster with the address of cp-1[^]*create-talos-stack convert --stack dev/,
  );
  expect(byHand.output).not.toMatch(/ERASES|unprotect/);
  expect(await project.cli(CONVERT)).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/user-data needs ignoreChanges[^]*\{ \.\.\.spec, secrets \}/),
  });
  expect(await project.everything(["dev"])).toEqual(before);

  project.write({ "index.ts": program });
  const converted = await succeeds(project.cli(CONVERT));
  expect(converted.stdout).toMatch(
    /^Stack dev is converted, and its proof passed\. No node was changed\.\n {2}backup: /,
  );
  expect(converted.stderr).toContain("move    command:local:Command after-bootstrap");
  expect(existsSync(project.path("CONVERT.md"))).toBe(false);
  expect(journal.changes()).toEqual([]);

  editLine(project, "cluster.yaml", /^kubernetesVersion: v1\.35\.0$/m, "kubernetesVersion: v1.35.1");
  editLine(project, "cluster.yaml", /^talosVersion: v1\.12\.6$/m, "talosVersion: v1.12.7");
  const ignoring = project.read("index.ts");
  project.write({ "index.ts": ignoring.replace(/, \{ ignoreChanges: \["stdin".*\}/, "") });
  const following = await project.pulumi(["up", "--yes", "--skip-preview"]);
  expect(following.code).not.toBe(0);
  expect(following.output).toMatch(/user-data needs ignoreChanges[^]*"update user data of user-data"/);
  expect(following.output).not.toMatch(/user-data +(creat|updat|replac|delet)/);
  project.write({ "index.ts": ignoring });
  const upgraded = await project.up();
  expect(journal.nodes("upgrade")).toEqual(["cp-1", "w-1"]);
  expect(upgraded.stdout).not.toMatch(/(user-data|kubernetes|after-bootstrap) +(creat|updat|replac|delet)/);
  expect(await project.outputs()).toEqual({ ...reference.outputs, host: sim.endpoint });
  editProgram(project, ["of [] as", 'of ["w-2"] as']);
  journal = sim.journal.fromNow();
  await project.up();
  expect(sim.node("w-2").config!.text).toContain("kubelet:v1.35.1");
  expect(sim.node("w-2").config!.installImage).toContain(`${SCHEMATIC_ID}:v1.12.7`);
  expect(journal.harmed()).toEqual([]);

  const secrets = secretsOf(sim);
  await succeeds(project.talosStack(["rotate-ca", "--only=talos", "--yes"]));
  editProgram(project, ['of ["w-2"] as', 'of ["w-3"] as']);
  // As the note of --prepare asks. These hold the installer that the configs named.
  for (const name of ["cp-1", "w-1"]) rmSync(project.path("patches", "node", name, "90-installer.yaml"));
  await project.up();
  expect(cloud.changes()).toEqual(["create w-2", "create w-3", "delete w-2"]);
  expect(cloud.deletedTooEarly).toEqual([]);
  await succeeds(project.talosStack(["export", "../exported"]));
  expect(sim.node("w-3").config!.text).toContain(YAML.parse(project.read("../exported/secrets.yaml")).certs.os.crt);
  rmSync(workspace.path("exported"), { recursive: true });

  const backup = JSON.parse((await succeeds(project.talosStack(["backup", "--json"]))).stdout).path;
  await sim.node("cp-1").replaceMachine();
  journal = sim.journal.fromNow();
  await succeeds(project.talosStack(["recover", backup, "--yes"]));
  expect(journal.changes()).toEqual(["apply cp-1", "bootstrap cp-1"]);

  const state = await project.exportState();
  for (const entry of state.deployment.resources) if (entry.type === "cloud:index:Server") delete entry.ignoreChanges;
  await succeeds(project.pulumi(["stack", "import"], { stdin: JSON.stringify(state) }));
  expect(await project.talosStack(["rotate-ca", "--yes"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Server w-3 needs ignoreChanges: ["userData"]'),
  });

  journal = sim.journal.fromNow();
  editProgram(project, ['Secrets("secrets"', 'Secrets("other"']);
  const foreign = await project.tryUp();
  expect(foreign.code).not.toBe(0);
  expect(foreign.output).toContain("differs from the cluster's own secrets");
  expect([journal.changes(), cloud.changes()]).toEqual([[], []]);

  const handedOut = secretsIn(reference.outputs.kubeconfig, reference.outputs.talosconfig);
  expect(workspace.leaks([...secrets, ...secretsOf(sim), ...handedOut])).toEqual([]);
});
