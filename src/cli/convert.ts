import type { Command } from "commander";
import type { ConvertOptions } from "../convert/convert";
import { collect } from "./answer-options";

export function addConvertCommand(program: Command): void {
  program
    .command("convert")
    .description("move a migrated project's stacks to a spec and a TalosCluster, and prove that nothing changes")
    .argument("[dir]", "the project's folder", ".")
    .option("--prepare", "write each stack's spec and patches, and list the edit that the program needs")
    .option("-s, --stack <name>", "a stack to convert; repeat for several (default: all)", collect)
    .option("--node <address>", "a control plane, if the stack records none; repeat for several", collect)
    .option("--without <name>", "a worker that is not this stack's; repeat for several", collect)
    .option("--plain-credentials", "with --prepare, write patches that hold credentials unencrypted")
    .option("--no-install", "with --prepare, do not install after the runtime has changed")
    .option("-y, --yes", "do not ask")
    .option("--dry-run", "read the stacks and the nodes, show the plan, and change nothing")
    .action(async (directory: string, options: ConvertOptions) => {
      const { convert } = await import("../convert/convert.js");
      await convert(directory, options);
    });
}
