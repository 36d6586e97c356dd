import type { Command } from "commander";
import { withIntentOptions } from "./diff";
import type { IntentOptions } from "./diff";
import { repeated } from "./program";
import { identityOption } from "./backup";

export interface RecoverOptions extends IntentOptions {
  readonly identity?: string[];
  readonly node?: string[];
  readonly edited?: boolean;
  readonly force?: boolean;
  readonly yes?: boolean;
}

export function addRecoverCommand(program: Command): void {
  withIntentOptions(program.command("recover"))
    .description("rebuild a cluster that lost all its control planes, from a backup's etcd snapshot")
    .argument("<file>", "a backup or a snapshot by itself, as a file, a name or remote:path")
    .addOption(identityOption())
    .option(
      "--node <name=address>",
      "a control plane's new address, where the spec does not hold it; repeat for several",
      repeated,
    )
    .option("--edited", "render the configs from the spec's files as they are now, not as the last update sent them")
    .option("--force", "accept a snapshot that talos-stack did not take")
    .option("-y, --yes", "do not ask")
    .action(async (file: string, options: RecoverOptions) => {
      const { runRecover } = await import("./recover-run.js");
      await runRecover(file, options);
    });
}
