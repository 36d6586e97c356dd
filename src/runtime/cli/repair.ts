import type { Command } from "commander";
import { Option } from "commander";
import { projectOption } from "./backup";
import type { PlaceOptions } from "./backup";
import { clusterOption } from "./credentials";
import type { ClusterFlags } from "./credentials";
import { repeated } from "./program";
import { stackOption } from "./stack-option";

export interface RepairOptions extends PlaceOptions, ClusterFlags {
  readonly yes?: boolean;
  readonly dryRun?: boolean;
  readonly json?: boolean;
  readonly confirm?: string[];
}

export function confirmOption(): Option {
  return new Option("--confirm <phrase>", "allow what a refusal has named this phrase for; repeatable").argParser(
    repeated,
  );
}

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
    .action(async (nodes: string[], options: RepairOptions) => {
      const { runRepair } = await import("./repair-run.js");
      await runRepair(nodes, options);
    });
}
