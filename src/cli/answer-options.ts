import type { Command } from "commander";
import type { Answers } from "../project/answers";

export interface AnswerFlags {
  readonly stack?: string[];
  readonly packageManager?: string;
  readonly projen?: boolean;
  readonly ci?: string;
  readonly runner?: string[];
  readonly branch?: string;
  readonly pullRequests?: string;
  readonly backend?: string;
  readonly backendRole?: string;
  readonly organization?: string;
  readonly ciSecret?: string[];
}

/** For a flag that repeats. Commas separate values too, and an empty value gives an empty list. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, ...value.split(",").filter((item) => item.trim() !== "")];
}

/** The flags of the answers that can be given at creation and changed later. */
export function addAnswerOptions(command: Command): Command {
  return command
    .optionsGroup("Project:")
    .option("--stack <name>", "a Pulumi stack; repeat for several, in deploy order (default: prod)", collect)
    .option("--package-manager <name>", "npm, pnpm, yarn, yarn-berry or bun (default: detected)")
    .option("--projen", "manage the project from a .projenrc.ts")
    .optionsGroup("CI:")
    .option("--ci <system>", "github, gitlab or none (default: none)")
    .option("--runner <label>", "a label of the runners that reach the nodes; repeat for several", collect)
    .option("--branch <name>", "the branch that is deployed (default: main)")
    .option(
      "--pull-requests <job>",
      "plan, which needs no secret, or preview, which gives them the keys (default: plan)",
    )
    .option("--backend <url>", "a self-managed Pulumi backend (default: Pulumi Cloud)")
    .option("--backend-role <id>", "the cloud identity as which CI signs in to that bucket with OIDC")
    .option("--organization <name>", "the Pulumi Cloud organization to sign in to with OIDC")
    .option("--ci-secret <name>", "a further secret that the program needs; repeat for several", collect)
    .optionsGroup("Options:");
}

/** Unchecked: `resolveAnswers` does that. */
export function answersFromFlags(flags: AnswerFlags): Partial<Answers> {
  const { stack, runner, ciSecret, packageManager, projen, ci, branch, backend, backendRole, organization } = flags;
  const named = { packageManager, projen, ci, branch, backend, backendRole, organization };
  return {
    ...named,
    pullRequests: flags.pullRequests,
    stacks: stack,
    runners: runner,
    ciSecrets: ciSecret,
  } as Partial<Answers>;
}
