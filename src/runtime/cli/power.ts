import { targetsOf } from "../features/machines";
import { namesOf } from "../features/reboot";
import { withRepairLock } from "../features/repair/lock";
import { chooseNodes } from "../features/repair/plan";
import {
  byPower,
  resumeNodes,
  shutDownCluster,
  shutDownNodes,
  shutdownOrder,
  waitForWorkloads,
} from "../features/shutdown";
import { inRolloutOrder } from "../operations/rollout";
import { InputError, messageOf, TalosStackError } from "../support/errors";
import { shellWord } from "../support/shell";
import { aimed } from "./aim";
import { confirm } from "./confirm";
import { openMachines } from "./open-machines";
import { printJson } from "./program";
import type { MachineOptions } from "./machine-options";

async function open(names: readonly string[], options: MachineOptions) {
  const opened = await openMachines(options);
  const { talosctl, cluster, gates, place } = opened;
  if (!cluster.isFounded)
    throw new InputError(`Cluster ${cluster.clusterName} is not bootstrapped yet. Run pulumi up.`);
  const chosen = chooseNodes(cluster, names);
  const nodes = (await targetsOf(talosctl, cluster)).filter(({ route }) =>
    names.length > 0 ? chosen.includes(route.name) : !route.skipped,
  );
  const locked = <T>(work: () => Promise<T>) =>
    withRepairLock(place.stack, work).catch((error: unknown) => {
      throw new TalosStackError(talosctl.masker.mask(`${messageOf(error)}\nLogs: ${gates.log.directory}`), {
        cause: error,
      });
    });
  const print = (result: object, text: string) =>
    options.json
      ? printJson({ version: 1, cluster: cluster.clusterName, ...result })
      : void process.stdout.write(`${aimed(text)}\n`);
  return { ...opened, nodes, locked, print, job: { gates, cluster, confirm: options.confirm } };
}

export async function runShutdown(names: readonly string[], options: MachineOptions): Promise<void> {
  const { place, cluster, gates, nodes, job, locked, print, requireNoUpdate } = await open(names, options);
  const isWhole = names.length === 0;
  const { on, off } = await byPower(nodes);
  const groups = isWhole ? await shutdownOrder(gates, on) : inRolloutOrder(on, () => 1).reverse();
  const result = { batches: groups.map(namesOf), off: namesOf(off) };
  const passedOver = off.length > 0 ? [`Passed over, as they do not answer: ${result.off.join(", ")}.`] : [];
  if (on.length === 0) return print({ ...result, done: false }, passedOver.join());
  const intro = [
    `In cluster ${cluster.clusterName} of stack ${place.stack}, this ${isWhole ? "CORDONS" : "DRAINS"} AND POWERS OFF, in order:`,
    ...result.batches.map((batch) => `  ${batch.join(", ")}`),
    ...passedOver,
    ...(isWhole ? ["Pods that use volumes of Longhorn or Ceph are stopped first."] : []),
    "Talos cannot switch a machine on again.",
  ].join("\n");
  if (options.dryRun) return print({ ...result, done: false }, intro);
  process.stderr.write(`${intro}\n`);
  await confirm(`Power off ${on.length} node(s)?`, options.yes);
  // A lock that a killed update has left must not hold up a cluster whose power is about to go.
  if (!isWhole) await requireNoUpdate();
  await locked(() => (isWhole ? shutDownCluster(job, groups) : shutDownNodes(job, groups.flat(), namesOf(nodes))));
  const resume = ["talos-stack resume", ...(isWhole ? [] : namesOf(nodes).map(shellWord))].join(" ");
  print(
    { ...result, done: true },
    `Off: ${result.batches.flat().join(", ")}. Switch them on again, and then run: ${resume}`,
  );
}

export async function runResume(names: readonly string[], options: MachineOptions): Promise<void> {
  const { gates, nodes, job, locked, print, requireNoUpdate } = await open(names, options);
  // A running update's node has our cordon too.
  await requireNoUpdate();
  const uncordoned = await locked(() => resumeNodes(job, nodes));
  const lifted = uncordoned.length > 0 ? `Taking pods again: ${uncordoned.join(", ")}.` : "No node had our cordon.";
  await waitForWorkloads(gates).catch((error: unknown) => {
    throw new TalosStackError(`${messageOf(error)}\n${lifted}`, { cause: error });
  });
  print({ uncordoned }, `${lifted} Storage is whole, and the probes pass.`);
}
