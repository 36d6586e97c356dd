import type { Command } from "commander";
import type { ClusterStatus } from "../features/inspect/status";
import { aimed } from "./aim";
import { placeOf, projectOption } from "./backup";
import type { PlaceOptions } from "./backup";
import { clusterOption } from "./credentials";
import type { ClusterFlags } from "./credentials";
import { printEtcdTable } from "./etcd-table";
import { describeFindings, needsRepair, repairCommand } from "./findings";
import { printJson, printTable } from "./program";
import { stackOption } from "./stack-option";

const DAY_MS = 86_400_000;

export function addStatusCommand(program: Command): void {
  program
    .command("status")
    .description(
      "list each node's versions and stage, etcd's members, sizes and alarms, what is owed, and when certificates expire",
    )
    .addOption(stackOption())
    .addOption(projectOption())
    .addOption(clusterOption())
    .option("--json", "print the result as JSON")
    .action(async (options: PlaceOptions & ClusterFlags & { json?: boolean }) => {
      const [{ openCluster }, { readStatus }] = await Promise.all([
        import("../features/open-cluster.js"),
        import("../features/inspect/status.js"),
      ]);
      const place = await placeOf(options);
      const { talosctl, cluster } = await openCluster(place, options.cluster);
      const status = await readStatus(talosctl, cluster);
      if (options.json) printJson(status);
      else printStatus(status, repairCommand(place.stack, options.cluster));
    });
}

function printStatus(
  { nodes, etcd, strays, advice, certificates, owed, unknown }: ClusterStatus,
  repair: string,
): void {
  printTable([
    ["NODE", "ROLE", "ADDRESS", "TALOS", "KUBERNETES", "STAGE", "READY", "ETCD"],
    ...nodes.map((node) =>
      [
        ...[node.name, node.role, node.address, node.talosVersion, node.kubernetesVersion, node.stage],
        ...[node.ready ? "yes" : "no", node.etcd],
      ].map((cell) => cell ?? "-"),
    ),
  ]);
  if (etcd) {
    process.stdout.write("\n");
    printEtcdTable(etcd);
  }
  const remarks = [
    ...(nodes.length === 0 ? ["The stack has recorded no node yet. Run pulumi up."] : []),
    ...nodes.flatMap(({ name, stage, reason }) => (reason && stage !== "misplaced" ? [`${name}: ${reason}`] : [])),
    ...strays.map(({ text }) => text),
    ...describeFindings({ owed, unknown }),
    ...advice.map(aimed),
    ...(needsRepair({ owed, strays }) ? [`To mend what is owed: ${repair}`] : []),
  ];
  process.stdout.write(`${remarks.length > 0 ? `\n${remarks.join("\n")}\n` : ""}\n`);
  printTable([
    ["CERTIFICATE", "EXPIRES", "DAYS LEFT"],
    ...certificates.map(({ name, expires }) => {
      const days = Math.floor((Date.parse(expires) - Date.now()) / DAY_MS);
      return [name, expires.slice(0, 10), days < 0 ? "expired" : String(days)];
    }),
  ]);
}
