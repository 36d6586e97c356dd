import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import YAML from "yaml";
import { succeeds } from "../support/run";
import { type BenchMachine, eventually } from "./bench";
import { kubernetesVersions } from "./build/kubernetes";
import { VIP } from "./host/site";
import { document } from "./operator";
import { scenario } from "./scenario";

/** Longer than the election of a leader, and shorter than any reboot under emulation. */
const ELECTION_SECONDS = 20;

/** What lets three emulated control planes share two cores: fewer timers, fewer logs and no scheduler. */
const LIGHTER = [
  {
    cluster: {
      etcd: { extraArgs: { "heartbeat-interval": "500", "election-timeout": "5000", "log-level": "error" } },
    },
  },
  document("KubeSchedulerConfig", { enabled: false }),
  document("KubePrismConfig", { $patch: "delete" }),
  document("DiscoveryServiceConfig", { name: "default", $patch: "delete" }),
  document("KubeletConfig", {
    extraArgs: { "housekeeping-interval": "1m" },
    config: { localStorageCapacityIsolation: false, cpuManagerReconcilePeriod: "10m" },
  }),
];

const { bench, operator, project, step } = await scenario("control-planes");
const machines = [11, 12, 13].map((number) => bench.machine(number));
const [first, second, third] = machines as [BenchMachine, BenchMachine, BenchMachine];

/** Asks every member once a second while the work lasts. A healthy one proves a quorum. */
async function watchEtcd(work: () => Promise<unknown>) {
  const working = work();
  let [finished, lastQuorum, secondsWithoutQuorum] = [false, Date.now(), 0];
  void Promise.allSettled([working]).then(() => (finished = true));
  const aloneDown = new Set<string>();
  while (!finished) {
    const healthy = await Promise.all(machines.map((machine) => machine.etcdIsHealthy()));
    const down = machines.filter((_, index) => !healthy[index]);
    if (down.length === 1) aloneDown.add(down[0].address);
    if (healthy.includes(true)) lastQuorum = Date.now();
    secondsWithoutQuorum = Math.max(secondsWithoutQuorum, (Date.now() - lastQuorum) / 1000);
    await sleep(1000);
  }
  await working;
  return { secondsWithoutQuorum, aloneDown: [...aloneDown].sort() };
}

step("brings up three control planes in one up, as one etcd", async () => {
  await operator.generate([
    ...machines.map(({ address }, index) => `--control-plane=cp-${index + 1}=${address}`),
    ...[`--vip=${VIP}`, `--kubernetes-version=${kubernetesVersions.newer}`],
  ]);
  project.editSpec((spec) => (spec.onRemove = "reset"));
  project.write({ "patches/all/lighter.yaml": LIGHTER.map((each) => YAML.stringify(each)).join("---\n") });
  await succeeds(project.talosStack(["validate"]));
  await operator.boot(...machines);
  await operator.up();
  await operator.useCredentials();
  for (const machine of machines) expect(await operator.voters(machine)).toEqual(["cp-1", "cp-2", "cp-3"]);
  await operator.readyNodes("cp-1", "cp-2", "cp-3");
  await operator.kubectl("create", "configmap", "first", "--from-literal=written=before the backup");
});

step("reboots them one by one, and etcd keeps its quorum", async () => {
  const file = { path: "/var/note", op: "create", permissions: 0o644, content: "rebooted" };
  project.write({ "patches/all/file.yaml": YAML.stringify({ machine: { files: [file] } }) });
  const { secondsWithoutQuorum, aloneDown } = await watchEtcd(() => operator.up());
  expect(secondsWithoutQuorum).toBeLessThan(ELECTION_SECONDS);
  expect(aloneDown).toEqual(machines.map(({ address }) => address));
  for (const machine of machines) expect(await operator.talosctl(machine, "read", file.path)).toBe("rebooted");
  await operator.readyNodes("cp-1", "cp-2", "cp-3");
});

step("removes one with a reset, and etcd keeps its quorum", async () => {
  project.editSpec((spec) => delete spec.nodes["cp-3"]);
  const { secondsWithoutQuorum } = await watchEtcd(() => operator.up());
  expect(secondsWithoutQuorum).toBeLessThan(ELECTION_SECONDS);
  expect(await operator.voters(first)).toEqual(["cp-1", "cp-2"]);
  await operator.inMaintenance(third);
  await third.powerOff();
  expect(Object.keys(await operator.nodes())).toEqual(["cp-1", "cp-2"]);
});

step("backs up, and loses every control plane's disks", async () => {
  await succeeds(project.talosStack(["backup"]));
  await operator.kubectl("create", "configmap", "too-late");
  for (const machine of [first, second]) {
    await machine.powerOff();
    await machine.replaceDisks();
  }
  await operator.boot(first, second);
});

step("recovers the cluster as it was at the backup", async () => {
  const backup = readdirSync(project.path("backups", "dev")).find((name) => name.endsWith("-manual.json"))!;
  await succeeds(project.talosStack(["recover", project.path("backups", "dev", backup), "--yes"]));
  await operator.up();
  for (const machine of [first, second]) expect(await operator.voters(machine)).toEqual(["cp-1", "cp-2"]);
  expect(await operator.kubectl("get", "configmap", "first", "-o", "jsonpath={.data.written}")).toBe(
    "before the backup",
  );
  expect(await operator.kubectl("get", "configmaps", "-o", "name")).not.toContain("too-late");

  // The snapshot's Nodes were Ready already, so only their boot ids show that the new machines have reported.
  const bootIds = { "cp-1": await operator.bootId(first), "cp-2": await operator.bootId(second) };
  await eventually("the new machines' Nodes", async () => {
    const nodes = await operator.readyNodes("cp-1", "cp-2");
    return Object.entries(bootIds).every(([name, id]) => nodes[name].bootID === id);
  });
  await succeeds(project.talosStack(["diff"]));
});
