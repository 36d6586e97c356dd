import type { NodeRecord } from "../../formats/cluster/records";
import type { NodeRequest } from "../../formats/cluster/request-types";
import { poolOf } from "../../spec/pools";
import type { Entry } from "../cluster-entries";
import { ownsMachine } from "../machines/stored";
import { requestOf } from "../read";
import type { PlanInput } from "./input";

/** Whether the program deletes a leaving node's machine, by the state or by `onRemove: delete`. */
export function losesMachine(input: PlanInput, { resource, record }: Entry<NodeRecord>): boolean {
  const { spec, nodes, entries, state, resources } = input;
  if (ownsMachine(resources, record.machine)) return true;
  if (resource.delete) return spec.onRemove === "delete";
  const last = requestOf<NodeRequest>(resource, state);
  if (last.onRemove === "delete") return true;
  // The key describes the program, so it also counts when it comes in the edit that removes the node.
  if ((poolOf(spec.pools, last.pool)?.onRemove ?? spec.onRemove) !== "delete") return false;
  const deleting = new Set(nodes.flatMap(({ name, onRemove }) => (onRemove === "delete" ? name : [])));
  const wasSetBefore = entries.nodes.some((other) => {
    if (other.resource.delete || !deleting.has(other.record.name)) return false;
    const { onRemove, pool } = requestOf<NodeRequest>(other.resource, state);
    return onRemove === "delete" && pool === last.pool;
  });
  // If its neighbours had it already, this node had a value of its own.
  return !wasSetBefore;
}
