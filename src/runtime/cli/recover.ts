import type { Command } from "commander";
import { InputError } from "../support/errors";
import { canonicalHost, isHost } from "../support/hosts";
import { projectDirectory } from "../support/project";
import { identityOption, placeOf, typedPath } from "./backup";
import { confirm } from "./confirm";
import { withIntentOptions } from "./diff";
import type { IntentOptions } from "./diff";
import { repeated } from "./program";

interface RecoverOptions extends IntentOptions {
  readonly identity?: string[];
  readonly node?: string[];
  readonly edited?: boolean;
  readonly force?: boolean;
  readonly yes?: boolean;
}

export function addRecoverCommand(program: Command): void {
  withIntentOptions(program.command("recover"))
    .description("rebuild a cluster whose etcd has lost its quorum for good, from a backup's etcd snapshot")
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
      await runRecover(file, options);
    });
}

async function runRecover(file: string, options: RecoverOptions): Promise<void> {
  const { recoverFrom } = await import("../features/backup/recover.js");
  const { withBackup } = await import("../features/backup/stored-backups.js");
  const { readIdentities } = await import("../tools/age/recipient-cipher.js");

  const consent = async (plan: readonly string[], question: string) => {
    process.stderr.write(`${plan.join("\n")}\n`);
    await confirm(question, options.yes);
  };
  const source = { directory: projectDirectory(options.project), withSnapshots: true };
  const name = await withBackup(typedPath(file), source, async (backup) => {
    const addresses = parseAddresses(options.node ?? []);
    const identities = await readIdentities((options.identity ?? []).map(typedPath));
    return recoverFrom(backup, { ...options, place: await placeOf(options), addresses, identities, consent });
  });
  process.stdout.write(
    `Recovered cluster ${name}: etcd is healthy and the Kubernetes API answers.\nNext, run pulumi up.\n`,
  );
}

function parseAddresses(given: readonly string[]): Map<string, string> {
  return new Map(
    given.map((text) => {
      const [, name, address = ""] = /^(.+)=(.*)$/.exec(text) ?? [];
      if (!name || !isHost(canonicalHost(address)))
        throw new InputError(`--node ${text} is not NAME=ADDRESS, such as cp-1=10.0.0.11.`);
      return [name.trim(), canonicalHost(address)];
    }),
  );
}
