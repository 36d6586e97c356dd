// What the cluster has and the stack lacks, such as a machine whose join failed before it left the spec.
import { nameOfMember } from "../../operations/etcd";
import type { EtcdView } from "../../operations/etcd";
import { fits } from "../../operations/gates/identity";
import { addressesOf, isReady } from "../../tools/kubernetes/nodes";
import type { KubernetesNode } from "../../tools/kubernetes/nodes";
import type { EtcdMember } from "../../tools/talosctl/node-client";
import { nodeNameOf } from "./survey";
import type { SurveyedNode } from "./survey";

/** An item of `strays` in the JSON of `diff` and `status`. */
export interface Stray {
  readonly kind: "etcd-member" | "kubernetes-node";
  readonly name: string;
  readonly address?: string;
  /** A member that answers nothing, and has no Ready Node. It blocks every change of a control plane. */
  readonly isDead: boolean;
  readonly text: string;
}

/** `objects` are Kubernetes's Nodes. Without them, no member passes for dead. */
export function strayMembers(members: readonly EtcdMember[], etcd: EtcdView, objects?: readonly KubernetesNode[]) {
  return members.map((member): Stray => {
    const [name, address = ""] = [nameOfMember(member), member.peerHosts[0]];
    const isSilent = [...etcd.unknown.keys()].some(({ route }) => route.address === address);
    const isDead =
      isSilent && objects?.some((node) => isReady(node) && fits(node, { address, hostname: name })) === false;
    const text = `etcd has a member ${name} (${member.id}) that is none of the stack's nodes${isDead ? ", and does not answer" : ""}.`;
    return { kind: "etcd-member", name, address, isDead, text };
  });
}

const standsFor = (object: KubernetesNode, node: SurveyedNode) =>
  node.answer.state === "up"
    ? nodeNameOf(node).nodename === object.metadata.name
    : object.metadata.name === node.route.name || fits(object, { ...node.route, hostname: node.hostname });

export function strayNodes(objects: readonly KubernetesNode[], nodes: readonly SurveyedNode[]): Stray[] {
  return objects
    .filter((object) => !nodes.some((node) => standsFor(object, node)))
    .map((object) => {
      const [{ name }, [address]] = [object.metadata, addressesOf(object)];
      const text = `Kubernetes has a Node ${name}${address ? ` (${address})` : ""} that is none of the stack's nodes.`;
      return { kind: "kubernetes-node", name, address, isDead: false, text };
    });
}

/** A node that is silent may only have a new lease, which its Node shows. */
export function withAddressOfNode<Node extends SurveyedNode>(
  node: Node,
  objects: readonly KubernetesNode[] = [],
): Node {
  const object = node.answer.state === "unreachable" && objects.find((one) => isReady(one) && standsFor(one, node));
  const addresses = object ? addressesOf(object) : [];
  if (!("reason" in node.answer) || addresses.length === 0 || addresses.includes(node.route.address)) return node;
  const reason = `${node.answer.reason}. Its Node is Ready at ${addresses[0]}, so it may have a new address`;
  return { ...node, answer: { ...node.answer, reason } };
}
