import { describe, expect, it } from "vitest";
import { stagedAmong } from "../../../src/runtime/features/inspect/staged";
import { waitingImageIn } from "../../../src/runtime/features/inspect/waiting-os";
import { planRepair, repairsOf } from "../../../src/runtime/features/repair/plan";
import { machineRecord } from "../../../src/runtime/formats/compat/records";
import { drainNode } from "../../../src/runtime/operations/drain";
import { chooseCluster } from "../../../src/runtime/stack/stack-cluster";
import { addToManifestNote } from "../../../src/runtime/tools/kubernetes/manifest-note";
import { editConfig, MachineConfig, talosctlOn } from "../../simulator";
import { MachineConfig as NodeConfig } from "../../simulator/machine-config";
import { useTalosctl } from "../../toolchain";
import { repairableCluster } from "./stack";

const owedIn = ({ owed }) => owed.map(({ kind, subject }) => `${kind} ${subject}`);
const drained = (name: string, ...acts: string[]) =>
  ["cordon", "evict", ...acts, "uncordon"].map((act) => `${act} ${name}`);
const setEnv = ([main]) => (main.machine.env = { A: "b" });
const setSysctl = ([main]) => (main.machine.sysctls = { "vm.swappiness": "10" });

/** Leaves a node as `rollout.reboot: stage` does: it runs an older config than the one on its disk. */
function leaveStaged(node) {
  const wanted = node.config;
  editConfig(node, setEnv);
  node.persistentConfig = new MachineConfig(wanted.text);
}

describe("repair", () => {
  const talosctl = useTalosctl();
  const installImage = `registry.test/installer:${talosctl.version}`;
  const start = (size, more = {}) =>
    repairableCluster({ ...size, talosVersion: talosctl.version }, { talosctl, installImage }, more);

  it("finds what an interrupted removal and a staged config leave, and mends etcd before anything else goes down", async () => {
    const { sim, client, gates, status, plan, mend } = await start({ controlPlanes: 3, workers: 3 });
    await drainNode(gates(), client("cp-3"));
    sim.node("cp-3").etcd.leave();
    leaveStaged(sim.node("cp-1"));
    await drainNode(gates(), client("w-1"));
    await sim.kubernetesRequest("DELETE", "/api/v1/nodes/w-2");
    await sim.kubernetesRequest("PATCH", "/api/v1/nodes/w-3", { spec: { unschedulable: true } });
    const journal = sim.journal.fromNow();

    const before = await status();
    expect(owedIn(before)).toEqual([
      "staged cp-1",
      "cordon cp-3",
      "etcd-member cp-3",
      "cordon w-1",
      "kubernetes-node w-2",
    ]);
    expect(before.unknown).toEqual([]);
    const planned = await plan();
    expect(repairsOf(planned)).toEqual([
      { subject: "cp-3", actions: ["join etcd again", "lift the cordon"], reboots: true },
      { subject: "cp-1", actions: ["remove machine.env.A"], reboots: true },
      { subject: "w-1", actions: ["lift the cordon"], reboots: false },
      { subject: "w-2", actions: ["register its Node again"], reboots: true },
    ]);
    expect(journal.changes()).toEqual([]);

    await mend(planned);

    expect(journal.changes()).toEqual([
      "reboot cp-3",
      "uncordon cp-3",
      ...drained("cp-1", "reboot"),
      "uncordon w-1",
      "reboot w-2",
    ]);
    expect(journal.maxControlPlanesDown()).toBe(1);
    expect(await status()).toMatchObject({ healthy: true, owed: [], unknown: [] });
    expect((await sim.kubernetesRequest("GET", "/api/v1/nodes/w-3")).spec.unschedulable).toBe(true);
  });

  it.runIf(talosctl.minor >= 13)("never boots the Talos of an upgrade that was cut off and reverted", async () => {
    const { sim, configs, status, plan, mend } = await start({ workers: 1 });
    const node = sim.node("w-1");
    const newer = installImage.replace(/\d+$/, "99");
    const restore = sim.hooks.fail({ method: "Reboot" });
    await talosctlOn(node, ["upgrade", `--image=${newer}`, "--drain=false", "--wait=false"], { talosctl });
    restore();
    node.persistentConfig = new MachineConfig(configs["w-1"].replace("debug: false", "debug: true"));
    const journal = sim.journal.fromNow();

    expect((await status()).owed).toMatchObject([{ kind: "staged" }, { text: expect.stringContaining(newer) }]);
    await mend(await plan("w-1"));

    expect(journal.changes()).toEqual(["apply w-1", ...drained("w-1", "upgrade", "reboot")]);
    expect(journal.of("up").map(({ version }) => version)).toEqual([talosctl.version]);
    expect(node.config!.text).not.toContain("debug: true");
    expect((await status()).owed).toEqual([]);
  });

  it("leaves alone what it would have to install, wipe, downgrade or re-key, and a reboot that is refused", async () => {
    const { sim, plan, mend } = await start({ controlPlanes: 3, workers: 4 }, { refusesReboots: true });
    sim.etcd!.remove(sim.node("cp-3").etcd.member!);
    await sim.node("w-1").replaceMachine();
    sim.node("w-2").version = talosctl.version.replace(/\d+$/, "99");
    leaveStaged(sim.node("w-3"));
    sim.node("w-4").powerOff();
    editConfig(sim.node("cp-2"), ([main]) => (main.cluster.aescbcEncryptionSecret = btoa("k".repeat(32))));
    const journal = sim.journal.fromNow();

    const planned = await plan();
    await mend(planned);

    expect(Object.fromEntries(planned.left.map(({ subject, reason }) => [subject, reason]))).toEqual({
      "cp-2": expect.stringContaining("cluster.aescbcEncryptionSecret is not the stack's"),
      "cp-3": expect.stringContaining("talos-stack repair cp-3"),
      "w-1": expect.stringContaining("never installs"),
      "w-2": expect.stringContaining('--confirm "downgrade to'),
      "w-3": expect.stringContaining("talos-stack repair w-3"),
    });
    expect(planned.unknown).toMatchObject([{ subject: "w-4" }]);
    expect(journal.changes()).toEqual([]);
    expect(await plan("cp-3", "w-3")).toMatchObject({
      left: [{ subject: "cp-3", reason: expect.stringContaining("repair wipes nothing") }],
      nodes: [{ actions: ["remove machine.env.A"], reboots: true }],
    });
    await expect(plan("w-9")).rejects.toThrow("has no node w-9");
  });

  it("keeps to the quorum gate, and stops when an update comes in between", async () => {
    const { sim, plan, mend } = await start({ controlPlanes: 3 });
    leaveStaged(sim.node("cp-1"));
    const planned = await plan();
    const journal = sim.journal.fromNow();

    const requireNoUpdate = () => Promise.reject(new Error("an update runs"));
    await expect(mend(planned, { requireNoUpdate })).rejects.toThrow("an update runs");
    sim.node("cp-2").faults.etcdUnhealthy = true;
    await expect(mend(planned, { health: 500 })).rejects.toThrow(/cp-2 is not healthy/);
    editConfig(sim.node("cp-3"), setSysctl);
    await expect(mend(await plan("cp-3"), { health: 500 })).rejects.toThrow(/cp-2 is not healthy/);

    expect(journal.changes()).toEqual([]);
  });

  it.runIf(talosctl.minor >= 13)(
    "takes a failed read for unknown, and reboots no node that it cannot judge",
    async () => {
      const { sim, status, plan } = await start({ workers: 1 });
      leaveStaged(sim.node("w-1"));
      sim.hooks.fail({ method: "Logs", node: "w-1" });
      sim.hooks.fail({ method: ["Kubeconfig", "EtcdMemberList"] });

      expect((await status()).unknown.map(({ subject, what }) => `${subject}: ${what}`)).toEqual([
        "cluster: cordons, labels, manifests and releases",
        "cluster: etcd's members",
        "w-1: what its next boot starts",
      ]);
      expect(await plan()).toMatchObject({ nodes: [], left: [{ subject: "w-1" }] });
    },
  );

  it("moves Kubernetes forward with an upgrade, sets a worker's labels and syncs the manifests", async () => {
    const role = "node-role.kubernetes.io/worker";
    const patches = (node) => (node.name === "w-1" ? [{ machine: { nodeLabels: { [role]: "" } } }] : []);
    const { sim, gates, status, plan, mend } = await repairableCluster(
      { workers: 1, talosVersion: "v1.12.6" },
      { talosctl, patches, kubernetesVersion: "v1.34.3" },
    );
    editConfig(sim.node("w-1"), ([main]) => (main.machine.kubelet.image = "ghcr.io/siderolabs/kubelet:v1.34.1"));
    await addToManifestNote(await gates().kubernetes(), { paths: ["cluster.inlineManifests"], dropped: [] });
    await sim.settled();
    const journal = sim.journal.fromNow();

    expect(owedIn(await status())).toEqual(["manifests cluster", "labels w-1"]);
    expect((await plan("w-1")).left).toMatchObject([{ reason: expect.stringContaining("takes all nodes") }]);
    await mend(await plan());

    expect(journal.of("kubernetes-version")).toMatchObject([{ node: "w-1", to: "v1.34.3" }]);
    expect(journal.of("reboot")).toEqual([]);
    expect((await sim.kubernetesRequest("GET", "/api/v1/nodes/w-1")).metadata.labels).toHaveProperty([role]);
    expect(repairsOf(await plan())).toEqual([]);
  });

  it("brings a migrated program's nodes back to what their applies sent", async () => {
    const { sim, talosctl: tool, cluster, configs, mend } = await start({ workers: 1 });
    const resources = cluster.nodes.map(({ role, route: { name, address } }) => {
      const machine = { operation: "machine-apply", stack: "dev", name, hidden: [], node: address, endpoint: "" };
      const request = { ...machine, credentials: cluster.credentials, timeouts: {} };
      const stdin = JSON.stringify({ ...request, config: configs[name], patches: [], mode: "auto" });
      const outputs = { stdout: machineRecord(request, { role }) };
      const type = "command:local:Command";
      return { urn: `urn:pulumi:dev::lab::${type}::${name}-talos-apply`, type, inputs: { stdin }, outputs };
    });
    const migrated = chooseCluster(resources, { stack: "dev" });
    const plan = () => planRepair(tool, migrated);
    editConfig(sim.node("cp-1"), setSysctl);
    leaveStaged(sim.node("w-1"));
    const journal = sim.journal.fromNow();

    const owedAtEnding = () => stagedAmong(tool, [resources[1].inputs.stdin], "dev");
    expect(await owedAtEnding()).toMatchObject([
      { subject: "w-1", text: expect.stringContaining("waits for a reboot") },
    ]);

    const { persistentConfig } = sim.node("w-1");
    const encrypted = "systemDiskEncryption: { ephemeral: { provider: luks2, keys: [{ slot: 0, nodeID: {} }] } }";
    sim.node("w-1").persistentConfig = new NodeConfig(configs["w-1"].replace("certSANs: []", encrypted));
    expect(await owedAtEnding()).toMatchObject([
      { text: expect.stringMatching(/needs its volume to be wiped.*Do not reboot/) },
    ]);
    sim.node("w-1").persistentConfig = persistentConfig;

    await mend(await plan());

    expect(journal.changes()).toEqual(["apply cp-1", ...drained("w-1", "reboot")]);
    expect(await owedAtEnding()).toEqual([]);
    expect(await plan()).toMatchObject({ nodes: [], left: [], unknown: [] });
  });
});

describe("machined's log", () => {
  const line = (text: string) => `10.0.0.21: 2026-01-01T00:00:00.000Z \x1b[34mINFO\x1b[0m ${text}`;
  const starts = (image: string) => line(`starting upgrade {"component": "machined", "installer_image": "${image}"}`);
  const completes = line('upgrade completed {"component": "machined", "exit_code": 0}');
  const fails = line('upgrade failed {"component": "machined", "exit_code": 1}');

  it("names the last install that completed, whatever failed before or after it", () => {
    expect(waitingImageIn([starts("a"), fails])).toBeUndefined();
    expect(waitingImageIn([starts("a"), fails, starts("b"), completes, starts("c"), fails])).toBe("b");
    expect(waitingImageIn([completes])).toBe("another Talos");
  });
});
