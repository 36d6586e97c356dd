// Edits that take more machines out of a cluster, or wipe more of them, than their author is likely to know.
import { isSameMachine } from "../../formats/cluster/records";
import type { NodeRecord } from "../../formats/cluster/records";
import type { NodeRequest } from "../../formats/cluster/request-types";
import { isConfirmed, unlessConfirmed } from "../../spec/confirm";
import { endpointOf } from "../../spec/node-plan";
import type { Problem } from "../../support/errors";
import { shortStackName } from "../../support/project";
import { MachineConfig } from "../../talos/machine-config";
import { requestOf } from "../read";
import { endpointIn } from "./edit-checks";
import { isUnknownAt } from "./input";
import type { PlanInput } from "./input";
import { hasUnknownMachine } from "./machines";
import type { Departure } from "./machines";
import type { Findings } from "./plan";
import { tooManyRemovals } from "./removal-limit";

const removalPhrase = (name: string) => `remove ${name}`;

export function checkRemovals(input: PlanInput, departures: readonly Departure[]): Findings {
  const { spec, file, nodes } = input;
  const { confirm, rollout } = spec;
  const problems = lateKeepProblems(input, departures);
  const warnings = nodes
    .filter(({ name }) => isConfirmed(confirm, removalPhrase(name)))
    .map(({ name }) => `confirm has "${removalPhrase(name)}", but ${name} is in the spec. Take the phrase out.`);

  // A replaced machine has a successor, and is never wiped.
  const names = departures.filter(({ replaced }) => !replaced).map(({ record }) => record.name);
  problems.push(
    ...tooManyRemovals(names, { maxRemovals: rollout.maxRemovals, confirm, key: "rollout.maxRemovals", file }),
  );
  return { problems, warnings };
}

/** A delete runs as it was stored, so an edit that both turns resets off and removes a node would still wipe it. */
function lateKeepProblems({ spec, file, entries }: PlanInput, departures: readonly Departure[]): Problem[] {
  if (spec.onRemove !== "keep") return [];
  const ownResets = entries.component?.outputs?.ownResets;
  const onDefault = entries.nodes.filter(
    ({ resource, record }) => !resource.delete && spec.nodes[record.name] && !spec.nodes[record.name]!.onRemove,
  );
  // A state from before that list has only the other nodes to tell what the default was.
  const wasKeep = onDefault.length > 0 && onDefault.every(({ record }) => !record.resets);
  const hadOwnReset = (name: string) => (Array.isArray(ownResets) ? ownResets.includes(name) : wasKeep);
  return departures
    .filter(({ wipe, record }) => wipe && !hadOwnReset(record.name))
    .flatMap(({ record: { name } }) => {
      const message = `onRemove is now keep, but ${name} is removed in the same edit and would still be reset.`;
      const fix = `Put ${name} back, run pulumi up, and then remove it.`;
      return unlessConfirmed(spec.confirm, { phrase: `reset ${name}`, file, message, fix }, file);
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
  // A copied spec may keep the name. Replacing a cluster's only control plane changes its endpoint too, but no worker.
  const isElsewhere =
    current.length > 1 &&
    !current.some(stays) &&
    !isUnknownAt(input, "endpoint", "vip") &&
    endpointIn(last) !== endpointOf(spec);
  if (name === spec.name && !isElsewhere) return [];

  const short = shortStackName(stack);
  const message =
    `This is the spec of a cluster ${spec.name} at ${endpointOf(spec)}, but stack ${short} holds the cluster ${name} ` +
    `at ${endpointIn(last)}, and they have no control plane in common. An up would take every one out of ${name}.`;
  const fix = `Check that this stack's spec is there, and named cluster.${short}.yaml.`;
  const phrase = `replace cluster ${name} with ${spec.name}${name === spec.name ? ` at ${endpointOf(spec)}` : ""}`;
  return unlessConfirmed(spec.confirm, { phrase, file, message, fix }, file);
}
