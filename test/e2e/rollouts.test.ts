import { afterAll, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { localVolume } from "../runtime/gates/storage-objects";
import { type Journal, type Simulator, startSimulator } from "../simulator";
import { clusterProject, type Project, succeeds, Workspace } from "../support";
import { anyTalosctl } from "../toolchain";

const NEW = anyTalosctl().version;
const OLD = `v1.${anyTalosctl().minor - 1}.2`;

describe("a fleet", () => {
  let workspace: Workspace, sim: Simulator, project: Project, journal: Journal;
  const versions = (name: string) => [sim.node(name).version, sim.node(name).config.image("kubelet").split(":")[1]];
  const staticAt = (address: string) => ({
    address,
    patches: [{ machine: { network: { interfaces: [{ interface: "eth0", addresses: [`${address}/8`] }] } } }],
  });

  beforeAll(async () => {
    workspace = new Workspace();
    sim = await startSimulator({ workers: 3, talosVersion: OLD, nodes: { "w-1": { followsNetwork: true } } });
    const spec = { kubernetesVersion: "v1.34.1", onRemove: "reset", timeouts: { node: "1m" } };
    project = await clusterProject(workspace, sim, spec);
  });
  beforeEach(() => void (journal = sim.journal.fromNow()));
  afterAll(() => Promise.all([workspace?.remove(), sim?.stop()]));

  it("takes a machine from DHCP to its static address in the first up, which leaves a skipped one blank", async () => {
    const address = await sim.claim();
    project.editSpec(({ nodes }) => {
      Object.assign(nodes["w-1"], staticAt(address), { maintenanceAddress: sim.node("w-1").address });
      nodes["w-3"].skip = true;
    });
    const { output } = await project.up();
    expect(output).toMatch(/w-1 +install through [\d.]+: ERASES[^]*w-3 +skipped, so this has to wait: its install/);
    expect([sim.node("w-1").address, journal.contacted()]).toEqual([address, ["cp-1", "w-1", "w-2"]]);
  });

  it("upgrades a canary, and moves it in the same up without taking it for a removal", async () => {
    const address = await sim.claim();
    project.editSpec((spec) => {
      Object.assign(spec.nodes["w-1"], staticAt(address), { talosVersion: NEW });
      spec.rollout = { soak: "1s" };
    });
    const { output } = await project.up();
    expect(output).toMatch(/w-1 +upgrade Talos .*\n +move from/);
    expect([journal.nodes("upgrade"), sim.node("w-1").address]).toEqual([["w-1"], address]);
    expect([journal.of("reset", "node-deleted"), output.includes("removed from")]).toEqual([[], false]);
  });

  it("upgrades the rest around a worker that is skipped, which diff honours", async () => {
    project.editSpec((spec) => {
      Object.assign(spec, { talosVersion: NEW, kubernetesVersion: "v1.34.3" });
      spec.patches = { worker: [{ machine: { sysctls: { "vm.swappiness": "10" } } }] };
      delete spec.nodes["w-1"].talosVersion;
      spec.nodes["w-2"].skip = true;
    });
    const { output } = await project.up();
    expect(output).toContain(
      `skipped, so this has to wait: Talos ${NEW}, Kubernetes v1.34.3, machine.sysctls.vm.swappiness`,
    );
    expect(journal.nodes("upgrade")).toEqual(["cp-1"]);
    expect(["cp-1", "w-1", "w-2"].map(versions)).toEqual([
      [NEW, "v1.34.3"],
      [NEW, "v1.34.3"],
      [OLD, "v1.34.1"],
    ]);
    expect((await succeeds(project.talosStack(["diff"]))).stdout).toMatch(/w-2 .* is skipped[^]*2 skipped\./);
    await succeeds(project.talosStack(["reboot", "w-1", "--yes"]));
    expect([journal.forNode("w-1").count("reboot"), journal.contacted()]).toEqual([1, ["cp-1", "w-1"]]);
  });

  it("lets the skipped ones catch up, and changes no other", async () => {
    project.editSpec(({ nodes }) => ["w-2", "w-3"].forEach((name) => delete nodes[name].skip));
    const { output } = await project.up();
    expect(output).toMatch(new RegExp(`w-2 +upgrade Talos ${OLD} to ${NEW}[^]*v1.34.1 to v1.34.3[^]*vm.swappiness`));
    expect([versions("w-2"), versions("w-3")]).toEqual([versions("w-1"), versions("w-1")]);
    expect(sim.node("w-2").config.machine.sysctls).toEqual({ "vm.swappiness": "10" });
    expect(journal.changes().filter((change) => !/w-[23]$/.test(change))).toEqual([]);
    expect(await project.preview()).toEqual([]);
  });

  it("takes a node back that an upgrade had reached before it stopped, and visits none when the phrase goes", async () => {
    project.editSpec((spec) => (spec.rollout = {}));
    const ahead = NEW.replace(/\d+$/, "20");
    Object.assign(sim.node("w-2"), { version: ahead });
    project.editSpec((spec) => (spec.confirm = [`downgrade to ${NEW}`]));
    expect((await project.up()).output).toContain(`if it runs a later Talos, it is drained and taken back to ${NEW}`);
    expect([journal.nodes("upgrade"), sim.node("w-2").version]).toEqual([["w-2"], NEW]);
    const afterwards = sim.journal.fromNow();
    project.editSpec((spec) => delete spec.confirm);
    await project.up();
    expect(afterwards.contacted()).toEqual([]);
  });

  it("refuses to erase a node's volume before it changes another, and removes it under the probes of today", async () => {
    const { path, object } = localVolume("data", "w-3");
    await sim.kubernetesRequest("POST", path, object);
    project.editSpec((spec) => (spec.probes = [{ deployment: "shop/gone", timeout: "1s" }]));
    await project.up();
    project.editSpec((spec) => {
      spec.probes = [{ command: ["sh", "-c", 'echo "$TALOS_STACK_NODE" >> asked; grep -q server: "$KUBECONFIG"'] }];
      spec.nodes["w-2"].labels = { edited: "yes" };
      delete spec.nodes["w-3"];
    });
    const live = await project.talosStack(["plan", "--live"]);
    expect([live.code, live.stdout]).toEqual([3, expect.stringContaining("shop/data")]);
    expect((await project.tryUp()).output).toMatch(/claim shop\/data[^]*"erase data on w-3"/);
    expect(journal.changes()).toEqual([]);

    project.editSpec((spec) => (spec.confirm = ["erase data on w-3"]));
    await project.up();
    expect([journal.nodes("reset"), project.read("asked")]).toEqual([["w-3"], expect.stringContaining("w-3")]);
  });

  it("shuts the cluster down, workers first and with no eviction, and resumes it", async () => {
    await succeeds(project.talosStack(["shutdown", "--all", "--yes"]));
    expect([journal.count("snapshot"), journal.count("cordon"), journal.count("evict")]).toEqual([1, 3, 0]);
    expect(journal.nodes("shutdown").join(" ")).toMatch(/^w-[12] w-[12] cp-1$/);
    for (const name of ["cp-1", "w-1", "w-2"]) await sim.node(name).powerOn();
    expect((await succeeds(project.talosStack(["resume"]))).stdout).toContain("Taking pods again: cp-1, w-1, w-2.");
  });
});
