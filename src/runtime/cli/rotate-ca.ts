import { Option } from "commander";
import type { Command } from "commander";
import { projectOption } from "./backup";
import type { PlaceOptions } from "./backup";
import { clusterOption } from "./credentials";
import type { ClusterFlags } from "./credentials";
import { repeated } from "./program";
import { confirmOption } from "./repair";
import { stackOption } from "./stack-option";

export interface RotateOptions extends PlaceOptions, ClusterFlags {
  readonly only?: "talos" | "kubernetes";
  readonly include?: string[];
  readonly without?: string[];
  readonly dryRun?: boolean;
  readonly yes?: boolean;
  readonly confirm?: string[];
}

export function addRotateCaCommand(program: Command): void {
  program
    .command("rotate-ca")
    .description("replace the Talos and Kubernetes CAs on every node and in the stack, or finish doing so")
    .addOption(stackOption())
    .addOption(projectOption())
    .addOption(clusterOption())
    .addOption(confirmOption())
    .addOption(new Option("--only <ca>", "rotate just this CA").choices(["talos", "kubernetes"]))
    .option("--include <address>", "also a node that the stack does not list; repeatable", repeated)
    .option("--without <node>", "leave out a node that is away, which must then be reset; repeatable", repeated)
    .option("--dry-run", "check the cluster, and change nothing")
    .option("-y, --yes", "do not ask")
    .action(async (options: RotateOptions) => {
      const { runRotateCa } = await import("./rotate-ca-run.js");
      await runRotateCa(options);
    });
}
