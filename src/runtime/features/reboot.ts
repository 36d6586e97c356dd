// `talos-stack reboot`: running nodes, through the drains and gates of an update.
import { refuseBreakingBoot } from "../operations/apply-config";
import type { Cluster } from "../operations/cluster";
import { requireDrainable } from "../operations/drain";
import { inRolloutOrder, rollOut } from "../operations/rollout";
import type { StackCluster } from "../stack/stack-cluster";
import { mapLimited } from "../support/concurrency";
import { TalosStackError } from "../support/errors";
import { shellWord } from "../support/shell";
import type { Talosctl } from "../tools/talosctl/talosctl";
import { findOwed, OWED_RESOURCES } from "./inspect/owed";
import { misplacementAdvice } from "./inspect/remedy";
import { surveyStack } from "./inspect/stack-survey";
import { commandPolicy, targetsOf } from "./machines";
import type { StackTarget } from "./machines";
import { chooseNodes } from "./repair/plan";

export interface RebootPlan {
  readonly batches: readonly (readonly StackTarget[])[];
  /** The nodes whose reboot brings a staged config into effect. */
  readonly staged: readonly string[];
  readonly skipped: readonly string[];
}

export const namesOf = (nodes: readonly StackTarget[]): string[] => nodes.map(({ route }) => route.name);

/** Only reads. Without `names` it is about every node. Throws unless each one answers, and boots what it runs now. */
export async function planReboot(
  talosctl: Talosctl,
  cluster: StackCluster,
  { names, batchSize }: { names: readonly string[]; batchSize: number },
): Promise<RebootPlan> {
  const chosen = chooseNodes(cluster, names);
  const targets = await targetsOf(talosctl, cluster);
  const isChosen = ({ route }: Pick<StackTarget, "route">) =>
    !route.skipped && (names.length === 0 || chosen.includes(route.name));
  const survey = (nodes: readonly StackTarget[]) => surveyStack(talosctl, cluster, nodes, OWED_RESOURCES);
  const nodes = targets.filter(isChosen);
  const surveyed = await survey(nodes);
  if (surveyed.some(({ answer }) => answer.state === "misplaced")) {
    // The others may show where the machine has gone.
    const advice = misplacementAdvice(await survey(targets), cluster);
    throw new TalosStackError([...advice, "No node was rebooted."].join("\n"), { code: "wrong-machine" });
  }
  // This asks only what each node's next boot would bring. The gates ask etcd and Kubernetes before each reboot.
  const { owed, unknown } = await findOwed(talosctl, surveyed, { ...cluster, isFounded: false });
  const obstacles = [
    ...surveyed.flatMap(({ client, answer }) =>
      answer.state === "up" ? [] : `${client.label} does not answer as a node of this cluster: ${answer.reason}.`,
    ),
    ...unknown.map(({ subject, what, reason }) => `${subject} does not show ${what}: ${reason}.`),
    ...owed.flatMap(({ kind, subject, text }) =>
      kind === "waiting-os" ? `${subject} ${text}. Finish that upgrade with pulumi up, or run talos-stack repair.` : [],
    ),
  ];
  if (obstacles.length > 0) throw new TalosStackError([...obstacles, "No node was rebooted."].join("\n"));
  return {
    batches: inRolloutOrder(nodes, () => batchSize),
    staged: owed.filter(({ kind }) => kind === "staged").map(({ subject }) => subject),
    skipped: names.length > 0 ? [] : cluster.nodes.flatMap(({ route }) => (route.skipped ? route.name : [])),
  };
}

/** `beforeBatch` throws if an update has come in between. */
export async function rebootNodes(
  gates: Cluster,
  cluster: StackCluster,
  { batches }: RebootPlan,
  { beforeBatch, confirm }: { beforeBatch: () => Promise<void>; confirm?: readonly string[] },
): Promise<void> {
  await mapLimited(batches.flat(), 8, ({ client }) => refuseBreakingBoot(gates, client));
  await requireDrainable(
    gates,
    batches.flat().flatMap(({ recorded }) => recorded),
  );
  const changeOf = (node: StackTarget) => ({
    node,
    wanted: { reboot: true },
    policy: commandPolicy(cluster, node.route.name, ["reboot"], confirm),
  });
  const remedy = (left: readonly string[]) => `To go on: talos-stack reboot ${left.map(shellWord).join(" ")}`;
  await rollOut(
    gates,
    batches.map((batch) => batch.map(changeOf)),
    { beforeBatch, remedy },
  );
}
