// What the gates for workloads and data would say to a plan now. It only reads, and waits for nothing.
import { howToConfirm, unwellPhrase } from "../../operations/change";
import type { Permissions } from "../../operations/change";
import type { Cluster } from "../../operations/cluster";
import { heldPods, nodeNamesOf } from "../../operations/drain";
import { dataAtRisk, losingDisks, RENAMED, REPLACED } from "../../operations/gates/data";
import { fits } from "../../operations/gates/identity";
import { downAmong } from "../../operations/gates/spare";
import { probeAccess } from "../../operations/probes";
import { poolOf } from "../../spec/pools";
import type { Spec } from "../../spec/schema";
import { subjectOf } from "../../stack/plan/harms";
import type { NodeAction, Plan } from "../../stack/plan/plan";
import type { RecordedMachine } from "../../talos/machine-identity";
import { AUTO_HOSTNAME } from "../../talos/node";
import { hasOurDrain, isReady, listNodes } from "../../tools/kubernetes/nodes";
import { describeProbe, lookAtProbes } from "../../tools/kubernetes/probes";
import { storageShortfalls } from "../../tools/kubernetes/storage";

export interface WorkloadSource {
  readonly gates: Cluster;
  readonly spec: Pick<Spec, "rollout" | "probes" | "pools" | "nodes">;
  readonly machines: readonly RecordedMachine[];
  readonly permissions: Omit<Permissions, "allow">;
}

const sentence = (text: string) => `${text[0]!.toUpperCase()}${text.slice(1)}.`;

export async function workloadFindings(plan: Plan, source: WorkloadSource): Promise<string[]> {
  const { gates, spec, machines, permissions } = source;
  const having = (holds: (action: NodeAction) => unknown) =>
    machines.filter(({ name }) => plan.nodes.some((action) => subjectOf(action) === name && holds(action)));
  const changed = having(({ apply, talos, kubernetes, remove }) => apply ?? talos ?? kubernetes ?? remove);
  const replaced = having(({ install }) => install);
  const renamed = machines.flatMap((machine) =>
    Object.entries(spec.nodes).flatMap(([name, { address, hostname = name }]) => {
      const isRenamed = hostname !== AUTO_HOSTNAME && hostname !== (machine.hostname ?? hostname);
      const isChanged = plan.nodes.some((action) => action.name === name && action.apply);
      return address === machine.address && isRenamed && isChanged ? { ...machine, name } : [];
    }),
  );
  if (changed.length + replaced.length + renamed.length === 0) return [];
  const api = await gates.kubernetes();
  const nodes = await listNodes(api);
  const nodeOf = (machine: RecordedMachine) => nodes.find((node) => fits(node, machine));
  const isServing = (machine: RecordedMachine) => [nodeOf(machine)].some((node) => node && isReady(node));
  const isExcused = ({ name }: RecordedMachine) => permissions.confirmed(unwellPhrase(name));
  const goingDown = having(({ reboot, remove }) => reboot || remove).filter((one) => isServing(one) && !isExcused(one));
  const away = having(({ remove, skipped }) => remove || skipped);
  const deleted = having(({ deletesMachine }) => deletesMachine);
  const erased = await losingDisks(
    gates,
    having(({ wipe, deletesMachine }) => wipe || deletesMachine).map((one) => ({
      ...one,
      isDeleted: deleted.includes(one),
    })),
  );
  const probed = changed.filter((machine) => !isExcused(machine) && !downAmong([machine], nodes).length);
  const pools = new Set(probed.map(({ name }) => spec.nodes[name]?.pool));
  const probes =
    probed.length > 0 ? [...spec.probes, ...[...pools].flatMap((pool) => poolOf(spec.pools, pool)?.probes ?? [])] : [];
  const asksStorage = spec.rollout.storageChecks !== false && goingDown.some((one) => !hasOurDrain(nodeOf(one)!));
  const drained =
    nodes.length > 1
      ? nodeNamesOf(
          having(({ drain }) => drain),
          nodes,
        )
      : [];

  const [reasons, storage, budgets, ...risks] = await Promise.all([
    lookAtProbes(probeAccess(gates, probed[0]?.name), probes),
    asksStorage ? storageShortfalls(api, nodes) : [],
    drained.length > 0 ? heldPods(api, drained, spec.rollout.ignoreBudgets ?? []) : undefined,
    erased.length > 0 ? dataAtRisk(api, erased, permissions) : [],
    replaced.length > 0 ? dataAtRisk(api, replaced, permissions, REPLACED) : [],
    renamed.length > 0 ? dataAtRisk(api, renamed, permissions, RENAMED) : [],
  ]);
  const down = goingDown.length > 0 ? downAmong(machines, nodes).filter((one) => !away.includes(one)) : [];
  const unwell = [
    ...probes.flatMap((probe, index) =>
      reasons[index] ? `The probe of ${describeProbe(probe)} is red: ${reasons[index]}.` : [],
    ),
    ...down.map(({ name }) => `The Node of ${name} is not Ready. Bring it back, set skip: true on it, or remove it.`),
    ...storage.map(sentence),
  ];
  const cure = `If the change to a node is the cure, ${howToConfirm(permissions, unwellPhrase("NODE"))}.`;
  return [
    ...unwell.map((text, index) => (index === unwell.length - 1 ? `${text} ${cure}` : text)),
    ...(budgets?.lines ?? []).map((line, index) =>
      index === budgets!.lines.length - 1 ? `${line} ${budgets!.advice}` : line,
    ),
    ...risks.flat(),
  ];
}
