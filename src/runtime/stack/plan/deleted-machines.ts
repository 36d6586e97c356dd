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
  // `onRemove: delete` says what the program does with its machines, so it also counts if this very edit adds it.
  if ((poolOf(spec.pools, last.pool)?.onRemove ?? spec.onRemove) !== "delete") return false;
  const deleting = new Set(nodes.flatMap(({ name, onRemove }) => (onRemove === "delete" ? name : [])));
  const wasSetBefore = entries.nodes.some((other) => {
    if (other.resource.delete || !deleting.has(other.record.name)) return false;
    const { onRemove, pool } = requestOf<NodeRequest>(other.resource, state);
    return onRemove === "delete" && pool === last.pool;
  });
  // If other nodes of its pool had `delete` already, then this node had overridden it with a value of its own.
  return !wasSetBefore;
}
