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
        const { runRotation } = await import("./rotate-run.js");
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
