import { type Command, Option } from "commander";
import { addAnswerOptions, type AnswerFlags, collect } from "./answer-options";

export interface CreateFlags extends AnswerFlags {
  readonly name?: string;
  readonly endpoint?: string;
  readonly vip?: string;
  readonly vipLink?: string;
  readonly controlPlane?: string[];
  readonly worker?: string[];
  readonly installDisk?: string[];
  readonly imagePlatform?: string;
  readonly spec?: string;
  readonly talosVersion?: string;
  readonly kubernetesVersion?: string;
  readonly cni?: string;
  readonly dualStack?: boolean;
  readonly platform?: string;
  readonly install: boolean;
  readonly git: boolean;
  readonly yes?: boolean;
  readonly dryRun?: boolean;
}

/** The flags that only go into cluster.yaml. */
export function clusterOptions(): Option[] {
  return [
    new Option("--name <name>", "the cluster's name (default: the folder's)"),
    new Option("--control-plane <name=address>", "a control plane; repeat for several").argParser(collect),
    new Option("--worker <name=address>", "a worker; repeat for several").argParser(collect),
    new Option(
      "--install-disk <[name=]disk>",
      "the disk to erase, as a path or serial:SERIAL, on every node or on one; repeatable (default: /dev/sda)",
    ).argParser(collect),
    new Option("--image-platform <name>", "the Talos platform that the machines boot as, such as nocloud"),
    new Option("--endpoint <url>", "the Kubernetes API (default: the VIP, else the first control plane)"),
    new Option("--vip <address>", "a virtual IP for the control planes to share"),
    new Option("--vip-link <link>", "the network link that carries the VIP (default: eth0)"),
    new Option("--talos-version <version>", "the Talos release (default: that of your talosctl)"),
    new Option("--kubernetes-version <version>", "the Kubernetes release (default: that Talos release's)"),
    new Option("--cni <name>", "flannel, cilium or none (default: flannel)"),
    new Option("--dual-stack", "give pods and services both IPv4 and IPv6 addresses"),
  ];
}

export function addCreateCommand(program: Command): void {
  const cluster = clusterOptions();
  const spec = new Option("--spec <file>", "a finished cluster.yaml, instead of the flags above");
  program.argument("[dir]", "a new or empty folder").optionsGroup("Cluster:");
  for (const option of [...cluster, spec.conflicts(cluster.map((other) => other.attributeName()))]) {
    program.addOption(option);
  }
  program.option("--platform <name>", "metal, hcloud or proxmox (default: metal)");
  addAnswerOptions(program)
    .option("--no-install", "do not install the dependencies")
    .option("--no-git", "do not start a git repository")
    .option("-y, --yes", "ask nothing and take the defaults; with no nodes, write an example")
    .option("--dry-run", "list the files and write nothing")
    // In `--dry-run migrate` the flag would be read as this command's, and the migration would be real.
    .hook("preSubcommand", (_program, command) => {
      const stray = program.options.find((option) => program.getOptionValueSource(option.attributeName()) === "cli");
      if (stray) program.error(`error: put ${stray.long} after the command: ${command.name()} ${stray.long}`);
    })
    .helpCommand(true)
    .action(async (directory: string | undefined, flags: CreateFlags) => {
      // talosctl answers while the rest loads.
      const talosctl = (await import("../project/talosctl-pin.js")).localTalosctlVersion();
      const { runCreate } = await import("./create-run.js");
      await runCreate(directory, flags, talosctl);
    });
}
