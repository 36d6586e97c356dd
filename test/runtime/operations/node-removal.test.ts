import { readdirSync } from "node:fs";
import { expect, it } from "vitest";
import { resetNode } from "../../../src/runtime/operations/reset";
import { editConfig } from "../../simulator";
import { describeEachTalosctl } from "../../toolchain";
import { removeNode } from "../changes";
import { runningCluster } from "./running-cluster";

describeEachTalosctl("removing a node", (talosctl) => {
  async function start(options) {
    const c = await runningCluster({ talosVersion: talosctl.version, ...options }, { talosctl });
    const recordOf = ({ name, address }) =>
      ({ name, address, hostname: name, role: name.startsWith("cp") ? "controlplane" : "worker" }) as const;
    const remove = (
      name,
      {
        reset = false,
        timeouts = {},
        record = {},
        remaining = c.sim.nodes.filter((node) => node.name !== name).map(recordOf),
      } = {},
    ) =>
      removeNode(c.cluster(timeouts), c.client(name, record), {
        record: { ...recordOf(c.sim.node(name)), ...record },
        remaining,
        reset,
      });
    const members = () => c.sim.etcd.members.map(({ hostname }) => hostname).sort();
    return { ...c, remove, members, recordOf };
  }

  it("drains a control plane, has it leave etcd after a snapshot, and wipes nothing unasked", async () => {
    const c = await start({ controlPlanes: 3 });
    await c.remove("cp-3");
    expect(c.journal.changes()).toEqual(["cordon cp-3", "evict cp-3", "etcd-leave cp-3", "node-deleted cp-3"]);
    expect(c.journal.of("snapshot", "cordon")[0].kind).toBe("snapshot");
    expect(readdirSync("backups/dev")).toContainEqual(expect.stringMatching(/before-removal.etcd.age$/));
    await c.remove("cp-3");
    expect([c.journal.changes().length, c.members()]).toEqual([4, ["cp-1", "cp-2"]]);
  });

  it("resets a worker to maintenance mode when asked, and keeps its OS", async () => {
    const c = await start({ workers: 1 });
    await c.remove("w-1", { reset: true });
    expect(c.journal.changes()).toEqual(["cordon w-1", "evict w-1", "reset w-1", "node-deleted w-1"]);
    expect(c.journal.of("reset")).toMatchObject([{ labels: ["STATE", "EPHEMERAL"], reboot: true }]);
    expect(c.sim.node("w-1").state).toBe("maintenance");
  });

  it.runIf(talosctl.minor >= 14)("also wipes the volumes that have partitions of their own", async () => {
    const c = await start({ workers: 1 });
    const volume = (name) => ({
      apiVersion: "v1alpha1",
      kind: "VolumeConfig",
      name,
      provisioning: { maxSize: "5GiB" },
    });
    editConfig(c.sim.node("w-1"), (documents) => void documents.push(...["KUBELET", "CRI", "LOG"].map(volume)));
    await c.remove("w-1", { reset: true });
    expect(c.journal.of("reset")).toMatchObject([{ labels: ["STATE", "EPHEMERAL", "CRI", "KUBELET", "LOG"] }]);
  });

  it("takes a dead control plane out through the others, and says that it still holds keys", async () => {
    const c = await start({ controlPlanes: 3 });
    c.sim.node("cp-1").powerOff();
    await c.remove("cp-1", { reset: true, timeouts: { node: 2000 } });
    expect(c.members()).toEqual(["cp-2", "cp-3"]);
    expect([c.journal.count("reset"), c.journal.nodes("node-deleted")]).toEqual([0, ["cp-1"]]);
    expect(c.printed).toContainEqual(expect.stringMatching(/was not reset. It still holds the cluster's keys/));
  });

  it("refuses when the members that stay would have no quorum", async () => {
    const c = await start({ controlPlanes: 3 });
    c.sim.node("cp-2").powerOff();
    await expect(c.remove("cp-3", { reset: true, timeouts: { health: 1 } })).rejects.toThrow(
      /no quorum, as cp-2 is not healthy/,
    );
    expect(c.journal.changes()).toEqual([]);
  });

  it("goes no further than a drain that fails", async () => {
    const c = await start({ controlPlanes: 3 });
    c.sim.node("cp-3").faults.drain = "error";
    await expect(c.remove("cp-3", { reset: true, timeouts: { drain: 1 } })).rejects.toThrow(/drain failed/);
    expect(c.journal.changes()).toEqual(["cordon cp-3"]);
  });

  it("leaves alone a machine that only moved to another address", async () => {
    const c = await start({ controlPlanes: 3 });
    const record = { address: await c.sim.addFloatingAddress() };
    await c.remove("cp-2", { record, remaining: c.sim.nodes.map(c.recordOf), timeouts: { node: 2000 } });
    expect([c.journal.changes(), c.members()]).toEqual([[], ["cp-1", "cp-2", "cp-3"]]);
  });

  it("leaves alone a machine that a listed node reaches by another address", async () => {
    const c = await start({ controlPlanes: 3 });
    const other = { ...c.recordOf(c.sim.node("cp-2")), name: "renamed", hostname: "renamed" };
    await c.remove("cp-2", { reset: true, remaining: [other] });
    expect(c.journal.changes()).toEqual([]);
  });

  it("leaves alone a control plane that now answers at a removed worker's address", async () => {
    const c = await start({});
    await c.remove("cp-1", {
      reset: true,
      record: { role: "worker", hostname: "w-1" },
      remaining: c.sim.nodes.map(c.recordOf),
    });
    expect(c.journal.changes()).toEqual([]);
  });

  it("fails when a node reboots without being wiped", async () => {
    const c = await start({});
    await expect(resetNode(c.cluster(), c.client("cp-1"), { graceful: true, reboot: true })).rejects.toThrow(
      /rebooted without being wiped/,
    );
  });
});
