import type { Command } from "commander";
import { projectOption } from "./backup";
import { clusterOption } from "./credentials";
import type { RepairOptions } from "./repair";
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
    .action(async (options: RepairOptions) => {
      const { runDefrag } = await import("./defrag-run.js");
      await runDefrag(options);
    });
}
