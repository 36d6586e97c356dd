import type { Simulator } from "../simulator/simulator";
import type { Project } from "./project";
import type { Workspace } from "./workspace";

const PROGRAM = `import * as talos from "talos-stack";
const { endpoint, nodes, patches, protect } = require("./cluster.json");

const secrets = new talos.machine.Secrets("secrets", {}, { protect });
const { clientConfiguration, machineSecrets } = secrets;
const applies = Object.entries<any>(nodes).map(([name, { role, address, applyMode, patches: own = [] }]) => {
  const settings = { clusterName: "lab", clusterEndpoint: endpoint, talosVersion: "v1.12", kubernetesVersion: "1.34.3" };
  const config = talos.machine.getConfigurationOutput({ ...settings, machineType: role, machineSecrets });
  return new talos.machine.ConfigurationApply(name, {
    clientConfiguration,
    machineConfigurationInput: config.machineConfiguration,
    applyMode,
    configPatches: [...patches.all, ...own].map((patch) => JSON.stringify(patch)),
    node: address,
    onDestroy: { reset: true, reboot: true },
    timeouts: { create: "1m", update: "1m", delete: "1m" },
  });
});
const first = Object.values<any>(nodes).find(({ role }) => role === "controlplane");
new talos.machine.Bootstrap("etcd", { clientConfiguration, node: first.address }, { dependsOn: applies });
`;

/** A program on the compatible API whose nodes reset on removal. It reads them from cluster.json, shaped like a spec. */
export function compatProject(workspace: Workspace, simulator: Simulator): Promise<Project> {
  const roleOf = (node) => (simulator.controlPlanes.includes(node) ? "controlplane" : "worker");
  const nodes = Object.fromEntries(
    simulator.nodes.map((node) => [node.name, { role: roleOf(node), address: node.address }]),
  );
  const cluster = { endpoint: simulator.endpoint, nodes, patches: { all: [] }, protect: true };
  return workspace.project("lab", { "index.ts": PROGRAM, "cluster.json": JSON.stringify(cluster) });
}

export function editCompatCluster(project: Project, edit: (cluster: ReturnType<typeof JSON.parse>) => void): void {
  const cluster = JSON.parse(project.read("cluster.json"));
  edit(cluster);
  project.write({ "cluster.json": JSON.stringify(cluster) });
}
