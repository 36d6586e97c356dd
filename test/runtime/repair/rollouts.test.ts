import { expect, it } from "vitest";
import { namesOf, planReboot, rebootNodes } from "../../../src/runtime/features/reboot";
import { Cluster } from "../../../src/runtime/operations/cluster";
import { requireEtcdCanRisk, requireEtcdCanSpare } from "../../../src/runtime/operations/gates/quorum";
import { soak } from "../../../src/runtime/operations/soak";
import { upgradeCluster } from "../../../src/runtime/operations/upgrade-cluster";
import { useTalosctl } from "../../toolchain";
import { policyOf, targetOf } from "../changes";
import { repairableCluster } from "./stack";

useTalosctl();

const skipped = (client) => client.at({ ...client.route, skipped: true });

it("reboots control planes first, then pool by pool, past a skipped node, and stops at a failure", async () => {
  const c = await repairableCluster({ workers: 4 }, {});
  for (const index of [1, 3]) c.cluster.nodes[index].pool = "gpu";
  const plan = (...names) => planReboot(c.talosctl, c.cluster, { names, batchSize: 2 });
  c.sim.node("w-4").powerOff();
  await expect(plan()).rejects.toThrow(/w-4 .* does not answer[^]*No node was rebooted/);
  c.cluster.nodes[4].route.skipped = true;
  await expect(plan("w-4")).rejects.toThrow(/w-4 is skipped/);

  const journal = c.sim.journal.fromNow();
  const all = await plan();
  expect([all.batches.map(namesOf), all.skipped]).toEqual([[["cp-1"], ["w-1", "w-3"], ["w-2"]], ["w-4"]]);
  c.sim.hooks.fail({ node: "w-2", method: "Reboot" });
  await expect(rebootNodes(c.gates(), c.cluster, all, { beforeBatch: async () => {} })).rejects.toThrow(
    /To go on: talos-stack reboot w-2$/,
  );
  for (const name of ["cp-1", "w-1", "w-3"]) {
    expect(journal.forNode(name).changes()).toEqual(
      ["cordon", "evict", "reboot", "uncordon"].map((step) => `${step} ${name}`),
    );
  }
});

it("leaves a skipped control plane out of status and repair, and counts it as down for the quorum", async () => {
  const c = await repairableCluster({ controlPlanes: 3 }, {});
  c.cluster.nodes[2].route.skipped = true;
  const journal = c.sim.journal.fromNow();
  const status = await c.status();
  expect(status).toMatchObject({ healthy: true, owed: [], unknown: [], strayMembers: [] });
  expect(status.nodes.map(({ stage }) => stage)).toEqual(["running", "running", "skipped"]);
  expect(await c.plan()).toMatchObject({ nodes: [], left: [], unknown: [] });

  const controlPlanes = [c.client("cp-1"), c.client("cp-2"), skipped(c.client("cp-3"))];
  const cluster = new Cluster({ ...c.gates().options, controlPlanes });
  for (const gate of [requireEtcdCanRisk, requireEtcdCanSpare])
    await expect(gate(cluster, controlPlanes[0])).rejects.toThrow(/cp-3 is skipped, etcd has no quorum/);
  expect([journal.contacted(), journal.changes()]).toEqual([["cp-1", "cp-2"], []]);
});

it("ends a soak in failure when the Node turns unready or the machine reboots", async () => {
  const c = await repairableCluster({ workers: 1 }, {});
  const run = () => soak(new Cluster({ ...c.gates(1).options, soakMs: 1500 }), c.client("w-1"), "worker", []);
  const afterFirstLook = (action) => {
    let reads = 0;
    c.sim.hooks.on({ method: "Read", where: () => ++reads === 3 }, ({ node }) => action(node));
  };
  await run();
  afterFirstLook((node) => (node.bootId = "another"));
  await expect(run()).rejects.toThrow(/rebooted by itself during its soak/);
  afterFirstLook((node) => ((node.faults.notReady = true), c.sim.kubernetes.settle()));
  await expect(run()).rejects.toThrow(/to stay healthy for 2s: its Node is not Ready/);
});

it("starts no Kubernetes upgrade whose kube-proxy would wait for a skipped Node", async () => {
  const c = await repairableCluster({ workers: 1 }, { kubernetesVersion: "1.34.1" });
  c.sim.node("w-1").powerOff();
  await c.sim.setWorkload({ kind: "DaemonSet", namespace: "kube-system", name: "kube-proxy", replicas: 2, ready: 1 });
  const journal = c.sim.journal.fromNow();
  const nodes = [{ ...targetOf(c.client("cp-1")), policy: policyOf(), image: c.sim.node("cp-1").config.installImage }];
  const target = { talosVersion: c.sim.talosVersion, lastKubernetesVersion: "v1.34.1", kubernetesVersion: "v1.34.3" };
  await expect(
    upgradeCluster(c.gates(), nodes, { ...target, skipped: [targetOf(skipped(c.client("w-1")))] }),
  ).rejects.toThrow(/kubectl delete node w-1[^]*did not start/);
  expect(journal.changes()).toEqual([]);
});
