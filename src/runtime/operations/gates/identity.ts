// Is this the same machine? A machine can have two addresses, and a dead node's address or name can pass to another.
import { mapLimited } from "../../support/concurrency";
import { TalosStackError } from "../../support/errors";
import { splitHostPort } from "../../support/hosts";
import { NotYet } from "../../support/wait";
import { etcdNameOf } from "../../talos/node";
import type { NodeRoute } from "../../talos/node";
import { addressesOf, isReady, listNodes } from "../../tools/kubernetes/nodes";
import type { KubernetesNode } from "../../tools/kubernetes/nodes";
import type { NodeClient } from "../../tools/talosctl/node-client";
import type { Cluster } from "../cluster";
import { answerOrRefuse } from "./answer";

/** A node as a program declares it. The hostname is only a hint: Talos or a patch may have chosen another. */
export interface DeclaredNode extends NodeRoute {
  readonly hostname?: string;
}

const AT_ONCE = 8;

const isAt = (node: KubernetesNode, { address }: Pick<NodeRoute, "address">) =>
  addressesOf(node).includes(splitHostPort(address).host);
/** A Node has the first label of its hostname, unless its kubelet registers with the full one. */
const goesBy = (name: string, { hostname }: Pick<DeclaredNode, "hostname">) =>
  hostname !== undefined && [hostname, etcdNameOf(hostname)].includes(name);

export function fits(node: KubernetesNode, declared: Omit<DeclaredNode, "name">): boolean {
  return goesBy(node.metadata.name, declared) || isAt(node, declared);
}

/** Kubernetes knows the declared node as another machine than `own`. */
function hasAnotherNode(nodes: readonly KubernetesNode[], declared: DeclaredNode, own?: KubernetesNode): boolean {
  if (own && fits(own, declared)) return false;
  const overlaps = (node: KubernetesNode) => own && addressesOf(own).some((address) => isAt(node, { address }));
  return nodes.some((node) => node !== own && fits(node, declared) && !overlaps(node));
}

function mayBeTheSame(node: NodeClient, other: NodeClient): string {
  return (
    `${other.label} stays in the cluster and may be the same machine as ${node.label}, so nothing was changed. ` +
    "Bring it back, or remove it too."
  );
}

/** Which of `others` is the very machine that answers as `node`. The boot id tells what addresses cannot. */
export async function findSameMachine(
  cluster: Cluster,
  node: NodeClient,
  others: readonly DeclaredNode[],
): Promise<DeclaredNode | undefined> {
  if (others.length === 0) return undefined;
  const ownBootId = () => cluster.wait(`the boot id of ${node.label}`, "node", () => node.bootId(), node);
  const bootId = await ownBootId();
  const answers = await mapLimited(others, AT_ONCE, (declared) => {
    const other = node.at(declared);
    const question = { what: `the boot id of ${other.label}`, refusal: mayBeTheSame(node, other) };
    return answerOrRefuse(cluster, { ...question, timeout: "node" }, async () => {
      try {
        return (await other.bootId()) === bootId;
      } catch (error) {
        if (await isKnownToDiffer(cluster, node, declared).catch(() => false)) return false;
        throw error;
      }
    });
  });
  // The boot id is read again, since a machine that moved from one address to the other meanwhile would seem to have
  // both.
  if ((await ownBootId()) === bootId) return others[answers.indexOf(true)];
  throw new TalosStackError(
    `${node.label} rebooted or changed hands while it was compared with the nodes that stay, so nothing was changed. Run this again.`,
  );
}

/**
 * Whether a node that does not answer is known to be another machine. Without this, any node that is down would hold up
 * every removal.
 */
async function isKnownToDiffer(cluster: Cluster, node: NodeClient, declared: DeclaredNode): Promise<boolean> {
  const { state } = await node.at(declared).presence();
  if (state === "maintenance" || state === "foreign") return true;
  if (cluster.options.withoutKubernetes) return false;
  const [nodes, name] = await Promise.all([cluster.kubernetes().then(listNodes), node.kubernetesName()]);
  if (name === undefined || goesBy(name, declared)) return false;
  const own = nodes.find(({ metadata }) => metadata.name === name);
  // A Node at this machine's own address may be left from an earlier name of it, and so proves nothing.
  const foreign = nodes.filter((candidate) => !isAt(candidate, node.route));
  return hasAnotherNode(foreign, declared, own);
}

/** What Kubernetes has of a node that is being removed. */
export type Registration =
  | { readonly state: "own"; readonly name: string }
  /** `taken`: its Node now stands for a node that stays. `never`: its kubelet makes none, or nobody can be asked. */
  | { readonly state: "taken" | "absent" | "never" };

export interface Leaver {
  readonly record: Omit<DeclaredNode, "name">;
  readonly remaining: readonly DeclaredNode[];
  /** Its Talos API answers. */
  readonly alive: boolean;
}

export async function findRegistration(cluster: Cluster, node: NodeClient, leaver: Leaver): Promise<Registration> {
  if (cluster.options.withoutKubernetes) return { state: "never" };
  const question = {
    what: `the Node of ${node.label}`,
    refusal:
      `${node.label} may still run pods, so nothing was changed. ${cluster.options.kubernetesAdvice ?? ""}`.trim(),
  };
  const found = await answerOrRefuse(cluster, { ...question, timeout: "health" }, async () => {
    const nodes = await listNodes(await cluster.kubernetes());
    const suspects = leaver.alive ? await nodeOfMachine(node, nodes, leaver) : nodesOfRecord(nodes, leaver);
    return suspects && { nodes, suspects };
  });
  if (!found) return { state: "never" };
  for (const suspect of found.suspects) {
    if (!(await isClaimed(cluster, node, suspect, found.nodes, leaver)))
      return { state: "own", name: suspect.metadata.name };
  }
  return { state: found.suspects.length > 0 ? "taken" : "absent" };
}

/** Undefined when its kubelet makes no Node. */
async function nodeOfMachine(node: NodeClient, nodes: readonly KubernetesNode[], { record }: Leaver) {
  const { name, registers } = await node.kubernetesIdentity();
  if (name === undefined) throw new NotYet("the machine has no name yet");
  const own = nodes.find(({ metadata }) => metadata.name === name);
  const recorded = nodes.find(({ metadata }) => goesBy(metadata.name, record));
  if (own && recorded && own !== recorded && isAt(recorded, record) && isOtherHardware(own, recorded)) {
    throw new TalosStackError(
      `The machine at ${record.address} is Node ${name}, and Node ${recorded.metadata.name} was another machine, so nothing ` +
        `was changed. If ${name} is the one to remove, run kubectl delete node ${recorded.metadata.name} first. If it only ` +
        "got the address, take this node out of the state with pulumi state delete.",
    );
  }
  if (own) return [own];
  return registers ? [] : undefined;
}

function isOtherHardware(...nodes: KubernetesNode[]): boolean {
  const [a, b] = nodes.map(({ status }) => status?.nodeInfo?.systemUUID);
  return Boolean(a && b) && a !== b;
}

/** A machine that does not answer cannot say its name, and an automatic hostname is in no record. */
function nodesOfRecord(nodes: readonly KubernetesNode[], { record }: Leaver): KubernetesNode[] {
  const rank = (node: KubernetesNode) => 2 * Number(goesBy(node.metadata.name, record)) + Number(isReady(node));
  return nodes.filter((node) => fits(node, record)).sort((a, b) => rank(b) - rank(a));
}

/** Whether a node that stays goes by this Node's name: a successor, or the same machine at its new address. */
async function isClaimed(
  cluster: Cluster,
  node: NodeClient,
  suspect: KubernetesNode,
  nodes: readonly KubernetesNode[],
  { record, remaining }: Leaver,
): Promise<boolean> {
  const isNamesake = ({ hostname }: DeclaredNode) => hostname !== undefined && hostname === record.hostname;
  const claimants = remaining.filter(
    (other) => isNamesake(other) || (!other.skipped && !hasAnotherNode(nodes, other, suspect)),
  );
  const answers = await mapLimited(claimants, AT_ONCE, (declared) => {
    const other = node.at(declared);
    const question = { what: `the name of ${other.label}`, refusal: mayBeTheSame(node, other) };
    return answerOrRefuse(cluster, { ...question, timeout: "node" }, async () => {
      if (["maintenance", "foreign"].includes((await other.presence()).state)) return false;
      const name = await other.kubernetesName();
      if (name === undefined) throw new NotYet("it has none yet");
      return name === suspect.metadata.name;
    });
  });
  return answers.includes(true);
}
