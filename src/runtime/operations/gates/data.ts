// Would any data go with these machines?
import { mapLimited } from "../../support/concurrency";
import { TalosStackError } from "../../support/errors";
import { etcdNameOf } from "../../talos/node";
import type { KubernetesApi } from "../../tools/kubernetes/api";
import { isReady, listNodes } from "../../tools/kubernetes/nodes";
import type { KubernetesNode } from "../../tools/kubernetes/nodes";
import { replicatedHoldings } from "../../tools/kubernetes/storage";
import { localHoldings } from "../../tools/kubernetes/storage/volumes";
import { howToConfirm } from "../change";
import type { Outlook, Permissions } from "../change";
import type { Cluster } from "../cluster";
import { answerOrRefuse } from "./answer";
import { fits } from "./identity";
import type { DeclaredNode } from "./identity";

/** A machine that is to be erased or deleted, with the name of its Node where that is known. */
export type Doomed = DeclaredNode & { readonly nodeName?: string };

const MOST_NAMED = 20;
const PATIENCE_MS = 5_000;

export const erasePhrase = (node: string) => `erase data on ${node}`;

/** A way in which a machine's data is lost to the cluster. */
interface Loss {
  readonly phrase: (node: string) => string;
  /** Completes "The node was not ...". */
  readonly act: string;
  /** Is followed by how to confirm the phrase. */
  readonly advice: (nodeName: string) => string;
}

const ERASED: Loss = {
  phrase: erasePhrase,
  act: "erased",
  advice: () => "Move that data, or delete its claims. To lose it",
};

export const REPLACED: Loss = {
  phrase: erasePhrase,
  act: "replaced",
  advice: () =>
    "A new machine of that name would not have it. Move that data, or delete its claims. If it is lost already, or " +
    "is on a disk that the new machine has too",
};

export const RENAMED: Loss = {
  phrase: (node) => `leave data on ${node}`,
  act: "renamed",
  advice: (nodeName) =>
    `That data is tied to the Node name ${nodeName}. Keep that hostname, or move the data first. To leave it behind`,
};

/** A machine that does not answer is not reset, but it can be deleted with all its disks. */
export async function losingDisks(cluster: Cluster, machines: NonNullable<Outlook["erased"]>): Promise<Doomed[]> {
  const loses = await mapLimited(machines, 16, async (machine) => {
    const client = cluster.controlPlanes[0]?.at(machine);
    return machine.isDeleted === true || !client || (await client.presence(undefined, PATIENCE_MS)).state === "ours";
  });
  return machines.filter((_, index) => loses[index]);
}

function nodeOf(machine: Doomed, nodes: readonly KubernetesNode[]): KubernetesNode {
  const name = machine.nodeName ?? etcdNameOf(machine.hostname ?? machine.name);
  return (
    nodes.find(({ metadata }) => metadata.name === name) ??
    nodes.find((node) => !machine.nodeName && fits(node, machine)) ??
      // Its volumes still name it after its Node has gone.
      { metadata: { name, labels: { "kubernetes.io/hostname": name } } }
  );
}

/**
 * One refusal for each machine that holds the only copy of some data, unless its phrase is confirmed. It asks once, and
 * throws if it cannot tell.
 */
export async function dataAtRisk(
  api: KubernetesApi,
  doomed: readonly Doomed[],
  plan: Omit<Permissions, "allow">,
  loss = ERASED,
) {
  const registered = await listNodes(api);
  const own = doomed.map((machine) => nodeOf(machine, registered));
  const leaving = own.map(({ metadata }) => metadata.name);
  const [local, replicated] = await Promise.all([
    localHoldings(api, [...new Set([...registered, ...own])], leaving),
    replicatedHoldings(api),
  ]);
  // A copy on a Node that is down may never be read again.
  const safe = new Set(registered.filter(isReady).map(({ metadata }) => metadata.name));
  leaving.forEach((name) => safe.delete(name));
  const lost = [...local, ...replicated].filter(({ nodes }) => !nodes.some((name) => safe.has(name)));
  return doomed.flatMap(({ name }, index) => {
    const held = lost.filter(({ nodes }) => nodes.includes(leaving[index]!)).map(({ what }) => `  ${what}`);
    if (held.length === 0 || plan.confirmed(loss.phrase(name))) return [];
    return [
      `${name} holds data that no other node can serve:`,
      ...held.slice(0, MOST_NAMED),
      ...(held.length > MOST_NAMED ? [`  and ${held.length - MOST_NAMED} more`] : []),
      `${loss.advice(leaving[index]!)}, ${howToConfirm(plan, loss.phrase(name))}.`,
    ].join("\n");
  });
}

/** Just before the act that would lose the data. */
export async function requireNoLastCopy(
  cluster: Cluster,
  machine: Doomed,
  plan: Permissions,
  loss = ERASED,
): Promise<void> {
  const { name } = machine;
  if (cluster.options.withoutKubernetes || plan.confirmed(loss.phrase(name))) return;
  const refusal = `${name} was not ${loss.act}. If it holds no data that you need, ${howToConfirm(plan, loss.phrase(name))}.`;
  const [risk] = await answerOrRefuse(
    cluster,
    { what: `the volumes of ${name}`, timeout: "health", refusal },
    async () => dataAtRisk(await cluster.kubernetes(), [machine], plan, loss),
  );
  if (risk) throw new TalosStackError(`${risk}\n${name} was not ${loss.act}.`);
}
