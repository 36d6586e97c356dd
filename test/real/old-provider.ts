// The configs, the project and the state that `@pulumiverse/talos` 0.7.1 would have made, from the bench's secrets.yaml.
import { readFileSync, writeFileSync } from "node:fs";
import { wrapSecret } from "../../src/runtime/tools/pulumi/state";
import { OldProject } from "../support/old-project";
import { oldCredentials, OldState } from "../support/old-state";
import type { Workspace } from "../support/workspace";
import type { Bench } from "./bench";
import { endpointOf, offline } from "./by-hand";
import { compatibleProgram, CONTRACT, INSTALLER, type ProgramCluster } from "./compatible-program";
import type { Operator } from "./operator";

type OldCluster = ProgramCluster & { installer?: string };

/** Writes each role's config into the bench's folder base, and each node's patched one as NAME.yaml. */
export async function renderOldConfigs(operator: Operator, cluster: OldCluster) {
  const { nodes, kubernetesVersion, installer = INSTALLER } = cluster;
  await offline(operator, [
    ...["gen", "config", "lab", endpointOf(nodes[0]!.machine), "--with-secrets=secrets.yaml", "--output=base"],
    ...[`--talos-version=${CONTRACT}`, `--kubernetes-version=${kubernetesVersion}`],
    ...[`--install-image=${installer}`, "--with-docs=false", "--with-examples=false", "--force"],
  ]);
  for (const { name, role, patches } of nodes) {
    const flags = patches.map((patch) => `--patch=${patch}`);
    const patched = await offline(operator, ["machineconfig", "patch", `base/${role}.yaml`, ...flags]);
    writeFileSync(operator.bench.path(`${name}.yaml`), patched.slice(0, -1));
  }
}

/** For the configs that `renderOldConfigs` has written. */
export function oldProject(bench: Bench, workspace: Workspace, cluster: OldCluster): Promise<OldProject> {
  const read = (name: string) => readFileSync(bench.path(name), "utf8");
  const controlPlane = cluster.nodes[0]!.machine;
  const credentials = oldCredentials(read("secrets.yaml"), { endpoint: endpointOf(controlPlane) });
  const old = new OldState(credentials);
  const secrets = old.secrets("secrets", {}, CONTRACT);
  const [first] = cluster.nodes.map(({ name, role, machine, patches }) => {
    const args = { node: machine.address, configPatches: patches };
    return old.apply(name, read(`base/${role}.yaml`), args, { dependsOn: [secrets] }, read(`${name}.yaml`));
  });
  const access = { node: controlPlane.address };
  const bootstrap = old.bootstrap("cp-1", access, { dependsOn: [secrets, first] });
  old.kubeconfig("cp-1", access, { dependsOn: [secrets, bootstrap] });
  old.root.outputs = { kubeconfig: wrapSecret(credentials.kubeconfig) };

  const dependencies = { "@pulumi/pulumi": "^3.226.0", "@pulumiverse/talos": "0.7.1" };
  const compilerOptions = { target: "es2020", module: "commonjs", moduleResolution: "node", noCheck: true };
  const files = {
    "Pulumi.yaml": "name: lab\nruntime: nodejs\n",
    "package.json": JSON.stringify({ name: "lab", private: true, dependencies }),
    "tsconfig.json": JSON.stringify({ compilerOptions }),
    "index.ts": compatibleProgram("@pulumiverse/talos", cluster, JSON.stringify(cluster.installer ?? INSTALLER)),
  };
  return OldProject.create(workspace, files, { dev: old.export });
}
