import { existsSync, readdirSync, writeFileSync } from "node:fs";
import YAML from "yaml";
import type { BenchMachine } from "../bench";
import { offline } from "../by-hand";
import type { ProgramCluster } from "../compatible-program";
import { renderOldConfigs } from "../old-provider";
import { document, type Operator } from "../operator";

/** The running cluster as a program for the old provider would declare it: its secrets, and the project's own patches. */
export async function describeForOldProvider(operator: Operator, machines: Record<string, BenchMachine>) {
  const { bench, project } = operator;
  const configOf = (machine: BenchMachine) =>
    operator.talosctl(machine, "get", "machineconfig", "v1alpha1", "-o", "jsonpath={.spec}");
  writeFileSync(bench.path("running.yaml"), await configOf(machines["cp-1"]!));
  await offline(operator, ["gen", "secrets", "--from-controlplane-config=running.yaml", "--force"]);

  const cluster: ProgramCluster = {
    kubernetesVersion: YAML.parse(project.read("cluster.yaml")).kubernetesVersion,
    nodes: [],
  };
  for (const [name, machine] of Object.entries(machines)) {
    const { type: role, install } = YAML.parseAllDocuments(await configOf(machine))[0]!.toJS().machine;
    const files = ["all", role, `node/${name}`].flatMap((folder) => patchFiles(project, folder));
    const ofSpec = [
      { machine: { install: { image: install.image } }, cluster: { network: { cni: { name: "none" } } } },
      document("HostnameConfig", { auto: "off", hostname: name }),
    ];
    const patches = [...ofSpec.map((patch) => JSON.stringify(patch)), ...files];
    cluster.nodes.push({ name, role, machine, patches });
  }
  await renderOldConfigs(operator, cluster);
  return cluster;
}

function patchFiles(project: Operator["project"], folder: string): string[] {
  const directory = project.path("patches", folder);
  return existsSync(directory) ? readdirSync(directory).map((file) => project.read(`patches/${folder}/${file}`)) : [];
}
