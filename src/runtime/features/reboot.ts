// `talos-stack reboot`: running nodes, through the drains and gates of an update.
import { refuseBreakingBoot } from "../operations/apply-config";
import type { Cluster } from "../operations/cluster";
import { prepareForDowntime, verifyNode } from "../operations/health";
import { rebootNode } from "../operations/reboot";
import { soak } from "../operations/soak";
import { inPoolBatches } from "../spec/pools";
import type { StackCluster } from "../stack/stack-cluster";
import { inBatches, mapLimited } from "../support/concurrency";
import { messageOf, TalosStackError } from "../support/errors";
import { shellWord } from "../support/shell";
import type { Role } from "../talos/node";
import { NodeClient } from "../tools/talosctl/node-client";
import type { Talosctl } from "../tools/talosctl/talosctl";
import { findOwed, OWED_RESOURCES } from "./inspect/owed";
import { surveyNodes } from "./inspect/survey";
import { chooseNodes } from "./repair/plan";

interface Rebooting {
  readonly client: NodeClient;
  readonly role: Role;
}

export interface RebootPlan {
  /** Control planes one at a time, then workers pool by pool. */
  readonly batches: readonly (readonly Rebooting[])[];
  /** The nodes whose reboot brings a staged config into effect. */
  readonly staged: readonly string[];
  readonly skipped: readonly string[];
}

export const namesOf = (nodes: readonly Rebooting[]): string[] => nodes.map(({ client }) => client.route.name);

/** Only reads. Without `names` it is about every node. Throws unless each one answers, and boots what it runs now. */
export async function planReboot(
  talosctl: Talosctl,
  cluster: StackCluster,
  { names, batchSize }: { names: readonly string[]; batchSize: number },
): Promise<RebootPlan> {
  const chosen = chooseNodes(cluster, names);
  const nodes = cluster.nodes
    .filter(({ route }) => !route.skipped && (names.length === 0 || chosen.includes(route.name)))
    .map((node) => ({ ...node, client: new NodeClient(talosctl, node.route, cluster.credentials) }));
  const answers = await surveyNodes(nodes, OWED_RESOURCES);
  const surveyed = nodes.map((node, index) => ({ ...node, answer: answers[index]! }));
  // Only what their next boots bring. The gates ask etcd and Kubernetes at each turn.
  const { owed, unknown } = await findOwed(talosctl, surveyed, { ...cluster, isFounded: false });
  const obstacles = [
    ...surveyed.flatMap(({ client, answer }) =>
      answer.state === "up" ? [] : `${client.label} does not answer as a node of this cluster: ${answer.reason}.`,
    ),
    ...unknown.map(({ subject, what, reason }) => `${subject} does not show ${what}: ${reason}.`),
    ...owed.flatMap(({ kind, subject, text }) =>
      kind === "waiting-os" ? `${subject} ${text}. Finish that upgrade with pulumi up, or run talos-stack repair.` : [],
    ),
  ];
  if (obstacles.length > 0) throw new TalosStackError([...obstacles, "No node was rebooted."].join("\n"));
  const ofRole = (wanted: Role) => nodes.filter(({ role }) => role === wanted);
  return {
    batches: [...inBatches(ofRole("controlplane"), 1), ...inPoolBatches(ofRole("worker"), () => batchSize)],
    staged: owed.filter(({ kind }) => kind === "staged").map(({ subject }) => subject),
    skipped: names.length > 0 ? [] : cluster.nodes.flatMap(({ route }) => (route.skipped ? route.name : [])),
  };
}

/** The first failure stops the rest. `beforeBatch` throws if an update has come in between. */
export async function rebootNodes(cluster: Cluster, { batches }: RebootPlan, beforeBatch: () => Promise<void>) {
  const nodes = batches.flat();
  await mapLimited(nodes, 8, ({ client }) => refuseBreakingBoot(cluster, client));
  const done = new Set<Rebooting>();
  const reboot = async (node: Rebooting) => {
    const { client, role } = node;
    await cluster.log.step("reboot", client.route.name, async () => {
      await prepareForDowntime(cluster, client, role);
      cluster.log.progress(`${client.label} reboots`);
      await rebootNode(cluster, client);
    });
    await verifyNode(cluster, client, role);
    await soak(cluster, client, role);
    done.add(node);
  };
  for (const batch of batches) {
    await beforeBatch();
    const results = await Promise.allSettled(batch.map(reboot));
    const reasons = results.flatMap((result) => (result.status === "rejected" ? messageOf(result.reason) : []));
    if (reasons.length === 0) continue;
    const left = namesOf(nodes.filter((node) => !done.has(node))).map(shellWord);
    const standing = `The reboots stopped. Done: ${namesOf([...done]).join(", ") || "none"}.`;
    throw new TalosStackError([...reasons, `${standing} To go on: talos-stack reboot ${left.join(" ")}`].join("\n"));
  }
}
