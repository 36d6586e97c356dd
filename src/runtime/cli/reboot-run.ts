import { namesOf, planReboot, rebootNodes } from "../features/reboot";
import { withRepairLock } from "../features/repair/lock";
import { refuseDuringRotation } from "../stack/stack-cluster";
import { InputError, messageOf, TalosStackError } from "../support/errors";
import { confirm } from "./confirm";
import { openMachines } from "./open-machines";
import { printJson } from "./program";
import type { RebootOptions } from "./reboot";

export async function runReboot(names: readonly string[], options: RebootOptions): Promise<void> {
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
