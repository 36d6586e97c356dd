import { describe, expect, it } from "vitest";
import { settleFoundedCluster } from "../../../src/runtime/operations/follow-up";
import { settleManifests } from "../../../src/runtime/operations/manifests";
import { describeLabelEdits, settleLabels } from "../../../src/runtime/operations/node-labels";
import { MachineConfig } from "../../../src/runtime/talos/machine-config";
import { readManifestNote } from "../../../src/runtime/tools/kubernetes/manifest-note";
import { labelEdits } from "../../../src/runtime/tools/kubernetes/node-labels";
import { getNode } from "../../../src/runtime/tools/kubernetes/nodes";
import { describeEachTalosctl, useTalosctl } from "../../toolchain/each-talosctl";
import { sendConfig } from "../changes";
import { runningCluster } from "./running-cluster";

useTalosctl();

const owedManifests = async (cluster) => (await readManifestNote(await cluster.kubernetes()))?.paths;

async function owedLabels(cluster, client) {
  const [node, { running }] = await Promise.all([
    getNode(await cluster.kubernetes(), client.route.name),
    client.configs(),
  ]);
  return describeLabelEdits(labelEdits(node as never, new MachineConfig(running)));
}

const ROLE = "node-role.kubernetes.io/worker";
/** The layout whose patches these tests write. */
const contract = "v1.12";

async function start(options = {}, provisioning = {}) {
  const c = await runningCluster(options, { contract, ...provisioning });
  const configOf = async (name, patch) => (patch ? c.patched(name, patch) : c.configs[name]);
  const up = async (name, patch, { later = [], reboot = "reboot", confirm = [], ...wanted } = {}) => {
    const policy = { onReboot: reboot, confirm, comesLater: ({ route }) => later.includes(route.name) };
    const talosVersion = c.sim.node(name).version;
    return (await sendConfig(c.cluster(), c.client(name), configOf(name, patch), policy, { talosVersion, ...wanted }))
      .staged;
  };
  /** An up that ends as soon as the node has its config. */
  const killedUp = async (name, patch) => {
    const mend = c.sim.hooks.fail({ method: "ApplyConfiguration", when: "after" });
    await expect(up(name, patch)).rejects.toThrow("injected fault");
    mend();
  };
  const warnings = () => c.printed.filter((line) => line.startsWith("warning: ")).join("\n");
  return { ...c, up, killedUp, warnings };
}

describe("a worker's labels and taints", () => {
  const nodeOf = (c) => c.sim.kubernetesRequest("GET", "/api/v1/nodes/w-1");
  const taintsOf = async (c) => (await nodeOf(c)).spec.taints.map(({ key, effect }) => `${key}:${effect}`).sort();

  it("are set, changed and removed, also after a kill, and nobody else's are touched", async () => {
    const c = await start({ workers: 1 });
    await c.sim.kubernetesRequest("PATCH", "/api/v1/nodes/w-1", {
      metadata: { labels: { "node-role.kubernetes.io/theirs": "" } },
      spec: { taints: [{ key: "theirs", effect: "NoSchedule" }] },
    });
    const nodeLabels = { [ROLE]: "", rack: "a" };
    await c.up("w-1", { machine: { nodeLabels, nodeTaints: { gpu: "yes:NoSchedule" } } });
    expect((await nodeOf(c)).metadata.labels).toMatchObject(nodeLabels);
    expect(await taintsOf(c)).toEqual(["gpu:NoSchedule", "theirs:NoSchedule"]);

    const stricter = { machine: { nodeLabels, nodeTaints: { gpu: "NoExecute" } } };
    await c.killedUp("w-1", stricter);
    expect(await owedLabels(c.cluster(), c.client("w-1"))).toEqual(["taint gpu"]);
    await c.up("w-1", stricter);
    expect(await taintsOf(c)).toEqual(["gpu:NoExecute", "theirs:NoSchedule"]);

    await c.killedUp("w-1");
    await c.up("w-1");
    expect(await taintsOf(c)).toEqual(["theirs:NoSchedule"]);
    expect(Object.keys((await nodeOf(c)).metadata.labels).sort()).toEqual([
      "kubernetes.io/hostname",
      "node-role.kubernetes.io/theirs",
    ]);
    expect([await owedLabels(c.cluster(), c.client("w-1")), c.journal.count("down"), c.warnings()]).toEqual([
      [],
      0,
      "",
    ]);
  });

  it("appear in a first up, and a taint that the Node registered with can be removed", async () => {
    const taint = { key: "gpu", effect: "NoSchedule" };
    const machine = {
      nodeLabels: { [ROLE]: "", rack: "a" },
      nodeTaints: { gpu: "NoSchedule" },
      kubelet: { extraConfig: { registerWithTaints: [taint] } },
    };
    const c = await start({ workers: 1 }, { patches: ({ name }) => (name === "w-1" ? [{ machine }] : []) });
    expect(await owedLabels(c.cluster(), c.client("w-1"))).toEqual([`label ${ROLE}`, "label rack"]);
    await settleFoundedCluster(c.cluster(), [c.client("w-1")]);
    expect((await nodeOf(c)).metadata.labels).toMatchObject(machine.nodeLabels);
    await c.up("w-1", {
      machine: { nodeTaints: { $patch: "delete" }, kubelet: { extraConfig: { $patch: "delete" } } },
    });
    expect([await taintsOf(c), c.warnings()]).toEqual([[], ""]);
  });

  it("evict no pods in an up that is about something else", async () => {
    const c = await start({ workers: 1 });
    const machine = { nodeTaints: { old: "NoExecute" } };
    await c.client("w-1").apply(await c.patched("w-1", { machine }), "no-reboot");
    await c.up("w-1", { machine: { ...machine, sysctls: { "vm.swappiness": "1" } } });
    expect([await taintsOf(c), c.warnings()]).toEqual([
      [],
      expect.stringMatching(/lacks the taint old.*repair --stack dev w-1/),
    ]);
    expect(await settleLabels(c.cluster(), c.client("w-1"))).toEqual(["taint old"]);
    expect(await taintsOf(c)).toEqual(["old:NoExecute"]);
  });
});

describeEachTalosctl("bootstrap manifests", (talosctl) => {
  const configMap = (name, colour) =>
    JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name, namespace: "default" }, data: { colour } });
  const inline = (colour, names = ["paint"]) => ({
    cluster: { inlineManifests: names.map((name) => ({ name, contents: configMap(name, colour) })) },
  });
  const colourOf = async (c, name = "paint") =>
    (await c.sim.kubernetesRequest("GET", `/api/v1/namespaces/default/configmaps/${name}`)).data?.colour;
  const syncs = (c) => c.printed.filter((line) => line.startsWith("The manifests are synced through")).length;
  const begin = (options) => start({ talosVersion: talosctl.version, ...options }, { talosctl });

  it("are synced once, after the last control plane, also after a kill, and nothing is deleted", async () => {
    const c = await begin({ controlPlanes: 2, workers: 1 });
    const both = inline("red", ["paint", "brush"]);
    await c.up("cp-1", both, { later: ["cp-2"] });
    expect([syncs(c), await owedManifests(c.cluster())]).toEqual([0, ["cluster.inlineManifests"]]);
    await c.up("cp-2", both);
    expect([syncs(c), await colourOf(c), await owedManifests(c.cluster()), c.warnings()]).toEqual([
      1,
      "red",
      undefined,
      "",
    ]);

    await c.killedUp("cp-1", inline("blue"));
    await expect(settleManifests(c.cluster())).rejects.toThrow(/cp-2 differs from cp-1 in cluster.inlineManifests/);
    await c.killedUp("cp-2", inline("blue"));
    await c.up("cp-2", inline("blue"));
    expect([syncs(c), await colourOf(c), await colourOf(c, "brush")]).toEqual([2, "blue", "red"]);
    expect(c.warnings()).toMatch(/still in Kubernetes: ConfigMap default\/brush\./);
    expect([await settleManifests(c.cluster()), c.journal.count("down")]).toEqual([false, 0]);
    expect(c.journal.contacted()).toEqual(["cp-1", "cp-2"]);
  });

  it("stay owed where a sync would discard a staged config or unpin an image", async () => {
    const c = await begin({});
    await c.killedUp("cp-1", inline("red"));
    await c.up("cp-1", { ...inline("red"), machine: { env: { A: "b" } } }, { reboot: "stage" });
    await expect(settleManifests(c.cluster())).rejects.toThrow(/cp-1 has a staged config/);
    expect(c.sim.node("cp-1").persistentConfig.machine.env).toEqual({ A: "b" });

    const image = `${c.sim.node("cp-1").config.cluster.proxy.image}@sha256:${"a".repeat(64)}`;
    await c.up("cp-1", { cluster: { proxy: { image } } });
    expect(c.warnings()).toMatch(/not synced yet: upgrade-k8s would rewrite the proxy image/);
    expect([syncs(c), await owedManifests(c.cluster())]).toEqual([
      0,
      ["cluster.inlineManifests", "cluster.proxy.image"],
    ]);
  });
});

describe("a change that Talos only stores", () => {
  it("reboots for etcd's arguments, and for registry credentials before 1.14", async () => {
    const c = await start({ talosVersion: "v1.12.6", workers: 1 });
    const machine = { registries: { config: { "r.example": { auth: { username: "u", password: "long-password" } } } } };
    await c.up("cp-1", { cluster: { etcd: { extraArgs: { "election-timeout": "5000" } } } });
    await c.up("w-1", { machine });
    expect(c.journal.nodes("reboot")).toEqual(["cp-1", "w-1"]);
  });

  it("says what waits for an install or an upgrade", async () => {
    const c = await start({ talosVersion: "v1.12.6" });
    const install = { disk: "/dev/sdb", image: "ghcr.io/siderolabs/installer:v1.12.7" };
    await c.up("cp-1", { machine: { install } }, { talosVersion: "v1.12.7" });
    expect(c.warnings().split("\n")).toEqual([
      expect.stringMatching(/: machine.install.disk takes effect only at an install\.$/),
      expect.stringMatching(/runs Talos v1.12.6, not v1.12.7, so its upgrade is still owed.*without --target/),
    ]);
    expect(c.journal.changes()).toEqual(["apply cp-1"]);
  });

  it("is refused if it breaks the node, and with its phrase is staged and not booted", async () => {
    const c = await start({ workers: 1 });
    const encryption = { provider: "luks2", keys: [{ slot: 0, nodeID: {} }] };
    const section = { machine: { systemDiskEncryption: { state: encryption } } };
    const document = { apiVersion: "v1alpha1", kind: "VolumeConfig", name: "EPHEMERAL", encryption };
    await expect(c.up("w-1", section)).rejects.toThrow(/encryption of STATE on.*"encryption w-1"/);
    await expect(c.up("w-1", document, { confirm: ["encryption w-2"] })).rejects.toThrow(/of EPHEMERAL on/);
    expect(c.journal.changes()).toEqual([]);
    expect(await c.up("w-1", document, { confirm: ["encryption w-1"] })).toBe(true);
    expect([c.journal.changes(), c.journal.of("apply")[0].mode]).toEqual([["apply w-1"], "staged"]);

    // Before the wipe, the phrase can be taken back, and so can the patch.
    expect(await c.up("w-1", document)).toBe(true);
    expect(await c.up("w-1")).toBe(false);
    expect([c.journal.count("down"), c.sim.node("w-1").persistentConfig.document("VolumeConfig")]).toEqual([
      0,
      undefined,
    ]);
  });
});
