import { groupedLines } from "../support/run-report";
import type { ReportEntry } from "../support/run-report";
import { APPLIED, REBOOTED, STAGED } from "../tools/talosctl/attempts";

export interface RolloutStanding {
  readonly done: readonly string[];
  readonly failed: readonly string[];
  readonly untouched: readonly string[];
  /** In the failed node's batch, so changing at the same time. */
  readonly underWay?: readonly string[];
}

const list = (names: readonly string[]) => names.join(", ") || "none";

/** Undefined for a rollout of one node. `failed` are those whose turn it is. */
export function describeProgress({ done, failed, untouched, underWay = [] }: RolloutStanding): string | undefined {
  if (done.length + untouched.length + underWay.length === 0) return undefined;
  return `Done so far: ${list(done)}. Under way: ${list([...failed, ...underWay])}. Still to come: ${list(untouched)}.`;
}

export function describeStanding({ done, failed, untouched, underWay = [] }: RolloutStanding): string {
  const parallel = underWay.length > 0 ? ` In the same batch: ${list(underWay)}.` : "";
  return `The rollout stopped. Done: ${list(done)}. Failed: ${list(failed)}.${parallel} Untouched: ${list(untouched)}.`;
}

/** For a node that has its former config again. */
export const REMEDY_AFTER_UNDO = "Correct the edit or revert it, and run pulumi up.";

export const REMEDY =
  "The next pulumi up resumes here. If you revert the edit instead, nodes that already have it may keep it. " +
  "talos-stack diff lists those nodes, and talos-stack repair takes the edit off them.";

/** What a run did to each node and release. A config that was staged on the way to a reboot has been applied. */
export function outcomeLines(entries: readonly ReportEntry[]): string[] {
  const outcomes = entries.filter(({ kind }) => kind === "did" || kind === "failed");
  const rebootsAfter = (index: number) =>
    outcomes.slice(index).some(({ subject, text }) => subject === outcomes[index]!.subject && text.endsWith(REBOOTED));
  return groupedLines(
    outcomes.map((entry, index) =>
      entry.text === STAGED && rebootsAfter(index) ? { ...entry, text: APPLIED } : entry,
    ),
  );
}

/** Pulumi does not wait for the program after a failure, so the step that fails tells what came before. */
export function describeSoFar(entries: readonly ReportEntry[]): string {
  if (!entries.some(({ kind }) => kind === "did")) return "";
  return ["", "What this update has done:", ...outcomeLines(entries)].join("\n");
}
