import { setImmediate } from "node:timers/promises";
import { nodeDigest } from "../../formats/cluster/requests";
import { checkPatches } from "../../spec/check-patches";
import { unusedPhrases } from "../../spec/confirm";
import { locateInSpec } from "../../spec/load";
import { probeFindings } from "../../spec/probe-checks";
import { mapLimited } from "../../support/concurrency";
import { changeProblems } from "../change-checks";
import { checkEdits } from "./edit-checks";
import type { PlanInput } from "./input";
import { departuresOf } from "./machines";
import { planDeparture, planNode } from "./nodes";
import { phraseWarnings } from "./phrases";
import { doesAnything } from "./plan";
import type { PlanFindings, Plan } from "./plan";
import { missingCniWarnings, planReleases } from "./releases";
import { batchesOf, remarksOf } from "./remarks";
import { otherClusterProblems, removalProblems } from "./removal-checks";
import { Renderings } from "./renderings";
import { checkRollout, splitProblems } from "./rollout-checks";

export interface PlanResult extends PlanFindings {
  /** Absent when the spec is wrong in a way that leaves nothing to plan. */
  readonly plan?: Plan;
}

const AT_ONCE = 4;
const REINSTALL =
  "remove the node with onRemove: reset and run pulumi up, then add it again with the patch in patches/node/NAME/";

/** What an up does to go from the stack's state to the spec, and why it must not. No node is contacted. */
export async function planChanges(input: PlanInput): Promise<PlanResult> {
  const { stack, file, spec, nodes, bundle, entries, talosctl } = input;
  talosctl.masker.addData(bundle);
  const digests = new Map(
    entries.nodes.map(({ resource, record }) => [resource.delete ? "" : record.name, record.digest]),
  );
  const edited = nodes.filter((node) => !bundle || digests.get(node.name) !== nodeDigest({ spec, bundle }, node));
  const patches = await checkPatches(talosctl, spec, edited, bundle);
  const departures = departuresOf(entries, nodes);
  const removals = removalProblems(input, departures);
  // If this is another cluster's spec, only that is reported. The advice of any other problem would be to go on with
  // it.
  const foreign = otherClusterProblems(input);
  const probes = (await probeFindings(spec)).map((finding) => locateInSpec(file, finding));
  const impossible = [...changeProblems(entries, spec, nodes, talosctl.binary.version), ...patches.problems, ...probes];
  if (impossible.length > 0) {
    const problems = foreign.length > 0 ? foreign : [...impossible, ...removals];
    return { problems, warnings: patches.warnings };
  }

  const renderings = new Renderings(input);
  const planned = await mapLimited(nodes, AT_ONCE, async (node) => {
    // During a preview the engine works in parallel, but it stalls unless the program gets a turn to answer it.
    await setImmediate();
    return planNode(input, renderings, node);
  });
  const { releases, settings } = planReleases(input);
  const actions = [
    ...planned.map(({ action }) => action).filter(doesAnything),
    ...departures.map((departure) => planDeparture(input, departure)),
  ];
  const plan: Plan = {
    stack,
    file,
    nodes: actions,
    batches: batchesOf(input, actions),
    remarks: remarksOf(input, planned, actions),
    releases,
    soak: planned.some(({ action }) => action.talos ?? action.apply) ? spec.rollout.soak : undefined,
    settings: [...new Set([...planned.flatMap((node) => node.settings ?? []), ...settings])],
  };
  if (foreign.length > 0) return { plan, problems: foreign, warnings: [] };

  const edits = checkEdits(new Map(planned.flatMap(({ action, edit }) => (edit ? [[action.name, edit]] : []))), {
    confirm: spec.confirm,
    place: file ?? "the spec",
    reinstall: REINSTALL,
    mask: talosctl.masker.mask,
    isRunning: entries.bootstrap !== undefined,
    stack: input,
  });
  const rollout = checkRollout(input, plan.nodes);
  // Only edited nodes were checked above. A phrase that looks unused may be needed by the patches of another node.
  if (unusedPhrases(spec.confirm).length > 0 && edited.length < nodes.length)
    await checkPatches(talosctl, spec, nodes, bundle);
  const names = [...nodes, ...entries.nodes.map(({ record }) => record)].map(({ name }) => name);
  const phrases = phraseWarnings(spec.confirm, names, file ?? "the spec");
  return {
    plan,
    problems: [...removals, ...edits.problems, ...rollout.problems, ...splitProblems(input, planned)],
    warnings: [...patches.warnings, ...edits.warnings, ...rollout.warnings, ...missingCniWarnings(input), ...phrases],
  };
}
