import { copyFileSync, readFileSync } from "node:fs";
import type { Bench } from "./bench";
import { bringUpByHand, offline } from "./by-hand";
import { clusterOfTwo, CONTRACT } from "./compatible-program";
import { oldProject, renderOldConfigs } from "./old-provider";
import type { Operator } from "./operator";

/** A control plane and a worker with the configs that the old provider renders. `make` brings them up. */
export function oldCluster(bench: Bench, operator: Operator, installer: string) {
  const [controlPlane, worker] = [bench.machine(11), bench.machine(21)];
  const cluster = { ...clusterOfTwo(controlPlane, worker), installer };
  const histories = () => Promise.all([controlPlane, worker].map((machine) => operator.history(machine)));

  async function make(): Promise<void> {
    await offline(operator, ["gen", "secrets", `--talos-version=${CONTRACT}`]);
    await renderOldConfigs(operator, cluster);
    for (const { name, role } of cluster.nodes) copyFileSync(bench.path(`${name}.yaml`), bench.path(`${role}.yaml`));
    await operator.useCredentials({ talosconfig: readFileSync(bench.path("base", "talosconfig"), "utf8") });
    await operator.boot(controlPlane, worker);
    await bringUpByHand(operator, controlPlane, [worker]);
    await operator.countReadyNodes(2);
  }

  const project = () => oldProject(bench, operator.workspace, cluster);
  return { machines: [controlPlane, worker], make, oldProject: project, histories };
}
