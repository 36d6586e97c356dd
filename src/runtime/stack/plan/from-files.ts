// The plan without the program: today's files, and from the state what only code knows.
import { basename } from "node:path";
import { CLUSTER_TYPE } from "../../formats/cluster/records";
import type { NodeRequest } from "../../formats/cluster/request-types";
import type { PlannedHarm } from "../../formats/plan-file";
import { isStandIn } from "../../spec/from-code";
import { findSpecFile, loadSpec } from "../../spec/load";
import type { SpecLocation } from "../../spec/load";
import { planNodes } from "../../spec/node-plan";
import { planRelease } from "../../spec/releases/release-plan";
import type { Spec } from "../../spec/schema";
import { unlockPatches } from "../../spec/unlock";
import { InputError } from "../../support/errors";
import { MachineConfig } from "../../talos/machine-config";
import { unwrapSecrets } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { withPatchesFromCode } from "../desired";
import { chooseCluster, clustersIn, refuseDuringRotation } from "../stack-cluster";
import { requestOf } from "../read";
import { planChanges } from "./cluster";
import type { PlanResult } from "./cluster";
import { endpointIn } from "./edit-checks";
import { harmsOfCluster } from "./harms";
import { sharedSpecWarnings } from "./shared-spec";

export interface PlanSource extends SpecLocation {
  readonly stack: string;
  readonly directory: string;
  readonly cluster?: string;
}

/** `resources` are those of an export with `--show-secrets`. */
export async function planFromFiles(
  talosctl: Talosctl,
  resources: readonly StateResource[],
  source: PlanSource,
  loaded?: Spec,
): Promise<PlanResult & { harms: PlannedHarm[] }> {
  const { stack, directory } = source;
  const cluster = clustersIn(resources).length > 0 ? chooseCluster(resources, source) : undefined;
  if (cluster) refuseDuringRotation(cluster);
  if (cluster && !cluster.entries)
    throw new InputError("A migrated program has no spec file to plan from. pulumi preview prints its plan.");
  const written = loaded ?? (await unlockPatches(loadSpec(source)));
  if (
    cluster &&
    written.name !== cluster.clusterName &&
    resources.filter(({ type }) => type === CLUSTER_TYPE).length > 1
  )
    throw new InputError(
      `The spec is of cluster ${written.name}, not ${cluster.clusterName}. Name its file with --spec.`,
    );

  const entries = cluster?.entries ?? { nodes: [] };
  const live = resources.filter((resource) => !resource.delete);
  const state = new Map(live.map(({ urn, outputs }) => [urn, unwrapSecrets(outputs ?? {}) as Record<string, unknown>]));
  const sent = new Map(
    entries.nodes
      .filter(({ resource }) => !resource.delete)
      .map(({ resource, record }) => [record.name, requestOf<NodeRequest>(resource, state)]),
  );
  const spec = withValuesFromCode(written, sent);
  const nodes = planNodes(spec).map((node) => withPatchesFromCode(spec, node, sent.get(node.name)));
  const file = basename(findSpecFile(source));
  const result = await planChanges({
    ...{ stack, file, spec, nodes, resources, entries, state, talosctl },
    bundle: cluster?.bundle,
    releases: spec.releases.map((release) => planRelease(release, directory)),
    unknown: [],
  });
  const shared = source.file ? [] : sharedSpecWarnings(stack, file, directory);
  const harms = result.plan ? harmsOfCluster(result.plan, spec) : [];
  return { ...result, harms, warnings: [...shared, ...result.warnings] };
}

function withValuesFromCode(spec: Spec, sent: ReadonlyMap<string, NodeRequest>): Spec {
  const nodes = Object.entries(spec.nodes).map(([name, node]) => {
    const last = sent.get(name);
    if (!last || !(isStandIn(node.address) || node.address === last.route.address)) return [name, node] as const;
    const endpoint = node.endpoint ?? (isStandIn(node.address) ? last.route.endpoint : undefined);
    return [name, { ...node, address: last.route.address, endpoint, machine: node.machine ?? last.machine }] as const;
  });
  const [any] = sent.values();
  const endpoint = any && isStandIn(spec.endpoint) ? endpointIn(new MachineConfig(any.base)) : spec.endpoint;
  return { ...spec, endpoint, nodes: Object.fromEntries(nodes) };
}
