import type { Command } from "commander";
import { InputError } from "../support/errors";
import { projectOption } from "./backup";
import { clusterOption } from "./credentials";
import { confirmOption } from "./machine-options";
import type { MachineOptions } from "./machine-options";
import { stackOption } from "./stack-option";

export function addPowerCommands(program: Command): void {
  const command = (name: string, description: string, nodes: string) =>
    program
      .command(name)
      .description(description)
      .argument("[node...]", nodes)
      .addOption(stackOption())
      .addOption(projectOption())
      .addOption(clusterOption())
      .addOption(confirmOption())
      .option("--json", "print the result as JSON");

  command(
    "shutdown",
    "drain nodes and power them off, or power the whole cluster off",
    "these nodes, by name or address",
  )
    .option("--all", "every node that is not skipped, with no gate and no eviction")
    .option("--dry-run", "say what it would do, and change nothing")
    .option("-y, --yes", "do not ask")
    .action(async (nodes: string[], options: MachineOptions & { readonly all?: boolean }) => {
      if (nodes.length > 0 === Boolean(options.all))
        throw new InputError("Name the nodes to shut down, or pass --all, but not both.");
      await (await import("./power.js")).runShutdown(nodes, options);
    });

  command(
    "resume",
    "wait for nodes that were shut down, lift their cordons together, and wait for storage and the probes",
    "only these nodes, by name or address",
  ).action(async (nodes: string[], options: MachineOptions) => (await import("./power.js")).runResume(nodes, options));
}
