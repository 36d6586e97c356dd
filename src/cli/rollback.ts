import type { Command } from "commander";
import type { RollbackOptions } from "../migrate/rollback";

export function addRollbackCommand(program: Command): void {
  program
    .command("rollback")
    .description("take the conversion back, or else the migration: state, source and dependencies")
    .argument("[dir]", "the project's folder", ".")
    .option("--no-install", "do not run the package manager")
    .option("-y, --yes", "do not ask")
    .action(async (directory: string, options: RollbackOptions) => {
      const { rollback } = await import("../migrate/rollback.js");
      await rollback(directory, options);
    });
}
