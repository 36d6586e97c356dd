import { Option } from "commander";
import type { Command } from "commander";
import type { CredentialKind } from "../features/merge-credentials";
import { ExitCode } from "../support/errors";
import { repeated } from "./program";
import { stackOf, stackOption } from "./stack-option";
import type { StackOptions } from "./stack-option";

export interface ClusterFlags extends StackOptions {
  readonly cluster?: string;
}

export function clusterOption(): Option {
  return new Option("--cluster <name>", "which cluster, if the stack has several");
}

async function open(options: ClusterFlags) {
  const { readStackCluster, talosconfigOf } = await import("../stack/stack-cluster.js");
  const cluster = await readStackCluster({ stack: await stackOf(options), cluster: options.cluster });
  return { cluster, talosconfig: (nodes?: string[]) => talosconfigOf(cluster, nodes) };
}

interface OutputFlags extends ClusterFlags {
  readonly output?: string;
  readonly force?: boolean;
}

async function deliver(
  kind: CredentialKind,
  { text, summary }: { text: string; summary?: string },
  { output, force }: OutputFlags,
): Promise<void> {
  if (summary) process.stderr.write(`${summary}\n`);
  if (output === undefined) return void process.stdout.write(text);
  const { saveCredentials } = await import("../features/merge-credentials.js");
  const context = saveCredentials(kind, text, output, force);
  process.stderr.write(
    `Wrote ${output}. It holds ${summary ? "a" : "an admin"} key: keep it out of git.\nIts current context is ${context}.\n`,
  );
}

const ttlOption = () =>
  new Option("--ttl <time>", "issue one that ends after this time, such as 30d (default: 8h for a user or role)");

export function addCredentialCommands(program: Command): void {
  const printer = (name: string) =>
    program
      .command(name)
      .description(`print the cluster's admin ${name}`)
      .option("-o, --output <file>", "merge it into a file, which only you can then read")
      .option("--force", "replace that file, with all its other contexts")
      .addOption(stackOption())
      .addOption(clusterOption());

  printer("kubeconfig")
    .option("--user <name>", "issue one for this Kubernetes user instead")
    .option("--group <name>", "a group of that user; repeatable", repeated)
    .addOption(ttlOption())
    .action(async (options: OutputFlags & { user?: string; group?: string[]; ttl?: string }) => {
      const { kubernetesAccess, requireKubeconfig } = await import("../features/colleague-access.js");
      const issue =
        (options.user ?? options.group ?? options.ttl) === undefined ? undefined : kubernetesAccess(options);
      const { cluster } = await open(options);
      await deliver("kubeconfig", issue?.(cluster) ?? { text: requireKubeconfig(cluster) }, options);
    });

  printer("talosconfig")
    .option("--role <role>", "issue one with this Talos role instead, such as os:reader; repeatable", repeated)
    .addOption(ttlOption())
    .action(async (options: OutputFlags & { role?: string[]; ttl?: string }) => {
      const { requireRolesEnforced, talosAccess } = await import("../features/colleague-access.js");
      const issue = (options.role ?? options.ttl) === undefined ? undefined : talosAccess(options);
      const { cluster, talosconfig } = await open(options);
      if (options.role) await requireRolesEnforced(cluster, options.role);
      await deliver("talosconfig", issue?.(cluster) ?? { text: talosconfig() }, options);
    });

  program
    .command("talosctl")
    .description("run talosctl with the stack's credentials; reads go to the first control plane unless given --nodes")
    .usage("[options] -- ARGS...")
    .argument("<args...>", "talosctl's own arguments")
    .addOption(stackOption())
    .addOption(clusterOption())
    .passThroughOptions()
    .action(async (args: string[], options: ClusterFlags) => {
      const { Talosctl } = await import("../tools/talosctl/talosctl.js");
      const [talosctl, { cluster, talosconfig }] = await Promise.all([Talosctl.open(), open(options)]);
      if (args.includes("rollback"))
        await (await import("../features/rollback-guard.js")).refuseRollback(talosctl, cluster, args);
      // A command that changes a node must name it: a default would reset or reboot a machine that nobody chose.
      const first =
        args.some((word) => READS.test(word)) && !args.some((word) => CHANGES.test(word))
          ? cluster.nodes.find(({ role, route }) => role === "controlplane" && !route.skipped)
          : undefined;
      process.exitCode =
        (await talosctl.passThrough(args, talosconfig(first && [first.route.address]))) ?? ExitCode.failed;
    });
}

const READS =
  /^(version|get|health|dashboard|members|status|services?|logs|dmesg|events|list|ls|read|containers|processes|memory|mounts|netstat|stats|time|usage)$/;
const CHANGES =
  /^(start|stop|restart|reset|reboot|shutdown|upgrade|wipe|rollback|leave|bootstrap|edit|patch|apply-config)$/;
