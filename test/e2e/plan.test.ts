// For more random edits: PLAN_SEEDS=1-100 npm run test:e2e -- plan
import { renameSync } from "node:fs";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import YAML from "yaml";
import { formatPlan } from "../../src/runtime/stack/plan/text";
import { simulate, type Simulator, startSimulator } from "../simulator";
import { clusterProject, type Project, succeeds, Workspace, workspaceForTest } from "../support";
import { compatProject, editCompatCluster } from "../support/compat-project";
import { startImageFactory } from "../support/image-factory";
import { editProgram, migratedProject } from "../support/migrated-project";
import { referenceStack } from "../support/pulumiverse-state";
import { anyTalosctl } from "../toolchain";

const [first, last = first] = (process.env.PLAN_SEEDS ?? "4-6").split("-").map(Number);
const SEEDS = Array.from({ length: last - first + 1 }, (_, index) => first + index);
const EDITS = ["add", "remove", "rename", "replace", "sysctl", "env", "onRemove", "policy", "upgrade"] as const;
const edits = fc.shuffledSubarray([...EDITS], { minLength: 4, maxLength: 4 });

const unindented = (text: string) => text.replace(/^ +/gm, "");

const seen = (entries) => [...new Set(entries.map(({ node }) => node))].sort();

function upWithPlan(project: Project, plan: string) {
  project.write({ "plan.json": plan });
  return succeeds(project.pulumi(["up", "--yes", "--skip-preview"], { env: { TALOS_STACK_PLAN: "plan.json" } }));
}

// Each test goes on from the one before.
describe("the plan of a cluster", () => {
  let workspace: Workspace;
  let sim: Simulator;
  let project: Project;
  let serial = 10;
  const minor = anyTalosctl().minor;
  const nodesOfSpec = () => YAML.parse(project.read("cluster.yaml")).nodes;

  /** Runs an up, and holds what the machines went through against what the plan said beforehand. */
  async function expectUpAsPlanned(before: Record<string, { address: string }>, story: string) {
    const journal = sim.journal.fromNow();
    const { stdout } = await succeeds(project.talosStack(["plan", "--json"]));
    const plan = JSON.parse(stdout);
    expect(journal.contacted()).toEqual([]);
    const { output } = await upWithPlan(project, stdout);
    expect(unindented(output)).toContain(unindented(formatPlan(plan)));

    const machineOf = ({ name, remove }) => {
      const { address } = (remove ? before : nodesOfSpec())[name.split(" ")[0]];
      return sim.nodes.find((node) => node.address === address)!.name;
    };
    const planned = (key: string) =>
      plan.nodes
        .filter((node) => node[key])
        .map(machineOf)
        .sort();
    expect(
      {
        install: seen(journal.of("apply").filter((entry) => entry.first)),
        apply: seen(journal.of("apply").filter((entry) => !entry.first && !planned("talos").includes(entry.node))),
        upgrade: seen(journal.of("upgrade")),
        reboot: seen(journal.of("reboot", "upgrade")),
        drain: seen(journal.of("cordon")),
        remove: seen(journal.of("node-deleted")),
        wipe: seen(journal.of("reset")),
      },
      `${story}\n${formatPlan(plan)}`,
    ).toEqual({
      install: planned("install"),
      apply: planned("apply").filter((name) => !planned("talos").includes(name)),
      upgrade: planned("talos"),
      reboot: planned("reboot"),
      drain: planned("drain"),
      remove: planned("remove"),
      wipe: planned("wipe"),
    });
  }

  beforeAll(async () => {
    workspace = new Workspace();
    sim = await startSimulator({ controlPlanes: 1, workers: 2, talosVersion: `v1.${minor}.0` });
    project = await clusterProject(workspace, sim, { onRemove: "reset", rollout: { maxRemovals: 1 } });
  });
  afterAll(() => Promise.all([workspace.remove(), sim.stop()]));

  it("names the installs of a first up", () => expectUpAsPlanned({}, "the first up"));

  it("says that a timeout concerns no node, and that nothing changes once it is taken back", async () => {
    const text = project.read("cluster.yaml");
    project.editSpec((spec) => (spec.timeouts = { drain: "7m" }));
    await succeeds(project.talosStack(["plan", "--live"]));
    expect((await succeeds(project.pulumi(["preview"]))).output).toContain(
      "timeouts.drain changes, and no node is contacted",
    );
    project.write({ "cluster.yaml": text });
    const { output } = await succeeds(project.pulumi(["preview", "--expect-no-changes"]));
    expect(output).toMatch(/Plan for dev, from cluster\.yaml\n +an update would change no node/);
  });

  it("stops an up whose spec is cut short or another cluster's, before any node or delete", async () => {
    const text = project.read("cluster.yaml");
    const journal = sim.journal.fromNow();
    project.write({ "cluster.yaml": text.replace(/ {2}w-1:[^]*?(?=^\S)/m, "") });
    renameSync(project.path("cluster.yaml"), project.path("cluster.dev.yaml"));
    const cut = await project.tryUp("--continue-on-error");
    expect(cut.code).not.toBe(0);
    expect(cut.output).toMatch(/Plan for dev, from cluster\.dev\.yaml\n +w-1, w-2 +remove: drains it and ERASES/);
    expect(cut.output).toContain('add "remove w-1", "remove w-2" to confirm');

    const stranger = await sim.addNode("cp-staging");
    renameSync(project.path("cluster.dev.yaml"), project.path("cluster.yaml"));
    project.editSpec((spec) => {
      Object.assign(spec, { name: "staging", nodes: { "cp-1": { role: "controlplane", address: stranger.address } } });
    });
    const misnamed = await project.tryUp();
    expect(misnamed.code).not.toBe(0);
    expect(misnamed.output).toMatch(
      /cluster\.yaml: This is the spec of a cluster staging .* no control plane in common/,
    );
    expect(journal.contacted()).toEqual([]);
    project.write({ "cluster.yaml": text });
  });

  it("refuses a harm that the preview of the same pulumi up, or a saved plan, did not announce", async () => {
    const [text, program] = ["cluster.yaml", "index.ts"].map((name) => project.read(name));
    const journal = sim.journal.fromNow();
    project.editSpec(({ nodes }) => (nodes["w-1"].patches = [{ machine: { env: { GREETING: "late" } } }]));
    project.write({ "late.yaml": project.read("cluster.yaml"), "cluster.yaml": text });
    project.write({
      "index.ts": `${program}\nprocess.on("exit", () => require("fs").copyFileSync("late.yaml", "cluster.yaml"));`,
    });
    const env = { TALOS_STACK_SAVE_PLAN: "harms.json" };
    expect((await project.pulumi(["up", "--yes"], { env })).output).toMatch(
      /its preview did not announce:\s+reboot of w-1/,
    );
    const saved = await project.pulumi(["up", "--yes", "--skip-preview"], { env: { TALOS_STACK_PLAN: "harms.json" } });
    expect(saved.output).toMatch(/harms\.json did not announce:\s+reboot of w-1/);

    project.write({ "cluster.yaml": text });
    const experimental = { env: { PULUMI_EXPERIMENTAL: "true" } };
    await succeeds(project.pulumi(["preview", "--save-plan", "pulumi.json.plan"], experimental));
    const planned = await project.pulumi(["up", "--yes", "--skip-preview", "--plan", "pulumi.json.plan"], experimental);
    expect(planned.output).toMatch(/plan\.talos-stack\.json did not announce:\s+reboot of w-1/);
    expect(journal.contacted()).toEqual([]);
    project.write({ "cluster.yaml": text, "index.ts": program });
  });

  it.each(SEEDS)("names all that the edits of seed %i do, and no more", async (seed) => {
    const [[chosen, pick]] = fc.sample(fc.noBias(fc.tuple(edits, fc.nat(99))), { seed, numRuns: 1 });
    const before = nodesOfSpec();
    for (const [index, edit] of chosen.entries()) {
      const workers = Object.keys(nodesOfSpec()).filter((name) => nodesOfSpec()[name].role === "worker");
      const name = workers[(pick + index) % workers.length];
      const isAdded = edit === "add" || (edit === "remove" && workers.length < 2);
      const fresh = isAdded || edit === "replace" ? await sim.addNode(`w-${++serial}`) : undefined;
      project.editSpec((spec) => {
        const { nodes } = spec;
        const value = String(++serial);
        spec.rollout.maxRemovals = 2;
        if (isAdded) nodes[fresh.name] = { role: "worker", address: fresh.address };
        else if (edit === "replace") Object.assign(nodes[name], { address: fresh.address, hostname: fresh.name });
        else if (edit === "rename") nodes[`renamed-${value}`] = { hostname: name, ...nodes[name] };
        else if (edit === "sysctl") spec.patches = { all: [{ machine: { sysctls: { "vm.swappiness": value } } }] };
        else if (edit === "env") nodes[name].patches = [{ machine: { env: { GREETING: `hello-${value}` } } }];
        else if (edit === "onRemove") nodes[name].onRemove = nodes[name].onRemove === "keep" ? "reset" : "keep";
        else if (edit === "policy") spec.rollout.reboot = spec.rollout.reboot === "stage" ? "drain" : "stage";
        else if (edit === "upgrade") spec.talosVersion = `v1.${minor}.${value}`;
        if (!isAdded && (edit === "remove" || edit === "rename")) delete nodes[name];
      });
    }
    await expectUpAsPlanned(before, chosen.join(", "));
  });
});

describe("the plan of a migrated program", () => {
  let workspace: Workspace, sim: Simulator, project: Project;
  let serial = 10;
  const nodesOfProgram = () => JSON.parse(project.read("cluster.json")).nodes;
  const kinds = ["add", "remove", "rename", "sysctl", "env", "mode"];

  beforeAll(async () => {
    workspace = new Workspace();
    sim = await startSimulator({ controlPlanes: 1, workers: 2, talosVersion: "v1.12.6" });
    project = await compatProject(workspace, sim);
    await project.up();
    await sim.settled();
  });
  afterAll(() => Promise.all([workspace.remove(), sim.stop()]));

  it.each(SEEDS.slice(0, process.env.PLAN_SEEDS ? undefined : 2))("names the harms of seed %i, once", async (seed) => {
    const some = fc.shuffledSubarray(kinds, { minLength: 4, maxLength: 4 });
    const [[chosen, pick]] = fc.sample(fc.noBias(fc.tuple(some, fc.nat(99))), { seed, numRuns: 1 });
    const before = nodesOfProgram();
    for (const [index, edit] of chosen.entries()) {
      const workers = Object.keys(nodesOfProgram()).slice(1);
      const name = workers[(pick + index) % workers.length];
      const isAdded = edit === "add" || (edit === "remove" && workers.length < 2);
      const fresh = isAdded ? await sim.addNode(`w-${++serial}`) : undefined;
      editCompatCluster(project, ({ nodes, patches }) => {
        const value = String(++serial);
        if (fresh) nodes[fresh.name] = { role: "worker", address: fresh.address };
        else if (edit === "rename") nodes[`renamed-${value}`] = nodes[name];
        else if (edit === "sysctl") patches.all = [{ machine: { sysctls: { "vm.swappiness": value } } }];
        else if (edit === "env") nodes[name].patches = [{ machine: { env: { GREETING: `hello-${value}` } } }];
        else if (edit === "mode") nodes[name].applyMode = nodes[name].applyMode === "staged" ? "auto" : "staged";
        if (!fresh && (edit === "remove" || edit === "rename")) delete nodes[name];
      });
    }
    await succeeds(project.pulumi(["preview"], { env: { TALOS_STACK_SAVE_PLAN: "plan.json" } }));
    const journal = sim.journal.fromNow();
    const { output } = await upWithPlan(project, project.read("plan.json"));
    await sim.settled(
      Object.values(nodesOfProgram()).map(({ address }) => sim.nodes.find((one) => one.address === address)),
    );
    const { harms } = JSON.parse(project.read("plan.json"));
    const machineOf = ({ node }) =>
      sim.nodes.find(({ address }) => address === { ...before, ...nodesOfProgram() }[node].address);
    const planned = (wanted: string) =>
      harms
        .filter(({ kind }) => kind === wanted)
        .map((harm) => machineOf(harm).name)
        .sort();
    expect(
      [
        journal.of("apply").filter(({ first }) => first),
        journal.of("reboot"),
        journal.of("node-deleted"),
        journal.of("reset"),
      ].map(seen),
      `${chosen.join(", ")}\n${output}`,
    ).toEqual(["install", "reboot", "remove", "reset"].map(planned));
    expect(output.split("\nDiagnostics:\n")[1].match(/Plan for dev/g)).toHaveLength(1);
  });

  it("installs a known node again after --replace only with the phrase that it prints", async () => {
    const [name, { address }] = Object.entries<{ address: string }>(nodesOfProgram()).at(-1);
    const machine = sim.nodes.find((node) => node.address === address);
    await machine.replaceMachine();
    const journal = sim.journal.fromNow();
    const replace = ["--replace", `urn:pulumi:dev::lab::command:local:Command::${name}-talos-apply`];
    expect((await project.tryUp(...replace)).output).toContain(
      `"allow install of ${name}" to confirm in talos-stack.json`,
    );
    expect(journal.changes()).toEqual([]);
    project.write({ "talos-stack.json": JSON.stringify({ version: 1, confirm: [`allow install of ${name}`] }) });
    expect((await project.up(...replace)).output).toContain("Take it out after this update");
    expect(journal.changes()).toEqual([`apply ${machine.name}`]);
  });

  it("resets no node beyond maxRemovals, or beyond a saved plan", async () => {
    const journal = sim.journal.fromNow();
    editCompatCluster(project, (cluster) => (cluster.nodes = { "cp-1": cluster.nodes["cp-1"] }));
    project.write({ "talos-stack.json": JSON.stringify({ version: 1, maxRemovals: 0 }) });
    expect((await project.tryUp()).output).toMatch(/maxRemovals is 0[^]*to confirm in talos-stack\.json/);
    project.write({ "talos-stack.json": JSON.stringify({ version: 1, maxRemovals: 100 }) });
    await expect(upWithPlan(project, project.read("plan.json"))).rejects.toThrow(/did not announce:\s+removal of /);
    expect(journal.changes()).toEqual([]);
  });
});

it("a migrated program has the same lines, and the same refusals", async () => {
  const [simulator, factory] = await Promise.all([simulate({ controlPlanes: 3, workers: 2 }), startImageFactory()]);
  try {
    const reference = await referenceStack({ simulator, factoryUrl: factory.url });
    const project = await migratedProject(workspaceForTest(), reference.files["index.ts"], reference.state);
    const journal = simulator.journal.fromNow();
    const { "w-1": renamed, "w-2": removed, ...rest } = reference.nodes;
    const nodes = JSON.stringify({ ...rest, "w-one": renamed });
    editProgram(
      project,
      ['zone = "a"', 'zone = "b"'],
      [/const nodes: .*/, `const nodes: Record<string, string> = ${nodes};`],
    );
    const { output } = await succeeds(project.pulumi(["preview"]));
    expect(output).toMatch(/cp-1, cp-2, cp-3.* change machine\.nodeLabels\.zone\n/);
    expect(output.match(/.*ERASES.*/g)).toEqual([
      expect.stringMatching(/ w-2 +remove: drains it and ERASES its data$/),
    ]);

    const encryption = 'systemDiskEncryption: { state: { provider: "luks2", keys: [{ slot: 0, nodeID: {} }] } }';
    editProgram(project, ["nodeLabels:", `${encryption}, nodeLabels:`]);
    const refused = await project.tryUp();
    expect(refused.code).not.toBe(0);
    expect(refused.output).toMatch(/turns the encryption of STATE on[^]*to confirm in talos-stack\.json/);
    expect(journal.changes()).toEqual([]);
  } finally {
    await factory.stop();
  }
});
