import { expect } from "vitest";
import YAML from "yaml";
import { succeeds } from "../support/run";
import { type BenchMachine, eventually } from "./bench";
import { kubernetesVersions } from "./build/kubernetes";
import { talosVersions } from "./build/programs";
import { VIP } from "./host/site";
import { scenario } from "./scenario";

const { bench, operator, project, step } = await scenario("identity");
const [controlPlane, first, second] = [bench.machine(11), bench.machine(21), bench.machine(22)];
/** Where each worker answers once they have swapped leases. */
const swapped = { "w-1": second, "w-2": first };

const field = (at: BenchMachine, resource: string, name: string) =>
  operator.talosctl(at, "get", ...resource.split(" "), "-o", `jsonpath={.spec.${name}}`);

/** The id is on STATE, and a wipe gives EPHEMERAL a new file system. */
const stateAt = async (at: BenchMachine) => ({
  hostname: await field(at, "hostname", "hostname"),
  disk: [await field(at, "identity", "nodeId"), await field(at, "volumestatus EPHEMERAL", "uuid")],
  history: await operator.history(at),
});
const workers = () => Promise.all(Object.values(swapped).map(stateAt));

async function expectRefusal(attempt: () => Promise<{ code: number | null; output: string }>) {
  const before = await workers();
  const { code, output } = await attempt();
  expect(code, output).not.toBe(0);
  expect(output).toContain(`The machine at ${first.address} is w-2, not w-1. w-1 answers at ${second.address}.`);
  expect(await workers()).toEqual(before);
  await operator.readyNodes("cp-1", "w-1", "w-2");
  return output;
}

step("brings up two workers, which then swap their leases", async () => {
  await operator.generate([
    ...[`--control-plane=cp-1=${controlPlane.address}`, `--vip=${VIP}`],
    ...[`--worker=w-1=${first.address}`, `--worker=w-2=${second.address}`],
    ...[`--talos-version=${talosVersions.newer}`, `--kubernetes-version=${kubernetesVersions.newer}`],
  ]);
  project.editSpec((spec) => (spec.onRemove = "reset"));
  await operator.boot(controlPlane, first, second);
  await operator.up();
  await operator.useCredentials();
  await operator.readyNodes("cp-1", "w-1", "w-2");

  await bench.swapLeases(21, 22);
  for (const machine of [first, second]) await operator.talosctl(machine, "reboot", "--wait=false");
  for (const [name, at] of Object.entries(swapped)) {
    const isThere = async () =>
      (await field(at, "hostname", "hostname")) === name &&
      (await field(at, "machinestatus", "status.ready")) === "true";
    await eventually(`${name} at its new address`, isThere);
  }
});

step("refuses to remove w-1", async () => {
  const spec = project.read("cluster.yaml");
  project.editSpec(({ nodes }) => delete nodes["w-1"]);
  await expectRefusal(() => project.tryUp()).finally(() => project.write({ "cluster.yaml": spec }));
});

step("refuses to reboot w-1", () => expectRefusal(() => project.talosStack(["reboot", "w-1", "--yes"])));

step("refuses a patch, and applies it after the edit that it prints", async () => {
  project.write({
    "patches/worker/swappiness.yaml": YAML.stringify({ machine: { sysctls: { "vm.swappiness": "17" } } }),
  });
  const output = await expectRefusal(() => project.tryUp());

  const [one, other] = await workers();
  const edits = [...output.matchAll(/nodes\.([\w-]+)\.address to (\d+(?:\.\d+){3})/g)];
  project.editSpec(({ nodes }) => edits.forEach(([, name, address]) => (nodes[name].address = address)));
  await operator.up();
  for (const at of [first, second]) expect(await operator.talosctl(at, "read", "/proc/sys/vm/swappiness")).toBe("17");
  expect(await workers()).toMatchObject([one, other].map(({ hostname, disk }) => ({ hostname, disk })));
});

step("then reboots and removes w-1, and leaves w-2 alone", async () => {
  const [bootId, other] = [await operator.bootId(swapped["w-1"]), await stateAt(swapped["w-2"])];
  await succeeds(project.talosStack(["reboot", "w-1", "--yes"]));
  expect(await operator.bootId(swapped["w-1"])).not.toBe(bootId);

  project.editSpec(({ nodes }) => delete nodes["w-1"]);
  await operator.up();
  await operator.inMaintenance(swapped["w-1"]);
  await operator.readyNodes("cp-1", "w-2");
  expect(await stateAt(swapped["w-2"])).toEqual(other);
});
