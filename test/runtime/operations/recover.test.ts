import { writeFileSync } from "node:fs";
import path from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { Cluster } from "../../../src/runtime/operations/cluster";
import { recoverCluster } from "../../../src/runtime/operations/recover";
import { StepLog } from "../../../src/runtime/support/step-log";
import { anyTalosctl, describeEachTalosctl, useTalosctl } from "../../toolchain";
import { runningCluster, scratchFolder } from "../running-cluster";

async function lostCluster(controlPlanes: number, talosVersion = "v1.12.6") {
  const { sim, client, configs } = await runningCluster({ controlPlanes, talosVersion });
  const project = scratchFolder();
  const cwd = vi.spyOn(process, "cwd").mockReturnValue(project);
  onTestFinished(() => cwd.mockRestore());
  const snapshot = path.join(project, "db");
  writeFileSync(snapshot, await sim.kubernetes!.snapshot());
  const plans: string[] = [];
  const recover = (names: string[], { former = [] as string[], patience = 60_000, ...more } = {}) => {
    const targets = names.map((name) => ({
      node: client(name),
      render: async () => configs[name]!,
      fingerprint: more["fingerprint"],
    }));
    const cluster = new Cluster({
      log: new StepLog({ stack: "dev", project, print: () => {} }),
      stack: "dev",
      controlPlanes: targets.map(({ node }) => node),
      timeouts: { node: patience, health: 60_000, drain: 0, upgrade: 0 },
    });
    const consent = async (plan) => void plans.push(...plan);
    return recoverCluster(cluster, {
      snapshot,
      targets,
      former: former.map(client),
      marker: path.join(project, "marker"),
      consent,
      record: async () => {},
      ...more,
    });
  };
  return { sim, recover, plans, journal: sim.journal.fromNow() };
}

describeEachTalosctl("recovery", () => {
  it("restores once, also when the answer to the bootstrap is lost and the run is repeated", async () => {
    const { sim, recover, journal } = await lostCluster(2);
    await Promise.all(sim.nodes.map((node) => node.replaceMachine()));
    sim.hooks.fail({ method: "Bootstrap", when: "after", times: 1 });

    await expect(recover(["cp-1", "cp-2"])).rejects.toThrow(/injected fault/);
    await vi.waitUntil(() => sim.etcdClusters.length === 2, 60_000);
    await recover(["cp-1", "cp-2"]);

    expect(journal.of("bootstrap")).toMatchObject([{ recover: true }]);
    expect(journal.nodes("apply").sort()).toEqual(["cp-1", "cp-2"]);
    expect(sim.etcd!.members).toHaveLength(2);
    await expect(recover(["cp-1", "cp-2"])).rejects.toThrow(/still has etcd data/);
  });
});

describe("recovery", () => {
  useTalosctl();

  it("changes nothing while any control plane has data or cannot be asked, or without consent", async () => {
    const { sim, recover, plans, journal } = await lostCluster(2);
    await sim.node("cp-1").replaceMachine();

    await expect(recover(["cp-1", "cp-2"])).rejects.toThrow(/cp-2 .* still has etcd data/);
    await expect(recover(["cp-1"], { former: ["cp-2"] })).rejects.toThrow(/cp-2 .* still has etcd data/);
    sim.node("cp-2").powerOff();
    await expect(recover(["cp-1", "cp-2"], { patience: 300 })).rejects.toThrow(/Every control plane must answer/);
    await expect(recover(["cp-1"], { fingerprint: `${"A".repeat(43)}=` })).rejects.toThrow(/presents the fingerprint/);
    await expect(recover(["cp-1"], { consent: () => Promise.reject(new Error("Cancelled")) })).rejects.toThrow(
      "Cancelled",
    );
    expect(journal.changes()).toEqual([]);

    await recover(["cp-1"], { former: ["cp-2"] });
    expect(plans.join("\n")).toMatch(/cp-2 .* is taken to be lost/);
    expect(plans.join("\n")).toMatch(/cp-1 .* erases \/dev\/sda/);
    expect(journal.changes()).toEqual(["apply cp-1", "bootstrap cp-1"]);
  });

  it("is refused before consent when one config does not fit its machine", async () => {
    const { sim, recover, plans, journal } = await lostCluster(2, anyTalosctl().version);
    sim.node("cp-2").disks = [{ path: "/dev/vda" }];
    await Promise.all(sim.nodes.map((node) => node.replaceMachine()));

    await expect(recover(["cp-1", "cp-2"], { patience: 1000 })).rejects.toThrow(/cp-2 .* has no disk that matches/);
    expect([plans, journal.changes()]).toEqual([[], []]);
  });

  it("does not pass off data that came with a machine's disk as restored", async () => {
    const { sim, recover, journal } = await lostCluster(1);
    const node = sim.node("cp-1");
    node.powerOff();
    node.wipe(["STATE"]);
    await node.powerOn();

    await expect(recover(["cp-1"])).rejects.toThrow(/still has etcd data/);
    expect(journal.count("bootstrap")).toBe(0);
  });
});
