// Edits that take more machines out of a cluster, or wipe more of them, than their author is likely to know.
import { isSameMachine } from "../../formats/cluster/records";
import type { NodeRecord } from "../../formats/cluster/records";
import type { NodeRequest } from "../../formats/cluster/request-types";
import { unlessConfirmed } from "../../spec/confirm";
import { endpointOf } from "../../spec/node-plan";
import { poolOf } from "../../spec/pools";
import type { Problem } from "../../support/errors";
import { hostOfUrl, splitHostPort } from "../../support/hosts";
import { shortStackName } from "../../support/project";
import { MachineConfig } from "../../talos/machine-config";
import { requestOf } from "../read";
import { endpointIn } from "./edit-checks";
import { isUnknownAt } from "./input";
import type { PlanInput } from "./input";
import { hasUnknownMachine, movesOf } from "./machines";
import type { PlannedDeparture } from "./machines";
import { lostEndpoint, tooManyRemovals } from "./removal-limit";

export function removalProblems(input: PlanInput, departures: readonly PlannedDeparture[]): Problem[] {
  const { spec, file } = input;
  const limit = { maxRemovals: spec.rollout.maxRemovals, confirm: spec.confirm, key: "rollout.maxRemovals", file };
  // A replaced machine has a successor, and is never wiped.
  const names = departures.filter(({ replaced }) => !replaced).map(({ record }) => record.name);
  return [
    ...departures.filter(({ wipe }) => wipe).flatMap((departure) => lateKeepProblems(input, departure)),
    ...tooManyRemovals(names, limit),
    ...lostEndpointProblems(input, departures),
  ];
}

/** A delete runs as it was stored, so an edit that both turns resets off and removes a node would still wipe it. */
function lateKeepProblems(
  { spec, file, entries, state }: PlanInput,
  { record: { name } }: PlannedDeparture,
): Problem[] {
  const current = entries.nodes.filter(({ resource }) => !resource.delete);
  const { pool: poolName } = requestOf<NodeRequest>(
    current.find(({ record }) => record.name === name)!.resource,
    state,
  );
  const pool = poolOf(spec.pools, poolName);
  if ((pool?.onRemove ?? spec.onRemove) !== "keep") return [];

  const ownResets = entries.component?.outputs?.ownResets;
  if (Array.isArray(ownResets) && ownResets.includes(pool ? `${poolName}/${name}` : name)) return [];
  // An older state has no `ownResets`. The former default then has to be inferred from the other nodes that use the
  // default.
  const onDefault = current.filter(({ record }) => {
    const other = spec.nodes[record.name];
    return other && other.onRemove === pool?.onRemove && (!pool || other.pool === poolName);
  });
  const isUnlisted = pool !== undefined || !Array.isArray(ownResets);
  if (isUnlisted && onDefault.length > 0 && onDefault.every(({ record }) => !record.resets)) return [];

  const key = pool ? `onRemove of the pool ${poolName}` : "onRemove";
  const message = `${key} is now keep, but ${name} is removed in the same edit and would still be reset.`;
  const fix = `Put ${name} back, run pulumi up, and then remove it.`;
  return unlessConfirmed(spec.confirm, { phrase: `reset ${name}`, file, message, fix }, file);
}

/** Kubernetes and the nodes that are reached through a control plane would be cut off along with its address. */
function lostEndpointProblems(input: PlanInput, departures: readonly PlannedDeparture[]): Problem[] {
  const { spec, nodes, entries, file } = input;
  if (!entries.bootstrap) return [];
  const vacated = [...departures.map(({ record }) => record), ...movesOf(entries, nodes).values()];
  return vacated.flatMap(({ name, address, role }) => {
    if (role !== "controlplane") return [];
    const users = [
      ...(!isUnknownAt(input, "endpoint", "vip") && hostOfUrl(endpointOf(spec)) === address ? ["the cluster"] : []),
      ...nodes.flatMap(({ name, route: { endpoint = "" } }) => (splitHostPort(endpoint).host === address ? name : [])),
    ];
    return users.length > 0 ? lostEndpoint({ name, address, users }, spec.confirm, file) : [];
  });
}

/** The spec of another cluster, which a stack reads when its own file is misnamed or missing. */
export function otherClusterProblems(input: PlanInput): Problem[] {
  const { spec, nodes, entries, state, file, stack } = input;
  const current = entries.nodes.filter(({ resource }) => !resource.delete);
  const controlPlanes = current.filter(({ record }) => record.role === "controlplane");
  const stays = ({ record }: { record: NodeRecord }) =>
    nodes.some((node) =>
      hasUnknownMachine(node)
        ? node.name === record.name
        : node.address === record.address || isSameMachine(node, record),
    );
  if (!entries.bootstrap || controlPlanes.length === 0 || controlPlanes.some(stays)) return [];

  const last = new MachineConfig(requestOf<NodeRequest>(controlPlanes[0]!.resource, state).base);
  const name = last.textOf("clusterName");
  // A copied spec may keep the cluster's name, so it also counts as foreign if its endpoint differs and no node stays.
  // Replacing a cluster's only control plane changes the endpoint too, but keeps the workers.
  const isElsewhere =
    current.length > 1 &&
    !current.some(stays) &&
    !isUnknownAt(input, "endpoint", "vip") &&
    endpointIn(last) !== endpointOf(spec);
  if (name === spec.name && !isElsewhere) return [];

  const short = shortStackName(stack);
  const message =
    `This is the spec of a cluster ${spec.name} at ${endpointOf(spec)}, but stack ${short} holds the cluster ${name} ` +
    `at ${endpointIn(last)}, and they have no control plane in common. This update would remove every control plane of ${name}.`;
  const fix = `Check that this stack's spec is there, and named cluster.${short}.yaml.`;
  const phrase = `replace cluster ${name} with ${spec.name}${name === spec.name ? ` at ${endpointOf(spec)}` : ""}`;
  return unlessConfirmed(spec.confirm, { phrase, file, message, fix }, file);
}
