// What an up that succeeds leaves undone. The engine does not tell a program of `--target` or `--exclude`.
import type { Command } from "@pulumi/command/local/command";
import * as pulumi from "@pulumi/pulumi";
import { parseClusterRecord } from "../formats/cluster/records";
import type { NodeRecord, UpgradeRecord } from "../formats/cluster/records";
import { entryName } from "../formats/compat/entries";
import { parseMachineRecord } from "../formats/compat/records";
import { UnrecordedConfigs } from "../formats/unrecorded-configs";
import type { NotedNode } from "../formats/unrecorded-configs";
import type { Spec } from "../spec/schema";
import type { Plan } from "../stack/plan/plan";
import { messageOf } from "../support/errors";
import { workDirectory } from "../support/project";
import type { ReportEntry } from "../support/run-report";
import type { StateResource } from "../tools/pulumi/state";
import type { Talosctl } from "../tools/talosctl/talosctl";
import { perRun, valueOf } from "./sdk-internals";

const leftOut = (what: string) => `${what} was left out of this update. Run pulumi up without --target or --exclude.`;

/**
 * What the program has learnt by itself. The steps cannot report it, because their Commands may not run in this update.
 */
const noted = perRun(() => ({ owed: [] as ReportEntry[], stagedRequests: [] as string[], removals: [] as string[] }));

const owing = (subject: string, text: string): ReportEntry => ({ kind: "owed", subject, text });

function duringUp(watch: () => Promise<void>): void {
  // A Command that fails is Pulumi's to report.
  if (!pulumi.runtime.isDryRun()) watch().catch(() => undefined);
}

export function watchForOwedUpgrade(
  spec: Pick<Spec, "name" | "talosVersion" | "kubernetesVersion">,
  stdout: pulumi.Output<string>,
): void {
  duringUp(async () => {
    const record = parseClusterRecord<UpgradeRecord>(await valueOf(stdout));
    const due = (["talosVersion", "kubernetesVersion"] as const).filter((key) => record && record[key] !== spec[key]);
    const versions = due.map((key) => `${key} ${spec[key]}`).join(" and ");
    if (versions) noted().owed.push(owing(spec.name, leftOut(`The upgrade to ${versions}`)));
  });
}

/** A Command that is left out has no record, or gives back its stored `stdin` in place of the `wanted` one. */
export function watchForLeftOut(
  subject: string,
  { stdin, stdout }: Pick<Command, "stdin" | "stdout">,
  wanted: () => pulumi.Output<string>,
): void {
  duringUp(async () => {
    const [record, stored, request] = await Promise.all([valueOf(stdout), valueOf(stdin), valueOf(wanted())]);
    if (record === undefined || stored !== request) noted().owed.push(owing(subject, leftOut("The change")));
  });
}

/** For the Command that applies a node's config, in either API. */
export function watchForStagedConfig({ stdin, stdout }: Pick<Command, "stdin" | "stdout">): void {
  duringUp(async () => {
    const record = await valueOf(stdout);
    const isStaged = parseClusterRecord<NodeRecord>(record)?.staged ?? parseMachineRecord(record)?.mode === "staged";
    const request = isStaged && !parseClusterRecord<NodeRecord>(record)?.skipped ? await valueOf(stdin) : undefined;
    if (request) noted().stagedRequests.push(request);
  });
}

/**
 * A delete has no outputs, so only its step's report shows that it ran. A resource with `deletedWith` may rightly run
 * no delete.
 */
export function watchForRemovals({ nodes, releases }: Pick<Plan, "nodes" | "releases">): void {
  const leaving = [...nodes.filter(({ remove }) => remove), ...releases.filter(({ action }) => action === "uninstall")];
  noted().removals.push(...leaving.filter(({ deletedWith }) => !deletedWith).map(({ name }) => name));
}

/** The nodes of the state to which a failed step of this checkout has sent a config. */
export function unrecordedConfigs(resources: readonly StateResource[]): ReportEntry[] {
  const isStored = ({ name, address }: NotedNode) =>
    resources.some(
      ({ urn, outputs }) =>
        urn.endsWith(`::${entryName(name, "apply")}`) ||
        parseClusterRecord<NodeRecord>(outputs?.stdout)?.address === address,
    );
  const text =
    "It may still have the config of an update that failed or was stopped. " +
    "Unless an update changes it, run talos-stack repair.";
  const nodes = new UnrecordedConfigs(workDirectory(pulumi.getStack())).list().filter(isStored);
  return nodes.map(({ name }) => owing(name, text));
}

/** `entries` are the report of the whole run, and `resources` the state before it. */
export async function stillOwed(
  entries: readonly ReportEntry[],
  resources: readonly StateResource[],
  openTalosctl: () => Promise<Talosctl>,
): Promise<ReportEntry[]> {
  const { owed, removals, stagedRequests } = noted();
  const staged = await stillStaged(stagedRequests, openTalosctl);
  // A destroy leaves every change out, and none of them is wanted any more.
  const destroyed = subjectsOf(entries, ["destroyed"]);
  if (destroyed.length > 0) return staged.filter(({ subject }) => !destroyed.includes(subject));
  const handled = subjectsOf(entries, ["checked", "failed"]);
  // The plan names a replaced machine by its address too.
  const left = removals.filter((name) => !handled.some((subject) => `${name} at `.startsWith(`${subject} at `)));
  const unremoved = left.map((name) => owing(name, leftOut("The removal")));
  const unrecorded = unrecordedConfigs(resources).filter(({ subject }) => !handled.includes(subject));
  return [...owed, ...unremoved, ...staged, ...unrecorded];
}

function subjectsOf(entries: readonly ReportEntry[], kinds: readonly ReportEntry["kind"][]): string[] {
  return entries.filter(({ kind }) => kinds.includes(kind)).map(({ subject }) => subject);
}

/** A record cannot tell whether the node has rebooted since, so these nodes alone are asked. */
async function stillStaged(requests: string[], openTalosctl: () => Promise<Talosctl>): Promise<ReportEntry[]> {
  if (requests.length === 0) return [];
  try {
    const { stagedAmong } = await import("../features/inspect/staged.js");
    return await stagedAmong(await openTalosctl(), requests, pulumi.getStack());
  } catch (error) {
    return [owing("staged configs", `Whether they are in effect could not be checked: ${messageOf(error)}`)];
  }
}
