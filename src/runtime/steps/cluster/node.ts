import { randomBytes } from "node:crypto";
import { clusterKey, parseClusterRecord } from "../../formats/cluster/records";
import type { NodeRecord, ReservationRecord } from "../../formats/cluster/records";
import { NODE_CONTEXT_VARIABLE } from "../../formats/cluster/request-types";
import type { NodeContext, NodeRequest } from "../../formats/cluster/request-types";
import { findRoster } from "../../formats/roster";
import { sharesPatches } from "../../formats/shared-patch";
import { CLUSTER_RULES } from "../../operations/change";
import type { ChangePolicy, Outcome, Wanted } from "../../operations/change";
import { changeNode } from "../../operations/change-node";
import { tryReachNode } from "../../operations/reach";
import { describeProgress } from "../../operations/rollout-report";
import { isConfirmed } from "../../spec/confirm";
import { renderNodeConfig } from "../../spec/node-config";
import { controlPlanesIn } from "../../stack/cluster-entries";
import type { ClusterEntries } from "../../stack/cluster-entries";
import { decideNode, rebootPolicyOf } from "../../stack/plan/node";
import { messageOf, TalosStackError } from "../../support/errors";
import { tryParseJson } from "../../support/json";
import { sameMachinePhrase } from "../../talos/machine-identity";
import { routeOnly } from "../../talos/node";
import type { NodeRoute } from "../../talos/node";
import { validateConfig } from "../../tools/talosctl/configs";
import { spellingOf } from "../../tools/talosctl/live-configs";
import type { Handler } from "../handler";
import { orStopRollout, stepPolicy } from "../policy";
import { bootstrapFromSpec, ClusterAccess } from "./access";
import { comesAfter, countOf, describeStoppedRollout, standingOf } from "./stopped-rollout";
import { recordsOf } from "./target";
import type { Records } from "./target";

type Stored = NodeRecord | ReservationRecord;

export const handleNode: Handler<NodeRequest> = async (request, context) => {
  const stored = context.verb === "create" ? undefined : parseClusterRecord<Stored>(context.previous);
  const previous = stored?.kind === "reservation" ? undefined : stored;
  if (context.verb === "delete") {
    if (request.reserved) return "";
    const { deleteNodeEntry } = await import("./node-delete.js");
    await deleteNodeEntry(request, previous, context);
    return "";
  }
  const { route, role, hostname, machine, digest, attempt, maintenanceAddress } = request;
  const cluster = clusterKey(request.clusterId);
  if (request.reserved)
    return JSON.stringify({ version: 1, kind: "reservation", cluster, ...route, machine } satisfies ReservationRecord);
  const spec =
    context.verb === "create"
      ? (tryParseJson(process.env[NODE_CONTEXT_VARIABLE] ?? "") as NodeContext | undefined)
      : undefined;
  const access = new ClusterAccess(request, context, request.skipped);
  const entries = access.entries();
  const move = spec?.moves?.find(({ name }) => name === route.name);
  const declared = findRoster({ stack: request.stack, key: cluster })?.clusters.find(({ key }) => key === cluster);
  const records = recordsOf(
    { ...route, machine, nonce: (previous ?? move)?.nonce },
    entries,
    declared?.nodes.map(({ name }) => name),
  );
  const [known = previous] = records.recorded;
  const wanted = { digest, attempt, machine, skipped: route.skipped };
  const { visits, mayInstall } = decideNode(known, wanted, rebootPolicyOf(request.reboot));
  const isVouchedFor = isConfirmed(request.confirm, sameMachinePhrase(route.name));
  const step = { access, entries, records, spec, move, previous };
  const { identity, staged, spelling } =
    visits || (!route.skipped && (!previous || isVouchedFor))
      ? await configure(request, { ...step, mayInstall: mayInstall || !entries.bootstrap })
      : { identity: known?.identity, staged: previous?.staged, spelling: previous?.spelling };
  const record: NodeRecord = {
    version: 1,
    kind: "node",
    cluster,
    ...routeOnly(route),
    role,
    hostname,
    machine,
    identity,
    nonce: previous?.nonce ?? randomBytes(8).toString("hex"),
    digest,
    spelling,
    attempt,
    staged: staged || undefined,
    resets: request.onRemove === "reset" || undefined,
    maintenanceAddress,
    movedFrom: previous?.movedFrom ?? move?.nonce,
    packing: context.packing,
    sharesPatches: sharesPatches(request) || undefined,
  };
  return JSON.stringify(record);
};

interface NodeStep {
  readonly access: ClusterAccess;
  readonly entries: ClusterEntries;
  readonly records: Records;
  /** Only a create is told. */
  readonly spec?: NodeContext;
  readonly move?: NodeRoute;
  readonly mayInstall: boolean;
  readonly previous?: NodeRecord;
}

const SILENT_WORKER_PATIENCE_MS = 30_000;

async function configure(request: NodeRequest, step: NodeStep): Promise<Outcome & Pick<NodeRecord, "spelling">> {
  const { route, role, talosVersion, fingerprint, maintenanceAddress, diskTraits } = request;
  const { access, entries, records, spec, move } = step;
  const { talosctl } = access.session;
  const isFounding = !entries.bootstrap;
  const controlPlanes = [
    ...(role === "controlplane" ? [route] : []),
    ...(spec?.controlPlanes ?? []),
    ...(spec?.founding ? [] : controlPlanesIn(entries)),
  ];
  const [cluster, client] = [access.cluster(controlPlanes), access.client(route)];
  if (isFounding && role === "worker") {
    // A worker that got its config in an interrupted update may stay silent until the cluster is bootstrapped, and the
    // bootstrap waits for every node's Command. All control planes have their configs by now, so it can go first.
    const patience = step.previous ? 0 : Math.min(SILENT_WORKER_PATIENCE_MS, cluster.options.timeouts.node / 4);
    if (!(await tryReachNode(cluster, client, patience, maintenanceAddress)))
      await cluster.log.step("bootstrap", undefined, () => bootstrapFromSpec(access, controlPlanes));
  }

  const listed = [...(spec?.controlPlanes ?? []), ...(spec?.moves ?? [])].map(({ address }) => address);
  const departing = entries.nodes
    .map(({ record }) => record)
    .filter(
      ({ role, address }) =>
        spec && role === "controlplane" && ![...listed, ...(request.skipped ?? [])].includes(address),
    );
  let spelling: string | undefined;
  const predecessor = entries.nodes.find(({ record }) => record.hostname === request.hostname)?.record;
  const wanted: Wanted = {
    async config() {
      const config = await renderNodeConfig(talosctl, request);
      spelling = spellingOf(talosctl, config);
      return config;
    },
    spelling: step.previous?.spelling,
    validate: (config) => validateConfig(talosctl, config),
    talosVersion: isFounding ? undefined : talosVersion,
    install: step.mayInstall ? { fingerprint, maintenanceAddress, diskTraits, departing, predecessor } : undefined,
    movesFrom: move && access.client(move),
  };
  const policy: ChangePolicy = {
    ...stepPolicy(request, route, CLUSTER_RULES),
    ...rebootPolicyOf(request.reboot),
    bootstrap: isFounding ? "pending" : undefined,
    count: countOf(request),
    comesLater: (other) => comesAfter(request, other.route.name),
  };
  const node = { client, role, poolGates: request.poolGates, ...records };
  try {
    if (!isFounding) cluster.log.standing(describeProgress(standingOf(request)));
    const outcome = await orStopRollout(request, route, changeNode(cluster, node, wanted, policy));
    return { ...outcome, spelling };
  } catch (error) {
    if (isFounding) throw error;
    throw new TalosStackError(`${messageOf(error)}\n${describeStoppedRollout(request, error)}`, { cause: error });
  }
}
