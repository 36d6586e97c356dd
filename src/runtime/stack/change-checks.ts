import { isSameMachine } from "../formats/cluster/records";
import { unlessConfirmed } from "../spec/confirm";
import type { NodePlan } from "../spec/node-plan";
import type { Spec } from "../spec/schema";
import type { Problem } from "../support/errors";
import { compareVersions } from "../support/versions";
import { downgradeCaveat, downgradeObstacle, downgradePhrase, isDowngrade } from "../talos/downgrades";
import type { Role } from "../talos/node";
import { talosctlObstacle, upgradeObstacle } from "../talos/upgrade-paths";
import type { Versions } from "../talos/upgrade-paths";
import type { ClusterEntries } from "./cluster-entries";
import { contractProblems } from "./plan/contract-checks";

/**
 * Refuses a downgrade that is not confirmed. With the phrase, each node's step decides whether it is possible, since
 * the node may be back already, or its etcd may still have the older data format.
 */
export function downgradeProblems(
  from: Versions,
  to: Versions,
  confirm: readonly string[],
  subject = "Talos",
  role: Role = "controlplane",
): Problem[] {
  const [was, is] = [from.talosVersion, to.talosVersion];
  if (!isDowngrade(was, is)) return [];
  const message = [
    `${subject} ${was} to ${is} is a downgrade.`,
    role === "worker" ? downgradeObstacle(was, is) : downgradeCaveat(was, is),
  ]
    .filter(Boolean)
    .join(" ");
  const unconfirmed = unlessConfirmed(confirm, { message, fix: `Keep ${was} or later.`, phrase: downgradePhrase(is) });
  if (unconfirmed.length > 0 || from.kubernetesVersion === to.kubernetesVersion) return unconfirmed;
  return [
    {
      message: `One update cannot take Talos back to ${is} and move Kubernetes to ${to.kubernetesVersion}.`,
      fix: `Make two updates: first lower talosVersion with kubernetesVersion: ${from.kubernetesVersion}, and then raise that.`,
    },
  ];
}

/** What is wrong with going from a running cluster's state to this spec. It needs no node. */
export function changeProblems(
  entries: ClusterEntries,
  spec: Spec,
  nodes: readonly NodePlan[],
  talosctlVersion: string,
): Problem[] {
  if (!entries.bootstrap) return [];
  const problems = contractProblems(entries, spec, nodes);
  const last = entries.upgrade?.record;
  if (last) problems.push(...downgradeProblems(last, spec, spec.confirm));
  const obstacle = last && upgradeObstacle(last, spec);
  if (obstacle)
    problems.push({ message: obstacle, fix: "Change talosVersion and kubernetesVersion to a step that is allowed." });
  const versions = [spec, ...nodes.filter(({ skip }) => !skip)].map(({ talosVersion }) => talosVersion);
  const toolObstacle =
    last &&
    last.kubernetesVersion !== spec.kubernetesVersion &&
    talosctlObstacle(talosctlVersion, spec.kubernetesVersion, versions.sort(compareVersions).at(-1));
  if (toolObstacle) problems.push({ message: toolObstacle, fix: "Use the talosctl of the release in talosVersion." });

  for (const node of nodes) {
    const before = entries.nodes.find(
      ({ resource, record }) => !resource.delete && isSameMachine(record, node),
    )?.record;
    if (!before || before.role === node.role) continue;
    const message = `The machine at ${node.address} is a ${before.role}, and ${node.name} would make it a ${node.role}.`;
    problems.push({
      message,
      fix:
        "Remove the node with onRemove: reset, run pulumi up, and then add it with its new role. " +
        "If a control plane and a worker have only swapped leases, give each its former address in your DHCP server.",
    });
  }
  return problems;
}
