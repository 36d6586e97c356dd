import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { refuseRollback } from "../../../src/runtime/features/rollback-guard";
import { upgradeCluster } from "../../../src/runtime/operations/upgrade-cluster";
import { etcdWayBack } from "../../../src/runtime/operations/upgrade-talos";
import { DAY_MS } from "../../../src/runtime/talos/pki/certificate";
import { issueTalosAdmin } from "../../../src/runtime/talos/pki/credentials";
import { useTalosctl } from "../../toolchain";
import { policyOf, targetOf } from "../changes";
import { runningCluster } from "./running-cluster";

useTalosctl();

const KUBERNETES = "v1.33.3";
const imageOf = (version: string) => `factory.example/metal-installer/${"a".repeat(64)}:${version}`;
const BOGUS = { machine: { kubelet: { extraArgs: { bogus: "true" } } } };

async function start(talosVersion: string, options = {}) {
  const provisioning = {
    contract: "v1.12",
    installImage: imageOf(talosVersion),
    kubernetesVersion: KUBERNETES.slice(1),
  };
  const c = await runningCluster({ talosVersion, workers: 1, ...options }, provisioning);
  /** Gives the message with which it has failed. */
  const upgrade = (
    to: string,
    { confirm = [], config = undefined, only = /./, skipped = "", image = imageOf(to), ...target } = {},
  ) => {
    const clientOf = (name: string) => c.client(name, { skipped: name === skipped });
    const nodes = c.sim.nodes
      .filter(({ name }) => only.test(name) && name !== skipped)
      .map(({ name }) => ({
        ...targetOf(clientOf(name)),
        ...{ image, policy: policyOf({ confirm }), config: config && (() => config(name)) },
      }));
    const versions = { talosVersion: to, kubernetesVersion: KUBERNETES, lastKubernetesVersion: KUBERNETES };
    const cluster = c.cluster(
      { health: 15_000, drain: 3000 },
      { controlPlanes: c.sim.controlPlanes.map(({ name }) => clientOf(name)) },
    );
    return upgradeCluster(cluster, nodes, { ...versions, workerBatchSize: 1, ...target }).then(
      () => undefined,
      (error) => error.message,
    );
  };
  return { ...c, upgrade, versions: () => c.sim.nodes.map(({ version }) => version) };
}

describe("the config around an upgrade", () => {
  it("drains no node while one cannot pull, and sends the login and an extension's document first", async () => {
    const c = await start("v1.12.2");
    c.sim.node("w-1").faults.pullFails = (config) => !config.machine.registries?.config;
    expect(await c.upgrade("v1.12.6")).toMatch(/w-1 .* cannot pull .*not found[^]*this run changed no node/);
    expect(c.journal.changes()).toEqual([]);

    const registries = { config: { "factory.example": { tls: { insecureSkipVerify: true } } } };
    const service = "\n---\n{apiVersion: v1alpha1, kind: ExtensionServiceConfig, name: ups, environment: [A=b]}";
    const edit = { machine: { registries, sysctls: { "vm.swappiness": "1" } } };
    expect(
      await c.upgrade("v1.12.6", { config: async (name) => (await c.patched(name, edit)) + service }),
    ).toBeUndefined();
    const order = c.journal.of("apply", "pull", "cordon").map(({ kind }) => kind);
    expect(order.slice(1, 6)).toEqual(["apply", "apply", "pull", "pull", "cordon"]);
    const { config } = c.sim.node("w-1");
    expect([config.machine.sysctls, config.document("ExtensionServiceConfig").name]).toEqual([undefined, "ups"]);
  });

  it("takes a feature gate out before Kubernetes moves", async () => {
    const gate = { machine: { kubelet: { extraArgs: { "feature-gates": "DevicePluginCDIDevices=true" } } } };
    const c = await start("v1.12.6", { workers: 0 });
    await c.client("cp-1").apply(await c.patched("cp-1", gate), "no-reboot");
    await c.sim.settled();
    const journal = c.sim.journal.fromNow();
    expect(await c.upgrade("v1.12.9", { kubernetesVersion: "v1.34.1" })).toMatch(
      /config of cp-1 .* removed the feature gate DevicePluginCDIDevices[^]*this run changed no node/,
    );
    expect(journal.changes()).toEqual([]);
    const config = async (name) => c.configs[name].replaceAll(KUBERNETES, "v1.34.1");
    expect(await c.upgrade("v1.12.6", { config, kubernetesVersion: "v1.34.1" })).toBeUndefined();
    const [first] = journal.of("apply", "kubernetes-version");
    expect([/feature-gates|v1\.34\.1/.test(first.config), first.config.includes(KUBERNETES)]).toEqual([false, true]);
    expect(journal.count("kubernetes-version")).toBeGreaterThan(0);
  });

  it("brings an edit to the node that failed, and to each later one that fails in the same way", async () => {
    const c = await start("v1.12.2", { workers: 2 });
    // The new Talos needs a sysctl.
    const sicken = ({ node }) => {
      const isIll = node.version === "v1.12.6" && !node.config.machine.sysctls;
      node.faults.failingServices = isIll ? { kubelet: "needs the sysctl" } : undefined;
    };
    c.sim.hooks.on({}, sicken);
    c.sim.hooks.on({ when: "after" }, sicken);
    expect(await c.upgrade("v1.12.6", { only: /w-/ })).toMatch(/needs the sysctl[^]*Failed: w-1\. Untouched: w-2/);
    const config = (name) => c.patched(name, { machine: { sysctls: { "vm.swappiness": "1" } } });
    expect(await c.upgrade("v1.12.6", { only: /w-/, config })).toBeUndefined();
    const turn = (name) => [`cordon ${name}`, `evict ${name}`, `upgrade ${name}`, `apply ${name}`, `uncordon ${name}`];
    expect(c.journal.changes()).toEqual([...turn("w-1"), ...turn("w-2")]);
  });

  it("does not take an edit for the cure of an image that the node never got", async () => {
    const c = await start("v1.12.2");
    c.sim.node("w-1").faults.drain = "error";
    const config = (name) => c.patched(name, { machine: { sysctls: { "vm.swappiness": "1" } } });
    const image = imageOf("v1.12.2").replace("a".repeat(64), "b".repeat(64));
    expect(await c.upgrade("v1.12.2", { only: /w-1/, config, image })).toMatch(/drain failed[^]*Failed: w-1/);
    expect(c.journal.count("apply")).toBe(0);
  });

  it("upgrades a control plane beside a skipped one, although Talos 1.12 would refuse that after the drain", async () => {
    const c = await start("v1.12.2", { controlPlanes: 5, workers: 0 });
    c.sim.node("cp-5").powerOff();
    expect(await c.upgrade("v1.12.6", { only: /cp-1/, skipped: "cp-5" })).toBeUndefined();
    expect(c.journal.nodes("upgrade")).toEqual(["cp-1"]);
  });
});

describe("a downgrade", () => {
  it("needs its phrase, gets the whole config first, and passes over a node that is back", async () => {
    const c = await start("v1.12.6", {
      workers: 2,
      nodes: { "w-2": { talosVersion: "v1.12.2", installed: true, schematic: "a".repeat(64) } },
    });
    expect(await c.upgrade("v1.12.2")).toMatch(/is a downgrade.*"downgrade to v1.12.2"[^]*changed no node/);
    const confirm = ["downgrade to v1.12.2"];
    const broken = await c.upgrade("v1.12.2", { confirm, only: /w-1/, config: (name) => c.patched(name, BOGUS) });
    expect([broken, c.journal.count("upgrade")]).toEqual([expect.stringContaining("has its former one back"), 0]);
    expect(await c.upgrade("v1.12.2", { confirm })).toBeUndefined();
    expect(c.printed).toContain("Node 2 of 2: w-1 downgrades to Talos v1.12.2");
    expect([c.journal.nodes("upgrade"), c.journal.count("snapshot")]).toEqual([["cp-1", "w-1"], 1]);
    expect(c.versions()).toEqual(["v1.12.2", "v1.12.2", "v1.12.2"]);
  });

  it("takes a control plane back until every member has the new etcd, and from then on only workers", async () => {
    const c = await start("v1.13.9", { controlPlanes: 3 });
    const confirm = ["downgrade to v1.13.9", "downgrade to v1.12.6"];
    const nodes = c.sim.controlPlanes.map(({ name }) => ({ role: "controlplane", route: c.client(name).route }));
    const cluster = { nodes, credentials: issueTalosAdmin(parse(c.secrets).certs.os, DAY_MS) } as never;
    const rollback = () =>
      refuseRollback(c.client("cp-1").talosctl, cluster, ["rollback", `--nodes=${nodes[0].route.address}`]);
    await c.upgrade("v1.14.1", { only: /cp-1/ });
    await rollback();
    const mend = c.sim.hooks.fail({ node: "cp-1", method: "EtcdStatus" });
    await expect(etcdWayBack(c.client("cp-1"), "v1.14.1", "v1.13.9")).rejects.toThrow();
    expect(await etcdWayBack(c.client("cp-1"), "v1.14.1", "v1.13.9", [c.client("cp-2")])).toBeUndefined();
    mend();
    expect(await c.upgrade("v1.13.9", { confirm, only: /cp-1/ })).toBeUndefined();

    expect(await c.upgrade("v1.14.1")).toBeUndefined();
    const journal = c.sim.journal.fromNow();
    expect(await c.upgrade("v1.13.9", { confirm })).toMatch(
      /data of version 3\.7[^]*Workers can go back[^]*changed no node/,
    );
    expect(await c.upgrade("v1.12.6", { confirm, only: /w-1/ })).toMatch(/one minor version at most/);
    await expect(rollback()).rejects.toThrow(/cp-1 .* was not rolled back[^]*Lower talosVersion/);
    expect(journal.changes()).toEqual([]);
    expect(await c.upgrade("v1.13.9", { confirm, only: /w-1/ })).toBeUndefined();
    expect(c.versions()).toEqual(["v1.14.1", "v1.14.1", "v1.14.1", "v1.13.9"]);
  });
});
