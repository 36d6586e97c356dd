import { withRepairLock } from "../features/repair/lock";
import { carryOut } from "../features/repair/mend";
import { planRepair, repairsOf } from "../features/repair/plan";
import type { RepairPlan } from "../features/repair/plan";
import { outcomeLines } from "../operations/rollout-report";
import { refuseDuringRotation } from "../stack/stack-cluster";
import { ExitCode, InputError, messageOf, TalosStackError } from "../support/errors";
import { aimed } from "./aim";
import { confirm } from "./confirm";
import { describeHandedOver, describeUnknown } from "./findings";
import { openMachines } from "./open-machines";
import { printJson } from "./program";
import type { RepairOptions } from "./repair";

export async function runRepair(names: readonly string[], options: RepairOptions): Promise<void> {
  const { place, talosctl, cluster, gates, requireNoUpdate } = await openMachines(options);
  const { stack } = place;
  refuseDuringRotation(cluster);
  if (!cluster.isFounded)
    throw new InputError(`The first up of cluster ${cluster.clusterName} has not finished. Run pulumi up.`);
  await requireNoUpdate();

  const plan = await planRepair(talosctl, cluster, names, options.confirm);
  const repairs = repairsOf(plan);
  const finish = (now: RepairPlan, lines: readonly string[], done: boolean) => {
    const { left, unknown, handedOver } = now;
    process.exitCode = unknown.length > 0 ? ExitCode.failed : left.length > 0 ? ExitCode.finding : ExitCode.done;
    if (options.json)
      return printJson({ version: 1, cluster: cluster.clusterName, done, repairs, left, unknown, handedOver });
    process.stdout.write(`${[...lines, ...describeHandedOver(now), ...describeRest(now)].join("\n")}\n`);
  };
  const intro = [
    `To bring cluster ${cluster.clusterName} back to what stack ${stack} last applied:`,
    ...repairs.map(
      ({ subject, actions, reboots }) =>
        `  ${subject}: ${[...actions, ...(reboots ? ["DRAINS AND REBOOTS"] : [])].join("; ")}`,
    ),
  ];
  if (repairs.length === 0) return finish(plan, describeRest(plan).length > 0 ? [] : ["Nothing needs repair."], false);
  if (options.dryRun) return finish(plan, intro, false);
  process.stderr.write(`${[...intro, ...describeRest(plan)].join("\n")}\n`);
  await confirm(`Repair cluster ${cluster.clusterName}?`, options.yes);

  const { log } = gates;
  const repair = { talosctl, log, gates, cluster, confirm: options.confirm, requireNoUpdate };
  await withRepairLock(stack, () => carryOut(plan, repair)).catch((error: unknown) => {
    const lines = [messageOf(error), "The repair stopped.", ...outcomeLines(log.entries), `Logs: ${log.directory}`];
    throw new TalosStackError(talosctl.masker.mask(lines.join("\n")), { cause: error });
  });

  const after = await planRepair(talosctl, cluster, names, options.confirm);
  const again = repairsOf(after).map(({ subject, actions }) => ({
    subject,
    reason: `It still needs this: ${actions.join("; ")}. Run the same command again.`,
  }));
  const mended = repairs.filter(({ subject }) => ![...again, ...after.left].some((item) => item.subject === subject));
  const subjects = [...new Set(mended.map(({ subject }) => subject))].join(", ") || "nothing";
  finish({ ...after, left: [...again, ...after.left] }, [`Repaired: ${subjects}.`, ...outcomeLines(log.entries)], true);
}

function describeRest(plan: RepairPlan): string[] {
  const left = plan.left.map(({ subject, reason }) => `  ${subject}: ${aimed(reason)}`);
  return [...(left.length > 0 ? ["Left as it is:", ...left] : []), ...describeUnknown(plan)];
}
