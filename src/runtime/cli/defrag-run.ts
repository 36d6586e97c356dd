import { commandPolicy, targetsOf } from "../features/machines";
import { withRepairLock } from "../features/repair/lock";
import { defragment, leaderLast, requireEtcdHealth } from "../operations/defragment";
import { describeAlarms } from "../operations/etcd-health";
import { refuseDuringRotation } from "../stack/stack-cluster";
import { ExitCode, InputError, messageOf, TalosStackError } from "../support/errors";
import { aimed } from "./aim";
import { confirm } from "./confirm";
import { printEtcdTable } from "./etcd-table";
import { openMachines } from "./open-machines";
import { printJson } from "./program";
import type { RepairOptions } from "./repair";

export async function runDefrag(options: RepairOptions): Promise<void> {
  const { place, talosctl, cluster, gates, requireNoUpdate } = await openMachines(options);
  refuseDuringRotation(cluster);
  const targets = await targetsOf(talosctl, cluster);
  const nodes = targets.filter(({ role, route }) => role === "controlplane" && !route.skipped);
  if (!cluster.isFounded || nodes.length === 0)
    throw new InputError(`The stack records no running control plane of ${cluster.clusterName}. Run pulumi up first.`);

  const planned = await requireEtcdHealth(
    gates,
    nodes.map(({ client }) => client),
  );
  const order = leaderLast(planned);
  const subject = { version: 1, cluster: cluster.clusterName };
  const intro = [
    `In cluster ${cluster.clusterName} of stack ${place.stack}, this takes a snapshot and defragments etcd on ${order.join(", then ")}.`,
    order.length > 1
      ? "Each member answers nothing while it is defragmented."
      : "The Kubernetes API answers nothing while its only member is defragmented.",
  ].join("\n");
  if (options.dryRun) {
    if (options.json) return printJson({ ...subject, done: false, order, before: planned });
    printEtcdTable(planned);
    return void process.stdout.write(`\n${intro}\n`);
  }
  process.stderr.write(`${intro}\n`);
  await confirm(`Defragment ${order.length} member(s)?`, options.yes);

  const policy = commandPolicy(cluster, "etcd", []);
  const result = await withRepairLock(place.stack, () => defragment(gates, nodes, policy, requireNoUpdate)).catch(
    (error: unknown) => {
      const next = `Run talos-stack defrag again to go on. Logs: ${gates.log.directory}`;
      throw new TalosStackError(talosctl.masker.mask(`${messageOf(error)}\n${next}`), { cause: error });
    },
  );
  const alarms = describeAlarms(result.after).map((text) => aimed(`The cluster still ${text}`));
  if (alarms.length > 0) process.exitCode = ExitCode.finding;
  if (options.json) return printJson({ ...subject, done: true, ...result });
  printEtcdTable(result.after);
  const lines = [
    `Defragmented: ${result.order.join(", ")}.`,
    ...(result.isAlarmCleared ? ["The NOSPACE alarm is cleared, and Kubernetes can store changes again."] : []),
    ...alarms,
  ];
  process.stdout.write(`\n${lines.join("\n")}\n`);
}
