// Each test goes on from the one before.
import { expect, it, vi } from "vitest";
import { needsRepair } from "../../../src/runtime/cli/findings";
import { readStatus } from "../../../src/runtime/features/inspect/status";
import { targetsOf } from "../../../src/runtime/features/machines";
import {
  byPower,
  resumeNodes,
  shutDownCluster,
  shutDownNodes,
  shutdownOrder,
} from "../../../src/runtime/features/shutdown";
import { useTalosctl } from "../../toolchain";
import { stackCluster, stackOf } from "../gates/callers";
import { Lab } from "../gates/lab";
import { localVolume, longhornReplica, longhornVolume } from "../gates/storage-objects";

useTalosctl();
const lab = new Lab({ controlPlanes: 3, workers: 2 });
let cluster;

async function open(pattern: RegExp, policy = {}) {
  cluster ??= stackCluster(lab, stackOf(lab));
  const nodes = (await targetsOf(lab.session.talosctl, cluster)).filter(({ route }) => pattern.test(route.name));
  const job = { gates: lab.cluster(undefined, policy), cluster };
  return { job, nodes, names: nodes.map(({ route }) => route.name), journal: lab.sim.journal.fromNow() };
}

const brief = (ms: number) => ({ timeouts: { node: ms, health: ms, drain: ms, upgrade: ms }, storageMs: ms });

it("drains one control plane and powers it off after a snapshot, and refuses a second", async () => {
  const { job, nodes, names, journal } = await open(/cp-[23]/, {
    timeouts: { ...brief(30_000).timeouts, health: 3000 },
  });
  await expect(shutDownNodes(job, nodes, names)).rejects.toThrow(/cp-2 is not healthy[^]*talos-stack shutdown cp-3/);
  expect([journal.changes(), journal.count("snapshot")]).toEqual([["cordon cp-2", "evict cp-2", "shutdown cp-2"], 1]);
  expect(journal.of("shutdown")).toMatchObject([{ force: true }]);
});

it("takes the rest down past red probes and short storage, storage only after the pods and nodes that use it", async () => {
  for (const { path, object } of [longhornVolume("data", "degraded"), longhornReplica("data", "w-1")])
    await lab.sim.kubernetesRequest("POST", path, object);
  const request = lab.sim.kubernetesRequest.bind(lab.sim);
  const { path, object: volume } = localVolume("data", "w-1");
  const csi = { driver: "driver.longhorn.io" };
  await request("POST", path, { ...volume, spec: { claimRef: volume.spec.claimRef, csi } });
  const attachments = "/apis/storage.k8s.io/v1/volumeattachments";
  const attachment = { nodeName: "cp-1", source: { persistentVolumeName: "data" } };
  await request("POST", attachments, { metadata: { name: "data" }, spec: attachment, status: { attached: true } });
  const pods = "/api/v1/namespaces/shop/pods";
  const owned = { ownerReferences: [{ kind: "StatefulSet", name: "db" }] };
  for (const [name, claimName, more] of [
    ["db", "data", owned],
    ["bare", "data", {}],
    ["other", "elsewhere", owned],
  ] as const) {
    const spec = {
      nodeName: name === "bare" ? "w-2" : "cp-1",
      volumes: [{ name, persistentVolumeClaim: { claimName } }],
    };
    await request("POST", pods, { metadata: { name, ...more }, spec });
  }
  const { job, nodes, journal } = await open(/./, { probes: [{ deployment: "shop/web" }] });
  const done = shutDownCluster(job, await shutdownOrder(job.gates, (await byPower(nodes)).on));
  await vi.waitUntil(() => lab.printed.join().includes("shop/data is still attached"), 30_000);
  const { items } = (await request("GET", pods)) as { items };
  expect([items.map(({ metadata }) => metadata.name), journal.count("shutdown")]).toEqual([["bare", "other"], 0]);
  await request("DELETE", `${attachments}/data`);
  await done;
  expect(journal.nodes("shutdown").join(" ")).toMatch(/^w-2 w-1 cp-[13] cp-[13]$/);
  expect([journal.count("cordon"), journal.count("evict"), journal.count("snapshot")]).toEqual([4, 0, 1]);
});

it("lifts no cordon while a node is missing, and then all of them", async () => {
  for (const node of lab.sim.nodes.slice(0, -1)) await node.powerOn();
  await lab.sim.settled(lab.sim.nodes.slice(0, -1));
  const { job, nodes, names, journal } = await open(/./, brief(2000));
  await expect(resumeNodes(job, nodes)).rejects.toThrow(/w-2 .* switched on[^]*talos-stack resume cp-1 cp-2 cp-3 w-1$/);
  expect(journal.changes()).toEqual([]);
  const status = await readStatus(lab.session.talosctl, cluster);
  const ofWorker = { ...status, owed: status.owed.filter(({ subject }) => subject === "w-1") };
  expect([ofWorker.owed[0].text, status.advice.join(), needsRepair(ofWorker)]).toEqual([
    "is still cordoned from the shutdown of the cluster",
    expect.stringContaining("talos-stack resume"),
    false,
  ]);
  await lab.sim.node("w-2").powerOn();
  expect(await resumeNodes((await open(/./)).job, nodes)).toEqual(names);
  expect(journal.count("uncordon")).toBe(5);
});

it("powers the cluster off without a quorum, but no machine that is at another's address", async () => {
  for (const name of ["cp-2", "cp-3"]) lab.sim.node(name).powerOff();
  await lab.sim.swapAddresses("w-1", "w-2");
  const { job, nodes, journal } = await open(/./, { timeouts: { ...brief(30_000).timeouts, health: 500 } });
  const done = shutDownCluster(job, await shutdownOrder(job.gates, (await byPower(nodes)).on));
  await expect(done).rejects.toThrow(/is w-\d, not w-\d[^]*The other nodes are off/);
  expect([journal.changes(), lab.printed.join()]).toEqual([
    ["shutdown cp-1"],
    expect.stringContaining("without a snapshot"),
  ]);
});
