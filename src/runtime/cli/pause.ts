import type { Command } from "commander";
import { InputError } from "../support/errors";
import { placeOf, projectOption } from "./backup";
import type { PlaceOptions } from "./backup";
import { stackOption } from "./stack-option";

export function addPauseCommand(program: Command): void {
  program
    .command("pause")
    .description("let the update that runs in this folder finish the nodes that it is changing, and stop")
    .addOption(stackOption())
    .addOption(projectOption())
    .action(async (options: PlaceOptions) => {
      const [{ addToUpdateLog }, { workDirectory }, { RunReport }] = await Promise.all([
        import("../formats/update-log.js"),
        import("../support/project.js"),
        import("../support/run-report.js"),
      ]);
      const { stack, directory } = await placeOf(options);
      // The update's notes are found from where a Command would run.
      process.chdir(directory);
      if (!new RunReport(workDirectory(stack)).isOpen())
        throw new InputError(`No update of stack ${stack} is running in ${directory}. Run this where the update runs.`);
      addToUpdateLog(stack, { kind: "paused" });
      process.stdout.write("The update stops before its next node. The next pulumi up goes on from there.\n");
    });
}
