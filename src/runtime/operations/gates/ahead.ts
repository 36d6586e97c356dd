// Each node passes its own gates at its turn. These checks run once for a whole update, so that it does not stop
// halfway for something that could be known at its start.
import { TalosStackError } from "../../support/errors";
import { WaitTimeout } from "../../support/wait";
import { hasOurDrain, isReady, listNodes } from "../../tools/kubernetes/nodes";
import { howToConfirm, unwellPhrase } from "../change";
import type { ChangePolicy } from "../change";
import type { Cluster } from "../cluster";
import { requireDrainable } from "../drain";
import { waitForProbes } from "../probes";
import { dataAtRisk, losingDisks } from "./data";
import { fits } from "./identity";

const PATIENCE_MS = 10_000;

async function once({ notes }: ChangePolicy, check: string, names: readonly string[], ask: () => Promise<void>) {
  const key = `${check} ${names.join()}`;
  if (names.length === 0 || notes?.has(key)) return;
  await ask();
  notes?.add(key);
}

/**
 * If Kubernetes does not answer, the update goes on, since it may be what mends Kubernetes. Each node is still checked
 * before it is erased.
 */
export async function lookBeforeChange(cluster: Cluster, policy: ChangePolicy): Promise<void> {
  const { erased = [] } = policy.outlook?.() ?? {};
  if (cluster.options.withoutKubernetes) return;
  const names = erased.map(({ name }) => name);
  await once(policy, "data", names, async () => {
    const doomed = await losingDisks(cluster, erased);
    if (doomed.length === 0) return;
    const look = async () => dataAtRisk(await cluster.kubernetes(), doomed, policy.plan);
    const patience = Math.min(PATIENCE_MS, cluster.options.timeouts.health);
    const risks = await cluster.wait("the cluster's volumes", patience, look).catch((error: unknown) => {
      if (error instanceof WaitTimeout) return [];
      throw error;
    });
    if (risks.length > 0) throw new TalosStackError([...risks, "No node was changed or erased for this."].join("\n"));
  });
}

export async function lookBeforeDrain(cluster: Cluster, policy: ChangePolicy): Promise<void> {
  const { drained = [], probed = [] } = policy.outlook?.() ?? {};
  if (cluster.options.withoutKubernetes || cluster.controlPlanes.length === 0) return;
  const namesOf = (machines: readonly { name: string }[]) => machines.map(({ name }) => name);
  await once(policy, "budgets", namesOf(drained), () => requireDrainable(cluster, drained));
  await once(policy, "probes", namesOf(probed), async () => {
    const nodes = await cluster.wait("the Kubernetes API", "health", () => cluster.kubernetes().then(listNodes));
    // The probes are not checked while one of these nodes is out of service. That node may be why they fail, and its
    // turn is still to come.
    const inService = (machine: (typeof probed)[number]) =>
      nodes.some((node) => fits(node, machine) && isReady(node) && !hasOurDrain(node));
    if (!probed.every((machine) => inService(machine) && !policy.plan.confirmed(unwellPhrase(machine.name)))) return;
    for (const { name, probes } of new Map(probed.map((one) => [JSON.stringify(one.probes), one])).values()) {
      await waitForProbes(cluster, name, probes).catch((error: unknown) => {
        if (!(error instanceof WaitTimeout)) throw error;
        const cure = `If this change is the cure, ${howToConfirm(policy.plan, unwellPhrase(name))}.`;
        throw new TalosStackError(
          `${error.message}\nIt is a probe of the pool of ${name}, so no node was drained. ${cure}`,
        );
      });
    }
  });
}
