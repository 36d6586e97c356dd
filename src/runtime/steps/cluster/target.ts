// Which of the stack's records stand for the machine of a node in the spec.
import { isSameMachine } from "../../formats/cluster/records";
import type { NodeRecord } from "../../formats/cluster/records";
import type { ClusterEntries } from "../../stack/cluster-entries";
import type { Expectation } from "../../talos/machine-verdict";

export interface ListedNode extends Pick<NodeRecord, "name" | "address" | "machine"> {
  /** Of its own entry, or of the one that it moves from. A step that creates an entry has none. */
  readonly nonce?: string;
}

export interface Records extends Expectation {
  readonly recorded: readonly NodeRecord[];
}

/** `declared` names the nodes of the spec, where the caller knows them. */
export function recordsOf(node: ListedNode, { nodes }: ClusterEntries, declared?: readonly string[]): Records {
  const { name, address, machine, nonce } = node;
  const all = nodes.map(({ record }) => record);
  const live = nodes.flatMap(({ resource, record }) => (resource.delete ? [] : record));
  const isReplaced = (record: NodeRecord) => machine !== undefined && (record.machine ?? machine) !== machine;
  const own = all.filter((record) => (nonce === undefined ? isSameMachine(record, node) : record.nonce === nonce));
  // When two nodes swap addresses in the spec, either the machines are renamed or they have swapped addresses too. So
  // both the record of this address and the record of this name are accepted.
  const namesakes = live.filter((record) => record.name === name && !own.includes(record) && !isReplaced(record));
  const recorded = own.length > 0 ? [...own, ...namesakes] : [];
  const others = live.filter(
    (record) =>
      record.name !== name &&
      !recorded.includes(record) &&
      // A new node may well be the machine of one that leaves the spec.
      (recorded.length > 0 || (declared?.includes(record.name) ?? true)),
  );
  const replaces = own.length > 0 ? undefined : live.find((record) => record.address === address && isReplaced(record));
  return { recorded, others, replaces };
}
