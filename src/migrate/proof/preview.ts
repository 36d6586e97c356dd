import { join } from "node:path";
import { text } from "node:stream/consumers";
import { tryParseJson } from "../../runtime/support/json";
import { receivingFile } from "../../runtime/support/named-pipes";
import { withPrivateDirectory } from "../../runtime/support/private-files";
import { runProgram } from "../../runtime/support/process";
import type { RunResult } from "../../runtime/support/process";
import { pulumiPath } from "../../runtime/tools/pulumi/cli";
import type { StackPlace } from "../../runtime/tools/pulumi/project";
import { resourcesOf } from "../../runtime/tools/pulumi/state";
import type { StackState } from "../../runtime/tools/pulumi/state";

type PreviewedInputs = Record<string, unknown>;

/** A resource that an update would touch. Its inputs are plaintext, still in their envelopes. */
export interface PreviewedChange {
  readonly urn: string;
  readonly type: string;
  readonly op: "create" | "update" | "replace" | "delete";
  readonly oldInputs: PreviewedInputs;
  readonly newInputs: PreviewedInputs;
  /** Its provider and dependencies. */
  readonly upstream: readonly string[];
}

export interface Preview {
  readonly changes: readonly PreviewedChange[];
  readonly oldOutputs: PreviewedInputs;
  readonly newOutputs: PreviewedInputs;
}

export interface PreviewFailure {
  /** Unmasked. */
  readonly failure: string;
}

interface ResourcePlan {
  readonly steps?: string[];
  readonly state?: PreviewedInputs | null;
  readonly goal?: {
    readonly inputDiff?: { adds?: PreviewedInputs; updates?: PreviewedInputs; deletes?: string[] };
    readonly provider?: string;
    readonly dependencies?: string[];
  };
}

/** A program may wait ten minutes for each of its own reading functions. */
const TIMEOUT_MS = 3_600_000;

/** Previews a stack whose plaintext state is `state`. */
export async function previewStack(directory: string, stack: string, state: StackState, env = {}) {
  // Pulumi's JSON output blinds every secret whatever the flags say. Only a saved plan shows which of them differ.
  let result!: RunResult;
  let plan: unknown;
  await withPrivateDirectory((folder) => {
    const flags = ["--show-secrets", "--save-plan", join(folder, "plan")];
    return receivingFile(
      flags.at(-1)!,
      async (signal) => (result = await runPreview({ directory, stack }, flags, env, signal)),
      async (content) => void (plan = tryParseJson(await text(content))),
    );
  });
  const plans = resourcePlansOf(plan);
  if (result.code === 0 && plans) return readPlans(plans, state);
  return { failure: failureOf(result) } satisfies PreviewFailure;
}

/** Prints JSON. */
export function runPreview(
  { directory, stack }: StackPlace,
  flags: readonly string[],
  env: object,
  signal: AbortSignal,
) {
  return runProgram(
    pulumiPath(),
    ["--non-interactive", "preview", `--stack=${stack}`, "--json", "--refresh=false", ...flags],
    {
      cwd: directory,
      env: { ...process.env, PULUMI_SKIP_UPDATE_CHECK: "true", PULUMI_ENABLE_STREAMING_JSON_PREVIEW: "false", ...env },
      timeoutMs: TIMEOUT_MS,
      signal,
    },
  );
}

/** Unmasked. */
export function failureOf(result: RunResult): string {
  const { diagnostics = [] } = (tryParseJson(result.stdout) ?? {}) as { diagnostics?: { message: string }[] };
  const messages = [...new Set([...diagnostics.map(({ message }) => message.trim()), result.stderr.trim()])];
  const failure = result.timedOut ? "It did not finish in an hour." : messages.filter(Boolean).join("\n");
  return failure || "Pulumi gave no plan and no reason.";
}

function resourcePlansOf(file: unknown): Record<string, ResourcePlan> | undefined {
  type Plan = { resourcePlans?: Record<string, ResourcePlan>; plan?: Plan } | undefined;
  return ((file as Plan)?.plan ?? (file as Plan))?.resourcePlans;
}

export function readPlans(plans: Record<string, ResourcePlan>, state: StackState): Preview {
  const entries = new Map(resourcesOf(state).map((resource) => [resource.urn, resource]));
  const changes = Object.entries(plans).flatMap(([urn, { steps = [], goal }]): PreviewedChange[] => {
    const op = operationOf(steps);
    // The engine makes and drops default providers by itself, and never counts them as changes.
    if (!op || /::pulumi:providers:[^:$]+::default(_|$)/.test(urn)) return [];
    const oldInputs = entries.get(urn)?.inputs ?? {};
    const { adds, updates, deletes = [] } = goal?.inputDiff ?? {};
    const kept = Object.entries(oldInputs).filter(([key]) => !deletes.includes(key));
    const upstream = [goal?.provider?.replace(/::[^:]*$/, "") ?? [], goal?.dependencies ?? []].flat();
    const type = urn.split("::")[2]!.split("$").at(-1)!;
    return [{ urn, type, op, oldInputs, newInputs: { ...Object.fromEntries(kept), ...adds, ...updates }, upstream }];
  });
  const root = resourcesOf(state).find(({ type }) => type === "pulumi:pulumi:Stack");
  return { changes, oldOutputs: root?.outputs ?? {}, newOutputs: (root && plans[root.urn]?.state) ?? {} };
}

/** Any step that is not known to be harmless counts as an update. */
function operationOf(steps: readonly string[]): PreviewedChange["op"] | undefined {
  const acting = steps.filter((step) => !["same", "read", "refresh", "discard"].includes(step));
  if (acting.some((step) => step.includes("replace"))) return "replace";
  return acting.length === 0
    ? undefined
    : ((["create", "delete"] as const).find((op) => acting.includes(op)) ?? "update");
}
