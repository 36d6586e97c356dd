import type { Command } from "commander";
import type { RepairPlan } from "../features/repair/plan";
import { UnrecordedConfigs } from "../formats/unrecorded-configs";
import { ExitCode, InputError, messageOf, TalosStackError } from "../support/errors";
import { aimed } from "./aim";
import { projectOption } from "./backup";
import { confirm } from "./confirm";
import { clusterOption } from "./credentials";
import { describeHandedOver, describeUnknown } from "./findings";
import { confirmOption } from "./machine-options";
import type { MachineOptions } from "./machine-options";
import { printJson } from "./program";
import { stackOption } from "./stack-option";

export function addRepairCommand(program: Command): void {
  program
    .command("repair")
    .description("bring nodes and releases back to what the stack last applied; exits 3 if something is left")
    .argument("[node...]", "only these nodes, by name or address")
    .addOption(stackOption())
    .addOption(projectOption())
    .addOption(clusterOption())
    .addOption(confirmOption())
    .option("--dry-run", "say what it would do, and change nothing")
    .option("-y, --yes", "do not ask")
    .option("--json", "print the result as JSON")
    .action(runRepair);
}

async function runRepair(names: readonly string[], options: MachineOptions): Promise<void> {
  const { withRepairLock } = await import("../features/repair/lock.js");
  const { carryOut } = await import("../features/repair/mend.js");
  const { planRepair, repairsOf } = await import("../features/repair/plan.js");
  const { outcomeLines } = await import("../operations/rollout-report.js");
  const { refuseDuringRotation } = await import("../stack/stack-cluster.js");
  const { openMachines } = await import("./open-machines.js");

  const { place, talosctl, cluster, gates, requireNoUpdate } = await openMachines(options);
  const { stack } = place;
  refuseDuringRotation(cluster);
  if (!cluster.isFounded)
    throw new InputError(`The first up of cluster ${cluster.clusterName} has not finished. Run pulumi up.`);
  await requireNoUpdate();

  const unrecorded = new UnrecordedConfigs(gates.log.workDirectory);
  const look = async () => {
    const found = await planRepair(talosctl, cluster, names, options.confirm);
    for (const address of found.asApplied) unrecorded.remove(address);
    return found;
  };
  const plan = await look();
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

  const after = await look();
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
