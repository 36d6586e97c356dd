import { writeFileSync } from "node:fs";
import { mapLimited } from "../../src/runtime/support/concurrency";
import { localVolume } from "../runtime/gates/storage-objects";
import { type Simulator, startSimulator } from "../simulator/simulator";
import { clusterProject } from "../support/cluster";
import { succeeds } from "../support/run";
import { Workspace } from "../support/workspace";
import { installTool, toolPath } from "../toolchain/tools";
import { peakMegabytes, row, sideBySide } from "./measure";

const [PODS, VOLUMES, NAMESPACES] = [5000, 1000, 20];
const RESOURCES = "nodes,pods,persistentvolumes,poddisruptionbudgets";

/** Every namespace has a budget that allows no eviction, so that all pods have to be read. */
async function populate(sim: Simulator): Promise<void> {
  const { backend } = sim.kubernetes;
  const create = async (path: string, object, status?: object) => {
    const replies = [await backend.request("POST", path, object)];
    if (status) replies.push(await backend.request("PATCH", `${path}/${object.metadata.name}/status`, { status }));
    for (const { status: code, body } of replies) if (code >= 300) throw new Error(`${path}: ${body.message}`);
  };
  const times = (count: number, work: (index: number) => Promise<unknown>) =>
    mapLimited([...Array(count).keys()], 16, work);
  const nodeOf = (index: number) => sim.workers[index % sim.workers.length].name;
  await times(NAMESPACES, async (index) => {
    await create("/api/v1/namespaces", { metadata: { name: `ns-${index}` } });
    const budget = { metadata: { name: "db" }, spec: { minAvailable: 1, selector: { matchLabels: { app: "db" } } } };
    const status = { expectedPods: 1, desiredHealthy: 1, currentHealthy: 1, disruptionsAllowed: 0 };
    await create(`/apis/policy/v1/namespaces/ns-${index}/poddisruptionbudgets`, budget, status);
  });
  await times(PODS, (index) => {
    const env = [...Array(10).keys()].map((key) => ({ name: `SETTING_${key}`, value: `value-${index}-${key}` }));
    const metadata = { name: `pod-${index}`, labels: { app: index < NAMESPACES ? "db" : "web" } };
    const pod = { metadata, spec: { nodeName: nodeOf(index), containers: [{ name: "app", image: "app", env }] } };
    const isReady = index < NAMESPACES && { conditions: [{ type: "Ready", status: "True" }] };
    return create(`/api/v1/namespaces/ns-${index % NAMESPACES}/pods`, pod, isReady || undefined);
  });
  await times(VOLUMES, (index) => {
    const { path, object } = localVolume(`volume-${index}`, nodeOf(index));
    return create(path, object, object.status);
  });
}

export async function benchPlanLive() {
  for (const tool of ["etcd", "kube-apiserver", "kubectl"] as const) await installTool(tool);
  const [sim, workspace] = [await startSimulator({ workers: 4, kubernetes: "real" }), new Workspace()];
  try {
    const project = await clusterProject(workspace, sim, { onRemove: "reset" });
    await project.up();
    await sim.settled();
    await populate(sim);
    sim.stopClock();
    writeFileSync(workspace.env.KUBECONFIG, (await project.outputs()).kubeconfig);
    project.write({ "patches/all/env.yaml": "machine: { env: { GREETING: hello-there } }" });
    project.editSpec((spec) => delete spec.nodes["w-4"]);
    const start = () => project.startTalosStack(["plan", "--live", "--stack", "dev"]);
    const plan = async () => {
      const { code, stdout } = await start().done;
      if (code !== 3 || !/never allows an eviction[^]*w-4 holds data/.test(stdout))
        throw new Error(`It found: ${stdout}`);
    };
    const get = () =>
      succeeds(workspace.run(toolPath("kubectl"), ["get", RESOURCES, "--all-namespaces", "-o", "json"]));
    const [live, kubectl] = await sideBySide([plan, get], 3);
    return [
      row("`plan --live` with 5,000 pods and 1,000 volumes, against `kubectl get` of them as JSON", live, kubectl, 2),
      row("Its peak memory", await peakMegabytes(start()), 300, 1, "MB"),
    ];
  } finally {
    await workspace.remove();
    await sim.stop();
  }
}
