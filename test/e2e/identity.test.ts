// In each `describe`, a test goes on from the one before.
import { afterAll, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { type Journal, type Simulator, startSimulator } from "../simulator";
import { clusterProject, type Project, succeeds, Workspace } from "../support";
import { compatProject, editCompatCluster } from "../support/compat-project";

const SYSCTL = (value: number) => ({ machine: { sysctls: { "vm.swappiness": String(value) } } });
const urnOf = (name: string) => `urn:pulumi:dev::lab::command:local:Command::${name}-talos-apply`;

let workspace: Workspace, sim: Simulator, project: Project, journal: Journal;
const addressOf = (name: string) => sim.node(name).address;
const members = () => sim.etcd.members.map(({ node }) => node.name).sort();
const json = async (...args: string[]) => JSON.parse((await project.talosStack([...args, "--json"])).stdout);

function onCluster(options: object, create: () => Promise<Project>) {
  beforeAll(async () => {
    [workspace, sim] = [new Workspace(), await startSimulator(options)];
    project = await create();
    await project.up();
    await sim.settled();
  });
  beforeEach(() => void (journal = sim.journal.fromNow()));
  afterAll(() => Promise.all([workspace?.remove(), sim?.stop()]));
}

describe("a TalosCluster whose machines only their identities tell apart", () => {
  const timeouts = { node: "20s", health: "20s" };
  const twin = { uuid: "03000200-0400-0500-0006-000700080009" };
  onCluster({ controlPlanes: 3, workers: 2, nodes: { "w-1": twin, "w-2": twin } }, async () => {
    const made = await clusterProject(workspace, sim, { onRemove: "reset", timeouts });
    made.editSpec(({ nodes }) => ["w-1", "w-2"].forEach((name) => (nodes[name].hostname = "auto")));
    return made;
  });

  it("erases no control plane that has swapped addresses with the one that is removed", async () => {
    const spec = project.read("cluster.yaml");
    await sim.swapAddresses("cp-2", "cp-3");
    project.editSpec(({ nodes }) => delete nodes["cp-3"]);
    expect((await project.tryUp()).output).toContain(`is cp-2, not cp-3. cp-3 answers at ${addressOf("cp-3")}`);
    expect([journal.changes(), members()]).toEqual([[], ["cp-1", "cp-2", "cp-3"]]);
    await sim.swapAddresses("cp-2", "cp-3");
    project.write({ "cluster.yaml": spec });
  });

  it("shows a swap of two workers, refuses a removal and a reboot, and removes the right one after the printed edit", async () => {
    const spec = project.read("cluster.yaml");
    await sim.swapAddresses("w-1", "w-2");
    await sim.settled();
    const edit = `nodes.w-1.address to ${addressOf("w-1")} and nodes.w-2.address to ${addressOf("w-2")}`;
    const [status, diff, reboot] = await Promise.all([
      json("status"),
      project.talosStack(["diff"]),
      project.talosStack(["reboot", "w-1", "--yes"]),
    ]);
    expect(status).toMatchObject({
      healthy: false,
      nodes: [{}, {}, {}, { stage: "misplaced" }, { stage: "misplaced" }],
    });
    expect([diff.code, diff.stdout, reboot.stderr]).toEqual([
      3,
      expect.stringContaining(edit),
      expect.stringContaining(edit),
    ]);

    project.editSpec(({ nodes }) => delete nodes["w-1"]);
    expect((await project.tryUp()).output).toContain(`Put w-1 back, set ${edit}`);
    // The edit that comes to mind first must not drop w-1 from the stack while it is in the cluster.
    project.editSpec(({ nodes }) => (nodes["w-2"].address = addressOf("w-2")));
    expect((await project.tryUp()).output).toContain(`w-1 answers at ${addressOf("w-1")}`);
    expect(journal.changes()).toEqual([]);

    project.write({ "cluster.yaml": spec });
    project.editSpec(({ nodes }) => ["w-1", "w-2"].forEach((name) => (nodes[name].address = addressOf(name))));
    await project.up();
    expect(journal.changes()).toEqual([]);
    project.editSpec(({ nodes }) => delete nodes["w-1"]);
    await project.up();
    expect([journal.harmed(), journal.nodes("reset")]).toEqual([["w-1"], ["w-1"]]);
  });

  it("takes a new mainboard only with its phrase, and then remembers it", async () => {
    await sim.node("w-2").replaceMainboard();
    await sim.settled([sim.node("w-2")]);
    project.write({ "patches/worker/a.yaml": JSON.stringify(SYSCTL(1)) });
    expect((await project.tryUp()).output).toMatch(/another UUID[^]*add "same machine w-2" to confirm/);
    expect(journal.changes()).toEqual([]);
    await succeeds(project.talosStack(["repair", "w-2", "--yes", "--confirm", "same machine w-2"]));
    await project.up();
    expect(journal.changes()).toEqual(["apply w-2"]);

    await sim.node("w-2").reinstallByHand();
    await sim.settled([sim.node("w-2")]);
    project.editSpec((spec) => Object.assign(spec, { confirm: ["same machine w-2"], onRemove: "keep" }));
    project.editSpec(({ nodes }) => (nodes["w-2"].machine = "first"));
    await project.up();
    expect((await json("status")).nodes.at(-1)).toMatchObject({ name: "w-2", stage: "running" });
  });

  it("never takes the old machine for the one that a new machine value names", async () => {
    project.editSpec((spec) => (delete spec.confirm, (spec.nodes["w-2"].machine = "second")));
    expect((await project.tryUp()).output).toMatch(/w-2 has a new machine value, but the machine that it replaces/);
    expect(journal.changes()).toEqual([]);
    project.editSpec(({ nodes }) => (nodes["w-2"].machine = "first"));
  });

  it("lets a control plane that was removed and kept join again, and lists it while the stack lacks it", async () => {
    const spec = project.read("cluster.yaml");
    project.editSpec(({ nodes }) => delete nodes["cp-3"]);
    await project.up();
    project.write({ "cluster.yaml": spec });
    await project.up();
    expect([journal.nodes("reboot"), journal.count("reset"), members()]).toEqual([
      ["cp-3"],
      0,
      ["cp-1", "cp-2", "cp-3"],
    ]);

    const urn = "urn:pulumi:dev::lab::talos-stack:index:TalosCluster$command:local:Command::cluster-node-w-2";
    const { deployment, ...state } = JSON.parse((await succeeds(project.pulumi(["stack", "export"]))).stdout);
    const resources = deployment.resources
      .filter((entry) => entry.urn !== urn)
      .map((entry) => ({ ...entry, dependencies: entry.dependencies?.filter((other) => other !== urn) }));
    project.write({ "state.json": JSON.stringify({ ...state, deployment: { ...deployment, resources } }) });
    await succeeds(project.pulumi(["stack", "import", "--file", "state.json"]));
    project.editSpec(({ nodes }) => delete nodes["w-2"]);
    const [status, diff] = await Promise.all([json("status"), json("diff")]);
    const strays = [{ kind: "kubernetes-node", address: addressOf("w-2") }];
    expect([status, diff]).toMatchObject([{ strays }, { strays, drift: true }]);
  });
});

describe("a TalosCluster whose records have no identities, and whose hostnames are not the nodes' names", () => {
  onCluster({ workers: 2 }, async () => {
    const made = await clusterProject(workspace, sim, { onRemove: "reset", protect: false });
    made.editSpec(({ nodes }) => Object.values(nodes).forEach((node) => (node.hostname = "auto")));
    return made;
  });

  it("reboots, removes and resets its own machines with no phrase", async () => {
    const { stdout } = await succeeds(project.pulumi(["stack", "export"]));
    const withoutIdentities = (record: string) =>
      JSON.stringify({ ...JSON.parse(record), identity: undefined, identities: undefined });
    const state = JSON.parse(stdout, (key, value) =>
      key === "stdout" && /identit/.test(value) ? withoutIdentities(value) : value,
    );
    expect(JSON.stringify(state).length).toBeLessThan(JSON.stringify(JSON.parse(stdout)).length);
    project.write({ "state.json": JSON.stringify(state) });
    await succeeds(project.pulumi(["stack", "import", "--file", "state.json"]));

    await succeeds(project.talosStack(["reboot", "w-1", "--yes"]));
    project.editSpec(({ nodes }) => delete nodes["w-2"]);
    await project.up();
    expect([journal.nodes("reboot"), journal.nodes("reset")]).toEqual([["w-1"], ["w-2"]]);
    await succeeds(project.tryDestroy());
    expect(journal.nodes("reset")).toEqual(["w-2", "w-1", "cp-1"]);
  });
});

describe("a migrated program", () => {
  onCluster({ controlPlanes: 3, workers: 2 }, () => compatProject(workspace, sim));
  const edit = (change) => editCompatCluster(project, change);

  it("resets no worker that has the address of the one that leaves, also at a second try", async () => {
    edit((cluster) => (cluster.patches.all = [SYSCTL(1)]));
    await project.up();
    await sim.swapAddresses("w-1", "w-2");
    journal = sim.journal.fromNow();
    edit(({ nodes }) => delete nodes["w-1"]);
    // The first try deletes the apply with its record.
    for (let run = 0; run < 2; run++) expect((await project.tryUp()).output).toMatch(/is w-2, not w-1/);
    expect(journal.changes()).toEqual([]);

    edit(({ nodes }) => ["w-1", "w-2"].forEach((name) => (nodes[name] = { role: "worker", address: addressOf(name) })));
    await project.up();
    edit(({ nodes }) => delete nodes["w-1"]);
    await project.up();
    expect([journal.harmed(), journal.nodes("reset")]).toEqual([["w-1"], ["w-1"]]);
  });

  it("replaces a dead control plane only with a phrase, and then its member too", async () => {
    await sim.node("cp-3").replaceMachine();
    expect((await project.tryUp("--replace", urnOf("cp-3"))).output).toContain('"allow install of cp-3"');
    expect(journal.changes()).toEqual([]);
    project.write({ "talos-stack.json": JSON.stringify({ version: 1, confirm: ["allow install of cp-3"] }) });
    await project.up("--replace", urnOf("cp-3"));
    expect(journal.of("snapshot", "etcd-remove", "apply", "etcd-join").map(({ kind }) => kind)).toEqual([
      "snapshot",
      "etcd-remove",
      "apply",
      "etcd-join",
    ]);
    project.write({ "talos-stack.json": JSON.stringify({ version: 1 }) });
  });

  it("lists the member of a control plane that left without a reset, and repairs it once it is dead", async () => {
    project.write({ "index.ts": project.read("index.ts").replace("reset: true", 'reset: name !== "cp-3"') });
    await project.up();
    edit(({ nodes }) => delete nodes["cp-3"]);
    await project.up();
    await succeeds(project.talosStack(["repair", "--yes"]));
    expect(journal.changes()).toEqual([]);

    sim.node("cp-3").powerOff();
    await sim.kubernetes.settle();
    expect(await json("diff")).toMatchObject({ drift: true, strays: [{ kind: "etcd-member", isDead: true }, {}] });
    await succeeds(project.talosStack(["repair", "--yes"]));
    expect([members(), journal.nodes("node-deleted")]).toEqual([["cp-1", "cp-2"], ["cp-3"]]);
  });
});
