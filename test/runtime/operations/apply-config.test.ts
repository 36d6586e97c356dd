import { expect, it } from "vitest";
import { sendFirstConfig } from "../../../src/runtime/operations/first-config";
import { verifyNode } from "../../../src/runtime/operations/health";
import { reachNode, waitForApi } from "../../../src/runtime/operations/reach";
import { newSecrets, renderConfig } from "../../simulator";
import { filesBelow, findLeaks, secretsIn } from "../../support";
import { describeEachTalosctl } from "../../toolchain";
import { sendConfig } from "../changes";
import { runningCluster } from "./running-cluster";

const SYSCTL = { machine: { sysctls: { "vm.swappiness": "1" } } };
const NEEDS_REBOOT = { machine: { env: { GREETING: "hello-there" } } };

describeEachTalosctl("a later config", (talosctl, itOnce) => {
  const start = (options = {}) => runningCluster({ talosVersion: talosctl.version, ...options }, { talosctl });
  const change = async (c, name, patch, onReboot = "reboot" as const, cluster = c.cluster()) => {
    const journal = c.journal.fromNow();
    const { staged } = await sendConfig(cluster, c.client(name), c.patched(name, patch), { onReboot });
    return staged ? "staged" : journal.count("reboot") ? "rebooted" : journal.count("apply") ? "applied" : "unchanged";
  };

  it("is sent once, and drains and reboots only when its paths need it", async () => {
    const c = await start({ workers: 1 });
    expect([await change(c, "w-1", SYSCTL), await change(c, "w-1", SYSCTL)]).toEqual(["applied", "unchanged"]);
    expect(c.journal.changes()).toEqual(["apply w-1"]);
    expect(await change(c, "w-1", NEEDS_REBOOT)).toBe("rebooted");
    expect(c.journal.changes().slice(1)).toEqual([
      "cordon w-1",
      "evict w-1",
      "apply w-1",
      "reboot w-1",
      "uncordon w-1",
    ]);
    expect(c.sim.node("w-1").config.machine.env).toEqual(NEEDS_REBOOT.machine.env);
  });

  it("is refused or staged as the policy says, and a reverted one does not come back at the next boot", async () => {
    const c = await start();
    await expect(change(c, "cp-1", NEEDS_REBOOT, "refuse")).rejects.toThrow(/needs a reboot for machine.env.GREETING/);
    expect(c.journal.changes()).toEqual([]);
    expect(await change(c, "cp-1", NEEDS_REBOOT, "stage")).toBe("staged");
    const node = c.sim.node("cp-1");
    expect([node.config.machine.env, node.persistentConfig.machine.env]).toEqual([undefined, NEEDS_REBOOT.machine.env]);
    await sendConfig(c.cluster(), c.client("cp-1"), c.configs["cp-1"], { onReboot: "refuse" });
    expect(node.persistentConfig.machine.env).toBeUndefined();
    expect(c.journal.count("down")).toBe(0);
  });

  itOnce("reboots a single node, but one of two only at the operator's word", async () => {
    const single = await start();
    await change(single, "cp-1", NEEDS_REBOOT);
    expect(single.journal.changes()).toEqual(["apply cp-1", "reboot cp-1"]);
    const two = await start({ controlPlanes: 2 });
    await expect(change(two, "cp-1", NEEDS_REBOOT)).rejects.toThrow(/would lose its quorum.*allowQuorumLoss/);
    expect(two.journal.changes()).toEqual([]);
    expect(await change(two, "cp-1", NEEDS_REBOOT, "reboot", two.cluster({}, { allowQuorumLoss: true }))).toBe(
      "rebooted",
    );
  });

  it("leaves a control plane up while another member is down", async () => {
    const c = await start({ controlPlanes: 3 });
    c.sim.node("cp-3").powerOff();
    await expect(change(c, "cp-1", NEEDS_REBOOT, "reboot", c.cluster({ health: 1 }))).rejects.toThrow(
      /member cp-3 is not healthy/,
    );
    expect(c.journal.changes()).toEqual([]);
  });

  itOnce("stops at a blocked drain, finishes when run again, and keeps the operator's own cordon", async () => {
    const c = await start({ workers: 2 });
    c.sim.node("w-1").faults.drain = "blocked";
    await expect(change(c, "w-1", NEEDS_REBOOT, "reboot", c.cluster({ drain: 1 }))).rejects.toThrow(
      /app-w-1 cannot be evicted[^]*not taken down/,
    );
    expect(c.journal.changes()).toEqual(["cordon w-1"]);
    c.sim.node("w-1").faults = {};
    await c.sim.kubernetesRequest("PATCH", "/api/v1/nodes/w-2", { spec: { unschedulable: true } });
    await change(c, "w-1", NEEDS_REBOOT);
    await change(c, "w-2", NEEDS_REBOOT);
    expect([c.journal.nodes("reboot"), c.journal.nodes("uncordon")]).toEqual([["w-1", "w-2"], ["w-1"]]);
  });

  itOnce("never moves Kubernetes, changes a role or changes a CA", async () => {
    const c = await start({ workers: 1 });
    const cp = c.sim.node("cp-1");
    const attempt = async (config, name = "cp-1") =>
      sendConfig(c.cluster(), c.client(name), await config, { onReboot: "reboot" });
    for (const kubernetesVersion of ["1.34.2", "1.35.0"]) {
      await expect(attempt(renderConfig(cp, { talosctl, kubernetesVersion }))).rejects.toThrow(
        /never changes the Kubernetes version/,
      );
    }
    await expect(attempt(c.configs["cp-1"], "w-1")).rejects.toThrow(/cannot become a controlplane/);
    await expect(attempt(renderConfig(cp, { talosctl, secrets: await newSecrets() }))).rejects.toThrow(
      /another Talos CA.*secrets import/,
    );
    expect(c.journal.changes()).toEqual([]);
  });

  it("shows no part of a key when the node answers with a diff", async () => {
    const c = await start();
    c.sim.node("cp-1").faults.leakyApply = true;
    const error = await change(c, "cp-1", SYSCTL).catch((caught) => caught);
    expect(error.message).toMatch(/cp-1 .* refused its config/);
    expect(
      findLeaks(secretsIn(c.secrets), {
        error: error.message,
        printed: c.printed.join("\n"),
        ...filesBelow(c.directory),
      }),
    ).toEqual([]);
  });

  it("is followed by a wait for the node's own API server, though the endpoint answers", async () => {
    const c = await start();
    const gate = verifyNode.bind(null, c.cluster({ health: 1 }), c.client("cp-1"), "controlplane");
    await gate();
    // The node is at a version of the config that its pod never shows.
    c.sim.hooks.on({ method: "ResourceList" }, ({ node }) => node.revisions["kube-apiserver"]++);
    await expect(gate()).rejects.toThrow(/kube-apiserver has not started with the current config/);
  });

  itOnce("counts a healthy member that the stack does not know", async () => {
    const c = await start({ controlPlanes: 3 });
    const cluster = c.cluster({}, { controlPlanes: [c.client("cp-1"), c.client("cp-2")] });
    expect(await change(c, "cp-1", NEEDS_REBOOT, "reboot", cluster)).toBe("rebooted");
  });

  itOnce("is followed by the spec's probes", async () => {
    const c = await start();
    const gate = (probe, timeouts = {}) =>
      sendConfig(c.cluster(timeouts, { probes: [probe] }), c.client("cp-1"), c.configs["cp-1"]);
    await c.sim.setWorkload({ kind: "Deployment", namespace: "shop", name: "web", replicas: 3, ready: 2 });
    await expect(gate({ deployment: "shop/web" }, { health: 1 })).rejects.toThrow(
      /Deployment shop\/web: of 3 pods.* 2 available/,
    );
    await expect(gate({ daemonSet: "shop/none" }, { health: 1 })).rejects.toThrow(/does not exist/);
    await gate({ daemonSet: "kube-system/agent" });
  });
});

describeEachTalosctl("a first config", (talosctl) => {
  async function start() {
    const c = await runningCluster({ talosVersion: talosctl.version }, { talosctl });
    const machine = await c.sim.addNode("w-1");
    const first = { config: await renderConfig(machine, { talosctl }), fingerprint: machine.fingerprint };
    return { ...c, machine, first };
  }

  it("goes only to the machine with the fingerprint, which is then reached through a control plane", async () => {
    const c = await start();
    const node = c.client("w-1", { endpoint: c.sim.node("cp-1").address, proxied: true });
    expect(await reachNode(c.cluster(), node)).toEqual({ state: "maintenance", fingerprint: c.machine.fingerprint });
    const wrong = { ...c.first, expectedFingerprint: `${"A".repeat(43)}=` };
    await expect(sendFirstConfig(c.cluster(), node, wrong)).rejects.toThrow(
      /presents the fingerprint.*nothing was sent/,
    );
    expect(c.journal.changes()).toEqual([]);
    await sendFirstConfig(c.cluster(), node, { ...c.first, expectedFingerprint: c.machine.fingerprint });
    expect(await waitForApi(c.cluster(), node)).toBe(talosctl.version);
    expect(c.journal.changes()).toEqual(["apply w-1"]);
  });

  it("is sent once to a node that stays in maintenance mode, and the timeout names node and stage", async () => {
    const c = await start();
    c.machine.faults.staysInMaintenance = true;
    await expect(sendFirstConfig(c.cluster({ node: 500 }), c.client("w-1"), c.first)).rejects.toThrow(
      /w-1 .* to leave maintenance mode/,
    );
    expect(c.journal.count("apply")).toBe(1);
  });

  it("waits through failing handshakes, and says why at the first", async () => {
    const c = await start();
    c.machine.faults.tlsFails = true;
    const reached = reachNode(c.cluster(), c.client("w-1"));
    await expect.poll(() => c.journal.forNode("w-1").count("contact"), { timeout: 60_000 }).toBeGreaterThan(3);
    expect(c.printed).toEqual([expect.stringMatching(/w-1 .* the TLS handshake failed/)]);
    c.machine.faults = {};
    expect((await reached).state).toBe("maintenance");
  });
});
