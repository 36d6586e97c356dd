import { Option } from "commander";
import type { Command } from "commander";
import type { LivePlan } from "../features/live/plan";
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
  readonly live?: boolean;
  readonly json?: boolean;
}

export function addPlanCommand(program: Command): void {
  program
    .command("plan")
    .description("show what the next update does to each node; exits 2 if it would be refused")
    .addOption(stackOption())
    .addOption(projectOption())
    .addOption(clusterOption())
    .option("--spec <file>", "the spec's file, if the program names one of its own")
    .option("--against <ref>", "compare with the files at a git ref, which needs no stack, key or node")
    .addOption(
      new Option(
        "--live",
        "also ask the cluster, and change nothing; exits 3 if something would stop the update",
      ).conflicts("against"),
    )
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
  const offline = await planFromFiles(talosctl, resources, source);
  const { harms, problems } = offline;
  const {
    plan,
    findings = [],
    doubts = [],
  }: Partial<LivePlan> = options.live && offline.plan
    ? await (await import("../features/live/plan.js")).planLive(talosctl, offline.plan, { ...offline, place })
    : offline;
  const warnings = [...offline.warnings, ...doubts];
  for (const warning of warnings) process.stderr.write(`warning: ${warning}\n`);
  if (findings.length > 0) process.exitCode = ExitCode.finding;
  if (options.json) {
    const live = options.live && { findings };
    printJson({ version: 1, ...plan, harms, refused: problems.length > 0, problems, warnings, ...live });
    if (problems.length > 0) process.exitCode = ExitCode.badInput;
    return;
  }
  if (plan) process.stdout.write(`${formatPlan(plan)}\n`);
  if (findings.length > 0)
    process.stdout.write(["This would stop the update:", ...findings].join("\n").replaceAll("\n", "\n  ") + "\n");
  if (problems.length > 0) throw new ProblemsError(problems);
}
