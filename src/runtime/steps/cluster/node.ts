import { randomBytes } from "node:crypto";
import { clusterKey, isSameMachine, parseClusterRecord } from "../../formats/cluster/records";
import type { NodeRecord, ReservationRecord } from "../../formats/cluster/records";
import { NODE_CONTEXT_VARIABLE } from "../../formats/cluster/request-types";
import type { NodeContext, NodeRequest } from "../../formats/cluster/request-types";
import { changeNode, configureBeforeBootstrap } from "../../operations/node-changes";
import { renderNodeConfig } from "../../spec/node-config";
import { controlPlanesIn } from "../../stack/cluster-entries";
import { messageOf, TalosStackError } from "../../support/errors";
import { tryParseJson } from "../../support/json";
import { routeOnly } from "../../talos/node";
import { validateConfig } from "../../tools/talosctl/configs";
import type { NodeClient } from "../../tools/talosctl/node-client";
import type { CommandContext, Handler } from "../handler";
import { bootstrapFromSpec, ClusterAccess } from "./access";
import { comesAfter, describeStoppedRollout } from "./stopped-rollout";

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
  // A new timeout, stack name or rotated CA changes the request, and is nothing that the node needs to hear of.
  const settled = previous?.digest === digest && previous.attempt === attempt && !previous.staged && !previous.skipped;
  const staged = route.skipped ? previous?.staged : !settled && (await configure(request, previous, spec, context));
  const record: NodeRecord = {
    version: 1,
    kind: "node",
    cluster,
    ...routeOnly(route),
    role,
    hostname,
    machine,
    nonce: previous?.nonce ?? randomBytes(8).toString("hex"),
    digest,
    attempt,
    staged: staged || undefined,
    resets: request.onRemove === "reset" || undefined,
    maintenanceAddress,
    movedFrom: previous?.movedFrom ?? spec?.moves?.find(({ name }) => name === route.name)?.nonce,
    packing: context.packing,
  };
  return JSON.stringify(record);
};

/** Gives whether the config was only staged. */
async function configure(
  request: NodeRequest,
  previous: NodeRecord | undefined,
  spec: NodeContext | undefined,
  context: CommandContext,
): Promise<boolean> {
  const { route, role, machine } = request;
  const access = new ClusterAccess(request, context, request.skipped);
  const moves = spec?.moves ?? [];
  const move = moves.find(({ name }) => name === route.name);
  const entries = spec?.founding ? undefined : await access.entries();
  const controlPlanes = [
    ...(role === "controlplane" ? [route] : []),
    ...(spec?.controlPlanes ?? []),
    ...(entries ? controlPlanesIn(entries) : []),
  ];
  const render = async () => {
    const config = await renderNodeConfig(context.talosctl, request);
    await validateConfig(context.talosctl, config);
    return config;
  };
  const bootstrap = () => bootstrapFromSpec(access, controlPlanes);
  const comesLater = (other: NodeClient) => comesAfter(request, other.route.name);
  const [cluster, node] = [access.cluster(controlPlanes), access.node(route)];
  const change = { cluster, node, request, render, bootstrap, comesLater, former: move && access.node(move) };
  if (!entries?.bootstrap) return configureBeforeBootstrap(change, previous !== undefined);

  const records = entries.nodes.map(({ record }) => record);
  const known =
    (previous ?? move) !== undefined || records.some((record) => isSameMachine(record, { ...route, machine }));
  const skipped = (request.skipped ?? []).map((address) => ({ address }));
  const isListed = (record: NodeRecord) =>
    !spec || [...spec.controlPlanes, ...moves, ...skipped].some(({ address }) => address === record.address);
  const departing = records.filter((record) => record.role === "controlplane" && !isListed(record));
  try {
    return await changeNode(change, known, departing);
  } catch (error) {
    throw new TalosStackError(`${messageOf(error)}\n${await describeStoppedRollout(request, access)}`, {
      cause: error,
    });
  }
}
