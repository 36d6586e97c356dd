import { onTestFinished } from "vitest";
import { readStatus } from "../../../src/runtime/features/inspect/status";
import { carryOut } from "../../../src/runtime/features/repair/mend";
import { planRepair, type RepairPlan } from "../../../src/runtime/features/repair/plan";
import { Cluster } from "../../../src/runtime/operations/cluster";
import { StepLog } from "../../../src/runtime/support/step-log";
import { runningCluster } from "../running-cluster";
import { scratch } from "../scratch";

/** A running cluster with the stack that made it, in a project folder of its own. */
export async function repairableCluster(options, made, more = {}) {
  const before = process.cwd();
  process.chdir(scratch({ "Pulumi.yaml": "name: lab\nruntime: nodejs\n" }));
  onTestFinished(() => process.chdir(before));
  const running = await runningCluster(options, made);
  const { sim, talosctl, cluster, client } = running;
  for (const node of cluster.nodes) Object.assign(node, { talos: { version: sim.talosVersion }, ...more });
  const log = (talosctl.log = new StepLog({ stack: "dev", print: () => {} }));
  const gates = (health = 60_000) =>
    new Cluster({
      log,
      stack: "dev",
      controlPlanes: sim.controlPlanes.map(({ name }) => client(name)),
      timeouts: { node: 60_000, health, drain: 60_000, upgrade: 60_000 },
    });
  return {
    ...running,
    gates,
    status: () => readStatus(talosctl, cluster),
    plan: (...names: string[]) => planRepair(talosctl, cluster, names),
    mend: (plan: RepairPlan, { health = 60_000, requireNoUpdate = async () => {} } = {}) =>
      carryOut(plan, {
        ...{ talosctl, log, requireNoUpdate },
        gates: gates(health),
        cluster,
      }),
  };
}
