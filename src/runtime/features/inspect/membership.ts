import type { EtcdView } from "../../operations/etcd";
import type { EtcdMember, NodeClient } from "../../tools/talosctl/node-client";

export type Membership = "member" | "learner" | "unhealthy" | "absent" | "unknown";

export interface ControlPlane {
  readonly client: NodeClient;
  /** As the node itself gave it. */
  readonly hostname?: string;
}

/** Matches etcd's members with the stack's control planes. */
export function matchMembers(etcd: EtcdView | undefined, controlPlanes: readonly ControlPlane[]) {
  const members = new Map(controlPlanes.map((node) => [node.client, etcd && memberOf(node, etcd)]));
  const strays = (etcd?.members ?? []).filter((member) => ![...members.values()].includes(member));
  const membershipOf = (node: NodeClient): Membership => {
    const member = members.get(node);
    if (!etcd) return "unknown";
    // A member that does not answer may be this node's, under a name and an address that the stack does not know.
    if (!member) return strays.some(({ id }) => !etcd.healthy.has(id)) ? "unknown" : "absent";
    return member.learner ? "learner" : etcd.healthy.has(member.id) ? "member" : "unhealthy";
  };
  return { strays, membershipOf };
}

function memberOf({ client, hostname }: ControlPlane, { members, healthy }: EtcdView): EtcdMember | undefined {
  const { name, address } = client.route;
  const fits = (member: EtcdMember) => member.peerHosts.includes(address) || member.hostname === (hostname ?? name);
  // Members are matched by address and not by client, since one that was reached through another control plane has a
  // client of its own.
  const answeredAtAddress = ({ id }: EtcdMember) => healthy.get(id)?.route.address === address;
  return members.find(answeredAtAddress) ?? members.find((member) => !healthy.has(member.id) && fits(member));
}
