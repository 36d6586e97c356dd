import { randomInt, randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { expect, onTestFinished } from "vitest";
import YAML from "yaml";
import { succeeds } from "../support/run";
import { eventually } from "./bench";
import { kubernetesVersions } from "./build/kubernetes";
import { talosVersions } from "./build/programs";
import { CONTRACT } from "./compatible-program";
import { oldProject } from "./old-provider";
import { BenchWorkspace, document } from "./operator";
import { scenario } from "./scenario";
import { Load } from "./workloads/load";
import { CLAIM, NAMESPACE, VOLUME_NODE } from "./workloads/manifests";
import { describeForOldProvider } from "./workloads/old-cluster";

const { bench, operator, project, step } = await scenario("workloads", {
  talosVersion: talosVersions.older,
  leases: "default",
});
const machines = { "cp-1": bench.machine(11), "w-1": bench.machine(21), "w-2": bench.machine(22) };
const [names, all] = [Object.keys(machines), Object.values(machines)];
const workers = all.slice(1);
const load = new Load(operator, machines[VOLUME_NODE]);

const bootIds = () => Promise.all(all.map((machine) => operator.bootId(machine)));
const histories = () => Promise.all(all.map((machine) => operator.history(machine)));
const patch = (file: string, content: object) => project.write({ [`patches/${file}.yaml`]: YAML.stringify(content) });

/** A step in which exactly these nodes reboot, no request fails, and no acknowledged record is lost. */
function unnoticed(title: string, rebooting: string[], work: () => Promise<unknown>) {
  step(title, async () => {
    const before = await bootIds();
    expect(await load.during(title, work)).toMatchObject({ failures: 0, lost: 0 });
    const after = await bootIds();
    expect(names.filter((_, index) => after[index] !== before[index])).toEqual(rebooting);
    await operator.readyNodes(...names);
  });
}

/** What an update prints when it refuses the spec as it is now. It must leave every node as it was. */
async function refusal(): Promise<string> {
  const before = await histories();
  const { code, output } = await operator.tryUp();
  expect(code, output).not.toBe(0);
  expect(await histories()).toEqual(before);
  return output;
}

step("brings up a control plane and two workers", async () => {
  await operator.generate([
    `--control-plane=cp-1=${machines["cp-1"].address}`,
    ...[`--worker=w-1=${machines["w-1"].address}`, `--worker=w-2=${machines["w-2"].address}`],
    ...[`--talos-version=${talosVersions.older}`, `--kubernetes-version=${kubernetesVersions.older}`],
  ]);
  // The contract is one that the old provider has, so that its state can describe this cluster.
  project.editSpec((spec) => Object.assign(spec, { contract: CONTRACT, onRemove: "reset" }));
  patch(`node/${VOLUME_NODE}/volume`, document("UserVolumeConfig", { name: "records", volumeType: "directory" }));
  await operator.boot(...all);
  await operator.up();
  await operator.useCredentials();
  await operator.readyNodes(...names);
});

step("deploys the service and the store, and names them as probes", async () => {
  await load.deploy();
  project.editSpec(
    (spec) => (spec.probes = [{ deployment: `${NAMESPACE}/web` }, { statefulSet: `${NAMESPACE}/store` }]),
  );
});

unnoticed("applies a live patch", [], async () => {
  // The values differ in each run, so that a step on kept machines has something to do.
  const limit = String(randomInt(100_000, 1_000_000));
  patch("all/watches", { machine: { sysctls: { "fs.inotify.max_user_watches": limit } } });
  await operator.up();
  for (const machine of all) {
    expect(await operator.talosctl(machine, "read", "/proc/sys/fs/inotify/max_user_watches")).toBe(limit);
  }
});

unnoticed("applies a patch that reboots the workers", ["w-1", "w-2"], async () => {
  const content = randomUUID();
  patch("worker/file", { machine: { files: [{ path: "/var/note", op: "create", permissions: 0o644, content }] } });
  await operator.up();
  for (const machine of workers) expect(await operator.talosctl(machine, "read", "/var/note")).toBe(content);
});

unnoticed("upgrades Talos", names, async () => {
  project.editSpec((spec) => (spec.talosVersion = talosVersions.newer));
  await operator.up();
  const upgraded = { osImage: `Talos (${talosVersions.newer})` };
  expect(Object.values(await operator.nodes())).toMatchObject(names.map(() => upgraded));
});

unnoticed("upgrades Kubernetes", [], async () => {
  project.editSpec((spec) => (spec.kubernetesVersion = kubernetesVersions.newer));
  await operator.up();
  const upgraded = { kubeletVersion: kubernetesVersions.newer };
  expect(Object.values(await operator.nodes())).toMatchObject(names.map(() => upgraded));
  expect(JSON.parse(await operator.kubectl("get", "--raw=/version")).gitVersion).toBe(kubernetesVersions.newer);
});

unnoticed("downgrades Talos on one worker, once that is confirmed", ["w-2"], async () => {
  const phrase = `downgrade to ${talosVersions.older}`;
  project.editSpec((spec) => (spec.nodes["w-2"].talosVersion = talosVersions.older));
  expect(await refusal()).toContain(phrase);
  project.editSpec((spec) => (spec.confirm = [phrase]));
  await operator.up();
  project.editSpec((spec) => delete spec.confirm);
  const versions = [talosVersions.newer, talosVersions.newer, talosVersions.older];
  expect(Object.values(await operator.nodes())).toMatchObject(versions.map((one) => ({ osImage: `Talos (${one})` })));
  expect(await operator.talosctl(machines["w-2"], "get", "version")).toContain(talosVersions.older);
});

unnoticed("reboots every node", names, () => operator.talosStack("reboot", "--all", "--yes"));

unnoticed("migrates a second project from the old provider's state", [], async () => {
  const [before, workspace] = [await histories(), new BenchWorkspace(bench)];
  onTestFinished(() => workspace.remove());
  const migrated = await oldProject(bench, workspace, await describeForOldProvider(operator, machines));
  expect((await succeeds(migrated.cli(["migrate", "--yes"]))).stdout).toContain("its proof passed");
  await operator.up(migrated);
  await succeeds(migrated.talosStack(["diff"]));
  expect(await histories()).toEqual(before);
});

step("does see failures when both workers are rebooted by hand", async () => {
  const { failures, lost } = await load.during("both workers are rebooted by hand", () =>
    Promise.all(
      workers.map(async (machine) => {
        const before = await operator.bootId(machine);
        await operator.talosctl(machine, "reboot", "--wait=false");
        await eventually(`${machine.address} to reboot`, async () => (await operator.bootId(machine)) !== before);
      }),
    ),
  );
  expect(failures).toBeGreaterThan(0);
  expect(lost).toBe(0);
  await operator.readyNodes(...names);
});

step("loses no record when the cluster is shut down and resumed", async () => {
  const { lost } = await load.during("the cluster is shut down and resumed", async () => {
    await operator.talosStack("shutdown", "--all", "--yes");
    for (const machine of all) await eventually(`${machine.address} to power off`, async () => !(await machine.isOn()));
    for (const machine of all) await machine.powerOn();
    await operator.talosStack("resume");
    expect(Object.values(await operator.nodes())).toMatchObject(names.map(() => ({ cordoned: false })));
  });
  expect(lost).toBe(0);
  await operator.readyNodes(...names);
});

unnoticed("refuses to erase the volume's node", [], async () => {
  const podIds = () => operator.kubectl("get", "pods", "-n", NAMESPACE, "-o", "jsonpath={.items[*].metadata.uid}");
  const [folder, pods] = [`patches/node/${VOLUME_NODE}`, await podIds()];
  const files = Object.fromEntries(["cluster.yaml", `${folder}/volume.yaml`].map((file) => [file, project.read(file)]));
  onTestFinished(() => project.write(files));
  rmSync(project.path(folder), { recursive: true });
  project.editSpec(({ nodes }) => delete nodes[VOLUME_NODE]);
  const output = await refusal();
  expect(output).toContain(`${NAMESPACE}/${CLAIM}`);
  expect(output).toContain(`erase data on ${VOLUME_NODE}`);
  expect(await podIds()).toBe(pods);
});
