// How a command reaches the stack's machines through the executor, and stores what it learns of them.
import { covers, describeHarm, harmPhrase } from "../formats/harms";
import type { Harm } from "../formats/harms";
import { CLUSTER_RULES, MIGRATED_RULES } from "../operations/change";
import type { ChangePolicy, Target } from "../operations/change";
import type { Cluster } from "../operations/cluster";
import { requireRecorded } from "../operations/gates/recorded-machine";
import { isConfirmed } from "../spec/confirm";
import { machineOf } from "../stack/read";
import type { StoredNode } from "../stack/read";
import type { StackCluster } from "../stack/stack-cluster";
import { mapLimited } from "../support/concurrency";
import { TalosStackError } from "../support/errors";
import { sameMachinePhrase } from "../talos/machine-identity";
import type { MachineIdentity } from "../talos/machine-identity";
import { refuseLockedStack } from "../tools/pulumi/locks";
import type { StackPlace } from "../tools/pulumi/project";
import { resourcesOf } from "../tools/pulumi/state";
import { NodeClient } from "../tools/talosctl/node-client";
import type { Talosctl } from "../tools/talosctl/talosctl";
import { exportPlaintext, replaceState } from "./backup/stack-backup";

export type StackTarget = StoredNode & Target;

/** Every node of the stack. */
export async function targetsOf(talosctl: Talosctl, { nodes, credentials }: StackCluster): Promise<StackTarget[]> {
  const machines = await mapLimited(nodes, 4, (node) => machineOf(talosctl, node));
  return nodes.map((node, index) => ({
    ...node,
    client: new NodeClient(talosctl, node.route, credentials),
    recorded: [machines[index]!],
    others: machines.toSpliced(index, 1),
  }));
}

/** A command does to a node what it has listed before it asked, and what `--confirm` adds. */
export function commandPolicy(
  { entries }: StackCluster,
  node: string,
  listed: readonly Harm[],
  phrases: readonly string[] = [],
): ChangePolicy {
  const confirmed = (phrase: string) => isConfirmed(phrases, phrase);
  const allow = (kind: Harm) => {
    if (listed.some((announced) => covers(announced, kind)) || confirmed(harmPhrase({ node, kind }))) return;
    throw new TalosStackError(
      `This needs the ${describeHarm({ node, kind })}, which was not listed, so that was not done. ` +
        `If you mean it, pass --confirm ${JSON.stringify(harmPhrase({ node, kind }))}.`,
    );
  };
  return { ...(entries ? CLUSTER_RULES : MIGRATED_RULES), onReboot: "reboot", plan: { allow, confirmed } };
}

/** The identities of the machines that `same machine NODE` vouches for, by URN. It only reads. */
export async function confirmedIdentities(
  talosctl: Talosctl,
  gates: Cluster,
  cluster: StackCluster,
  phrases: readonly string[],
) {
  const isVouchedFor = ({ route }: StoredNode) => isConfirmed(phrases, sameMachinePhrase(route.name));
  const identities = new Map<string, MachineIdentity>();
  if (!cluster.nodes.some(isVouchedFor)) return identities;
  for (const node of (await targetsOf(talosctl, cluster)).filter(isVouchedFor)) {
    const identity = await requireRecorded(gates, node, commandPolicy(cluster, node.route.name, [], phrases));
    if (node.urn) identities.set(node.urn, identity);
  }
  return identities;
}

/** Writes them into the nodes' records, which no program compares, and gives the entries as they are then. */
export async function recordIdentities(place: StackPlace, identities: ReadonlyMap<string, MachineIdentity>) {
  const [state] = await Promise.all([exportPlaintext(place), refuseLockedStack(place)]);
  const resources = resourcesOf(state).map((entry) => {
    const [identity, stdout] = [identities.get(entry.urn), entry.outputs?.stdout];
    if (!identity || entry.delete || typeof stdout !== "string") return entry;
    return { ...entry, outputs: { ...entry.outputs, stdout: JSON.stringify({ ...JSON.parse(stdout), identity }) } };
  });
  await replaceState(place, { ...state, deployment: { ...state.deployment, resources } });
  return resources;
}
