import type { Command } from "commander";
import { ExitCode, ProblemsError } from "../support/errors";
import { placeOf, projectOption } from "./backup";
import type { PlaceOptions } from "./backup";
import { clusterOption } from "./credentials";
import type { ClusterFlags } from "./credentials";
import { printJson } from "./program";
import { stackOption } from "./stack-option";

interface PlanOptions extends PlaceOptions, ClusterFlags {
  readonly spec?: string;
  readonly against?: string;
  readonly json?: boolean;
}

export function addPlanCommand(program: Command): void {
  program
    .command("plan")
    .description("show what the next update does to each node, without contacting any; exits 2 if it would be refused")
    .addOption(stackOption())
    .addOption(projectOption())
    .addOption(clusterOption())
    .option("--spec <file>", "the spec's file, if the program names one of its own")
    .option("--against <ref>", "compare with the files at a git ref, which needs no stack, key or node")
    .option("--json", "print the result as JSON")
    .action(async (options: PlanOptions) =>
      options.against === undefined
        ? showPlan(options)
        : (await import("./plan-against.js")).showPlanAgainst(options.against, options),
    );
}

async function showPlan(options: PlanOptions): Promise<void> {
  const [{ decryptedResources }, { planFromFiles }, { formatPlan }, { Talosctl }] = await Promise.all([
    import("../features/open-cluster.js"),
    import("../stack/plan/from-files.js"),
    import("../stack/plan/text.js"),
    import("../tools/talosctl/talosctl.js"),
  ]);
  const place = await placeOf(options);
  const [talosctl, resources] = await Promise.all([Talosctl.open(place.directory), decryptedResources(place)]);
  const source = { ...place, file: options.spec, cluster: options.cluster };
  const { plan, harms, problems, warnings } = await planFromFiles(talosctl, resources, source);
  for (const warning of warnings) process.stderr.write(`warning: ${warning}\n`);
  if (options.json) {
    printJson({ version: 1, ...plan, harms, refused: problems.length > 0, problems, warnings });
    if (problems.length > 0) process.exitCode = ExitCode.badInput;
    return;
  }
  if (plan) process.stdout.write(`${formatPlan(plan)}\n`);
  if (problems.length > 0) throw new ProblemsError(problems);
}
