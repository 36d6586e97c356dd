import { clusterKey } from "../../../src/runtime/formats/cluster/records";
import { HARM_KINDS } from "../../../src/runtime/formats/harms";
import { addToUpdateLog, startUpdateLog } from "../../../src/runtime/formats/update-log";
import { entriesWithRecords } from "../../../src/runtime/stack/running-update";

/** Starts an update in the current project, as a program of either API would. By default, `nodes` may suffer any harm. */
export function announce(
  { stack, clusterId = "" },
  nodes: string[],
  { kinds = HARM_KINDS, confirm = [] as string[], resources = [], ...rollout } = {},
): void {
  const scope = clusterKey(clusterId);
  const harms = nodes.flatMap((node) => kinds.map((kind) => ({ node, kind })));
  startUpdateLog(stack, entriesWithRecords(resources));
  addToUpdateLog(
    stack,
    { kind: "announced", scope, harms, ...rollout },
    { kind: "phrases", scope, confirm, place: "cluster.yaml" },
  );
}
