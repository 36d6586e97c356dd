// What each node should be, without running the program. It reads the files, and takes the values that the program sets
// in code from the state.
import { CLUSTER_TYPE } from "../formats/cluster/records";
import type { NodeRequest } from "../formats/cluster/request-types";
import { nodeDigest } from "../formats/cluster/requests";
import { isStandIn } from "../spec/from-code";
import { generatedPatches, machineSans } from "../spec/generated-patches";
import { loadSpec, specFilesIn } from "../spec/load";
import type { SpecLocation } from "../spec/load";
import { patchesOfNode, renderBaseConfigs, renderNodeConfig } from "../spec/node-config";
import type { ConfigPatch, StoredConfigs } from "../spec/node-config";
import { configSettingsOf, planNodes } from "../spec/node-plan";
import type { NodePlan } from "../spec/node-plan";
import type { Patch } from "../spec/patches";
import { rememberSchematics } from "../spec/remembered-images";
import type { Spec } from "../spec/schema";
import { unlockPatches } from "../spec/unlock";
import { InputError } from "../support/errors";
import { traitsOf } from "../talos/disks";
import type { NodeRoute } from "../talos/node";
import { unwrapSecrets } from "../tools/pulumi/state";
import type { StateResource } from "../tools/pulumi/state";
import type { Talosctl } from "../tools/talosctl/talosctl";
import { stashOf } from "./cluster-entries";
import { hasConfig, requestOf } from "./read";
import type { ConfiguredNode } from "./read";
import type { StackCluster } from "./stack-cluster";

export interface Desired {
  /** The address of a new node is a stand-in if it comes from code. */
  readonly nodes: readonly ConfiguredNode[];
  readonly spec?: Spec;
  /** By name, the config with the spec's addresses and endpoint, and the patches of the node's last update. */
  readonly asSent?: ReadonlyMap<string, ConfiguredNode["render"]>;
}

export interface DesiredSource extends SpecLocation {
  readonly directory: string;
  readonly applied?: boolean;
  /** Replace those of the spec and the state, by node name. */
  readonly addresses?: ReadonlyMap<string, string>;
}

export async function readDesired(
  talosctl: Talosctl,
  cluster: StackCluster,
  resources: readonly StateResource[],
  source: DesiredSource,
): Promise<Desired> {
  const hasSpec = cluster.entries && (source.file !== undefined || specFilesIn(source.directory).length > 0);
  if (hasSpec && !source.applied) return fromSpec(talosctl, cluster, resources, source);
  const nodes = cluster.nodes.filter(hasConfig).map((node) => {
    const { name } = node.route;
    const address = source.addresses?.get(name);
    return address === undefined ? node : { ...node, route: { name, address } };
  });
  // The state has them in the order in which their steps ended.
  if (nodes.length > 0) return { nodes: nodes.sort((a, b) => a.role.localeCompare(b.role)) };
  throw new InputError(
    `The stack has sent no config to a node of ${cluster.clusterName}, so it does not know what they should be.`,
  );
}

async function fromSpec(
  talosctl: Talosctl,
  cluster: StackCluster,
  resources: readonly StateResource[],
  { addresses, ...location }: DesiredSource,
): Promise<Desired> {
  const written = await unlockPatches(loadSpec(location));
  rememberSchematics(written, location.directory);
  const { spec, nodes, applied } = withValuesFromCode(written, cluster, resources, addresses);
  // A value that was secret stays so after its patch is deleted, while a node may still hold it.
  for (const { request } of applied.values()) {
    request.patches.filter(({ secret }) => secret).forEach(({ text }) => talosctl.masker.addYaml(text, true));
  }
  const bundle = cluster.bundle!;
  let bases: Promise<StoredConfigs> | undefined;
  const render = async ({ role }: NodePlan, patches: readonly ConfigPatch[]) => {
    const base = (await (bases ??= renderBaseConfigs(talosctl, bundle, configSettingsOf(spec))))[role];
    return renderNodeConfig(talosctl, { base, patches });
  };

  const desiredOf = (plan: NodePlan): ConfiguredNode => {
    const last = applied.get(plan.name);
    const stored = cluster.nodes.find(({ route }) => route.name === plan.name);
    return {
      role: plan.role,
      route: plan.route,
      fingerprint: plan.fingerprint,
      maintenanceAddress: plan.maintenanceAddress,
      diskTraits: traitsOf(plan.installDisk),
      render: () => render(plan, patchesOfNode(plan)),
      talos: { version: plan.talosVersion, image: plan.installerImage },
      hostname: stored?.hostname,
      identity: stored?.identity,
      urn: stored?.urn,
      wasStaged: stored?.wasStaged,
      pending:
        last?.record.digest !== nodeDigest({ spec, bundle }, plan) ||
        last.record.address !== plan.address ||
        last.record.skipped !== plan.route.skipped,
    };
  };
  const asSent = nodes.flatMap((plan) => {
    const request = applied.get(plan.name)?.request;
    if (request?.role !== plan.role) return [];
    return [[plan.name, () => render(plan, atRoute(request, plan.route, spec))] as const];
  });
  return { spec, nodes: nodes.map(desiredOf), asSent: new Map(asSent) };
}

/** The spec of the files, with what only code knows as the last update had it. `resources` are decrypted. */
export function withValuesFromCode(
  written: Spec,
  cluster: StackCluster | undefined,
  resources: readonly StateResource[],
  addresses?: DesiredSource["addresses"],
) {
  if (
    cluster &&
    written.name !== cluster.clusterName &&
    resources.filter(({ type }) => type === CLUSTER_TYPE).length > 1
  )
    throw new InputError(
      `The spec is of cluster ${written.name}, not ${cluster.clusterName}. Name its file with --spec.`,
    );
  const current = cluster?.entries?.nodes.filter(({ resource }) => !resource.delete) ?? [];
  const applied = new Map(
    current.map(({ resource, record }) => [record.name, { record, request: requestOf<NodeRequest>(resource) }]),
  );
  const filled = Object.entries(written.nodes).map(([name, node]) => {
    const last = applied.get(name)?.record;
    const isFromCode = isStandIn(node.address);
    const address = addresses?.get(name) ?? (isFromCode && last ? last.address : node.address);
    const same = last?.address === address ? last : undefined;
    const endpoint = node.endpoint ?? (isFromCode ? same?.endpoint : undefined);
    return [name, { ...node, address, endpoint, machine: node.machine ?? same?.machine }] as const;
  });
  const stash = stashOf(resources, cluster?.entries?.component?.urn, "config");
  const configs = unwrapSecrets(stash?.outputs?.input) as StoredConfigs | undefined;
  const endpoint = isStandIn(written.endpoint) ? (configs?.endpoint ?? written.endpoint) : written.endpoint;
  const spec: Spec = { ...written, endpoint, nodes: Object.fromEntries(filled) };
  const nodes = planNodes(spec).map((node) => withPatchesFromCode(spec, node, applied.get(node.name)?.request));
  return { spec, nodes, applied };
}

/** A request's patches, for a machine that may now be dialled by names that its certificate has to list. */
function atRoute(request: NodeRequest, route: NodeRoute, spec: Spec): readonly ConfigPatch[] {
  const listed = machineSans(spec, request.route);
  const certSANs = machineSans(spec, route).filter((name) => !listed.includes(name));
  return [...request.patches, ...(certSANs.length > 0 ? [{ text: JSON.stringify({ machine: { certSANs } }) }] : [])];
}

/** The generated patches are made again, since a patch from code may declare the VLAN that the VIP is on. */
export function withPatchesFromCode(
  spec: Spec,
  node: NodePlan,
  lastSent: Pick<NodeRequest, "patches"> | undefined,
): NodePlan {
  const patches = withCodePatches(node.patches, lastSent?.patches ?? []);
  if (patches.length === node.patches.length) return node;
  return { ...node, patches, generated: generatedPatches(spec, node.route, patches) };
}

/** Each patch from code goes back in front of the file that followed it. */
export function withCodePatches(files: readonly Patch[], applied: NodeRequest["patches"]): Patch[] {
  const merged = [...files];
  applied.forEach((patch, index) => {
    if (!patch.code) return;
    const later = applied.slice(index + 1).filter(({ code }) => !code);
    const place = merged.findIndex((file) => !file.code && later.some(({ text }) => text === file.text));
    merged.splice(place < 0 ? merged.length : place, 0, { ...patch, source: "the program" });
  });
  return merged;
}
