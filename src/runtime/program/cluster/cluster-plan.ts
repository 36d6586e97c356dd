import * as pulumi from "@pulumi/pulumi";
import { clusterKey } from "../../formats/cluster/records";
import type { NodeRecord } from "../../formats/cluster/records";
import type { NodeRequest } from "../../formats/cluster/request-types";
import { gatesOf, nodeDigest, poolGatesOf } from "../../formats/cluster/requests";
import { addToUpdateLog } from "../../formats/update-log";
import { isStandIn } from "../../spec/from-code";
import { planNodes } from "../../spec/node-plan";
import type { NodePlan } from "../../spec/node-plan";
import { rememberSchematics } from "../../spec/remembered-images";
import type { Spec } from "../../spec/schema";
import { unlockPatches } from "../../spec/unlock";
import { requireVariables } from "../../spec/user-patches";
import { findCluster } from "../../stack/cluster-entries";
import type { ClusterEntries, Entry } from "../../stack/cluster-entries";
import { sealGates } from "../../stack/outlook";
import type { RunningGates } from "../../stack/outlook";
import { hasMoreThanApplies, isUpgradeDue } from "../../stack/plan/due";
import { harmsOf, subjectOf } from "../../stack/plan/harms";
import { departuresOf, keepsEntry, movesOf, ownResetsOf } from "../../stack/plan/machines";
import type { NodeAction } from "../../stack/plan/plan";
import { requestOf } from "../../stack/read";
import { mapLimited } from "../../support/concurrency";
import type { NodeRoute } from "../../talos/node";
import type { SecretsBundle } from "../../talos/pki/secrets-bundle";
import { isAskedByConvert } from "../conversion";
import { openState } from "../open-state";
import { guardedState, programTalosctl, qualifiedStack } from "../program";
import { isMocked, settle } from "../sdk-internals";
import { announcePlan } from "./announce";
import type { Unannounced } from "./announce";
import type { ExtrasPlan } from "./extras-plan";
import { failPreflight, hasReleasesOrAirgap } from "./release-resources";
import type { SpecInputs } from "./spec-inputs";

/** The spec with its Outputs resolved, set against the stack's state. */
export interface ClusterPlan {
  readonly stack: string;
  readonly spec: Spec;
  readonly nodes: readonly NodePlan[];
  readonly entries: ClusterEntries;
  readonly live: ReadonlyMap<string, Entry<NodeRecord>>;
  readonly moves: ReadonlyMap<string, NodeRecord>;
  readonly lastSent: ReadonlyMap<string, NodeRequest>;
  readonly edited?: readonly string[];
  readonly extras?: ExtrasPlan;
  readonly ownResets: readonly string[];
  /** In a preview whose plan can wait for the engine. */
  readonly unannounced?: Unannounced;
}

/** Prints the plan. Rejects for any problem of the spec, its patches or the edit, and no node is reached before it. */
export async function planCluster(
  inputs: SpecInputs,
  secrets: pulumi.Output<SecretsBundle>,
  batchOf: ReadonlyMap<string, number>,
  component: pulumi.Resource,
): Promise<ClusterPlan> {
  const [spec, resources, { value: bundle }] = await Promise.all([
    inputs.resolve().then(unlockPatches).then(requireVariables),
    guardedState(),
    settle(secrets),
  ]);
  const nodes = planNodes(spec);
  // The secrets are unknown only while their Stash is new, and then so is the cluster.
  const entries: ClusterEntries = bundle ? findCluster(resources, bundle.cluster.id) : { nodes: [] };
  const live = new Map(entries.nodes.flatMap((entry) => (entry.resource.delete ? [] : [[entry.record.name, entry]])));
  const extras = hasReleasesOrAirgap(spec)
    ? await (await import("./extras-plan.js")).planExtras(spec).catch(failPreflight)
    : undefined;
  const ownResets = ownResetsOf(spec, departuresOf(entries, nodes));
  const [moves, lastSent] = [movesOf(entries, nodes), await lastSentToSkipped(entries, spec)];
  const plan = { stack: qualifiedStack(), spec, nodes, entries, live, extras, ownResets, moves, lastSent };
  if (isMocked() || isAskedByConvert()) return plan;

  const pending = nodes
    .filter(({ skip }) => !skip)
    .map((node) => ({ node, digest: bundle ? nodeDigest({ spec, bundle }, node) : "" }))
    .filter(({ node, digest }) => live.get(node.name)?.record.digest !== digest);
  const { stack } = plan;
  const { file, unknown } = inputs;
  const facts = { stack, file, spec, nodes, releases: extras?.releases ?? [], unknown, bundle, resources, entries };
  if (pulumi.runtime.isDryRun() && !hasMoreThanApplies(resources, entries, spec, nodes))
    return { ...plan, unannounced: { facts, hasEdits: pending.length > 0 } };
  const announced = await announcePlan(facts, component);
  const harms = harmsOf(announced);
  const named = (holds: (action: NodeAction) => unknown) => announced.nodes.filter(holds).map(subjectOf);
  if (bundle && !pulumi.runtime.isDryRun()) {
    rememberSchematics(spec);
    if (harms.length + pending.length > 0 || hasMoreThanApplies(resources, entries, spec, nodes))
      await noteStandIns(stack, entries);
    const scope = clusterKey(bundle.cluster.id);
    const batches = pending.map(({ node: { name } }) => ({ name, batch: batchOf.get(name)! }));
    const controlPlanes = reachableControlPlanes(nodes);
    addToUpdateLog(
      stack,
      {
        ...{ kind: "announced", scope, harms, controlPlanes, pending: batches },
        deletedMachines: named(({ deletesMachine }) => deletesMachine),
        drains: named(({ drain, talos, apply, remove }) => drain && (remove || apply === "reboot" || !talos)),
        away: named(({ skipped, remove }) => skipped ?? remove),
        gates: sealGates(runningGates(spec, nodes), bundle.certs.os),
      },
      { kind: "phrases", scope, confirm: spec.confirm, place: file ?? "the spec" },
    );
  }
  // The edited nodes matter only to the upgrade's request, which is stored only when the upgrade runs.
  if (!isUpgradeDue(entries, spec, nodes)) return plan;
  return { ...plan, edited: named(({ changes, install }) => changes.length > 0 && !install) };
}

function runningGates(spec: Spec, nodes: readonly NodePlan[]): RunningGates {
  const pools = Object.fromEntries(Object.keys(spec.pools).map((pool) => [pool, poolGatesOf(spec, pool)]));
  return { ...gatesOf(spec), pools, poolOf: Object.fromEntries(nodes.map(({ name, pool }) => [name, pool])) };
}

export function reachableControlPlanes(nodes: readonly NodePlan[]): NodeRoute[] {
  return nodes
    .filter(({ role, address, skip }) => role === "controlplane" && !isStandIn(address) && !skip)
    .map(({ route }) => route);
}

/** Only the program can have the engine decrypt the stored configs. */
async function noteStandIns(stack: string, { nodes }: ClusterEntries): Promise<void> {
  const unknown = nodes.filter(({ resource, record }) => !resource.delete && !record.identity?.id);
  if (unknown.length === 0) return;
  const { readClusterStandIn } = await import("../../stack/stand-ins.js");
  const [talosctl, state] = await Promise.all([programTalosctl(), openState()]);
  const machines = await mapLimited(unknown, 4, ({ resource, record }) =>
    readClusterStandIn(talosctl, record, requestOf<NodeRequest>(resource, state)),
  );
  addToUpdateLog(stack, { kind: "standIns", machines });
}

async function lastSentToSkipped({ nodes }: ClusterEntries, spec: Spec): Promise<Map<string, NodeRequest>> {
  const skipped = nodes.filter(({ resource, record }) => !resource.delete && spec.nodes[record.name]?.skip);
  if (skipped.length === 0) return new Map();
  const state = await openState();
  return new Map(skipped.map(({ resource, record }) => [record.name, requestOf<NodeRequest>(resource, state)]));
}

/**
 * A value that changes when a node becomes another machine or moves, so that Pulumi replaces its Command. `destroy
 * --run-program` stores the new value without replacing anything. In that case a tab is added, to make it differ again.
 */
export function replacementTriggerOf({ live }: ClusterPlan, node: NodePlan): string {
  const wanted = `${node.address} ${node.machine ?? ""}`.trim();
  const entry = live.get(node.name);
  const stored = entry?.resource.replacementTrigger;
  if (!entry || typeof stored !== "string") return wanted;
  if (keepsEntry(entry.record, node)) return stored;
  return stored.replace(/\t+$/, "") === wanted ? `${stored}\t` : wanted;
}
