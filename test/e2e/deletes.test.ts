// Each test goes on from the one before. In all of them, an export during an update is the state from before it.
import { readdirSync, rmSync } from "node:fs";
import { afterAll, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { type Journal, type Simulator, startSimulator } from "../simulator";
import { StateServer } from "../state-server";
import { clusterProject, type Project, succeeds, Workspace } from "../support";
import { compatProject, editCompatCluster } from "../support/compat-project";

const ROSTERS = ".talos-stack/running programs";
const HARM = ["cordon", "evict", "etcd-leave", "etcd-remove", "reset", "node-deleted"] as const;
const rename = (from: string, to: string) => (spec) => {
  spec.nodes[to] = { hostname: from, ...spec.nodes[from] };
  delete spec.nodes[from];
};

describe("an unprotected TalosCluster whose nodes reset on removal", () => {
  let workspace: Workspace, server: StateServer, sim: Simulator, project: Project, journal: Journal;

  beforeAll(async () => {
    workspace = new Workspace();
    Object.assign(workspace.env, { PULUMI_EXPERIMENTAL: "true", PULUMI_SKIP_CHECKPOINTS: "true" });
    [sim, server] = await Promise.all([startSimulator({ workers: 2 }), StateServer.start({ staleExports: true })]);
    project = await clusterProject(workspace, sim, { onRemove: "reset", protect: false });
    await project.up();
  });
  beforeEach(() => void (journal = sim.journal.fromNow()));
  afterAll(() => Promise.all([workspace?.remove(), sim?.stop(), server?.stop()]));

  it("leaves a node alone that is added with --target, and then renamed with --target", async () => {
    const { address } = await sim.addNode("w-3");
    project.editSpec(({ nodes }) => (nodes["w-3"] = { role: "worker", address }));
    await project.up("--target", "**cluster-node-w-3");
    project.editSpec(rename("w-3", "third"));
    await project.up("--target", "**cluster-node-w-3", "--target", "**cluster-node-third");
    expect(journal.changes()).toEqual(["apply w-3"]);
    expect(readdirSync(project.path(ROSTERS))).toEqual([]);
  });

  it("resets nothing when a destroy fails halfway, and an up then renames the only control plane", async () => {
    const mend = sim.hooks.fail({ method: "Reset" });
    expect((await project.tryDestroy()).output).toContain("injected fault");
    mend();
    expect(JSON.parse((await succeeds(project.talosStack(["backup", "--json"]))).stdout).snapshots).toHaveLength(1);
    const { stdout } = await project.talosStack(["plan"]);
    expect(stdout).toContain("a destroy stopped halfway: if it still runs, it keeps its data");
    expect(stdout).not.toContain("install: ERASES");
    project.editSpec(rename("cp-1", "first"));
    await project.up();
    expect(journal.changes()).toEqual([]);
  });

  it("stops before any delete when the program cannot tell its deletes what it wants", async () => {
    project.editSpec(rename("w-2", "second"));
    rmSync(project.path(ROSTERS), { recursive: true });
    project.write({ [ROSTERS]: "in the way" });
    expect((await project.tryUp()).output).toContain("could not be written, so the update stops");
    rmSync(project.path(ROSTERS));
    expect(journal.contacted()).toEqual([]);
  });

  it("takes a program that ends before its deletes for no destroy, and says how to go on", async () => {
    const program = project.read("index.ts");
    project.write({ "index.ts": `${program}\nprocess.once("beforeExit", () => process.exit(0));\n` });
    expect((await project.tryUp()).output).toMatch(/was killed[^]*Run pulumi up again/);
    project.write({ "index.ts": program });
    expect(journal.changes()).toEqual([]);
  });

  it("removes a node in the first up after a move to another backend, under another name", async () => {
    const state = await project.exportState({ showSecrets: true });
    for (const name of ["PULUMI_CONFIG_PASSPHRASE", "PULUMI_SKIP_CHECKPOINTS"]) delete workspace.env[name];
    Object.assign(workspace.env, server.env);
    rmSync(project.path("Pulumi.dev.yaml"));
    await project.initStack();
    const service = { type: "service", state: { url: server.url, owner: "acme", project: "lab", stack: "dev" } };
    const moved = { ...state, deployment: { ...state.deployment, secrets_providers: service } };
    await succeeds(project.pulumi(["stack", "import"], { stdin: JSON.stringify(moved) }));
    await succeeds(project.pulumi(["stack", "rename", "prod"]));

    project.editSpec(({ nodes }) => delete nodes["w-1"]);
    await project.up();
    expect(journal.changes()).toEqual(["cordon w-1", "evict w-1", "reset w-1", "node-deleted w-1"]);
    expect(readdirSync(project.path(ROSTERS))).toEqual([]);
  });

  it("wipes nothing when a removal is refused, and the machine comes back under a new name", async () => {
    let second;
    project.editSpec(({ nodes }) => ((second = nodes.second), delete nodes.second));
    const spare = await sim.addNode("w-4");
    const fingerprint = `${"A".repeat(43)}=`;
    project.editSpec(({ nodes }) => (nodes["w-4"] = { role: "worker", address: spare.address, fingerprint }));
    expect((await project.tryUp("--continue-on-error")).output).toContain("may be its successor");
    project.editSpec(({ nodes }) => ((nodes.back = second), delete nodes["w-4"]));
    await project.up();
    expect(journal.of(...HARM)).toEqual([]);
  });

  it("is destroyed straight after a stack rename, with or without the program", async () => {
    await succeeds(project.pulumi(["stack", "rename", "old"]));
    const mend = sim.hooks.fail({ method: "Reset", node: "cp-1" });
    expect((await project.tryDestroy()).output).toContain("injected fault");
    expect(journal.nodes("reset").sort()).toEqual(["w-2", "w-3"]);
    mend();
    await succeeds(project.tryDestroy("--run-program"));
    expect(journal.nodes("reset").at(-1)).toBe("cp-1");
  });
});

describe("a program on the compatible API whose nodes reset on removal", () => {
  let workspace: Workspace, stateServer: StateServer, sim: Simulator, project: Project, journal: Journal;

  beforeAll(async () => {
    [sim, stateServer] = await Promise.all([startSimulator({ workers: 2 }), StateServer.start({ staleExports: true })]);
    workspace = new Workspace({ stateServer });
    project = await compatProject(workspace, sim);
    await project.up();
    await sim.settled(sim.nodes);
  });
  beforeEach(() => void (journal = sim.journal.fromNow()));
  afterAll(() => Promise.all([workspace?.remove(), sim?.stop(), stateServer?.stop()]));

  it("resets the node that is removed and not the one that is renamed, in the first up after a stack rename", async () => {
    await succeeds(project.pulumi(["stack", "rename", "prod"]));
    editCompatCluster(project, (cluster) => (rename("w-2", "second")(cluster), delete cluster.nodes["w-1"]));
    await project.up();
    expect([...new Set(journal.of(...HARM).map(({ node }) => node))]).toEqual(["w-1"]);
    expect(journal.nodes("reset")).toEqual(["w-1"]);
  });

  it("resets none in destroy --run-program --exclude-protected, even if the program now says protect: false", async () => {
    editCompatCluster(project, (cluster) => (cluster.protect = false));
    expect((await project.tryDestroy("--run-program", "--exclude-protected")).output).toContain("are protected");
    expect(journal.changes()).toEqual([]);
  });

  it("resets all in destroy --run-program once an up has lifted the protection", async () => {
    await project.up();
    expect(journal.changes()).toEqual([]);
    await succeeds(project.tryDestroy("--run-program"));
    expect(journal.nodes("reset").sort()).toEqual(["cp-1", "w-2"]);
  });
});
