import { isSameMachine } from "../../formats/cluster/records";
import type { UpgradeRequest } from "../../formats/cluster/request-types";
import { readUpgradeTriggers, triggerOf } from "../../formats/cluster/requests";
import type { ClusterEntries } from "../../stack/cluster-entries";
import { stableJson } from "../../support/json";

/**
 * The nodes that an upgrade has to look at. If only the images, versions or skips of single nodes have changed since
 * the last upgrade, it is just those nodes. Otherwise it is all of them. That includes the case in which nothing has
 * changed, because `--replace` is how an operator asks for every node to be checked.
 */
export function nodesInScope(request: UpgradeRequest, entries: ClusterEntries): UpgradeRequest["nodes"] {
  const { nodes, talosVersion, kubernetesVersion } = request;
  const { record, resource } = entries.upgrade ?? {};
  const last = readUpgradeTriggers(resource?.inputs?.triggers);
  if (!last || record?.talosVersion !== talosVersion || record.kubernetesVersion !== kubernetesVersion) return nodes;
  const { downgrades = [] } = request;
  if (downgrades.some((version) => !last.downgrades.includes(version))) return nodes;
  const own = nodes.flatMap((node) => (triggerOf(node) === last.image ? [] : [[node.route.name, triggerOf(node)]]));
  if (stableJson(Object.fromEntries(own)) === stableJson(Object.fromEntries(last.own)))
    // Taking a used phrase out is no reason to visit anything.
    return last.downgrades.length > downgrades.length ? [] : nodes;
  return nodes.filter((node) => {
    const { route, machine } = node;
    const known = entries.nodes.find(({ record: other }) => isSameMachine(other, { ...route, machine }))?.record;
    return !known || triggerOf(node) !== (last.own.get(known.name) ?? last.image);
  });
}
