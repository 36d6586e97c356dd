import { readFileSync, writeFileSync } from "node:fs";
import { wrapSecret } from "../../src/runtime/tools/pulumi/state";
import { OldProject } from "../support/old-project";
import { oldCredentials, OldState } from "../support/old-state";
import type { Bench } from "./bench";
import { kubernetesVersions } from "./build/kubernetes";
import { bringUpByHand, endpointOf, offline } from "./by-hand";
import { compatibleProgram, CONTRACT, patchesFor } from "./compatible-program";
import type { Operator } from "./operator";

/** A control plane and a worker with the configs that the old provider renders. `make` brings them up. */
export function oldCluster(bench: Bench, operator: Operator, installer: string) {
  const [controlPlane, worker] = [bench.machine(11), bench.machine(21)];
  const roles = { controlplane: controlPlane, worker };
  const endpoint = endpointOf(controlPlane);

  const read = (name: string) => readFileSync(bench.path(name), "utf8");
  const histories = () => Promise.all([controlPlane, worker].map((machine) => operator.history(machine)));

  /** The project and state that `@pulumiverse/talos` 0.7.1 would have left for the files in the bench's folder. */
  function oldProject(): Promise<OldProject> {
    const credentials = oldCredentials(read("secrets.yaml"), { endpoint });
    const old = new OldState(credentials);
    const secrets = old.secrets("secrets", {}, CONTRACT);
    const [first] = (["controlplane", "worker"] as const).map((role) => {
      const args = { node: roles[role].address, configPatches: patchesFor(role) };
      const name = role === "worker" ? "w-1" : "cp-1";
      return old.apply(name, read(`base/${role}.yaml`), args, { dependsOn: [secrets] }, read(`${role}.yaml`));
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
      "index.ts": compatibleProgram("@pulumiverse/talos", [controlPlane, worker], JSON.stringify(installer)),
    };
    return OldProject.create(operator.workspace, files, { dev: old.export });
  }

  async function make(): Promise<void> {
    await offline(operator, ["gen", "secrets", `--talos-version=${CONTRACT}`]);
    await offline(operator, [
      ...["gen", "config", "lab", endpoint, "--with-secrets=secrets.yaml", "--output=base"],
      ...[`--talos-version=${CONTRACT}`, `--kubernetes-version=${kubernetesVersions.newer}`],
      ...[`--install-image=${installer}`, "--with-docs=false", "--with-examples=false"],
    ]);
    for (const role of ["controlplane", "worker"] as const) {
      const patches = patchesFor(role).map((patch) => `--patch=${patch}`);
      const patched = await offline(operator, ["machineconfig", "patch", `base/${role}.yaml`, ...patches]);
      writeFileSync(bench.path(`${role}.yaml`), patched.slice(0, -1));
    }
    await operator.useCredentials({ talosconfig: read("base/talosconfig") });
    await operator.boot(controlPlane, worker);
    await bringUpByHand(operator, controlPlane, [worker]);
    await operator.countReadyNodes(2);
  }

  return { machines: [controlPlane, worker], make, oldProject, histories };
}
