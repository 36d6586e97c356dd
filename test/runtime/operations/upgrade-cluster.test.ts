import { expect, it } from "vitest";
import { upgradeCluster } from "../../../src/runtime/operations/upgrade-cluster";
import { sha256 } from "../../../src/runtime/support/json";
import { describeEachTalosctl } from "../../toolchain";
import { policyOf, targetOf } from "../changes";
import { runningCluster } from "./running-cluster";

const factoryImage = (digit, version) => `factory.example/metal-installer/${digit.repeat(64)}:${version}`;

describeEachTalosctl("an upgrade", (talosctl, itOnce) => {
  // With the newer talosctl, nodes take the lifecycle API; with the older, the single call.
  const [from, to] = [`v1.${talosctl.minor - 1}.2`, talosctl.version];

  async function start(options, installImage = factoryImage("a", from), talosVersion = from) {
    const c = await runningCluster(
      { talosVersion, ...options },
      { talosctl, installImage, kubernetesVersion: talosVersion.startsWith("v1.7.") ? "1.30.3" : "1.33.3" },
    );
    const current = c.sim.node("cp-1").config.image("kubelet").split(":").at(-1);
    const upgrade = ({ image = factoryImage("a", to), timeouts = {}, more = {}, without, ...target } = {}) =>
      upgradeCluster(
        c.cluster(timeouts, more),
        c.sim.nodes
          .filter(({ name }) => name !== without)
          .map(({ name }) => ({ ...targetOf(c.client(name)), image, policy: policyOf() })),
        { talosVersion: to, kubernetesVersion: current, lastKubernetesVersion: current, workerBatchSize: 1, ...target },
      );
    return { ...c, upgrade };
  }

  it("takes a snapshot, then control planes one at a time, workers in batches, and Kubernetes last", async () => {
    const c = await start({ controlPlanes: 3, workers: 3 });
    // Neither of the first batch gets on until the other has started.
    const holds = ["w-1", "w-2"].map((node) => c.sim.hooks.hold({ node, method: ["Upgrade", "LifecycleUpgrade"] }));
    void Promise.all(holds.map(({ reached }) => reached)).then(() => holds.forEach((hold) => hold.release()));
    await c.upgrade({ workerBatchSize: 2, kubernetesVersion: "v1.34.1" });
    expect(c.journal.nodes("upgrade").join(" ")).toMatch(/^cp-1 cp-2 cp-3 w-[12] w-[12] w-3$/);
    const order = c.journal.of("snapshot", "upgrade", "kubernetes-version").map(({ kind }) => kind);
    expect(order.filter((kind, index) => kind !== order[index - 1])).toEqual([
      "snapshot",
      "upgrade",
      "kubernetes-version",
    ]);
    expect(c.journal.maxControlPlanesDown()).toBe(1);
    expect(c.journal.count("uncordon")).toBe(6);
    expect(c.printed).toContain(`Node 6 of 6: w-3 upgrades to Talos ${to}`);
    for (const node of c.sim.nodes)
      expect([node.version, node.config.image("kubelet").split(":").at(-1)]).toEqual([to, "v1.34.1"]);
  });

  itOnce(
    "stops at a control plane that comes back on the old version, says where each stands, and resumes there",
    async () => {
      const c = await start({ controlPlanes: 3 });
      c.sim.node("cp-2").faults.keepsOldVersion = true;
      await expect(c.upgrade()).rejects.toThrow(
        /cp-2 .* came back on Talos[^]*Done: cp-1\. Failed: cp-2\. Untouched: cp-3\./,
      );
      expect(c.journal.forNode("cp-3").changes()).toEqual([]);
      c.sim.node("cp-2").faults = {};
      await c.upgrade();
      expect(c.journal.nodes("upgrade")).toEqual(["cp-1", "cp-2", "cp-2", "cp-3"]);
    },
  );

  itOnce("does not pass over an upgraded node that failed its gate", async () => {
    const c = await start({ workers: 2 });
    c.sim.hooks.on(
      { node: "w-1", method: ["Upgrade", "LifecycleUpgrade"] },
      ({ node }) => (node.faults.notReady = true),
    );
    for (let run = 0; run < 2; run++)
      await expect(c.upgrade({ timeouts: { health: 4000 } })).rejects.toThrow(/Failed: w-1\. Untouched: w-2/);
    expect(c.journal.nodes("upgrade")).toEqual(["cp-1", "w-1"]);
  });

  it("installs nothing on a node whose drain fails, and finishes it when run again", async () => {
    const c = await start({ workers: 1 });
    c.sim.node("cp-1").faults.drain = "error";
    await expect(c.upgrade({ timeouts: { drain: 1 } })).rejects.toThrow(
      /drain failed[^]*Failed: cp-1\. Untouched: w-1/,
    );
    expect(c.sim.node("cp-1").pendingImage).toBeUndefined();
    c.sim.node("cp-1").faults = {};
    await c.upgrade();
    expect([c.journal.nodes("upgrade"), c.journal.nodes("uncordon")]).toEqual([
      ["cp-1", "w-1"],
      ["cp-1", "w-1"],
    ]);
  });

  it("does not wait for a reboot that a lost call never started", async () => {
    const c = await start({});
    c.sim.hooks.fail({ method: ["Upgrade", "LifecycleUpgrade"] }, "link down", "UNAVAILABLE");
    await expect(c.upgrade({ timeouts: { node: 8000, upgrade: 600_000 } })).rejects.toThrow(
      /did not reboot[^]*link down/,
    );
  });

  itOnce("goes once over each node for a new schematic, or a new version of the operator's own image", async () => {
    const factory = await start({});
    for (let run = 0; run < 2; run++) await factory.upgrade({ talosVersion: from, image: factoryImage("b", from) });
    expect([factory.journal.count("upgrade"), factory.sim.node("cp-1").schematic]).toEqual([1, "b".repeat(64)]);
    const own = await start({}, `registry.example/installer:${from}`);
    for (let run = 0; run < 2; run++) await own.upgrade({ image: `registry.example/installer:${to}` });
    expect(own.journal.count("upgrade")).toBe(1);
  });

  it("does not drop extensions that came with a disk image and were never declared", async () => {
    const plain = (version) => `factory.example/metal-installer/${sha256("customization: {}\n")}:${version}`;
    const c = await start({}, plain(from));
    c.sim.node("cp-1").image = factoryImage("b", from);
    await expect(c.upgrade({ image: plain(to) })).rejects.toThrow(/never declared[^]*changed no node/);
  });

  it("changes no node when one is down, ahead of the target, or too far behind", async () => {
    const c = await start({ workers: 1 });
    await expect(c.upgrade({ talosVersion: from.replace(/2$/, "1") })).rejects.toThrow(
      /is a downgrade[^]*changed no node/,
    );
    await expect(c.upgrade({ kubernetesVersion: "v1.35.0" })).rejects.toThrow(/skips 1\.34/);
    c.sim.node("w-1").powerOff();
    await expect(c.upgrade({ timeouts: { node: 1 } })).rejects.toThrow(/w-1 .* to answer/);
    expect(c.journal.changes()).toEqual([]);
  });

  itOnce("deletes the Node of a dead, departing worker before Kubernetes moves, and of no living one", async () => {
    const c = await start({ workers: 2 });
    const declared = (name) => ({ name, hostname: name, address: c.sim.node(name).address });
    const remaining = [declared("cp-1")];
    const departing = ["w-1", "w-2"].map((name) => ({ client: c.client(name), record: declared(name), remaining }));
    c.sim.node("w-2").powerOff();
    await c.sim.kubernetes.settle();
    const same = { talosVersion: from, image: factoryImage("a", from), timeouts: { node: 20_000 } };
    await c.upgrade({ ...same, without: "w-2", departing, kubernetesVersion: "v1.34.1" });
    expect([c.journal.changes()[0], c.journal.nodes("node-deleted")]).toEqual(["node-deleted w-2", ["w-2"]]);
    expect(c.sim.node("w-1").config.image("kubelet")).toMatch(/:v1.34.1$/);
  });

  it("does not boot a node into a staged config that it cannot boot with", async () => {
    const c = await start({});
    const ephemeral = { provider: "luks2", keys: [{ slot: 0, nodeID: {} }] };
    await c
      .client("cp-1")
      .apply(await c.patched("cp-1", { machine: { systemDiskEncryption: { ephemeral } } }), "staged");
    await expect(c.upgrade()).rejects.toThrow(/encryption of EPHEMERAL on[^]*changed no node/);
    expect(c.journal.changes()).toEqual(["apply cp-1"]);
  });

  it("keeps the data of a single Talos 1.7 node", async () => {
    const c = await start({}, factoryImage("a", "v1.7.6"), "v1.7.6");
    let request;
    c.sim.hooks.on({ method: "Upgrade" }, (call) => (request = call.request));
    await c.upgrade({ talosVersion: "v1.8.4", image: factoryImage("a", "v1.8.4") });
    expect([request.preserve, c.sim.node("cp-1").version]).toEqual([true, "v1.8.4"]);
  });
});
