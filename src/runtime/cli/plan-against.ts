import { planAgainst } from "../features/against/plan-against";
import { formatPlan } from "../stack/plan/text";
import { ExitCode, InputError, ProblemsError } from "../support/errors";
import { projectDirectory } from "../support/project";
import { loadSettings } from "../talos/settings";
import { requirePulumiProject } from "../tools/pulumi/project";
import type { PlaceOptions } from "./backup";
import { printJson } from "./program";

interface AgainstOptions extends PlaceOptions {
  readonly spec?: string;
  readonly json?: boolean;
}

export async function showPlanAgainst(ref: string, options: AgainstOptions): Promise<void> {
  const { directory } = requirePulumiProject(projectDirectory(options.project));
  const stack = options.stack ?? onlyStackOf(directory);
  const { plan, problems, warnings, unknown } = await planAgainst(ref, { directory, stack, file: options.spec });
  for (const warning of warnings) process.stderr.write(`warning: ${warning}\n`);
  if (options.json) {
    printJson({ version: 1, ...plan, against: ref, unknown, refused: problems.length > 0, problems, warnings });
    if (problems.length > 0) process.exitCode = ExitCode.badInput;
    return;
  }
  const limits = unknown.length > 0 ? ["What this plan cannot know", ...unknown.map((line) => `  ${line}`)] : [];
  for (const line of [...(plan ? [formatPlan(plan)] : []), ...limits]) process.stdout.write(`${line}\n`);
  if (problems.length > 0) throw new ProblemsError(problems);
}

/** Asking Pulumi for the selected stack would take a login. */
function onlyStackOf(directory: string): string {
  const stacks = loadSettings(directory).answers?.stacks;
  if (Array.isArray(stacks) && stacks.length === 1) return String(stacks[0]);
  throw new InputError("--against does not ask Pulumi which stack is selected. Name one with --stack.");
}
