import type { Command } from "commander";
import { InputError } from "../support/errors";
import { projectOption } from "./backup";
import { clusterOption } from "./credentials";
import type { RepairOptions } from "./repair";
import { confirmOption } from "./repair";
import { stackOption } from "./stack-option";

export interface RebootOptions extends RepairOptions {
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
      const { runReboot } = await import("./reboot-run.js");
      await runReboot(nodes, options);
    });
}
