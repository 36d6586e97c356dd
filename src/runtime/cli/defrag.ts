import type { Command } from "commander";
import { ExitCode, InputError, messageOf, TalosStackError } from "../support/errors";
import { aimed } from "./aim";
import { projectOption } from "./backup";
import { confirm } from "./confirm";
import { clusterOption } from "./credentials";
import { printEtcdTable } from "./etcd-table";
import { printJson } from "./program";
import type { MachineOptions } from "./machine-options";
import { stackOption } from "./stack-option";

export function addDefragCommand(program: Command): void {
  program
    .command("defrag")
    .description("free etcd's unused space, one member at a time and the leader last, and clear a cured NOSPACE alarm")
    .addOption(stackOption())
    .addOption(projectOption())
    .addOption(clusterOption())
    .option("--dry-run", "say what it would do, and change nothing")
    .option("-y, --yes", "do not ask")
    .option("--json", "print the result as JSON")
    .action(runDefrag);
}

async function runDefrag(options: MachineOptions): Promise<void> {
  const { commandPolicy, targetsOf } = await import("../features/machines.js");
  const { withRepairLock } = await import("../features/repair/lock.js");
  const { defragment, leaderLast, requireEtcdHealth } = await import("../operations/defragment.js");
  const { describeAlarms } = await import("../operations/etcd-health.js");
  const { refuseDuringRotation } = await import("../stack/stack-cluster.js");
  const { openMachines } = await import("./open-machines.js");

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
