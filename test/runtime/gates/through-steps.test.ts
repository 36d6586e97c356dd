// Settings and announcements, from where a user or a program puts them to what a step does. Each test goes on from
// the one before.
import { expect, it, onTestFinished } from "vitest";
import YAML from "yaml";
import { gatesOf } from "../../../src/runtime/formats/cluster/requests";
import { machineKey } from "../../../src/runtime/formats/compat/requests";
import { addToUpdateLog } from "../../../src/runtime/formats/update-log";
import { refuseStalledProxy } from "../../../src/runtime/operations/upgrade-kubelets";
import { inspectSpec } from "../../../src/runtime/spec/checks";
import { migratedGatesOf } from "../../../src/runtime/spec/probe-checks";
import { editConfig } from "../../simulator";
import { useTalosctl } from "../../toolchain";
import { SAMPLE } from "../spec/sample";
import { CALLERS, stackOf } from "./callers";
import { installer, Lab, STACK } from "./lab";

useTalosctl();
const lab = new Lab({ workers: 2, talosVersion: "v1.12.5" }, { contract: "v1.12", kubernetesVersion: "1.33.3" });
const migrated = CALLERS["a migrated program"];

function announceFor(name: string, more: object) {
  const scope = machineKey(lab.credentials.ca, lab.sim.node(name).address);
  addToUpdateLog(STACK, { kind: "announced", scope, harms: [], ...more });
}

it.each([
  ["TalosCluster", (rollout) => gatesOf(inspectSpec({ ...YAML.parse(SAMPLE), rollout }).spec!)],
  ["a migrated program", (settings) => migratedGatesOf(settings)],
] as const)(
  "%s stops a pod whose budget allows no eviction only when ignoreBudgets lists it",
  async (api, gatesFor) => {
    const labels = { app: "pg" };
    const conditions = [{ type: "Ready", status: "True" }];
    const pod = { metadata: { name: "pg-0", labels }, spec: { nodeName: "w-2" }, status: { conditions } };
    const status = { expectedPods: 1, desiredHealthy: 1 };
    const budget = { metadata: { name: "pg" }, spec: { selector: { matchLabels: labels } }, status };
    await lab.sim.kubernetesRequest("POST", "/api/v1/namespaces/db/pods", pod);
    await lab.sim.kubernetesRequest("POST", "/apis/policy/v1/namespaces/db/poddisruptionbudgets", budget);
    const [stack, journal] = [stackOf(lab), lab.sim.journal.fromNow()];
    const patch = `machine: { env: { CALLER: "${api}" } }`;
    const reboot = (rules: object) => CALLERS[api].run(lab, stack, { names: ["w-2"], patch, gates: gatesFor(rules) });
    await expect(reboot({})).rejects.toThrow("db/pg never allows an eviction");
    await reboot({ ignoreBudgets: ["db/pg"] });
    const { items } = await lab.sim.kubernetesRequest("GET", "/api/v1/namespaces/db/pods");
    expect([journal.nodes("reboot"), items]).toEqual([["w-2"], []]);
  },
);

it("keeps a step's failure readable when the word error is the value of a variable", async () => {
  const mend = lab.sim.hooks.fail({ method: "ApplyConfiguration" }, "an error was injected");
  const failure = await lab.migratedApply("w-1", "machine: { env: { LOG_LEVEL: error } }").catch((error) => error);
  const { mask } = lab.session.talosctl.masker;
  expect(mask(`${failure.message} LOG_LEVEL=error`)).toMatch(/an error was injected[^]*LOG_LEVEL=\[secret\]$/);
  // The next update finishes the node, and lifts its cordon.
  mend();
  await lab.migratedApply("w-1", "machine: { env: { LOG_LEVEL: error } }");
});

it("drains no node of a migrated program for Talos while its later Kubernetes upgrade would fail", async () => {
  const setFlags = (extraArgs?: object) =>
    editConfig(lab.sim.node("w-2"), ([{ machine }]) => void (machine.kubelet.extraArgs = extraArgs));
  setFlags({ "register-schedulable": "true" });
  onTestFinished(() => setFlags());
  const journal = lab.sim.journal.fromNow();
  lab.startUpdate();
  announceFor("cp-1", { kubernetes: "v1.34.1" });
  await expect(lab.migratedUpgrade("w-1", "v1.12.6")).rejects.toThrow(/w-2 .* removed the flag --register-schedulable/);
  expect(journal.changes()).toEqual([]);
});

it("has a migrated program's nodes pull their installers before the first drain", async () => {
  const journal = lab.sim.journal.fromNow();
  lab.startUpdate();
  announceFor("w-2", { installer: installer("v1.12.6") });
  for (const name of ["w-1", "w-2"]) await lab.migratedUpgrade(name, "v1.12.6");
  const order = journal.of("pull", "cordon").map(({ kind, node }) => `${kind} ${node}`);
  expect(order.slice(0, order.indexOf("cordon w-1")).sort()).toEqual(["pull w-1", "pull w-2"]);
  expect(journal.nodes("upgrade")).toEqual(["w-1", "w-2"]);
});

it("takes a migrated program's node back to an earlier Talos only with the phrase", async () => {
  const [stack, journal] = [stackOf(lab), lab.sim.journal.fromNow()];
  const goBack = (confirm: string[]) => migrated.run(lab, stack, { names: ["w-1"], upgrade: "v1.12.5", confirm });
  await expect(goBack([])).rejects.toThrow(/downgrade to v1\.12\.5/);
  expect(journal.changes()).toEqual([]);
  await goBack(["downgrade to v1.12.5"]);
  expect([journal.nodes("evict"), lab.sim.node("w-1").version]).toEqual([["w-1"], "v1.12.5"]);
});

it("lets Kubernetes move beside a skipped Node that is down, if kube-proxy is only left from before Cilium", async () => {
  const proxy = { metadata: { name: "kube-proxy" } };
  await lab.sim.kubernetesRequest("POST", "/apis/apps/v1/namespaces/kube-system/daemonsets", proxy);
  lab.sim.node("w-2").powerOff();
  await lab.sim.kubernetes.settle();
  const check = () => refuseStalledProxy(lab.cluster(), [lab.client("w-2", { skipped: true })]);
  await expect(check()).rejects.toThrow("kubectl delete node w-2");
  editConfig(lab.sim.node("cp-1"), ([{ cluster }]) => void (cluster.proxy.disabled = true));
  await expect(check()).resolves.toBeUndefined();
});
