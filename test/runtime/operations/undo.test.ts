import { expect, it, vi } from "vitest";
import { UnrecordedConfigs } from "../../../src/runtime/formats/unrecorded-configs";
import { useTalosctl } from "../../toolchain";
import { sendConfig } from "../changes";
import { runningCluster } from "./running-cluster";

const BOGUS = { extraArgs: { bogus: "true" } };
const CRASHES_KUBELET = { machine: { kubelet: BOGUS } };
const CRASHES_AFTER_REBOOT = { machine: { kubelet: BOGUS, env: { GREETING: "hello-there" } } };
const SYSCTL = { machine: { sysctls: { "vm.swappiness": "1" } } };

useTalosctl();

async function start(options = {}) {
  const c = await runningCluster({ workers: 1, talosVersion: "v1.12.2", ...options }, { contract: "v1.12" });
  /** Gives the message with which the change has failed. */
  const change = (
    name: string,
    patch: object,
    { confirm = [] as string[], isPaused = () => false, ...rules } = {},
    health = 15_000,
  ) =>
    sendConfig(c.cluster({ health }, rules), c.client(name), c.patched(name, patch), {
      confirm,
      isPaused,
    }).then(
      () => undefined,
      (error) => error.message,
    );
  const noted = () => new UnrecordedConfigs(c.cluster().log.workDirectory).list().map(({ name }) => name);
  return { ...c, change, noted };
}

it("takes back a config that needed a reboot with another, and lifts the cordon", async () => {
  const { change, journal, sim } = await start();
  const former = sim.node("w-1").config.text;
  expect(await change("w-1", CRASHES_AFTER_REBOOT)).toMatch(/kubelet.*--bogus[^]*w-1 .* has its former one back/);
  const turn = ["apply w-1", "reboot w-1"];
  expect(journal.changes()).toEqual(["cordon w-1", "evict w-1", ...turn, ...turn, "uncordon w-1"]);
  expect([sim.node("w-1").config.text, sim.node("w-1").persistentConfig.text]).toEqual([former, former]);
  expect(await change("w-1", { machine: { type: "worker" } })).toBeUndefined();
  expect(journal.count("apply")).toBe(2);
});

it("takes back what stops the only API server", async () => {
  const { change, sim, noted } = await start();
  const former = sim.node("cp-1").config.text;
  expect(await change("cp-1", { cluster: { apiServer: BOGUS } })).toMatch(/kube-apiserver keeps crashing.*--bogus/);
  expect([sim.node("cp-1").config.text, noted()]).toEqual([former, []]);
});

it("names a crash of the API server when Talos had no status of the pods before the change", async () => {
  const { change, journal, sim } = await start({ timings: { restart: 3000 } });
  const { components, config } = sim.node("cp-1");
  vi.spyOn(components, "lacksServingCertificate", "get").mockImplementation(() => journal.count("apply") === 0);
  expect(await change("cp-1", { cluster: { apiServer: BOGUS } })).toMatch(
    /^On cp-1 .*kube-apiserver keeps crashing.*--bogus[^]*has its former one back/,
  );
  expect(sim.node("cp-1").config.text).toBe(config.text);
});

it("takes back a crash of the API server that a service's failed health check comes before", async () => {
  const { change, journal, sim } = await start();
  const node = sim.node("cp-1");
  sim.hooks.on({}, () => (node.faults.unhealthyServices = journal.count("apply") === 1 ? ["cri"] : []));
  expect(await change("cp-1", { cluster: { apiServer: BOGUS } })).toMatch(
    /^On cp-1 .*kube-apiserver keeps crashing.*--bogus[^]*has its former one back/,
  );
});

it("takes back a crash of a kubelet that had only missed a health check before", async () => {
  const { change, journal, sim } = await start();
  const node = sim.node("w-1");
  sim.hooks.on({}, () => (node.faults.unhealthyServices = journal.count("apply") === 0 ? ["kubelet"] : []));
  expect(await change("w-1", CRASHES_KUBELET)).toMatch(/kubelet.*--bogus[^]*has its former one back/);
});

it("does not take the health of the old kubelet for that of one which restarts during the look", async () => {
  const { change, journal, sim } = await start({ timings: { restart: 2000 } });
  const node = sim.node("w-1");
  const runs = node.kubeletRuns;
  // The list of services is then from before the restart, and the kubelet's start from after it.
  const where = ({ request }) => journal.count("apply") === 1 && request.type?.startsWith("KubeletSpecs");
  sim.hooks.on({ where, times: 1 }, () => vi.waitUntil(() => node.kubeletRuns > runs, 9000));
  expect(await change("w-1", CRASHES_KUBELET)).toMatch(/kubelet.*--bogus[^]*has its former one back/);
});

it("leaves the node as it is with onFailure: keep, and fails there again until the config is corrected", async () => {
  const { change, journal, noted } = await start();
  expect(await change("w-1", CRASHES_KUBELET, { onFailure: "keep" })).toMatch(
    /keeps its new config, because onFailure/,
  );
  expect(await change("w-1", CRASHES_KUBELET, { confirm: ["unwell w-1"] })).toMatch(/kubelet.*--bogus/);
  expect([journal.changes(), noted()]).toEqual([["apply w-1"], ["w-1"]]);
  expect([await change("w-1", SYSCTL), noted()]).toEqual([undefined, []]);
});

it("does not blame a change for what was wrong before it, and goes on at the operator's word", async () => {
  const { change, journal, sim, printed } = await start();
  sim.node("w-1").faults.failingServices = { "ext-tailscale": "no auth key" };
  expect(await change("w-1", SYSCTL)).toMatch(/ext-tailscale[^]*"unwell w-1"/);
  expect(await change("w-1", SYSCTL, { confirm: ["unwell w-1"] })).toBeUndefined();
  expect(journal.changes()).toEqual(["apply w-1"]);
  expect(printed).toContainEqual(expect.stringMatching(/ext-tailscale.*You have confirmed "unwell w-1"/));
  // The phrase covers nothing that the change itself breaks.
  expect(await change("w-1", CRASHES_KUBELET, { confirm: ["unwell w-1"] })).toMatch(/has its former one back/);
});

it("sees what a change breaks beside what was wrong before", async () => {
  const { change, sim } = await start();
  sim.node("cp-1").faults.failingServices = { "ext-tailscale": "no auth key" };
  expect(await change("cp-1", { cluster: { apiServer: BOGUS } })).toMatch(/kube-apiserver[^]*has its former one back/);
});

it("keeps a config after which the kubelet no longer shows Talos its pods", async () => {
  const { change, journal } = await start();
  const kubelet = { extraArgs: { "rotate-server-certificates": "true" } };
  expect(await change("cp-1", { machine: { kubelet } })).toBeUndefined();
  expect(journal.changes()).toEqual(["apply cp-1"]);
});

it("keeps a config whose new key may have encrypted a Secret", async () => {
  const { change, journal } = await start();
  const key = Buffer.alloc(32, 7).toString("base64");
  const message = await change("cp-1", { ...CRASHES_KUBELET, cluster: { aescbcEncryptionSecret: key } });
  expect(message).toMatch(/keeps its new config, because a Secret may be encrypted/);
  expect(journal.changes()).toEqual(["apply cp-1"]);
});

it("takes nothing back from another machine that has got the address", async () => {
  const { change, journal, sim, printed } = await start({ workers: 2 });
  const isUndoing = () => printed.some((line) => line.includes("gets its former config back"));
  sim.hooks.on({ where: isUndoing, times: 1 }, () => sim.swapAddresses("w-1", "w-2"));
  expect(await change("w-1", CRASHES_KUBELET)).toMatch(/Taking the config back has not finished: The machine at/);
  expect(journal.changes()).toEqual(["apply w-1"]);
});

it("asks a new endpoint before any node takes it", async () => {
  const { change, journal, sim } = await start();
  const at = (address: string) => ({ cluster: { controlPlane: { endpoint: `https://${address}:6443` } } });
  expect(await change("cp-1", at(await sim.claim()), {}, 1000)).toMatch(
    /the new endpoint .*ECONNREFUSED[^]*Nothing was sent/,
  );
  expect(journal.changes()).toEqual([]);
  expect(await change("w-1", at(sim.node("cp-1").address))).toBeUndefined();
});

it("does not begin with a node once the update is paused", async () => {
  const { change, journal } = await start();
  expect(await change("w-1", SYSCTL, { isPaused: () => true })).toMatch(/paused before w-1/);
  expect(journal.changes()).toEqual([]);
});

it("cycles the power for a reboot when the rollout says so", async () => {
  const { change, journal } = await start();
  expect(await change("w-1", { machine: { env: { A: "hello-there" } } }, { rebootMode: "powercycle" })).toBeUndefined();
  expect(journal.of("reboot")).toMatchObject([{ node: "w-1", powercycle: true }]);
});
