import { Option } from "commander";
import type { Command } from "commander";
import { ExitCode, InputError } from "../support/errors";
import { aimed } from "./aim";
import { projectOption } from "./backup";
import type { PlaceOptions } from "./backup";
import { confirm } from "./confirm";
import { clusterOption } from "./credentials";
import type { ClusterFlags } from "./credentials";
import { repeated } from "./program";
import { confirmOption } from "./machine-options";
import { stackOption } from "./stack-option";

interface RotateOptions extends PlaceOptions, ClusterFlags {
  readonly only?: "talos" | "kubernetes";
  readonly include?: string[];
  readonly without?: string[];
  readonly dryRun?: boolean;
  readonly yes?: boolean;
  readonly confirm?: string[];
}

export function addRotateCommands(program: Command): void {
  const add = (name: string, description: string, ...own: Option[]) => {
    const command = program.command(name).description(description);
    const options = [stackOption(), projectOption(), clusterOption(), confirmOption(), ...own];
    options.forEach((option) => command.addOption(option));
    command
      .option("--include <address>", "also a node that the stack does not list; repeatable", repeated)
      .option("--without <node>", "leave out a node that is away, which must then be reset; repeatable", repeated)
      .option("--dry-run", "check the cluster, and change nothing")
      .option("-y, --yes", "do not ask")
      .action(async (given: RotateOptions) => {
        await runRotation(given, name === "rotate-secrets");
      });
  };
  add(
    "rotate-ca",
    "replace the Talos and Kubernetes CAs on every node and in the stack, or finish doing so",
    new Option("--only <ca>", "rotate just this CA").choices(["talos", "kubernetes"]),
  );
  add(
    "rotate-secrets",
    "replace every key and token on every node and in the stack, or finish doing so; exits 3 if one has to stay",
  );
}

async function runRotation(options: RotateOptions, everything: boolean): Promise<void> {
  const { requireBundle } = await import("../features/backup/import-secrets.js");
  const { planRotation } = await import("../features/rotation/plan.js");
  const { nextSteps, rotate } = await import("../features/rotation/rotate.js");
  const { openMachines } = await import("./open-machines.js");

  const machines = await openMachines(options);
  const { cluster, requireNoUpdate } = machines;
  requireBundle(cluster);
  if (!cluster.isFounded || cluster.nodes.length === 0 || (cluster.entries && !cluster.entries.credentials))
    throw new InputError(`The stack has not recorded the nodes of ${cluster.clusterName} yet. Run pulumi up first.`);
  await requireNoUpdate();

  const planned = await planRotation(machines, { ...options, everything });
  const subject = `${planned.what} of cluster ${cluster.clusterName}`;
  const intro = [
    `${cluster.rotation ? "Finishing the rotation of" : "Rotating"} ${subject}, on ${planned.nodes.join(", ")}.`,
    ...planned.effects.map((line) => `  ${line}`),
  ];
  if (options.dryRun)
    return void process.stdout.write(`${intro.join("\n")}\nThis was a dry run. Nothing was changed.\n`);
  process.stderr.write(`${intro.join("\n")}\n`);
  await confirm(`Rotate ${subject}?`, options.yes);

  const reissued = await rotate(machines, planned);
  const ending = [`Rotated ${subject}.`, ...planned.left, ...nextSteps(cluster, planned, reissued)];
  process.stdout.write(`${aimed(ending.join("\n"))}\n`);
  if (everything && planned.left.length > 0) process.exitCode = ExitCode.finding;
}
