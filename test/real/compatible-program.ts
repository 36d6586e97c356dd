import type { BenchMachine } from "./bench";
import { kubernetesVersions } from "./build/kubernetes";
import { talosVersions } from "./build/programs";
import { endpointOf } from "./by-hand";
import { benchPatches } from "./operator";

export const CONTRACT = "v1.12";
export const INSTALLER = `ghcr.io/siderolabs/installer:${talosVersions.newer}`;

function patchesFor(role: "controlplane" | "worker"): string[] {
  const { all, controlplane } = benchPatches(CONTRACT);
  const noFlannel = { cluster: { network: { cni: { name: "none" } } } };
  return [...all, ...(role === "controlplane" ? [...controlplane, noFlannel] : [])].map((each) => JSON.stringify(each));
}

export interface ProgramCluster {
  kubernetesVersion: string;
  /** The control plane, cp-1, is the first. */
  nodes: { name: string; role: "controlplane" | "worker"; machine: BenchMachine; patches: string[] }[];
}

export const clusterOfTwo = (controlPlane: BenchMachine, worker: BenchMachine): ProgramCluster => ({
  kubernetesVersion: kubernetesVersions.newer,
  nodes: [
    { name: "cp-1", role: "controlplane", machine: controlPlane, patches: patchesFor("controlplane") },
    { name: "w-1", role: "worker", machine: worker, patches: patchesFor("worker") },
  ],
});

const applyOf = ({ name, machine, role, patches }: ProgramCluster["nodes"][number]) =>
  `apply("${name}", "${machine.address}", "${role}", ${JSON.stringify(patches)});`;

/** The cluster in the old provider's words. `installer` is an expression. */
export const compatibleProgram = (from: string, { nodes, kubernetesVersion }: ProgramCluster, installer: string) => `
import * as pulumi from "@pulumi/pulumi";
import * as talos from "${from}";

const { clientConfiguration, machineSecrets } = new talos.machine.Secrets("secrets", {});
const image = ${installer};
const apply = (name: string, node: string, machineType: string, configPatches: string[]) =>
  new talos.machine.ConfigurationApply(name, {
    clientConfiguration,
    node,
    configPatches,
    machineConfigurationInput: talos.machine.getConfigurationOutput({
      clusterName: "lab",
      clusterEndpoint: "${endpointOf(nodes[0]!.machine)}",
      machineType,
      machineSecrets,
      talosVersion: "${CONTRACT}",
      kubernetesVersion: "${kubernetesVersion.slice(1)}",
      configPatches: [pulumi.jsonStringify({ machine: { install: { image } } })],
    }).machineConfiguration,
  });

const first = ${nodes.map(applyOf).join("\n")}
const access = { clientConfiguration, node: "${nodes[0]!.machine.address}" };
const bootstrap = new talos.machine.Bootstrap("cp-1", access, { dependsOn: [first] });
export const kubeconfig = new talos.cluster.Kubeconfig("cp-1", access, { dependsOn: [bootstrap] }).kubeconfigRaw;
`;
