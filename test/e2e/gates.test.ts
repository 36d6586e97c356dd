// In each `describe`, a test goes on from the one before.
import { afterAll, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { type Journal, type Simulator, startSimulator } from "../simulator";
import { clusterProject, type Project, succeeds, Workspace } from "../support";
import { compatProject, editCompatCluster } from "../support/compat-project";

const HARM = ["cordon", "evict", "etcd-leave", "etcd-remove", "reboot", "reset", "node-deleted"] as const;
const harmIn = (journal: Journal) => journal.of(...HARM).map(({ kind, node }) => `${kind} ${node}`);

describe("the gates of a TalosCluster", () => {
  let workspace: Workspace, sim: Simulator, project: Project, journal: Journal;

  beforeAll(async () => {
    [workspace, sim] = [new Workspace(), await startSimulator({ workers: 2 })];
    project = await clusterProject(workspace, sim, { onRemove: "reset" });
    project.editSpec(({ nodes }) => {
      nodes["w-1"].hostname = "auto";
      delete nodes["cp-1"].installDisk;
    });
    project.write({
      "index.ts": `import { loadClusterSpec, TalosCluster } from "talos-stack";
new TalosCluster("cluster", { ...loadClusterSpec(), installDisk: "/dev/nvme0n1" });`,
    });
    await project.up();
    await sim.settled();
  });
  beforeEach(() => void (journal = sim.journal.fromNow()));
  afterAll(() => Promise.all([workspace?.remove(), sim?.stop()]));

  it("drain the old machine of a worker with an automatic hostname, and leave alone one that is already out", async () => {
    const { address } = await sim.addNode("w-3");
    // As after a removal with keep, when a backup from before it is restored.
    await sim.kubernetesRequest("DELETE", "/api/v1/nodes/w-2");
    journal = sim.journal.fromNow();
    project.editSpec(({ nodes }) => ((nodes["w-1"].address = address), delete nodes["w-2"]));
    const { output } = await project.up();
    expect(harmIn(journal)).toEqual(["cordon w-1", "evict w-1", "node-deleted w-1"]);
    expect(output).toMatch(/w-2 .* was already out of the cluster/);
  });

  it("recover onto the disk of the files or the one that the program chose in code, and never guess", async () => {
    const { stdout } = await succeeds(project.talosStack(["backup"]));
    const recover = (...flags: string[]) => project.talosStack(["recover", stdout.split("\n")[0], "--yes", ...flags]);
    const spec = project.read("cluster.yaml");
    project.editSpec((edited) => (edited.installerImage = "127.0.0.1/own:v1"));
    await sim.node("cp-1").replaceMachine();
    const refused = await recover();
    expect(refused.stderr).toMatch(/cp-1 the install disk .*nvme0n1.*, and the files name .*sda/);
    expect(refused.stderr).toMatch(/the installer \S+, and the files name \S+own:v1\./);
    expect([refused.code, journal.changes()]).toEqual([2, []]);
    expect((await succeeds(recover("--edited"))).stderr).toMatch(/erases \/dev\/sda .* installer \S+own:v1\./);
    expect(sim.node("cp-1").installedDisk.path).toBe("/dev/sda");

    project.write({ "cluster.yaml": spec });
    await sim.node("cp-1").replaceMachine();
    const { stderr } = await succeeds(recover("--applied"));
    expect(stderr).toMatch(/cp-1 .* maintenance mode .*\/dev\/nvme0n1/);
    expect(sim.node("cp-1").installedDisk.path).toBe("/dev/nvme0n1");

    project.write({ "patches/controlplane/a.yaml": "machine: { sysctls: { vm.swappiness: '1' } }" });
    journal = sim.journal.fromNow();
    await project.up();
    expect(journal.changes()).toEqual(["apply cp-1"]);
  });
});

describe("the gates of a program on the compatible API", () => {
  let workspace: Workspace, sim: Simulator, project: Project, journal: Journal;

  beforeAll(async () => {
    [workspace, sim] = [new Workspace(), await startSimulator({ controlPlanes: 3 })];
    project = await compatProject(workspace, sim);
    await project.up();
    await sim.settled();
  });
  beforeEach(() => void (journal = sim.journal.fromNow()));
  afterAll(() => Promise.all([workspace?.remove(), sim?.stop()]));

  it("give a removed control plane a snapshot and a drain, although a read fails on the way", async () => {
    for (const method of ["Read", "EtcdMemberList"]) sim.hooks.fail({ method, times: 1 });
    editCompatCluster(project, ({ nodes }) => delete nodes["cp-3"]);
    await project.up();
    expect(harmIn(journal)).toEqual(
      ["cordon", "evict", "etcd-leave", "reset", "node-deleted"].map((kind) => `${kind} cp-3`),
    );
    expect(journal.of("snapshot", "cordon")[0].kind).toBe("snapshot");
  });
});
