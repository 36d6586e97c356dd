import { type Command, Option } from "commander";
import type { AdoptFlags } from "../adopt/adopt";
import { addAnswerOptions, type AnswerFlags, answersFromFlags, collect } from "./answer-options";

export function addAdoptCommand(program: Command): void {
  const command = program
    .command("adopt")
    .description("create a project and a stack for a cluster that is already running; no node is changed")
    .argument("[dir]", "a new or empty folder (default: the cluster's name)")
    .optionsGroup("Cluster:")
    .addOption(
      new Option("--secrets <file>", "its secrets.yaml, plain or encrypted with SOPS; - reads stdin").conflicts([
        "talosconfig",
        "fromStack",
      ]),
    )
    .addOption(new Option("--talosconfig <file>", "an admin talosconfig; - reads stdin").conflicts("fromStack"))
    .option("--from-stack <name>", "a stack on @pulumiverse/talos, in any language")
    .addOption(
      new Option(
        "--from-terraform <file>",
        "a Terraform state file; - reads terraform show -json from stdin",
      ).conflicts("fromStack"),
    )
    .option("--source <dir>", "the folder of that stack's project (default: this one)")
    .option("--keep <file>", "keep the patches of this talconfig.yaml, topf.yaml or folder")
    .option("--node <address>", "a control plane, or a node that the others do not list; repeat for several", collect)
    .option("--without <name>", "a worker to leave out; repeat for several", collect);
  addAnswerOptions(command)
    .option("--project-name <name>", "the Pulumi project's name (default: the cluster's)")
    .option("--secrets-provider <url>", "what encrypts the new stack, as for pulumi stack init")
    .option("--plain-credentials", "write patches that hold credentials unencrypted")
    .option("--no-install", "do not install the dependencies")
    .option("--no-git", "do not start a git repository")
    .option("--dry-run", "read the cluster, show the spec and the files, and write nothing")
    .addOption(new Option("-y, --yes").hideHelp())
    .action(async (directory: string | undefined, flags: AdoptFlags & AnswerFlags) => {
      const { adopt } = await import("../adopt/adopt.js");
      await adopt(directory, flags, answersFromFlags(flags));
    });
}
