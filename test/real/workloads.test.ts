import { randomInt, randomUUID } from "node:crypto";
import { expect } from "vitest";
import YAML from "yaml";
import { kubernetesVersions } from "./build/kubernetes";
import { talosVersions } from "./build/programs";
import { CONTRACT } from "./compatible-program";
import { document } from "./operator";
import { scenario } from "./scenario";
import { Load } from "./workloads/load";
import { NAMESPACE, VOLUME_NODE } from "./workloads/manifests";

const { bench, operator, project, step } = await scenario("workloads", {
  talosVersion: talosVersions.older,
  moreControllers: ["disruption", "statefulset", "persistentvolume-binder"],
});
const machines = { "cp-1": bench.machine(11), "w-1": bench.machine(21), "w-2": bench.machine(22) };
const [names, all] = [Object.keys(machines), Object.values(machines)];
const load = new Load(operator, machines[VOLUME_NODE]);

const bootIds = () => Promise.all(all.map((machine) => operator.bootId(machine)));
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
  project.editSpec((spec) => (spec.probes = [{ deployment: `${NAMESPACE}/web` }]));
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
  for (const machine of all.slice(1)) expect(await operator.talosctl(machine, "read", "/var/note")).toBe(content);
});
