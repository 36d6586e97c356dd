import { expect, it } from "vitest";
import { changeNode } from "../../../src/runtime/operations/change-node";
import { outcomeLines } from "../../../src/runtime/operations/rollout-report";
import { renderConfig } from "../../simulator";
import { useTalosctl } from "../../toolchain";
import { addNode, policyOf, targetOf } from "../changes";
import { runningCluster } from "./running-cluster";

useTalosctl();

it("says what happened to each machine when a dead control plane is replaced under its name", async () => {
  const c = await runningCluster({ controlPlanes: 3 });
  const dead = c.client("cp-3");
  c.sim.node("cp-3").powerOff();
  await c.sim.kubernetes.settle();
  const machine = await c.sim.addNode("cp-4");
  const successor = c.client("cp-4", { name: "cp-3" });
  const cluster = c.cluster({ node: 8000 }, { controlPlanes: [c.client("cp-1"), c.client("cp-2"), successor, dead] });
  const record = { ...dead.route, role: "controlplane", hostname: "cp-3" } as const;
  await addNode(cluster, successor, renderConfig(machine), { departing: [record] });
  await c.sim.settled([machine]);

  const remaining = cluster.controlPlanes.slice(0, 3).map(({ route }) => ({ ...route, role: "controlplane" }) as const);
  const leaver = targetOf(dead, { recorded: [record], others: remaining });
  await changeNode(cluster, leaver, { removal: { remaining, replaced: true } }, policyOf());
  expect(outcomeLines(cluster.log.entries)).toEqual([
    expect.stringMatching(
      `^  etcd: saved in .*before-removal.etcd.age, dead member cp-3 at ${record.address} removed$`,
    ),
    "  cp-3: given its first config",
    `  cp-3 at ${record.address}: removed from the cluster`,
  ]);
});
