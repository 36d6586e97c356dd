import type { Command } from "commander";
import { placeOf, projectOption, typedPath } from "./backup";
import type { PlaceOptions } from "./backup";
import { confirm } from "./confirm";
import { clusterOption } from "./credentials";
import type { ClusterFlags } from "./credentials";
import { stackOption } from "./stack-option";

type SecretsOptions = PlaceOptions & ClusterFlags & { readonly yes?: boolean; readonly node?: string[] };

export function addSecretsCommand(program: Command): void {
  const secrets = program.command("secrets").description("work with the cluster's secrets in the stack");
  const subcommand = (name: string) =>
    secrets.command(name).addOption(stackOption()).addOption(projectOption()).addOption(clusterOption());

  subcommand("import")
    .description("replace the stack's secrets with those that the nodes now have, as after talosctl rotate-ca")
    .argument("<file>", "a talosconfig, a secrets.yaml or a control plane's config; - reads stdin")
    .option(
      "--node <address>",
      "a control plane to ask, for a new stack whose addresses are from-code; repeat for several",
      (address: string, earlier: string[] = []) => [...earlier, address],
    )
    .option("-y, --yes", "do not ask")
    .action(importSecrets);

  subcommand("snapshot-key")
    .description("print the age identity of the snapshots that were taken with no backup.recipients")
    .action(async (options: SecretsOptions) => {
      const { openCluster } = await import("../features/open-cluster.js");
      const { requireBundle } = await import("../features/backup/import-secrets.js");
      const { clusterIdentity } = await import("../operations/snapshots/cluster-key.js");
      const { cluster } = await openCluster(await placeOf(options), options.cluster);
      const earlier = cluster.retired?.map(({ etcdPrivateKey }) => etcdPrivateKey) ?? [];
      for (const key of [requireBundle(cluster).certs.etcd.key, ...earlier])
        process.stdout.write(`${await clusterIdentity(key)}\n`);
    });
}

async function importSecrets(file: string, options: SecretsOptions): Promise<void> {
  const { openCluster } = await import("../features/open-cluster.js");
  const { readClusterKeys } = await import("../tools/talosctl/secrets-file.js");
  const { checkNewSecrets, storeSecrets } = await import("../features/backup/import-secrets.js");
  const place = await placeOf(options);
  const { talosctl, cluster, resources } = await openCluster(place, options.cluster);
  const keys = await readClusterKeys(talosctl, file === "-" ? file : typedPath(file));
  const { bundle, changed, witness, warnings } = await checkNewSecrets(talosctl, cluster, keys, place, options.node);
  if (changed.length === 0) return void process.stdout.write(`Stack ${place.stack} has these secrets already.\n`);

  const lines = [
    `${witness} has these secrets. They differ from the stack's in: ${changed.join(", ")}.`,
    ...warnings.map((text) => `warning: ${text}`),
  ];
  process.stderr.write(`${lines.join("\n")}\n`);
  await confirm(`Replace the secrets of stack ${place.stack}?`, options.yes);
  const backup = await storeSecrets(place, cluster, resources, bundle);
  process.stdout.write(
    `Imported the secrets. The state from before is in ${backup}.\n` +
      "Next, run pulumi up with no other change: it issues new credentials and sends nothing to the nodes.\n",
  );
}
