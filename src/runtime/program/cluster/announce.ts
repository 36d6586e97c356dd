import * as pulumi from "@pulumi/pulumi";
import { locateInSpec } from "../../spec/load";
import { harmsOfCluster } from "../../stack/plan/harms";
import type { PlanInput } from "../../stack/plan/input";
import type { Plan } from "../../stack/plan/plan";
import { formatPlan } from "../../stack/plan/text";
import { ProblemsError } from "../../support/errors";
import { diskLabel } from "../../talos/disks";
import { DAY_MS } from "../../talos/pki/certificate";
import { issueTalosAdmin } from "../../talos/pki/credentials";
import { watchForRemovals } from "../owed";
import { orStopProgram, planBinding, programTalosctl } from "../program";
import { beforeDeletes, settle } from "../sdk-internals";

export type PlanFacts = Omit<PlanInput, "state" | "talosctl">;

/** Prints the plan among the component's diagnostics, and then rejects if it is refused. */
export async function announcePlan(
  facts: PlanFacts,
  component: pulumi.Resource,
  { besideEngine = false } = {},
): Promise<Plan> {
  const [{ planChanges }, state, talosctl] = await Promise.all([
    import("../../stack/plan/cluster.js"),
    import("../open-state.js").then(({ openState }) => openState()),
    programTalosctl().then((own) => (besideEngine ? own.inBackground() : own)),
  ]);
  const { plan, problems, warnings } = await planChanges({ ...facts, state, talosctl });
  if (plan) await pulumi.log.info(formatPlan(plan), component);
  for (const warning of warnings) await pulumi.log.warn(warning, component);
  if (!plan || problems.length > 0) throw new ProblemsError(problems);
  planBinding().announce(harmsOfCluster(plan, facts.spec));
  if (!pulumi.runtime.isDryRun()) {
    watchForRemovals(plan);
    await requireDisks(facts, plan);
  }
  return plan;
}

/** For the nodes that the plan installs by the traits of a disk, and not by a path or a patch's own selector. */
async function requireDisks({ spec, nodes, bundle, file }: PlanFacts, plan: Plan): Promise<void> {
  const disks = new Map(plan.nodes.map(({ name, install }) => [name, install?.disk]));
  const asked = nodes.filter(
    ({ name, installDisk, skip }) =>
      !skip && typeof installDisk !== "string" && disks.get(name) === diskLabel(installDisk),
  );
  if (!bundle || asked.length === 0) return;
  const { diskFindings } = await import("../../operations/disk-preflight.js");
  const findings = await diskFindings(await programTalosctl(), issueTalosAdmin(bundle.certs.os, DAY_MS), spec, asked);
  if (findings.length > 0) throw new ProblemsError(findings.map((finding) => locateInSpec(file, finding)));
}

export interface Unannounced {
  readonly facts: PlanFacts;
  /** Some node's config changes. */
  readonly hasEdits: boolean;
}

/**
 * Prints the plan of a preview that removes and upgrades nothing. A preview sends nothing, so edits can be planned
 * while the engine works on the nodes. Without edits, only timeouts and Helm values could differ, and those are stored
 * encrypted. The engine is left to compare them, and the state is decrypted only if it would run one of `steps`.
 */
export function announceDuringPreview(
  cluster: Promise<{ readonly unannounced?: Unannounced }>,
  component: pulumi.Resource,
  steps: readonly { readonly stdout: pulumi.Output<string> }[],
): void {
  const announce = async ({ facts, hasEdits }: Unannounced) => {
    const results = await Promise.all((hasEdits ? steps.slice(0, 1) : steps).map(({ stdout }) => settle(stdout)));
    if (hasEdits || facts.spec.confirm.length > 0 || results.some(({ known }) => !known))
      return void (await announcePlan(facts, component, { besideEngine: hasEdits }));
    const { stack, file } = facts;
    await pulumi.log.info(formatPlan({ stack, file, nodes: [], releases: [], settings: [] }), component);
  };
  void cluster.then(
    ({ unannounced }) => {
      if (!unannounced) return;
      const announced = orStopProgram(announce(unannounced));
      beforeDeletes(() => announced);
    },
    () => {},
  );
}
