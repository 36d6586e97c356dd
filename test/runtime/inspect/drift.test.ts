import { describe, expect, it } from "vitest";
import { findDrift } from "../../../src/runtime/features/inspect/drift";
import { remedyFor } from "../../../src/runtime/features/inspect/remedy";
import { readStatus } from "../../../src/runtime/features/inspect/status";
import { withCodePatches } from "../../../src/runtime/stack/desired";
import { editConfig } from "../../simulator";
import { MachineConfig } from "../../simulator/machine-config";
import { findLeaks, secretsOf } from "../../support";
import { describeEachTalosctl } from "../../toolchain";
import { runningCluster } from "../running-cluster";

describeEachTalosctl("looking at a cluster", (tool) => {
  it("tells each way in which a node can differ, with no key in sight and nothing sent", async () => {
    const { sim, talosctl, cluster, configs } = await runningCluster(
      { workers: 6, talosVersion: "v1.12.6" },
      { talosctl: tool },
    );
    const intent = {
      nodes: cluster.nodes.map((node) => ({
        ...node,
        render: async () => configs[node.route.name]!,
        talos: { version: "v1.12.6" },
        urn: `urn:$${node.route.name}`,
        pending: false,
      })),
    };
    editConfig(sim.node("cp-1"), ([main]) => {
      main.machine.sysctls = { "vm.swappiness": "10" };
      main.machine.env = { TOKEN: "abc" };
      main.cluster.secret = Buffer.from("another secret that is 32 long..").toString("base64");
    });
    const respelt = configs["w-1"]!.replace("debug: false", "# by hand\ndebug: no");
    sim.node("w-1").config = sim.node("w-1").persistentConfig = new MachineConfig(respelt);
    sim.node("w-2").persistentConfig = new MachineConfig(configs["w-2"]!.replace("debug: false", "debug: true"));
    sim.node("w-3").version = "v1.12.1";
    sim.node("w-4").powerOff();
    await sim.node("w-5").replaceMachine();
    sim.node("w-6").persistentConfig = new MachineConfig(configs["w-6"]!);
    sim.node("w-6").config = new MachineConfig(
      configs["w-6"]!.replace("diskQuotaSupport: true", "diskQuotaSupport: false"),
    );
    const journal = sim.journal.fromNow();

    const found = await findDrift(talosctl, cluster, intent);
    const { nodes, owed } = found;

    expect(nodes).toMatchObject([
      {
        state: "differs",
        needsReboot: true,
        changes: [
          { path: "machine.env.TOKEN", needsReboot: true, lines: ["- [secret]"] },
          { path: "machine.sysctls.vm.swappiness", needsReboot: false, lines: ['- "10"'] },
          { path: "cluster.secret", lines: ["  (a secret value differs)"] },
        ],
      },
      { state: "matches" },
      { state: "differs", needsReboot: false, changes: [{ path: "debug", atNextBoot: true }] },
      { state: "differs", versions: [{ of: "talos", live: "v1.12.1", wanted: "v1.12.6" }], changes: [] },
      { state: "unreachable" },
      { state: "maintenance" },
      { state: "differs", staged: true, needsReboot: true },
    ]);
    expect(owed.filter(({ kind }) => kind === "staged").map(({ subject }) => subject)).toEqual(["w-2", "w-6"]);
    expect(remedyFor(found, cluster, { stack: "dev", repair: "repair" }).command).toBe("repair");
    expect(findLeaks(secretsOf(sim), { report: JSON.stringify(nodes) })).toEqual([]);
    const paths = await findDrift(talosctl, cluster, { nodes: intent.nodes.slice(0, 1) }, { pathsOnly: true });
    expect(JSON.stringify(paths.nodes)).not.toContain("lines");
    expect(journal.changes()).toEqual([]);
  });

  it("gives each node's status, also through a control plane and with members of etcd down or unlisted", async () => {
    const { sim, talosctl, cluster } = await runningCluster(
      { controlPlanes: 3, workers: 2, talosVersion: "v1.12.6" },
      { talosctl: tool },
    );
    const behind = (node) => ({ ...node, route: { ...node.route, endpoint: sim.node("cp-1").address, proxied: true } });
    const nodes = cluster.nodes
      .map((node) => (node.role === "worker" ? behind(node) : node))
      .filter(({ route }) => route.name !== "cp-2");
    sim.node("cp-3").powerOff();
    sim.node("w-1").powerOff();

    const status = await readStatus(talosctl, { ...cluster, nodes });

    expect(status).toMatchObject({
      healthy: false,
      nodes: [
        {
          name: "cp-1",
          stage: "running",
          ready: true,
          etcd: "member",
          talosVersion: "v1.12.6",
          kubernetesVersion: "v1.34.3",
        },
        { name: "cp-3", stage: "unreachable", etcd: "unhealthy" },
        { name: "w-1", stage: "unreachable", reason: expect.stringContaining("connection refused") },
        { name: "w-2", stage: "running", etcd: undefined },
      ],
      strayMembers: [{ name: "cp-2" }],
    });
    expect(status.certificates.map(({ name }) => name)).toEqual(
      expect.arrayContaining(["talosconfig", "kubeconfig", "etcd CA"]),
    );
  });
});

describe("the remedy", () => {
  const node = {
    name: "cp-1",
    state: "differs",
    urn: "node",
    pending: false,
    staged: false,
    versions: [],
    changes: [],
  };
  const cluster = {
    entries: {
      upgrade: { resource: { urn: "upgrade" }, record: { talosVersion: "v1.12.6", kubernetesVersion: "v1.34.3" } },
    },
  };
  const remedy = (drift, spec = cluster.entries.upgrade.record, owed = []) =>
    remedyFor({ nodes: [{ ...node, ...drift }], owed, strays: [], surveyed: [] }, cluster, {
      stack: "dev",
      repair: "repair",
      spec,
    });

  it("is a repair for what is owed, after the up if there is one", () => {
    const owed = [{ kind: "etcd-member", subject: "cp-1" }];
    expect(remedy({ state: "matches" }, undefined, owed)).toEqual({ advice: [], command: "repair" });
    expect(remedy({ pending: true, changes: [{ path: "debug" }] }, undefined, owed)).toEqual({
      advice: [expect.stringContaining("cp-1: before the up")],
      command: "pulumi up --stack dev && repair",
    });
  });

  it("is a plain up when the project has changed", () => {
    expect(remedy({ pending: true, changes: [{ path: "debug" }] }).command).toBe("pulumi up --stack dev");
    const versions = [{ of: "talos", live: "v1.12.6", wanted: "v1.13.0" }];
    expect(remedy({ versions }, { talosVersion: "v1.13.0", kubernetesVersion: "v1.34.3" }).command).toBe(
      "pulumi up --stack dev",
    );
  });

  it("never moves Kubernetes with an apply, nor downgrades it", () => {
    const changes = [{ path: "machine.kubelet.image" }];
    const behind = remedy({ changes, versions: [{ of: "kubernetes", live: "v1.34.1", wanted: "v1.34.3" }] });
    expect(behind.command).toBe("repair");
    const ahead = remedy({ changes, versions: [{ of: "kubernetes", live: "v1.35.0", wanted: "v1.34.3" }] });
    expect(ahead).toEqual({
      advice: [expect.stringContaining("set kubernetesVersion to v1.35.0")],
      command: "pulumi up --stack dev",
    });
  });

  it("offers both ways for a Talos that is ahead, until the downgrade is confirmed", () => {
    const versions = [{ of: "talos", live: "v1.13.0", wanted: "v1.12.6" }];
    expect(remedy({ versions }).advice).toEqual([
      expect.stringMatching(/set talosVersion to v1\.13\.0\..* add "downgrade to v1\.12\.6" to confirm/),
    ]);
    const confirmed = { ...cluster.entries.upgrade.record, confirm: ["downgrade to v1.12.6"] };
    expect(remedy({ versions }, confirmed)).toEqual({ advice: [], command: "pulumi up --stack dev" });
  });

  it("is no up at all after a rotation of a CA", () => {
    expect(remedy({ changes: [{ path: "cluster.ca.crt" }] })).toEqual({
      advice: [expect.stringContaining("secrets import")],
    });
  });
});

describe("patches from code", () => {
  it("keep their place among the files of today", () => {
    const applied = [
      { text: "generated" },
      { text: "a" },
      { text: "x", code: true },
      { text: "gone" },
      { text: "b" },
      { text: "y", code: true },
    ];
    const files = ["a", "new", "b"].map((text) => ({ text, source: text }));
    expect(withCodePatches(files, applied).map(({ text }) => text)).toEqual(["a", "new", "x", "b", "y"]);
  });
});
