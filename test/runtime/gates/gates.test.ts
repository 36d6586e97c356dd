// In each `describe`, a test goes on from the one before.
import { readdirSync, writeFileSync } from "node:fs";
import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { askEtcd } from "../../../src/runtime/operations/etcd";
import { noteFailed } from "../../../src/runtime/stack/running-update";
import { handleKubernetesUpgrade } from "../../../src/runtime/steps/compat/upgrade";
import { type Journal, renderConfig } from "../../simulator";
import { MachineConfig } from "../../simulator/machine-config";
import { describeEachTalosctl, useTalosctl } from "../../toolchain";
import { Lab, LIVE, NEEDS_REBOOT } from "./lab";

// The stalest export there can be.
vi.mock("../../../src/runtime/tools/pulumi/cli", () => ({ exportStack: async () => ({ deployment: {} }) }));

let journal: Journal;
function fresh(lab: Lab): Lab {
  beforeEach(() => {
    [journal, lab.patience] = [lab.sim.journal.fromNow(), 60];
    lab.printed.length = 0;
  });
  afterEach(() => void (lab.sim.hooks.clear(), vi.unstubAllEnvs()));
  return lab;
}

describeEachTalosctl("a node that answers with an error", (talosctl) => {
  const lab = fresh(new Lab({ talosVersion: talosctl.version }, { talosctl }));

  it("never passes for one that has nothing to tell", async () => {
    const node = lab.client("cp-1");
    const method = ["Read", "EtcdMemberList", "EtcdStatus", "ServiceList", "List"];
    lab.sim.hooks.fail({ method });
    lab.sim.hooks.fail({ method: "ResourceList", where: ({ request }) => !request.type.startsWith("ResourceDef") });
    const reads = [
      node.bootId(),
      node.etcdMembers(),
      node.etcdMemberId(),
      node.kubernetesName(),
      node.get("extensions"),
    ];
    expect((await Promise.allSettled(reads)).map(({ status }) => status)).toEqual(reads.map(() => "rejected"));
    expect([...(await askEtcd([node])).unknown.keys()]).toEqual([node]);
    expect(await node.list("/var/lib/etcd").catch(() => [])).not.toContain(".");
  });
});

describe("a worker that is silent at its address", () => {
  useTalosctl();
  const lab = fresh(new Lab({ workers: 2, talosVersion: "v1.12.6" }));

  it("does not pass for dead while it answers at that of another node", async () => {
    const [record, remaining] = [lab.record("w-1"), lab.others("w-1")];
    await lab.sim.swapAddresses("w-1", "w-2");
    lab.sim.node("w-2").powerOff();
    lab.patience = 2;
    await expect(lab.remove("w-1", { record, remaining })).rejects.toThrow(
      `w-1 answers at ${lab.record("w-1").address}`,
    );
    expect(journal.changes()).toEqual([]);
  });

  it("is looked for again when Kubernetes cannot say where its Nodes are", async () => {
    const record = lab.record("w-1");
    await lab.sim.loseAddress("w-1");
    await lab.sim.settled([lab.sim.node("w-1")]);
    lab.patience = 8;
    lab.sim.hooks.fail({ method: "Kubeconfig", times: 1 });
    await expect(lab.remove("w-1", { record })).rejects.toThrow(`w-1 answers at ${lab.record("w-1").address}`);
    expect(journal.changes()).toEqual([]);
  });
});

describe("removing a worker", () => {
  useTalosctl();
  const lab = fresh(new Lab({ workers: 4, talosVersion: "v1.12.6" }));

  it("is not held up by a skipped node that is down, unless Kubernetes cannot tell the two apart", async () => {
    lab.patience = 1;
    const unknown = { name: "unknown", hostname: "unknown", address: await lab.sim.addFloatingAddress() };
    await expect(lab.remove("w-1", { remaining: [unknown] })).rejects.toThrow(/unknown .* may be the same machine/);
    expect(journal.changes()).toEqual([]);

    lab.patience = 60;
    lab.sim.node("w-4").powerOff();
    const remaining = lab.others("w-1").map((other) => ({ ...other, skipped: other.name === "w-4" }));
    await lab.remove("w-1", { reset: false, remaining });
    expect(journal.changes()).toEqual(["cordon w-1", "evict w-1", "node-deleted w-1"]);
    lab.forget("w-1");
    await lab.sim.node("w-4").powerOn();
    await lab.sim.settled([lab.sim.node("w-4")]);
  });

  it("finishes the reset of a removal that was interrupted, past a skipped node that has no Node", async () => {
    const skipped = { name: "away", hostname: "away", address: await lab.sim.addFloatingAddress(), skipped: true };
    const remaining = [...lab.others("w-2"), skipped];
    const mend = lab.sim.hooks.fail({ method: "Reset" });
    await expect(lab.remove("w-2", { remaining })).rejects.toThrow(/injected fault/);
    mend();
    await lab.remove("w-2", { remaining });
    expect(journal.changes()).toEqual(["cordon w-2", "evict w-2", "reset w-2", "node-deleted w-2"]);
    lab.forget("w-2");
  });

  it("drains through Kubernetes when the Talos API is unreachable and the Node is Ready", async () => {
    lab.patience = 8;
    lab.sim.node("w-3").faults.tlsFails = true;
    await lab.remove("w-3");
    expect(journal.changes()).toEqual(["cordon w-3", "evict w-3", "node-deleted w-3"]);
    expect(lab.printed).toContainEqual(expect.stringMatching(/w-3 .* was not reset/));
    lab.forget("w-3");
  });

  it("drains the old machine when a node with an automatic hostname moves to a new one", async () => {
    const successor = await lab.sim.addNode("w-5");
    successor.install(new MachineConfig(await renderConfig(successor, { secrets: lab.secrets })));
    await lab.sim.settled([successor]);
    // Both entries have the spec's name as their hostname, and neither machine has.
    const remaining = [{ ...lab.record("w-5"), name: "auto", hostname: "auto" }];
    await lab.remove("w-4", {
      reset: false,
      record: { name: "auto", hostname: "auto", isNamedByTalos: true },
      remaining,
    });
    expect(journal.changes()).toEqual(["cordon w-4", "evict w-4", "node-deleted w-4"]);
  });
});

describe("a migrated program", () => {
  useTalosctl();
  const lab = fresh(new Lab({ controlPlanes: 3, workers: 1, talosVersion: "v1.12.2" }));

  it("retries a boot id that cannot be read once, and refuses when it never can", async () => {
    const { address } = lab.record("w-1");
    const remaining = [
      lab.record("cp-1"),
      { ...lab.record("w-1"), name: "renamed", address: "w-1", endpoint: address },
    ];
    const failAfterFirst = (times: number) => {
      let reads = 0;
      return lab.sim.hooks.fail({ method: "Read", node: "w-1", times, where: () => ++reads > 1 });
    };
    failAfterFirst(1);
    await lab.migratedRemove("w-1", { remaining });
    expect(lab.printed).toContainEqual(expect.stringMatching(/w-1 .* stays: .* renamed/));
    failAfterFirst(Infinity);
    lab.patience = 2;
    await expect(lab.migratedRemove("w-1", { remaining })).rejects.toThrow(/renamed .* may be the same machine/);
    expect(journal.changes()).toEqual([]);
  });

  it("changes a control plane while a member is unhealthy only when told to, or when it is that member", async () => {
    lab.sim.node("cp-3").faults.etcdUnhealthy = true;
    lab.patience = 1;
    lab.sim.hooks.fail({ method: "EtcdMemberList", times: 1 });
    await expect(lab.migratedApply("cp-1", NEEDS_REBOOT)).rejects.toThrow("TALOS_STACK_ALLOW_QUORUM_LOSS=1");
    lab.patience = 60;
    vi.stubEnv("TALOS_STACK_ALLOW_QUORUM_LOSS", "1");
    await lab.migratedApply("cp-1", LIVE);
    vi.stubEnv("TALOS_STACK_ALLOW_QUORUM_LOSS", undefined);
    const mending = lab.migratedApply("cp-3", LIVE);
    await expect.poll(() => journal.changes(), { timeout: 30_000 }).toEqual(["apply cp-1", "apply cp-3"]);
    lab.sim.node("cp-3").faults = {};
    await mending;
  });

  it("neither reboots a worker undrained nor forgets its labels when the stack records no control plane", async () => {
    const declared = lab.declared;
    lab.declared = [];
    await expect(lab.migratedApply("w-1", NEEDS_REBOOT)).rejects.toThrow(/no control plane.*TALOS_STACK_SKIP_DRAIN=1/);
    const label = 'machine: {nodeLabels: {node-role.kubernetes.io/worker: ""}}';
    await expect(lab.migratedApply("w-1", label)).rejects.toThrow(/labels and taints.*TALOS_STACK_SKIP_DRAIN=1/);
    expect(journal.changes()).toEqual([]);

    vi.stubEnv("TALOS_STACK_SKIP_DRAIN", "1");
    const record = await lab.migratedApply("w-1", label);
    const again = await lab.migratedApply("w-1", label, record);
    expect([record, again].map((text) => JSON.parse(text).owesLabels)).toEqual([true, true]);
    await lab.migratedApply("w-1", NEEDS_REBOOT);
    expect(journal.changes()).toEqual(["apply w-1", "apply w-1", "reboot w-1"]);
    lab.declared = declared;
  });

  it("lifts the cordon of a reboot whose run ended early", async () => {
    const previous = await lab.migratedApply("cp-1", LIVE);
    const patch = { metadata: { annotations: { "talos-stack/cordoned": "ready" } }, spec: { unschedulable: true } };
    await lab.sim.kubernetesRequest("PATCH", "/api/v1/nodes/cp-1", patch);
    await lab.migratedApply("cp-1", `${LIVE}\n`, previous);
    expect(journal.changes()).toEqual(["cordon cp-1", "uncordon cp-1"]);
  });

  it("takes one snapshot for the upgrades of one update, and another for the next", async () => {
    writeFileSync("talos-stack.json", JSON.stringify({ version: 1, backup: { keep: 1 } }));
    const snapshots = () => readdirSync("backups/dev").filter((name) => name.includes("before-upgrade"));
    lab.startUpdate();
    await lab.migratedUpgrade("cp-2", "v1.12.5");
    const [first] = snapshots();
    await lab.migratedUpgrade("w-1", "v1.12.5");
    expect([journal.count("snapshot"), snapshots()]).toEqual([1, [first]]);
    lab.startUpdate();
    await lab.migratedUpgrade("w-1", "v1.12.6");
    expect(journal.count("snapshot")).toBe(2);
  });

  it("does not upgrade Kubernetes after a node has failed in the same update", async () => {
    const request = lab.request("cp-1", { release: "v1.35.0" });
    lab.startUpdate();
    noteFailed(request, "w-1");
    const upgrade = handleKubernetesUpgrade(request, { ...lab.session, verb: "create" });
    await expect(upgrade).rejects.toThrow("Kubernetes was left as it is, because w-1 has failed");
    expect(journal.changes()).toEqual([]);
  });

  it("leaves the drain to Talos only when told that Kubernetes is out of reach", async () => {
    lab.sim.faults.apiServerDown = true;
    await vi.waitUntil(() => journal.count("kubernetes-down") > 0);
    lab.patience = 2;
    await expect(lab.migratedRemove("w-1")).rejects.toThrow("TALOS_STACK_SKIP_DRAIN=1");
    lab.patience = 60;
    vi.stubEnv("TALOS_STACK_SKIP_DRAIN", "1");
    await lab.migratedRemove("w-1");
    expect(journal.of("reset")).toMatchObject([{ node: "w-1", graceful: true }]);
  });
});
