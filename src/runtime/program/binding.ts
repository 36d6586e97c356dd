// Holds an update to its plan. A preview saves the harms that it announced, and the update refuses any other.
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { describeHarm } from "../formats/harms";
import { harmsBeyond, readPlanFile, writePlanFile } from "../formats/plan-file";
import type { PlannedHarm } from "../formats/plan-file";
import { InputError, messageOf } from "../support/errors";
import { isRunning } from "../support/private-files";
import { projectDirectory, workDirectory } from "../support/project";
import { findPulumiProcess, flagValue } from "../support/pulumi-process";
import { isInlineProgram } from "./sdk-internals";

/**
 * Pulumi's own plan file accepts any value for a request that was unknown in the preview. So our plan is saved beside
 * it, with this suffix.
 */
const BESIDE_PULUMIS = ".talos-stack.json";

interface Limit {
  /** Completes "... which ... did not announce". */
  readonly source: string;
  readonly advice: string;
  readonly harms: readonly PlannedHarm[];
}

export class Binding {
  private readonly announced: PlannedHarm[] = [];
  private readonly limits: Limit[] = [];
  private readonly copies: string[] = [];

  /** `env` is that of the `pulumi` process. Throws for a plan file that cannot be used. */
  constructor(
    private readonly stack: string,
    env: Readonly<Record<string, string | undefined>>,
  ) {
    // The Automation API runs its preview and its update in separate processes.
    const engine = isInlineProgram() ? undefined : findPulumiProcess();
    const pathOf = (given: string | undefined, suffix = "") =>
      given?.trim() ? [resolve(projectDirectory(), given.trim() + suffix)] : [];
    const beside = (flag: string) => pathOf(flagValue(engine?.args ?? [], flag), BESIDE_PULUMIS);
    const [approved, saved] = [pathOf(env.TALOS_STACK_PLAN), pathOf(env.TALOS_STACK_SAVE_PLAN)];
    if (approved.some((path) => saved.includes(path)))
      throw new InputError("TALOS_STACK_SAVE_PLAN would overwrite the plan in TALOS_STACK_PLAN. Set only one of them.");
    for (const path of [...approved, ...beside("--plan")]) {
      const advice = "Take the edit back, or make a new plan and review it.";
      this.limits.push({ source: `the plan in ${path}`, advice, harms: readPlanFile(path, stack) });
    }
    const isUp = engine?.args.some((arg) => arg === "up" || arg === "update");
    const previewed = engine && isUp && previewFile(stack, `${engine.pid}-${engine.started.replace(/\W/g, "")}.json`);
    if (pulumi.runtime.isDryRun()) {
      this.copies.push(...saved, ...beside("--save-plan"), ...(previewed ? [previewed] : []));
      this.save();
    } else if (previewed && existsSync(previewed)) {
      const advice =
        "Either the project has changed since the preview, or the program declares a node only once an Output is known, which the preview could not see. " +
        "Run pulumi up again, and read its new plan.";
      this.limits.push({ source: "its preview", advice, harms: readPlanFile(previewed, stack) });
    }
  }

  /** Throws for a harm that an earlier plan lacks. Call it before the Command that does the harm registers. */
  announce(harms: readonly PlannedHarm[]): void {
    for (const { source, advice, harms: allowed } of this.limits) {
      const beyond = harmsBeyond(allowed, harms).map((harm) => `  ${describeHarm(harm)}`);
      if (beyond.length > 0)
        throw new InputError(
          [`This update is refused, because ${source} did not announce:`, ...beyond, advice].join("\n"),
        );
    }
    this.announced.push(...harms);
    if (harms.length > 0) this.save();
  }

  private save(): void {
    for (const path of this.copies) {
      try {
        writePlanFile(path, this.stack, this.announced);
      } catch (error) {
        throw new InputError(`The plan could not be written to ${path}: ${messageOf(error)}`, { cause: error });
      }
    }
  }
}

/**
 * The path for this preview's plan. It also removes the plans of processes that have ended. It gives undefined in a
 * read-only checkout, where no update can follow.
 */
function previewFile(stack: string, name: string): string | undefined {
  let directory: string;
  try {
    directory = join(workDirectory(stack), "previews");
  } catch {
    return undefined;
  }
  for (const other of existsSync(directory) ? readdirSync(directory) : [])
    if (/^\d+-/.test(other) && !isRunning(Number.parseInt(other))) rmSync(join(directory, other), { force: true });
  return join(directory, name);
}
