import type { Command } from "commander";
import { repeated } from "./program";
import { stackOption } from "./stack-option";

const actions = () => import("./token-actions.js");
type TokenActions = Awaited<ReturnType<typeof actions>>;
type Flags<Name extends "printNewToken" | "list"> = Parameters<TokenActions[Name]>[0];

function withNodeOptions(command: Command): Command {
  return command
    .option("--pool <name>", "the pool of the spec that the node belongs to")
    .option("--label <key=value>", "a label of the Kubernetes Node (repeats)", repeated)
    .option("--taint <key=value:effect>", "a taint of the Kubernetes Node (repeats)", repeated)
    .option("--install-disk <device>", "the disk that Talos is installed on (default: the spec's installDisk)")
    .option("--json", "print the result as JSON")
    .addOption(stackOption());
}

export function addEnrolmentCommands(program: Command): void {
  const token = program.command("token").description("manage one-time tokens, each of which lets one node join");
  withNodeOptions(
    token
      .command("create")
      .description("make a token and show it, this once")
      .option("--scope <role>", "what it can add: worker or controlplane", "worker")
      .option("--ttl <duration>", "how long it lasts, up to 24h", "1h")
      .option("--creator <name>", "who made it (default: your login name)")
      .option("--name <name>", "fix the node's name")
      .option("--address <address>", "fix the node's address"),
  ).action(async (flags: Flags<"printNewToken">) => (await actions()).printNewToken(flags));
  token
    .command("list")
    .description("show the tokens and what became of each")
    .option("--json", "print the result as JSON")
    .action(async (flags: Flags<"list">) => (await actions()).list(flags));
  token
    .command("revoke")
    .description("make a token unusable")
    .argument("<id>", "as token list shows it")
    .action(async (id: string) => (await actions()).revoke(id));

  withNodeOptions(
    program
      .command("join")
      .description("spend a token, from TALOS_STACK_TOKEN or a prompt, to add a node to the spec")
      .argument("<name>", "the node's name")
      .option("--address <address>", "the node's IP address or DNS name")
      .option("--role <role>", "worker or controlplane (default: the token's scope)")
      .option("--hostname <hostname>", "the hostname, if it is not the name")
      .option("--fingerprint <fingerprint>", "the certificate fingerprint on the node's console"),
  ).action(async (...[name, flags]: Parameters<TokenActions["join"]>) => (await actions()).join(name, flags));

  type Enroll = typeof import("./enroll-action.js").enroll;
  program
    .command("enroll")
    .description("serve network-booted machines their config over HTTPS, once for each token, and add them to the spec")
    .requiredOption("--listen <address:port>", "where to listen")
    .option("--advertise <host[:port]>", "what the machines dial, if it is not the --listen address")
    .option("--cert <file>", "a TLS certificate (default: one from the cluster's Talos CA)")
    .option("--key <file>", "its key")
    .option("--rate <count>", "the requests that one address may make in a minute", "60")
    .option("--cluster <name>", "which cluster, if the stack has several")
    .addOption(stackOption())
    .action(async (flags: Parameters<Enroll>[0]) => (await import("./enroll-action.js")).enroll(flags));
}
