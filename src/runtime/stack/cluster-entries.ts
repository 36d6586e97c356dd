import { clusterKey, parseClusterRecord } from "../formats/cluster/records";
import type { BootstrapRecord, NodeRecord, UpgradeRecord } from "../formats/cluster/records";
import { LAUNCHER } from "../formats/request";
import { sharedPatchesIn } from "../formats/shared-patch";
import type { StoredPatch } from "../formats/shared-patch";
import { parseRecord } from "../formats/version";
import type { NodeRoute } from "../talos/node";
import { COMMAND_TYPE, nameOfUrn, STASH_TYPE } from "../tools/pulumi/state";
import type { StateResource } from "../tools/pulumi/state";

export interface Entry<R> {
  /** A node's entry comes with the large patches that its request refers to. */
  readonly resource: StateResource & Pick<ClusterEntries, "sharedPatches">;
  readonly record: R;
}

/** One cluster's part of a stack's state. */
export interface ClusterEntries {
  readonly component?: StateResource;
  readonly secrets?: StateResource;
  readonly credentials?: StateResource;
  readonly upgrade?: Entry<UpgradeRecord>;
  readonly bootstrap?: Entry<BootstrapRecord>;
  readonly sharedPatches?: readonly StoredPatch[];
  /** Includes replaced entries that Pulumi has yet to delete. */
  readonly nodes: readonly Entry<NodeRecord>[];
}

/** Tells our Commands from the program's own, whose output must not be read as a record. */
export function isRuntimeCommand({ type, inputs }: StateResource): boolean {
  return type === COMMAND_TYPE && Array.isArray(inputs?.interpreter) && inputs.interpreter.at(-1) === LAUNCHER.at(-1);
}

export function recordOf(resource: StateResource): NodeRecord | UpgradeRecord | BootstrapRecord | undefined {
  return isRuntimeCommand(resource) ? parseClusterRecord(resource.outputs?.stdout) : undefined;
}

/** Throws if a later release wrote any record, of either API. */
export function requireKnownRecords(resources: readonly StateResource[]): void {
  for (const { outputs } of resources.filter(isRuntimeCommand)) parseRecord(outputs?.stdout);
}

export function findCluster(resources: readonly StateResource[], clusterId: string): ClusterEntries {
  return clustersByKey(resources).get(clusterKey(clusterId)) ?? { nodes: [] };
}

export function clustersByKey(resources: readonly StateResource[]): Map<string, ClusterEntries> {
  const entries = resources.flatMap((resource) => {
    const record = recordOf(resource);
    return record ? [{ resource, record }] : [];
  });
  const ofKey = (key: string) => entries.filter(({ record }) => record.cluster === key);
  const keys = new Set(entries.map(({ record }) => record.cluster));
  return new Map([...keys].map((key) => [key, clusterOf(resources, ofKey(key))]));
}

function clusterOf(resources: readonly StateResource[], entries: readonly Entry<{ kind: string }>[]): ClusterEntries {
  const ofKind = <R extends { kind: string }>(kind: R["kind"]) =>
    entries.filter(({ record }) => record.kind === kind) as unknown as Entry<R>[];
  const current = <R>(candidates: Entry<R>[]) => candidates.find(({ resource }) => !resource.delete);
  const parent = entries[0]?.resource.parent;
  const bootstrap = current(ofKind<BootstrapRecord>("bootstrap"));
  const withIdentity = ({ resource, record }: Entry<NodeRecord>) => {
    const identity = record.identity?.id ? undefined : bootstrap?.record.identities?.[record.nonce];
    return { resource, record: identity ? { ...record, identity } : record };
  };
  const sharedPatches = sharedPatchesIn(resources, parent);
  const withPatches = ({ resource, record }: Entry<NodeRecord>) => ({
    resource: record.sharesPatches ? { ...resource, sharedPatches } : resource,
    record,
  });
  return {
    component: resources.find(({ urn }) => urn === parent),
    secrets: stashOf(resources, parent, "secrets"),
    credentials: stashOf(resources, parent, "credentials"),
    upgrade: current(ofKind<UpgradeRecord>("upgrade")),
    bootstrap,
    sharedPatches,
    nodes: ofKind<NodeRecord>("node").map(withIdentity).map(withPatches),
  };
}

/**
 * Stays true after a destroy that stopped halfway. A destroy deletes the bootstrap before the nodes, so the component,
 * which goes last, remembers it.
 */
export function wasBootstrapped({ bootstrap, component }: ClusterEntries): boolean {
  return bootstrap !== undefined || component?.outputs?.bootstrapped === true;
}

export function stashOf(
  resources: readonly StateResource[],
  component: string | undefined,
  suffix: "secrets" | "config" | "credentials",
): StateResource | undefined {
  return resources.find(
    ({ type, parent, urn, delete: leaving }) =>
      type === STASH_TYPE && parent === component && !leaving && nameOfUrn(urn).endsWith(`-${suffix}`),
  );
}

/** Current entries come before those that wait for their delete. */
export function controlPlanesIn({ nodes }: ClusterEntries): NodeRoute[] {
  const moved = new Set(nodes.flatMap(({ record }) => record.movedFrom ?? []));
  return nodes
    .filter(({ record }) => record.role === "controlplane" && !moved.has(record.nonce))
    .toSorted((a, b) => Number(a.resource.delete ?? false) - Number(b.resource.delete ?? false))
    .map(({ record }) => record);
}
