import { expect, it, onTestFinished } from "vitest";
import { parse } from "yaml";
import { planLive } from "../../../src/runtime/features/live/plan";
import { nodeAction } from "../../../src/runtime/stack/plan/plan";
import { formatPlan } from "../../../src/runtime/stack/plan/text";
import { DAY_MS } from "../../../src/runtime/talos/pki/certificate";
import { issueTalosAdmin } from "../../../src/runtime/talos/pki/credentials";
import { editConfig } from "../../simulator";
import { startImageFactory } from "../../support/image-factory";
import { useTalosctl } from "../../toolchain";
import { cephCluster, localVolume } from "../gates/storage-objects";
import { runningCluster } from "../operations/running-cluster";

useTalosctl();

const SPEC = { confirm: [], rollout: {}, probes: [], pools: {}, nodes: {}, airgap: {} };

const NO_EDITS = {};

async function liveCluster(options) {
  const { sim, secrets, client, journal, directory } = await runningCluster(options);
  const credentials = issueTalosAdmin(parse(secrets).certs.os, DAY_MS);
  const stored = sim.nodes.map(({ name, identity }) => ({
    role: name.startsWith("cp-") ? "controlplane" : "worker",
    route: client(name).route,
    identity: { id: identity.nodeId, uuid: identity.uuid },
  }));
  const ask = (actions, known = stored, edits = NO_EDITS, image = {}) => {
    const spec = { ...SPEC, ...edits } as never;
    const nodes = [...new Set([...stored.map(({ route }) => route.name), ...sim.nodes.map(({ name }) => name)])].map(
      (name) => ({
        name,
        talosVersion: sim.talosVersion,
        installerImage: "",
        ...image,
        route: stored.find(({ route }) => route.name === name)?.route ?? client(name).route,
      }),
    );
    const cluster =
      known.length > 0 ? ({ credentials, nodes: known, isFounded: edits !== NO_EDITS } as never) : undefined;
    const plan = { stack: "dev", nodes: actions, releases: [], settings: [] };
    return planLive(client("cp-1").talosctl, plan, { place: { stack: "dev", directory }, cluster, spec, nodes });
  };
  return { sim, journal, stored, ask };
}

it("tells a machine that rejoins from one that is erased, names what would stop the update, and changes nothing", async () => {
  const { sim, journal, stored, ask } = await liveCluster({ controlPlanes: 1, workers: 3 });
  await Promise.all(["blank", "reset"].map((name) => sim.addNode(name)));
  sim.node("w-2").powerOff();
  sim.node("w-3").powerOff();
  const [install, reboots] = [{ install: { disk: "/dev/sda" } }, { apply: "reboot", reboot: true } as const];
  const actions = [
    nodeAction("cp-1", { talos: { to: sim.talosVersion }, reboot: true }),
    ...["w-1", "blank"].map((name) => nodeAction(name, install)),
    ...["w-2", "reset"].map((name) => nodeAction(name, reboots)),
    nodeAction("w-3", { remove: true, wipe: true }),
  ];
  const { plan, findings } = await ask(
    actions,
    stored.filter(({ route }) => route.name !== "w-1"),
  );
  expect(formatPlan(plan).match(/.*(ERASES|rejoins|already|through the others).*/g)).toEqual([
    expect.stringMatching(/cp-1 +runs Talos \S+ already/),
    expect.stringMatching(/w-1 +still has this cluster's config: rejoins/),
    expect.stringMatching(/blank +install: ERASES/),
    expect.stringContaining("removed through the others"),
  ]);
  expect(findings).toEqual([
    expect.stringMatching(/^w-2 .* does not answer/),
    expect.stringMatching(/^reset .* maintenance/),
  ]);
  const first = await ask(actions.slice(1, 3), []);
  expect(first.findings).toEqual([expect.stringMatching(/^w-1 .* belongs to another cluster/)]);
  expect(journal.changes()).toEqual([]);
});

it("names a machine at another's address, and a control plane that etcd cannot spare", async () => {
  const { sim, ask } = await liveCluster({ controlPlanes: 2, workers: 2 });
  await sim.swapAddresses("w-1", "w-2");
  const { findings } = await ask([
    nodeAction("cp-2", { reboot: true }),
    nodeAction("w-1", { remove: true, wipe: true }),
  ]);
  expect(findings).toEqual([
    expect.stringContaining("would lose its quorum"),
    expect.stringContaining("is w-2, not w-1"),
  ]);
});

it("names red probes, Nodes that are down, storage, budgets, volumes and alarms, but not for a change that is excused", async () => {
  const { sim, stored, journal, ask } = await liveCluster({ workers: 3 });
  const selector = { matchLabels: { node: "w-1" } };
  const budget = { metadata: { name: "pg" }, spec: { selector }, status: { expectedPods: 1, desiredHealthy: 1 } };
  await sim.kubernetesRequest("PATCH", "/api/v1/namespaces/default/pods/app-w-1", {
    metadata: { ownerReferences: null },
  });
  await sim.kubernetesRequest("POST", "/apis/policy/v1/namespaces/default/poddisruptionbudgets", budget);
  for (const { path, object } of [localVolume("data", "w-2"), cephCluster({ PG_DEGRADED: "7 pgs" })])
    await sim.kubernetesRequest("POST", path, object);
  sim.node("w-3").powerOff();
  await sim.kubernetes.settle();
  const actions = [
    nodeAction("w-1", { apply: "reboot", reboot: true, drain: true }),
    nodeAction("w-2", { remove: true, wipe: true, drain: true }),
  ];
  const probes = [{ statefulSet: "db/pg" }];
  expect((await ask(actions, stored, { probes })).findings.join("\n")).toMatch(
    /^The probe of StatefulSet db\/pg is red.*\n.*w-3 is not Ready.*\n.*PG_DEGRADED.*\n.*budget default\/pg never.*\nw-2 holds[^]*shop\/data/,
  );
  const confirm = ["unwell w-1", "unwell w-2", "erase data on w-2"];
  const excused = { probes, confirm, rollout: { ignoreBudgets: ["default/pg"] } };
  expect((await ask(actions, stored, excused)).findings).toEqual([]);
  sim.etcd.grow({ size: 2 ** 31, inUse: 2 ** 30 });
  expect((await ask(actions, stored, excused)).findings).toEqual([expect.stringContaining("NOSPACE")]);
  expect(journal.changes()).toEqual([]);
});

it("names what would stop upgrade-k8s, and what has left the manifests, and sends no config", async () => {
  const { sim, stored, journal, ask } = await liveCluster({ workers: 3, talosVersion: "v1.12.6" });
  const post = (path: string, name: string, more = {}) =>
    sim.kubernetesRequest("POST", path, { metadata: { name }, ...more });
  for (const node of sim.nodes) {
    editConfig(node, ([{ machine, cluster }]) => {
      for (const part of [
        machine.kubelet,
        cluster.apiServer,
        cluster.controllerManager,
        cluster.scheduler,
        cluster.proxy,
      ])
        if (part?.image) part.image = part.image.replace(/:v.*/, node.name === "w-2" ? ":v1.35.0" : ":v1.36.0");
      machine.kubelet.extraArgs = { "boot-id-file": "/id" };
      if (node.isControlPlane) cluster.inlineManifests = [{ name: "paint", contents: "kind: ConfigMap" }];
    });
  }
  await post("/apis/scheduling.k8s.io/v1alpha2/namespaces/default/workloads", "training");
  await post("/api/v1/namespaces", "flux-system");
  const data = { "_flux-system__Namespace": "" };
  await post("/api/v1/namespaces/kube-system/configmaps", "talos-bootstrap-manifests-inventory", { data });
  sim.node("w-3").powerOff();
  await sim.kubernetes.settle();
  const [kubernetes, talos] = [{ to: "v1.37.0" }, { to: "v1.12.9" }];
  const changes = [{ path: "machine.kubelet.extraArgs", action: "remove", effect: "live" }] as never;
  const actions = [
    nodeAction("cp-1", { kubernetes, talos, changes }),
    nodeAction("w-1", { kubernetes }),
    nodeAction("w-2", { kubernetes, talos, changes }),
  ];
  const look = (confirm: string[]) => ask(actions, stored.slice(0, 3), { confirm });
  const { findings, doubts } = await look([]);
  expect(findings).toEqual([
    expect.stringMatching(/config of w-1 .* removed the flag --boot-id-file.*"accept kubelet --boot-id-file"/),
    expect.stringContaining("v1.35.0 to v1.37.0 skips 1.36"),
    expect.stringContaining("w-1 runs Talos v1.12.6, which supports Kubernetes up to 1.35"),
    expect.stringContaining("kubectl delete node w-3"),
    expect.stringContaining("1 of the workloads of scheduling.k8s.io/v1alpha2"),
  ]);
  expect(doubts).toEqual([expect.stringContaining("still in Kubernetes: Namespace/flux-system")]);
  expect(await look(["accept kubelet --boot-id-file", "prune Namespace/flux-system"])).toMatchObject({
    findings: findings.slice(1),
    doubts: [expect.stringMatching(/^Namespace\/flux-system .* this update deletes it/)],
  });
  expect([journal.changes(), journal.count("apply")]).toEqual([[], 0]);
});

it("names an installer or an extension that does not exist, and only doubts one that it cannot ask for", async () => {
  const [{ sim, stored, ask }, factory] = await Promise.all([
    liveCluster({ talosVersion: "v1.12.2" }),
    startImageFactory(),
  ]);
  onTestFinished(factory.stop);
  const look = (talosVersion: string, edits: object, installerImage = "") =>
    ask(
      [nodeAction("cp-1", { talos: { to: talosVersion } })],
      stored,
      { airgap: undefined, ...edits },
      { talosVersion, installerImage },
    );
  const image = { factory: factory.url, extensions: ["siderolabs/zfs", "siderolabs/iscsi"], kernelArgs: [] };
  expect((await look("v1.12.6", { image })).findings).toEqual([
    expect.stringContaining("no extension siderolabs/iscsi "),
  ]);
  expect((await look("v1.12.5", { image })).findings).toEqual(["The Image Factory has no Talos v1.12.5."]);
  const own = (host: string) => look("v1.12.6", { installerImage: `${host}/installer` }, `${host}/installer:v1.12.6`);
  expect((await own(new URL(factory.url).host)).findings).toEqual([expect.stringContaining("does not exist")]);
  expect(await own(`${await sim.claim()}:5000`)).toMatchObject({
    findings: [],
    doubts: [expect.stringContaining("could not be checked")],
  });
});
