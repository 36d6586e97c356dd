import { afterAll, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { type Journal, simulate, type Simulator, startSimulator } from "../simulator";
import { clusterProject, type Project, secretsOf, succeeds, Workspace, workspaceForTest } from "../support";

const urnOf = (node: string) =>
  `urn:pulumi:dev::lab::talos-stack:index:TalosCluster$command:local:Command::cluster-node-${node}`;
const DESTRUCTIVE = ["cordon", "evict", "etcd-leave", "etcd-remove", "reset", "node-deleted"] as const;

describe("a cluster whose nodes reset on removal", () => {
  let workspace: Workspace, sim: Simulator, project: Project, journal: Journal;
  const members = () => sim.etcd.members.map(({ node }) => node.name).sort();

  beforeAll(async () => {
    workspace = new Workspace();
    sim = await startSimulator({ controlPlanes: 5, workers: 2 });
    project = await clusterProject(workspace, sim, { onRemove: "reset", rollout: { maxRemovals: 2 } });
    await project.up();
  });
  beforeEach(() => void (journal = sim.journal.fromNow()));
  afterAll(() => Promise.all([workspace?.remove(), sim?.stop()]));

  it("lets two control planes of five go one at a time, and updates a patched node in place", async () => {
    project.editSpec(({ nodes }) => ["cp-4", "cp-5"].forEach((name) => delete nodes[name]));
    project.write({ "patches/node/cp-1/a.yaml": "machine: { sysctls: { vm.swappiness: '1' } }" });
    await project.up();
    const leaving = (node) =>
      ["cordon", "evict", "etcd-leave", "reset", "node-deleted"].map((step) => `${step} ${node}`);
    expect(journal.changes()).toEqual(["apply cp-1", ...leaving("cp-5"), ...leaving("cp-4")]);
    expect([journal.count("snapshot"), members()]).toEqual([2, ["cp-1", "cp-2", "cp-3"]]);
  });

  it("refuses to turn resets off in the very edit that removes a node", async () => {
    const before = project.read("cluster.yaml");
    project.editSpec((spec) => {
      spec.onRemove = "keep";
      delete spec.nodes["w-2"];
    });
    const { output } = await project.tryUp();
    project.write({ "cluster.yaml": before });
    expect(output).toMatch(/w-2 is removed in the same edit and would still be reset/);
    expect(journal.contacted()).toEqual([]);
  });

  it("drains, removes and resets nothing for a rename, a taint, a --replace or a swap of addresses", async () => {
    await succeeds(project.pulumi(["state", "taint", "--yes", urnOf("cp-1")]));
    project.editSpec(({ nodes }) => {
      nodes["renamed"] = { ...nodes["cp-3"], hostname: "cp-3" };
      delete nodes["cp-3"];
      [nodes["w-1"].address, nodes["w-2"].address] = [nodes["w-2"].address, nodes["w-1"].address];
    });
    const { output } = await project.up("--replace", urnOf("cp-2"));
    expect(output).toMatch(/- 1 deleted\s+\+-4 replaced/);
    expect(journal.changes()).toEqual(["apply w-2", "apply w-1"]);
    // A simulated kubelet registers a new hostname only when it boots, and later cases need these Nodes Ready.
    for (const worker of sim.workers) worker.powerOff();
    for (const worker of sim.workers) await worker.powerOn();
    await sim.settled();
  });

  it("keeps the old node when its replacement fails to join under --continue-on-error", async () => {
    const spare = await sim.addNode("cp-6");
    project.editSpec(({ nodes }) => {
      nodes["cp-6"] = { role: "controlplane", address: spare.address, fingerprint: `${"A".repeat(43)}=` };
      delete nodes["cp-2"];
    });
    const { code, output } = await project.tryUp("--continue-on-error");
    expect([code === 0, output]).toEqual([false, expect.stringMatching(/cp-6 .* presents the fingerprint/)]);
    expect(journal.changes()).toEqual([]);
    const state = await project.exportState();
    expect(state.deployment.resources.map(({ urn }) => urn)).toContain(urnOf("cp-2"));
    // An import checks the integrity of a state.
    project.write({ "state.json": JSON.stringify(state) });
    await succeeds(project.pulumi(["stack", "import", "--file", "state.json"]));

    project.editSpec(({ nodes }) => (nodes["cp-6"].fingerprint = spare.fingerprint));
    await project.up();
    expect(journal.of("etcd-join", "etcd-leave", "reset").map(({ kind, node }) => `${kind} ${node}`)).toEqual([
      "etcd-join cp-6",
      "etcd-leave cp-2",
      "reset cp-2",
    ]);
  });

  it("refuses a known node in maintenance mode until its machine key says that it was replaced", async () => {
    await sim.node("cp-1").replaceMachine();
    const refused = await project.tryUp("--replace", urnOf("cp-1"));
    expect(refused.output).toMatch(/anyone could be answering[^]*nodes\.cp-1\.machine/);
    expect(journal.changes()).toEqual([]);
    project.editSpec(({ nodes }) => (nodes["cp-1"].machine = "second board"));
    await project.up();
    expect(journal.of("etcd-remove")).toMatchObject([{ member: "cp-1" }]);
    expect([members(), sim.etcdClusters.length, journal.count("reset")]).toEqual([["cp-1", "cp-3", "cp-6"], 1, 0]);
  });

  it("replaces a dead control plane and a live worker by machines at new addresses, and resets neither", async () => {
    sim.node("cp-6").powerOff();
    const [controlPlane, worker] = [await sim.addNode("cp-7"), await sim.addNode("w-3")];
    project.editSpec(({ nodes }) => {
      nodes["cp-6"] = { role: "controlplane", address: controlPlane.address };
      nodes["w-2"].address = worker.address;
    });
    await project.up();
    expect(members()).toEqual(["cp-1", "cp-3", "cp-7"]);
    expect(journal.of(...DESTRUCTIVE)).toMatchObject([{ kind: "etcd-remove", member: "cp-6" }]);
  });

  it("goes from three control planes to two, and is then destroyed without the last one blocking", async () => {
    project.editSpec((spec) => {
      spec.protect = false;
      delete spec.nodes["cp-6"];
    });
    await project.up();
    expect([journal.nodes("etcd-leave"), members()]).toEqual([["cp-7"], ["cp-1", "cp-3"]]);
    const destroy = sim.journal.fromNow();
    await succeeds(project.tryDestroy());
    expect(destroy.changes()).toEqual(["reset w-3", "reset w-2", "reset cp-3", "reset cp-1"]);
    expect(workspace.leaks(secretsOf(sim))).toEqual([]);
  });
});

describe("a first up that never finished", () => {
  it("founds no second cluster when the control plane that it bootstrapped is dropped", async () => {
    const sim = await simulate({ controlPlanes: 2 });
    for (const node of sim.nodes) node.faults.etcdJoinFails = true;
    const project = await clusterProject(workspaceForTest(), sim, { timeouts: { health: "5s" } });
    expect((await project.tryUp()).output).toMatch(/healthy member of etcd/);
    const [founder] = sim.journal.nodes("bootstrap");
    project.editSpec(({ nodes }) => delete nodes[founder]);
    expect((await project.tryUp()).output).toMatch(/healthy member of etcd/);
    expect([sim.journal.count("bootstrap"), sim.etcdClusters.length]).toEqual([1, 1]);
  });

  it("is not taken for a destroy; and a real destroy needs no node to be up", async () => {
    const sim = await simulate({ workers: 1 });
    const project = await clusterProject(workspaceForTest(), sim, { onRemove: "reset", protect: false });
    const mend = sim.hooks.fail({ method: "Bootstrap" });
    expect((await project.tryUp()).output).toMatch(/refused the bootstrap/);

    const worker = { role: "worker", address: sim.node("w-1").address };
    project.editSpec(({ nodes }) => delete nodes["w-1"]);
    expect((await project.tryUp("--continue-on-error")).code).not.toBe(0);
    expect(sim.journal.of(...DESTRUCTIVE)).toEqual([]);

    mend();
    project.editSpec(({ nodes }) => (nodes["w-1"] = worker));
    await project.up();
    expect(sim.journal.changes()).toEqual(["apply cp-1", "apply w-1", "bootstrap cp-1"]);

    for (const node of sim.nodes) node.powerOff();
    await succeeds(project.tryDestroy());
    expect((await project.exportState()).deployment.resources ?? []).toEqual([]);
  });
});
