import { clusterKey, isSameMachine, versionsOf } from "../../formats/cluster/records";
import type { NodeRecord, NodeVersions, UpgradeRecord } from "../../formats/cluster/records";
import type { UpgradeRequest } from "../../formats/cluster/request-types";
import { lastImageOf } from "../../formats/cluster/requests";
import { CLUSTER_RULES } from "../../operations/change";
import type { DepartingWorker } from "../../operations/dead-workers";
import type { UpgradingNode } from "../../operations/upgrade-cluster";
import { isStandIn } from "../../spec/from-code";
import { renderBaseConfigs, renderNodeConfig } from "../../spec/node-config";
import type { StoredConfigs } from "../../spec/node-config";
import { announcedFor } from "../../stack/announced";
import { controlPlanesIn } from "../../stack/cluster-entries";
import type { ClusterEntries } from "../../stack/cluster-entries";
import { rebootPolicyOf } from "../../stack/plan/node";
import { TalosStackError } from "../../support/errors";
import { schematicIdOf } from "../../talos/image-names";
import type { Role } from "../../talos/node";
import type { Handler } from "../handler";
import { stepPolicy } from "../policy";
import { ClusterAccess } from "./access";
import { recordsOf } from "./target";
import { nodesInScope } from "./upgrade-scope";

/** Runs at first, with nothing to upgrade, and then whenever a version or an image changes. */
export const handleUpgrade: Handler<UpgradeRequest> = async (request, context) => {
  const { talosVersion, kubernetesVersion, contract, schematic, moreSchematics = [] } = request;
  for (const one of schematic ? [schematic, ...moreSchematics] : [])
    await context.log.step("schematic", undefined, () => publishSchematic(one));
  const skipped = request.nodes.filter(({ route }) => route.skipped);
  const access = new ClusterAccess(
    request,
    context,
    skipped.map(({ route }) => route.address),
  );
  const entries = access.entries();
  const last = entries.bootstrap && entries.upgrade?.record;
  const nodes = last ? await presentNodes(request, entries, access) : [];
  if (last && nodes.length > 0) {
    const { upgradeCluster } = await import("../../operations/upgrade-cluster.js");
    const controlPlanes = nodes.filter(({ role }) => role === "controlplane").map(({ client }) => client.route);
    const departing = departingWorkers(request, entries, access);
    const catchesUp =
      last.kubernetesVersion === kubernetesVersion &&
      nodes.some(({ client }) => versionsOf(last, client.route.name).kubernetesVersion !== kubernetesVersion);
    const target = {
      ...request,
      lastKubernetesVersion: last.kubernetesVersion,
      departing,
      catchesUp,
      skipped: skipped.map(({ route, role }) => ({ client: access.client(route), role, recorded: [], others: [] })),
    };
    await upgradeCluster(access.cluster([...controlPlanes, ...controlPlanesIn(entries)]), nodes, target);
  }
  const record: UpgradeRecord = {
    version: 1,
    kind: "upgrade",
    cluster: clusterKey(request.clusterId),
    talosVersion,
    kubernetesVersion,
    contract,
    own: ownVersions(request, entries),
  };
  return JSON.stringify(record);
};

/** A skipped node stays where the upgrade before left it. */
function ownVersions({ nodes, kubernetesVersion }: UpgradeRequest, { upgrade }: ClusterEntries): UpgradeRecord["own"] {
  const own = nodes.flatMap(({ route: { name, skipped }, talosVersion }): [string, NodeVersions][] => {
    if (!skipped || !upgrade) return talosVersion ? [[name, { talosVersion, kubernetesVersion }]] : [];
    const image = lastImageOf(upgrade.record, upgrade.resource.inputs?.triggers, name);
    return [[name, { ...versionsOf(upgrade.record, name), image }]];
  });
  return own.length > 0 ? Object.fromEntries(own) : undefined;
}

async function publishSchematic({ factory, text, image }: NonNullable<UpgradeRequest["schematic"]>): Promise<void> {
  const { registerSchematic } = await import("../../tools/image-factory.js");
  const id = await registerSchematic(factory, text);
  if (id === schematicIdOf(image)) return;
  throw new TalosStackError(
    `${factory} gives this image the id ${id}, not the one in ${image}. Name that image in installerImage instead.`,
  );
}

function departingWorkers(request: UpgradeRequest, entries: ClusterEntries, access: ClusterAccess): DepartingWorker[] {
  const records = entries.nodes.map(({ record }) => record);
  const isDeclared = (record: NodeRecord) =>
    request.nodes.some(({ route, machine, movesFrom = route }) => isSameMachine(record, { ...movesFrom, machine }));
  const remaining = records.filter(isDeclared).map((record) => access.asOfNow(record));
  return records
    .filter((record) => record.role === "worker" && !isDeclared(record))
    .map((record) => ({ client: access.client(record), record, remaining }));
}

/** Machines that join in this update are installed at the new version, and have nothing to upgrade. */
async function presentNodes(
  request: UpgradeRequest,
  entries: ClusterEntries,
  access: ClusterAccess,
): Promise<UpgradingNode[]> {
  const unknown = request.nodes.find(({ route }) => isStandIn(route.address));
  if (unknown)
    throw new TalosStackError(
      `The address of ${unknown.route.name} is not known in this update, so nothing was upgraded. Run a full pulumi up.`,
    );
  const declared = request.nodes.map(({ route }) => route.name);
  const movesKubernetes = entries.upgrade?.record.kubernetesVersion !== request.kubernetesVersion;
  const { edits } = request;
  const { talosctl } = access.session;
  let bases: Promise<StoredConfigs> | undefined;
  const configOf = (role: Role, places: readonly number[]) => async () => {
    const base = (await (bases ??= renderBaseConfigs(talosctl, edits!.bundle, edits!.settings)))[role];
    return renderNodeConfig(talosctl, { base, patches: places.map((place) => edits!.patches[place]!) });
  };
  const nodes = await Promise.all(
    nodesInScope(request, entries).map(async ({ route, machine, movesFrom, patches, ...node }) => {
      if (route.skipped) return [];
      // The node's move comes later in this update, so it is still at its former address unless it has moved by itself.
      const isBehind =
        movesFrom &&
        !(await access
          .client(route)
          .version()
          .catch(() => undefined));
      const client = access.client(isBehind ? movesFrom : route);
      const records = recordsOf({ ...(movesFrom ?? route), machine }, entries, declared);
      if (records.recorded.length === 0 && (records.replaces ?? (await client.presence()).state !== "ours")) return [];
      const policy = { ...stepPolicy(request, route, CLUSTER_RULES), ...(edits && rebootPolicyOf(edits.reboot)) };
      const keepsTalos = movesKubernetes && !announcedFor(request, route).allows("upgrade");
      const config = patches && configOf(node.role, patches);
      return [{ client, ...node, ...records, policy, keepsTalos, config, moves: !!isBehind }];
    }),
  );
  return nodes.flat();
}
