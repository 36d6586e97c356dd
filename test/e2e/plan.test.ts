// For more random edits: PLAN_SEEDS=1-100 npm run test:e2e -- plan
import { renameSync } from "node:fs";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import YAML from "yaml";
import { formatPlan } from "../../src/runtime/stack/plan/text";
import { simulate, type Simulator, startSimulator } from "../simulator";
import { clusterProject, type Project, succeeds, Workspace, workspaceForTest } from "../support";
import { startImageFactory } from "../support/image-factory";
import { editProgram, migratedProject } from "../support/migrated-project";
import { referenceStack } from "../support/pulumiverse-state";
import { anyTalosctl } from "../toolchain";

const [first, last = first] = (process.env.PLAN_SEEDS ?? "4-6").split("-").map(Number);
const SEEDS = Array.from({ length: last - first + 1 }, (_, index) => first + index);
const EDITS = ["add", "remove", "rename", "replace", "sysctl", "env", "onRemove", "policy", "upgrade"] as const;
const edits = fc.shuffledSubarray([...EDITS], { minLength: 4, maxLength: 4 });

const unindented = (text: string) => text.replace(/^ +/gm, "");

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
    const plan = JSON.parse((await succeeds(project.talosStack(["plan", "--json"]))).stdout);
    expect(journal.contacted()).toEqual([]);
    const { output } = await project.up();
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
    const seen = (entries) => [...new Set(entries.map(({ node }) => node))].sort();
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
    expect((await succeeds(project.pulumi(["preview"]))).output).toContain(
      "timeouts.drain changes, and no node is contacted",
    );
    project.write({ "cluster.yaml": text });
    const { output } = await succeeds(project.pulumi(["preview", "--expect-no-changes"]));
    expect(output).toMatch(/Plan for dev, from cluster\.yaml\n +no node changes/);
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
