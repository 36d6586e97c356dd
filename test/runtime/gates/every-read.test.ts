// In each `describe`, a test goes on from the one before.
import { rmSync, writeFileSync } from "node:fs";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { machineRecord } from "../../../src/runtime/formats/compat/records";
import { recoverCluster } from "../../../src/runtime/operations/recover";
import { upgradeCluster } from "../../../src/runtime/operations/upgrade-cluster";
import { bootstrapFromSpec } from "../../../src/runtime/steps/cluster/access";
import { handleMachineBootstrap } from "../../../src/runtime/steps/compat/bootstrap";
import { COMMAND_TYPE } from "../../../src/runtime/tools/pulumi/state";
import { renderConfig } from "../../simulator";
import { useTalosctl } from "../../toolchain";
import { policyOf, targetOf } from "../changes";
import { installer, Lab, LIVE, NEEDS_REBOOT } from "./lab";
import { Tape } from "./tape";

const stack = vi.hoisted(() => ({ resources: [] as object[] }));
vi.mock("../../../src/runtime/tools/pulumi/cli", () => ({ exportStack: async () => ({ deployment: stack }) }));
vi.mock("../../../src/runtime/support/wait", async (actual) => (await import("./pace")).withPace(await actual()));
vi.mock("../../../src/runtime/operations/node-trouble", async (actual) => ({
  ...(await actual<object>()),
  askForTrouble: async () => ({ findings: [], evidence: [] }),
}));

const [FROM, TO] = ["v1.12.2", "v1.12.6"];
const TAKES_DOWN = /^(reboot|reset|upgrade|leave|bootstrap|apply-config) /;
const drained = (name: string) => [`cordon ${name}`, `evict ${name}`];

/**
 * Checks what the clean run does, or how it refuses. Then each of its reads fails, once and for good: no run does
 * anything that the clean one does not, and none takes a node down without all that came before in the clean one.
 */
async function everyRead(lab: Lab, operation: () => Promise<unknown>, expected: string[] | RegExp) {
  const tape = new Tape(lab.sim);
  const run = () => {
    // What an earlier run has noted on disk would change this one.
    rmSync("backups", { recursive: true, force: true });
    rmSync("marker", { force: true });
    return operation();
  };
  const faultsOf = ({ reads }) => reads.flatMap((read) => [false, true].map((forGood) => ({ ...read, forGood })));
  let clean = await tape.play(run);
  if (clean.acts.length > 0 && Array.isArray(expected)) {
    // What a run asks when a read has failed has to be on the tape before the cluster changes.
    for (const read of clean.reads) await tape.play(run, { ...read, forGood: true });
    clean = await tape.record(run);
    expect((await tape.play(run)).acts, "the replay is faithful").toEqual(clean.acts);
  }
  if (Array.isArray(expected)) expect({ acts: clean.acts, error: clean.error }).toEqual({ acts: expected });
  else expect([clean.acts, clean.error?.message]).toEqual([[], expect.stringMatching(expected)]);
  expect(clean.reads.length).toBeGreaterThan(1);

  const harm = [];
  for (const fault of faultsOf(clean)) {
    const { acts } = await tape.play(run, fault);
    const skipped = (act: string, index: number) =>
      clean.acts.slice(0, clean.acts.indexOf(act)).some((earlier) => !acts.slice(0, index).includes(earlier));
    if (acts.some((act, index) => !clean.acts.includes(act) || (TAKES_DOWN.test(act) && skipped(act, index))))
      harm.push({ fault, acts });
  }
  expect(harm).toEqual([]);
}

async function withFault(lab: Lab, name: string, faults: object) {
  const node = lab.sim.node(name);
  node.faults = faults;
  onTestFinished(async () => {
    node.faults = {};
    await lab.sim.kubernetes.settle();
  });
  await lab.sim.kubernetes.settle();
}

function recordApplies(lab: Lab, names = lab.declared) {
  stack.resources = names.map((name) => ({
    type: COMMAND_TYPE,
    urn: `urn:${name}-talos-apply`,
    outputs: { stdout: machineRecord(lab.request(name), { role: lab.record(name).role }) },
  }));
}

const upgradeOf = (lab: Lab, name: string) => {
  const kubernetesVersion = lab.sim.node(name).config.image("kubelet").split(":").at(-1);
  const target = { talosVersion: TO, kubernetesVersion, lastKubernetesVersion: kubernetesVersion, workerBatchSize: 1 };
  const nodes = [{ ...targetOf(lab.client(name)), image: installer(TO), policy: policyOf() }];
  return upgradeCluster(lab.cluster(), nodes, target);
};

const APIS = {
  TalosCluster: { apply: "change", remove: "remove", upgrade: upgradeOf },
  "a migrated program": {
    apply: "migratedApply",
    remove: "migratedRemove",
    upgrade: (lab: Lab, name: string) => (lab.startUpdate(), lab.migratedUpgrade(name, TO)),
  },
};

describe.each(Object.entries(APIS))("every read may fail, in %s", (title, api) => {
  useTalosctl();
  const lab = new Lab({ controlPlanes: 3, workers: 2, talosVersion: FROM });
  const apply = (name: string, patch: string) => () => lab[api.apply](name, patch);
  const remove = (name: string, more?: object) => () => lab[api.remove](name, more);

  it("while another member is unhealthy: no change, reboot or removal of a control plane", async () => {
    await withFault(lab, "cp-3", { etcdUnhealthy: true });
    await everyRead(lab, apply("cp-2", LIVE), /cp-3 is not healthy[^]*Nothing was sent/);
    await everyRead(lab, apply("cp-1", NEEDS_REBOOT), /cp-3 is not healthy/);
    await everyRead(lab, remove("cp-2"), /no quorum, as cp-3 is not healthy/);
  });

  it.each(["w-1", "cp-3"])("when %s is removed and stays under another name and address", async (name) => {
    const { address } = lab.record(name);
    const alias = { ...lab.record(name), name: "renamed", hostname: "renamed", address: name, endpoint: address };
    await everyRead(lab, remove(name, { remaining: [...lab.others(name), alias] }), []);
  });

  it("in a worker's reboot", async () => {
    const acts = [...drained("w-1"), "apply-config w-1", "reboot w-1", "uncordon w-1"];
    await everyRead(lab, apply("w-1", NEEDS_REBOOT), acts);
  });

  it("in a control plane's upgrade", async () => {
    const acts = ["snapshot", ...drained("cp-3"), "upgrade cp-3", "uncordon cp-3"];
    await everyRead(lab, () => api.upgrade(lab, "cp-3"), acts);
  });

  it("when a machine has left the cluster earlier, and a restored entry asks for its reset", async () => {
    await lab.sim.kubernetesRequest("DELETE", "/api/v1/nodes/w-2");
    await everyRead(lab, remove("w-2"), []);
    expect(lab.printed).toContainEqual(expect.stringMatching(/w-2 .* was already out of the cluster/));
    lab.forget("w-2");
  });

  it("in a control plane's removal", async () => {
    await everyRead(lab, remove("cp-3"), ["snapshot", ...drained("cp-3"), "leave cp-3", "reset cp-3", "delete cp-3"]);
    lab.forget("cp-3");
  });

  it("with two members: no reboot", async () => {
    await everyRead(lab, apply("cp-1", NEEDS_REBOOT), /has 2 members and would lose its quorum/);
  });

  // A TalosCluster's destroy resets through its delete step, which the engine tests cover.
  if (title === "TalosCluster") return;

  it("in a destroy's reset", async () => {
    await everyRead(lab, remove("cp-2", { isDestroy: true }), ["reset cp-2"]);
  });
});

describe("every read may fail, when machines come and go", () => {
  useTalosctl();
  const lab = new Lab({ controlPlanes: 3, talosVersion: FROM });
  const join = () => lab.change("cp-4", LIVE, { known: false, departing: ["cp-3"] });
  const recover = (former: string[]) => () =>
    recoverCluster(lab.cluster(["cp-1"]), {
      snapshot: "db",
      marker: "marker",
      targets: [{ node: lab.client("cp-1"), render: async () => lab.configs["cp-1"] }],
      former: former.map((name) => lab.client(name)),
      consent: async () => {},
      record: async () => {},
    });

  it("in the removal of a machine that only moved to another address", async () => {
    const record = { address: await lab.sim.addFloatingAddress() };
    const { nodeId: id, uuid } = lab.sim.node("cp-2").identity;
    const moved = { ...lab.record("cp-2"), name: "renamed", hostname: "renamed", identity: { id, uuid } };
    await everyRead(lab, () => lab.remove("cp-2", { record, remaining: [...lab.others("cp-2"), moved] }), []);
  });

  it("in a join while a departing member's Talos API is silent and its Node is Ready", async () => {
    lab.configs["cp-4"] = await renderConfig(await lab.sim.addNode("cp-4"), { secrets: lab.secrets });
    lab.sim.cniInstalled = true;
    await withFault(lab, "cp-3", { tlsFails: true });
    await everyRead(lab, join, /cp-3 does not answer, but its Node is Ready/);
  });

  it("in a join that takes a dead member's place", async () => {
    lab.sim.node("cp-3").powerOff();
    await lab.sim.kubernetes.settle();
    lab.patience = 16;
    await everyRead(lab, join, ["snapshot", "leave cp-3", "apply-config cp-4"]);
  });

  it("in a recovery while a former control plane still has data", async () => {
    writeFileSync("db", await lab.sim.kubernetes.snapshot());
    await lab.sim.node("cp-1").replaceMachine();
    await everyRead(lab, recover(["cp-2"]), /cp-2 .* still has etcd data/);
  });

  it("in a recovery", async () => {
    for (const name of ["cp-2", "cp-4"]) lab.sim.node(name).powerOff();
    await everyRead(lab, recover(["cp-2"]), ["apply-config cp-1", "bootstrap cp-1"]);
  });
});

describe("every read may fail, in a bootstrap", () => {
  useTalosctl();
  const lab = new Lab({ controlPlanes: 2, talosVersion: FROM }, { bootstrap: false });
  const migrated = (name: string) => () =>
    handleMachineBootstrap(lab.request(name, { earlier: [], imported: false }), { ...lab.session, verb: "create" });

  it("of a new cluster", async () => {
    recordApplies(lab);
    lab.startUpdate();
    await everyRead(lab, migrated("cp-2"), ["bootstrap cp-2"]);
  });

  it("when another control plane has etcd data, even one that the spec has dropped", async () => {
    // cp-1 must not join, so that only cp-2 can tell.
    await lab.sim.node("cp-1").replaceMachine();
    lab.sim.node("cp-1").faults.etcdJoinFails = true;
    await lab.client("cp-1").runInsecure(["apply-config", "--file", { content: lab.configs["cp-1"] }], undefined);
    await vi.waitUntil(() => lab.sim.node("cp-1").etcd.mounted, 60_000);
    await everyRead(lab, migrated("cp-1"), []);

    const access = {
      entries: () => ({ nodes: [{ resource: {}, record: lab.record("cp-2") }] }),
      client: ({ name }) => lab.client(name),
      cluster: (routes = []) => lab.cluster(routes.map(({ name }) => name)),
    };
    await everyRead(lab, () => bootstrapFromSpec(access as never, [lab.record("cp-1")]), []);
  });
});
