// What the executor watches after a change, and what it relies on for a way back.
import { throughBoot } from "../../src/runtime/operations/reboot";
import { readVitals, volumesOf, wantedPodVersions } from "../../src/runtime/operations/vitals";
import { etcdAlarms, memberStatus, storageMinor } from "../../src/runtime/tools/talosctl/etcd-status";
import type { Recorder } from "./recorder";
import type { Subject } from "./suite";

const API_SERVER = "kube-apiserver";
const document = (kind: string, body: object) => ({ apiVersion: "v1alpha1", kind, ...body });

/** Less than any database, so that etcd's next write after a boot raises the alarm. */
export const TINY_QUOTA = { cluster: { etcd: { extraArgs: { "quota-backend-bytes": "16384" } } } };

/** For a simulated machine, which would otherwise swap a pod sooner than a busy host can look. */
export const SLOW_SWAP = { restart: 4000 };

export async function pods({ node, patched, until }: Subject, recorder: Recorder) {
  const apiServer = async () => (await readVitals(node, "controlplane")).runs.get(API_SERVER);
  await until("the API server", async () => (await apiServer())?.started !== undefined);
  const [before, run] = [await wantedPodVersions(node), await apiServer()];
  await recorder.note("pods: annotations", async () =>
    [...before].map(([name, versions]) => [name, Object.keys(versions).sort()]).sort(),
  );
  await recorder.note("kubelet: its spec names its Node", async () => {
    const { nodeName } = await readVitals(node, "controlplane");
    return nodeName === (await node.kubernetesName());
  });
  const configuration = { defaults: { warn: "baseline" } };
  await node.apply(
    await patched(document("KubeAdmissionControlConfig", { name: "PodSecurity", configuration })),
    "no-reboot",
  );
  await recorder.note("pods: the old API server still runs when Talos wants a new one", async () => {
    let now = run;
    await until("Talos to want a new pod", async () => (now = await apiServer())?.wanted !== run!.wanted);
    return now!.started === run!.started;
  });
  await recorder.note("pods: what an admission config changes of the API server", async () => {
    const after = (await wantedPodVersions(node)).get(API_SERVER)!;
    return Object.keys(after)
      .filter((key) => after[key] !== before.get(API_SERVER)![key])
      .sort();
  });
  await recorder.noteOutcome("pods: it is swapped", () =>
    until("the new pod", async () => ![undefined, run!.started].includes((await apiServer())?.started)),
  );
}

export async function volumes({ node, patched, until }: Subject, recorder: Recorder) {
  const provisioning = { diskSelector: { match: "system_disk" }, minSize: "1GB" };
  await node.apply(await patched(document("UserVolumeConfig", { name: "data", provisioning })), "no-reboot");
  const own = async () => (await volumesOf(node)).find(({ metadata }) => metadata.id === "u-data")?.spec;
  await recorder.note("volumes: one that has no room", async () => {
    await until("the volume's error", async () => !!(await own())?.errorMessage);
    const { phase, errorMessage } = (await own())!;
    return { phase, reason: /^no disks matched/.exec(errorMessage!)?.[0] ?? errorMessage };
  });
}

export async function pulls({ node, machine }: Subject, recorder: Recorder) {
  const pull = (image: string) =>
    node.run(["image", "pull", "--namespace=system", image], { timeoutMs: machine.timeoutMs });
  await recorder.noteOutcome("pull: the installer", () => pull(machine.installerImage));
  await recorder.noteOutcome("pull: one that does not exist", () =>
    pull(machine.installerImage.replace(/[^:]+$/, "missing")),
  );
}

/** The node has booted with `TINY_QUOTA`, after an upgrade. */
export async function alarmsAndRollback({ node, cluster, config, until }: Subject, recorder: Recorder) {
  const alarms = async () => (await etcdAlarms(node)).map(({ alarm }) => alarm);
  await until("the alarm", async () => (await alarms()).length > 0);
  await recorder.note("etcd: alarms over its quota", alarms);
  await recorder.note("etcd: status", async () => {
    const { size, inUse, isLeader } = await memberStatus(node);
    return { holdsWhatIsInUse: size >= inUse && inUse > 0, isLeader, storage: await storageMinor(node) };
  });
  await recorder.note("etcd: alarms after a defragmentation", () => node.run(["etcd", "defrag"]).then(alarms));
  await node.apply(config, "staged");
  await recorder.noteOutcome("rollback: reboots", () =>
    throughBoot(cluster, node, "node", () => node.run(["rollback"])),
  );
  await until("etcd", async () => (await node.service("etcd")).healthy);
  await recorder.note("etcd: alarms under a higher quota", alarms);
  await recorder.note("etcd: alarms once disarmed", () => node.run(["etcd", "alarm", "disarm"]).then(alarms));
}
