// What holds up a drain, a reboot or an erase for the sake of workloads and their data, and what must not.
import { afterEach, describe, expect, it, onTestFinished } from "vitest";
import { changeNode } from "../../../src/runtime/operations/change-node";
import { sparesNoPod } from "../../../src/runtime/tools/kubernetes/budgets";
import { cordon, getNode, hasStandIn } from "../../../src/runtime/tools/kubernetes/nodes";
import { ceph as cephSystem } from "../../../src/runtime/tools/kubernetes/storage/ceph";
import { patchConfig } from "../../../src/runtime/tools/talosctl/configs";
import { useTalosctl } from "../../toolchain";
import { policyOf, targetOf } from "../changes";
import { Lab, LIVE } from "./lab";
import { cephCluster, database, localVolume, longhornReplica, longhornVolume } from "./storage-objects";

useTalosctl();
const lab = new Lab({ workers: 3, talosVersion: "v1.12.2" }, { contract: "v1.12" });
const rebooted = (name: string) => [`cordon ${name}`, `evict ${name}`, `reboot ${name}`, `uncordon ${name}`];
const RED = { probes: [{ deployment: "shop/web" }] };

async function create(...objects: { path: string; object }[]) {
  for (const { path, object } of objects) {
    await lab.sim.kubernetesRequest("POST", path, object);
    onTestFinished(async () => void (await lab.sim.kubernetesRequest("DELETE", `${path}/${object.metadata.name}`)));
  }
}

async function powerOff(name: string) {
  lab.sim.node(name).powerOff();
  await lab.sim.kubernetes.settle();
}

function atNextCordon(action: () => unknown) {
  let isDue = true;
  lab.sim.kubernetes.backend.watch("/api/v1/nodes", (type, { spec }) => {
    if (!isDue || type !== "MODIFIED" || !spec.unschedulable) return;
    isDue = false;
    queueMicrotask(action);
  });
}

/** What it did to the cluster, and the message of its failure. */
async function change(name: string, wanted: object, { gates = {}, poolGates = undefined, ...policy } = {}) {
  const journal = lab.sim.journal.fromNow();
  const timeouts = { node: 30_000, health: 1500, drain: 30_000, upgrade: 30_000 };
  const cluster = lab.cluster(undefined, { timeouts, storageMs: 1000, ...gates });
  const node = targetOf(lab.client(name), { recorded: [lab.record(name)], others: lab.others(name), poolGates });
  const error = await changeNode(cluster, node, wanted, policyOf(policy)).then(
    () => undefined,
    ({ message }) => message,
  );
  return { acts: journal.changes(), error };
}

const reboot = (name: string, options?: object) => change(name, { reboot: true }, options);
const removal = (name: string, more = {}) => ({
  removal: { remaining: lab.others(name), reset: { graceful: false, reboot: true }, ...more },
});
const refused = (pattern: RegExp) => ({ acts: [], error: expect.stringMatching(pattern) });

afterEach(async () => {
  lab.sim.hooks.clear();
  for (const name of lab.declared) {
    lab.sim.node(name).faults = {};
    await lab.sim.node(name).powerOn();
  }
  await lab.sim.settled(lab.declared.map((name) => lab.sim.node(name)));
});

describe("before a node goes down", () => {
  it("asks the probes, its pool's too, before a reboot and before a removal", async () => {
    expect(await reboot("w-1", { gates: RED })).toEqual(refused(/shop\/web: it does not exist[^]*"unwell w-1"/));
    expect(await reboot("w-1", { poolGates: RED })).toEqual(refused(/shop\/web/));
    expect(await change("w-1", removal("w-1"), { gates: RED })).toEqual(refused(/shop\/web/));
  });

  it("lets the cure through, and does not hold a probe that was red before against it", async () => {
    expect(await reboot("w-1", { gates: RED, confirm: ["unwell w-1"] })).toEqual({ acts: rebooted("w-1") });
  });

  it("waits for another node that is down, unless that is skipped or in the batch", async () => {
    await powerOff("w-2");
    expect(await reboot("w-1")).toEqual(refused(/w-2 is down[^]*set skip: true/));
    expect(await reboot("w-1", { gates: { withoutKubernetes: true } })).toEqual(refused(/w-2 is down/));
    const mayBeDown = ({ name }) => name === "w-2";
    expect(await reboot("w-1", { mayBeDown })).toEqual({ acts: rebooted("w-1") });
    await create(longhornVolume("data", "degraded"));
    expect(await reboot("w-1", { mayBeDown })).toEqual(refused(/claim shop\/data is degraded/));
  });

  it("stops for a node that goes down during the drain, and finishes the drained one later, whatever its drain broke", async () => {
    atNextCordon(() => powerOff("w-2"));
    expect(await reboot("w-1")).toEqual({
      acts: rebooted("w-1").slice(0, 2),
      error: expect.stringMatching(/w-2 is down/),
    });
    await lab.sim.node("w-2").powerOn();
    await lab.sim.settled();
    await create(longhornVolume("data", "degraded"));
    expect(await reboot("w-1")).toEqual({ acts: rebooted("w-1").slice(2) });
  });

  it("does not hold up a node that is not Ready, as none is without a CNI", async () => {
    for (const node of lab.sim.nodes) node.faults.notReady = true;
    await create(longhornVolume("data", "faulted"));
    await lab.sim.kubernetes.settle();
    expect(await reboot("w-1")).toEqual({ acts: rebooted("w-1") });
  });

  it.each([
    [longhornVolume("data", "faulted", "detached"), /is faulted/],
    [longhornVolume("data", "unknown"), /is unknown/],
    [cephCluster({ PG_DEGRADED: "7 pgs degraded", RECENT_CRASH: "1 daemon" }), /has PG_DEGRADED: 7 pgs degraded\n/],
    [cephCluster({ OSD_HOST_DOWN: "1 host down" }), /OSD_HOST_DOWN/],
    [cephCluster({ error: "timed out" }), /has error: timed out/],
    [database(3, 2), /db\/pg has 2 of 3 instances ready/],
  ])("waits for storage that is short: %#", async (object, reason) => {
    await create(object);
    expect(await reboot("w-1")).toEqual(refused(reason));
  });

  it("waits for Ceph to report after the last node's return", async () => {
    const ready = (lastTransitionTime) => ({
      status: { conditions: [{ type: "Ready", status: "True", lastTransitionTime }] },
    });
    await lab.sim.kubernetesRequest("PATCH", "/api/v1/nodes/w-3/status", ready("2026-05-01T10:00:30Z"));
    onTestFinished(
      async () => void (await lab.sim.kubernetesRequest("PATCH", "/api/v1/nodes/w-3/status", ready(undefined))),
    );
    await create(cephCluster({}, "2026-05-01T10:00:00Z"));
    expect(await reboot("w-1")).toEqual(refused(/has not reported since/));
    expect(await reboot("w-1", { gates: { storageChecks: false } })).toEqual({ acts: rebooted("w-1") });
  });

  it("is not held up by what costs no redundancy, and goes on once a rebuild has ended", async () => {
    const rebuilding = longhornVolume("data", "degraded");
    await create(
      ...[rebuilding, longhornVolume("idle", "unknown", "detached"), database(1, 0)],
      cephCluster({ RECENT_CRASH: "1 daemon", MON_CLOCK_SKEW: "skew", OSDMAP_FLAGS: "noout", OBJECT_MISPLACED: "3%" }),
    );
    lab.printed.length = 0;
    const done = reboot("w-1", { gates: { storageMs: 60_000 } });
    await expect.poll(() => lab.printed.join(), { timeout: 30_000 }).toContain("shop/data is degraded");
    await lab.sim.kubernetesRequest("PATCH", `${rebuilding.path}/data`, { status: { robustness: "healthy" } });
    expect(await done).toEqual({ acts: rebooted("w-1") });
  });

  it("waits for Rook to lift its hold on the other hosts", async () => {
    const ceph = cephCluster({});
    const metadata = {
      name: "rook-ceph-osd-host-w-1",
      namespace: ceph.object.metadata.namespace,
      ownerReferences: [{ kind: "CephCluster" }],
    };
    const object = { metadata, spec: { maxUnavailable: 0 }, status: { expectedPods: 1, desiredHealthy: 1 } };
    expect([sparesNoPod(object), sparesNoPod({ ...object, metadata: { name: "own" } })]).toEqual([false, true]);
    expect(
      await cephSystem.shortfalls({ api: { list: async () => [object] }, list: async () => [ceph.object] }, 0),
    ).toEqual([expect.stringMatching(/Rook allows no other drain/)]);
  });

  it("is not excused by the cordon of a whole cluster's shutdown", async () => {
    const api = await lab.cluster().kubernetes();
    await cordon(api, await getNode(api, "w-1"), { drains: false });
    expect(await reboot("w-1", { gates: RED })).toEqual(refused(/shop\/web/));
    expect((await reboot("w-1")).acts.slice(-2)).toEqual(rebooted("w-1").slice(2));
  });

  it("lets an empty turn pass red probes only while another node waits drained for its own", async () => {
    expect(await change("w-1", {}, { gates: RED })).toEqual(refused(/shop\/web/));
    const api = await lab.cluster().kubernetes();
    await cordon(api, await getNode(api, "w-2"));
    expect(await change("w-1", {}, { gates: RED })).toEqual({ acts: [] });
    expect((await change("w-2", {}, { gates: RED })).error).toMatch(/shop\/web/);
  });

  it("waits for volumes to detach only where another Node can run their driver", () => {
    const node = (spec = {}) => ({ metadata: {}, spec, status: { conditions: [{ type: "Ready", status: "True" }] } });
    const tainted = () => node({ taints: [{ key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" }] });
    const pairs = [
      [node(), node()],
      [tainted(), tainted()],
      [node(), tainted()],
      [node(), node({ unschedulable: true })],
    ];
    expect(pairs.map((pair) => hasStandIn(pair[0], pair))).toEqual([true, true, false, false]);
  });

  it("does not reboot while a volume is attached", async () => {
    const spec = { nodeName: "w-1", source: { persistentVolumeName: "data" } };
    const path = "/apis/storage.k8s.io/v1/volumeattachments";
    await create(localVolume("data", "w-1"), {
      path,
      object: { metadata: { name: "a" }, spec, status: { attached: true } },
    });
    expect(await reboot("w-1")).toEqual({
      acts: rebooted("w-1").slice(0, 2),
      error: expect.stringMatching(/shop\/data is still attached/),
    });
    await lab.sim.kubernetesRequest("DELETE", `${path}/a`);
    expect(await reboot("w-1")).toEqual({ acts: rebooted("w-1").slice(2) });
  });

  it("asks for the probes of a later pool before the first drain", async () => {
    const outlook = () => ({ probed: [{ ...lab.record("w-3"), ...RED }] });
    expect(await reboot("w-1", { outlook })).toEqual(refused(/shop\/web[^]*pool of w-3, so no node was drained/));
  });
});

describe("before a machine is erased", () => {
  const replicas = (volume: string, ...nodes: string[]) => nodes.map((node) => longhornReplica(volume, node));

  it("names each local volume and each last healthy replica, and nothing that has another home", async () => {
    await create(
      ...[localVolume("data", "w-1"), localVolume("elsewhere", "w-2"), localVolume("released", "w-1", "Released")],
      ...["last", "twice"].map((name) => longhornVolume(name, "unknown", "detached")),
      ...[
        ...replicas("last", "w-1"),
        longhornReplica("last", "w-2", { failedAt: "yesterday" }),
        ...replicas("twice", "w-1", "w-2"),
      ],
    );
    const { acts, error } = await change("w-1", removal("w-1"));
    expect([acts, error.match(/shop\/\w+|"erase data on w-1"/g)]).toEqual([
      [],
      ["shop/data", "shop/last", '"erase data on w-1"'],
    ]);
    // The phrase for a cure gives no data away.
    expect(await change("w-1", removal("w-1"), { confirm: ["unwell w-1"] })).toEqual(refused(/shop\/data/));
  });

  it("asks for all of an update's removals together, before its first change", async () => {
    await create(longhornVolume("twice", "healthy"), ...replicas("twice", "w-2", "w-3"));
    const config = () => patchConfig(lab.session.talosctl, lab.configs["w-1"], [LIVE]);
    const outlook = () => ({ erased: ["w-2", "w-3"].map((name) => lab.record(name)) });
    expect(await change("w-1", { config }, { outlook })).toEqual(refused(/w-2 holds[^]*shop\/twice[^]*w-3 holds/));
  });

  it("keeps a machine and the Node name of its volumes together, at a rename and at a replacement", async () => {
    const named = (hostname: string) => () =>
      patchConfig(lab.session.talosctl, lab.configs["w-1"], [
        JSON.stringify({ apiVersion: "v1alpha1", kind: "HostnameConfig", auto: "off", hostname }),
      ]);
    await create(localVolume("data", "w-1"));
    const renaming = await change("w-1", { config: named("one") }, { confirm: ["erase data on w-1"] });
    expect(renaming).toEqual(refused(/shop\/data[^]*Node name w-1.*"leave data on w-1"[^]*was not renamed/));

    await lab.sim.node("w-1").replaceMachine();
    const replacement = { config: named("w-1"), install: { departing: [], predecessor: lab.record("w-1") } };
    expect(await change("w-1", replacement)).toEqual(refused(/shop\/data[^]*"erase data on w-1"[^]*was not replaced/));
    const gates = { timeouts: { node: 30_000, health: 30_000, drain: 30_000, upgrade: 30_000 } };
    expect(await change("w-1", replacement, { gates, confirm: ["erase data on w-1"] })).toEqual({
      acts: ["apply w-1"],
    });
  });

  it("asks again after the drain, and goes on with the phrase", async () => {
    const { path, object } = localVolume("late", "w-3");
    atNextCordon(() => lab.sim.kubernetesRequest("POST", path, object));
    expect(await change("w-3", removal("w-3"))).toEqual({
      acts: ["cordon w-3", "evict w-3"],
      error: expect.stringMatching(/shop\/late/),
    });
    expect(await change("w-3", removal("w-3"), { confirm: ["erase data on w-3"] })).toEqual({
      acts: ["reset w-3", "node-deleted w-3"],
    });
    lab.forget("w-3");
  });

  it("lets a dead machine go beside red probes, unless its disks are deleted with it", async () => {
    await create(localVolume("data", "w-2"), longhornVolume("data", "degraded"));
    await powerOff("w-2");
    const gates = { ...RED, timeouts: { node: 1000, health: 1500, drain: 1500, upgrade: 1500 } };
    expect(await change("w-2", removal("w-2", { reset: undefined, deletesMachine: true }), { gates })).toEqual(
      refused(/shop\/data/),
    );
    const outlook = (isDeleted) => () => ({ erased: [{ ...lab.record("w-2"), isDeleted }] });
    expect(await change("w-2", removal("w-2"), { gates, outlook: outlook(true) })).toEqual(refused(/shop\/data/));
    expect(await change("w-2", removal("w-2"), { gates, outlook: outlook(false) })).toEqual({
      acts: ["node-deleted w-2"],
    });
    lab.forget("w-2");
  });
});
