// Each test goes on from the one before.
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { localVolume } from "../runtime/gates/storage-objects";
import { type Simulator, startSimulator } from "../simulator";
import { type Project, Workspace } from "../support";
import { hasTools } from "../toolchain";

const PROGRAM = `import * as command from "@pulumi/command";
import { machine } from "talos-stack";
const { endpoint, vms, applies } = require("./cluster.json");

const { clientConfiguration, machineSecrets } = new machine.Secrets("secrets");
const settings = { clusterName: "lab", clusterEndpoint: endpoint, talosVersion: "v1.12", kubernetesVersion: "1.34.3" };
const applied = Object.entries<string>(vms).flatMap(([name, address]) => {
  const vm = new command.local.Command("vm-" + name, { create: "cat", stdin: address, triggers: [address] });
  if (!applies.includes(name)) return [];
  const machineType = name.startsWith("cp-") ? "controlplane" : "worker";
  const { machineConfiguration } = machine.getConfigurationOutput({ ...settings, machineType, machineSecrets });
  return new machine.ConfigurationApply(name, { clientConfiguration, node: vm.stdout, machineConfigurationInput: machineConfiguration });
});
new machine.Bootstrap("etcd", { clientConfiguration, node: applied[0].node });
`;

describe.runIf(hasTools("pulumi"))("machines with data, whose applies have no onDestroy", () => {
  let workspace: Workspace, sim: Simulator, project: Project, vms: Record<string, string>;
  const files = (applies: string[]) => ({ "cluster.json": JSON.stringify({ endpoint: sim.endpoint, vms, applies }) });
  const storedVms = async () =>
    (await project.exportState()).deployment.resources.flatMap(({ urn }) => /::vm-(.*)/.exec(urn)?.[1] ?? []).sort();

  beforeAll(async () => {
    [workspace, sim] = [new Workspace(), await startSimulator({ workers: 2 })];
    vms = Object.fromEntries(sim.nodes.map(({ name, address }) => [name, address]));
    project = await workspace.project("lab", { "index.ts": PROGRAM, ...files(Object.keys(vms)) });
    await project.up();
    await sim.settled();
    for (const { name, nodename } of sim.workers) {
      const { path, object } = localVolume(`of-${name}`, nodename);
      await sim.kubernetesRequest("POST", path, object);
    }
  });
  afterAll(() => Promise.all([workspace?.remove(), sim?.stop()]));

  it("keeps a machine that is replaced, and one that leaves the program, until the phrase is given", async () => {
    const journal = sim.journal.fromNow();
    const refusal = /w-1 holds data[^]*shop\/of-w-1[^]*"erase data on w-1" to confirm in talos-stack.json/;
    vms["w-1"] = (await sim.addNode("w-3")).address;
    project.write(files(Object.keys(vms)));
    expect((await project.tryUp()).output).toMatch(refusal);
    delete vms["w-1"];
    project.write(files(Object.keys(vms)));
    expect((await project.tryUp()).output).toMatch(new RegExp(`${refusal.source}[^]*may go with \\S+ vm-w-1\\.`));
    expect(await storedVms()).toEqual(["cp-1", "w-1", "w-1", "w-2"]);
    project.write({ "talos-stack.json": JSON.stringify({ version: 1, confirm: ["erase data on w-1"] }) });
    await project.up();
    expect([await storedVms(), journal.changes()]).toEqual([["cp-1", "w-2"], []]);
  });

  it("lets an apply go whose machine stays, and contacts no node for it", async () => {
    const journal = sim.journal.fromNow();
    project.write(files(["cp-1"]));
    await project.up();
    expect([await storedVms(), journal.contacted()]).toEqual([["cp-1", "w-2"], []]);
  });
});
