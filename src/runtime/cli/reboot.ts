import type { Command } from "commander";
import { InputError, messageOf, TalosStackError } from "../support/errors";
import { projectOption } from "./backup";
import { confirm } from "./confirm";
import { clusterOption } from "./credentials";
import { printJson } from "./program";
import type { MachineOptions } from "./machine-options";
import { confirmOption } from "./machine-options";
import { stackOption } from "./stack-option";

interface RebootOptions extends MachineOptions {
  readonly all?: boolean;
  readonly batchSize: string;
}

export function addRebootCommand(program: Command): void {
  program
    .command("reboot")
    .description("drain and reboot nodes, control planes first, each through the quorum and health gates")
    .argument("[node...]", "these nodes, by name or address")
    .option("--all", "every node that is not skipped")
    .option("--batch-size <count>", "how many workers of one pool go down at once", "1")
    .addOption(stackOption())
    .addOption(projectOption())
    .addOption(clusterOption())
    .addOption(confirmOption())
    .option("--dry-run", "say what it would do, and change nothing")
    .option("-y, --yes", "do not ask")
    .option("--json", "print the result as JSON")
    .action(async (nodes: string[], options: RebootOptions) => {
      if (nodes.length > 0 === Boolean(options.all))
        throw new InputError("Name the nodes to reboot, or pass --all, but not both.");
      if (!/^[1-9]\d{0,3}$/.test(options.batchSize))
        throw new InputError(`--batch-size ${options.batchSize} is not a whole number from 1 to 9999.`);
      await runReboot(nodes, options);
    });
}

async function runReboot(names: readonly string[], options: RebootOptions): Promise<void> {
  const { namesOf, planReboot, rebootNodes } = await import("../features/reboot.js");
  const { withRepairLock } = await import("../features/repair/lock.js");
  const { refuseDuringRotation } = await import("../stack/stack-cluster.js");
  const { openMachines } = await import("./open-machines.js");

  const { place, talosctl, cluster, gates, requireNoUpdate } = await openMachines(options);
  refuseDuringRotation(cluster);
  if (!cluster.isFounded)
    throw new InputError(`Cluster ${cluster.clusterName} is not bootstrapped yet. Run pulumi up.`);

  const plan = await planReboot(talosctl, cluster, { names, batchSize: Number(options.batchSize) });
  const { staged, skipped } = plan;
  const batches = plan.batches.map(namesOf);
  const finish = (text: string, done: boolean) =>
    options.json
      ? printJson({ version: 1, cluster: cluster.clusterName, done, batches, staged, skipped })
      : void process.stdout.write(`${text}\n`);
  const intro = [
    `In cluster ${cluster.clusterName} of stack ${place.stack}, this DRAINS AND REBOOTS, in order:`,
    ...batches.map((batch) => `  ${batch.join(", ")}`),
    ...(staged.length > 0 ? [`A staged config takes effect on ${staged.join(", ")}.`] : []),
    ...(skipped.length > 0 ? [`Skipped: ${skipped.join(", ")}.`] : []),
  ].join("\n");
  if (options.dryRun) return finish(intro, false);
  process.stderr.write(`${intro}\n`);
  await confirm(`Reboot ${batches.flat().length} node(s)?`, options.yes);

  const rollout = { beforeBatch: requireNoUpdate, confirm: options.confirm };
  await withRepairLock(place.stack, () => rebootNodes(gates, cluster, plan, rollout)).catch((error: unknown) => {
    throw new TalosStackError(talosctl.masker.mask(`${messageOf(error)}\nLogs: ${gates.log.directory}`), {
      cause: error,
    });
  });
  finish(`Rebooted: ${batches.flat().join(", ")}.`, true);
}
