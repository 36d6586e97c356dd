// Splits a config edit around an upgrade. The part that the upgrade needs is sent first, and a node that the upgrade
// has left unwell gets the whole edit.
import { mapLimited } from "../support/concurrency";
import { configBeforeUpgrade, configOnRunningImages } from "../talos/interim-config";
import { MachineConfig } from "../talos/machine-config";
import { getNode, hasOurCordon, isReady } from "../tools/kubernetes/nodes";
import { normalizeConfig } from "../tools/talosctl/configs";
import type { ChangePolicy, Target, Wanted } from "./change";
import type { Cluster } from "./cluster";
import type { NodeChange } from "./rollout";
import { readVitals } from "./vitals";

export interface EditedNode extends Target {
  readonly policy: ChangePolicy;
  /** The config that it is to have after the upgrade, if the update also edits that. */
  readonly config?: () => Promise<string>;
  /** Its config has an address that it takes only after the upgrade. */
  readonly moves?: boolean;
}

/** The part of the edit that the node gets now, or undefined if it has that part already. */
async function editOf(cluster: Cluster, node: EditedNode, whole: boolean): Promise<Wanted | undefined> {
  const { client, config, moves } = node;
  if (!config) return undefined;
  const wanted = new MachineConfig(await config());
  const edit = async (text: string) => {
    const running = new MachineConfig(await normalizeConfig(client.talosctl, text));
    const interim = (whole && !moves ? configOnRunningImages : configBeforeUpgrade)(running, wanted);
    return running.changesTo(interim).length > 0 ? normalizeConfig(client.talosctl, interim.text) : undefined;
  };
  const { running } = await cluster.wait(`the config of ${client.label}`, "node", () => client.configs(), client);
  return (await edit(running)) === undefined ? undefined : { edit };
}

export const cureOf = (cluster: Cluster, node: EditedNode): Promise<Wanted | undefined> => editOf(cluster, node, true);

/** Each of these nodes that lacks something, with the change that brings it. */
export async function configChanges<Node extends EditedNode>(
  cluster: Cluster,
  nodes: readonly Node[],
  takesAll: (node: Node) => boolean,
): Promise<(NodeChange & { readonly node: Node })[]> {
  const changes = await mapLimited(nodes, 8, async (node) => {
    const wanted = await editOf(cluster, node, takesAll(node));
    return wanted ? { node, wanted, policy: node.policy } : [];
  });
  return changes.flat();
}

/** The edited nodes that an earlier run may have left unwell. Kubernetes need not answer, as it may be what is unwell. */
export async function unwellAmong<Node extends EditedNode>(cluster: Cluster, nodes: readonly Node[]): Promise<Node[]> {
  const edited = nodes.filter(({ config }) => config);
  const verdicts = await mapLimited(edited, 8, async ({ client, role }) => {
    const vitals = await cluster.wait(`the health of ${client.label}`, "node", () => readVitals(client, role), client);
    if (vitals.ailments.length > 0) return true;
    const find = async () => getNode(await cluster.kubernetes(), (await client.kubernetesName()) ?? "");
    const own = await find().catch(() => undefined);
    return own !== undefined && hasOurCordon(own) && !isReady(own);
  });
  return edited.filter((_, index) => verdicts[index]);
}
