// Which members of etcd are dead, so that a joining machine may have their place?
import { NotYet } from "../../support/wait";
import { isReady, listNodes } from "../../tools/kubernetes/nodes";
import type { EtcdMember, NodeClient } from "../../tools/talosctl/node-client";
import type { Cluster } from "../cluster";
import { isMemberNamed, nameOfMember, viewEtcd } from "../etcd";
import type { EtcdView } from "../etcd";
import { answerOrRefuse } from "./answer";
import { fits } from "./identity";
import type { DeclaredNode } from "./identity";
import { lastingPresence } from "./liveness";

type Departing = Omit<DeclaredNode, "name">;

/** The members of the machine that `joiner` replaces, and of those `departing` that are dead. */
export async function findDeadMembers(
  cluster: Cluster,
  joiner: NodeClient,
  departing: readonly Departing[],
): Promise<EtcdView & { readonly dead: readonly EtcdMember[] }> {
  const peers = cluster.controlPlanesBut(joiner);
  const presences = await Promise.all(
    departing.map(async ({ address }) => {
      const peer = peers.find(({ route }) => route.address === address);
      return peer && lastingPresence(cluster, peer);
    }),
  );
  const gone = departing.filter((_, index) => presences[index]?.state !== "ours");
  const silent = departing.filter((_, index) => presences[index] && "reason" in presences[index]);
  const staying = peers.filter(({ route }) => !gone.some(({ address }) => address === route.address));

  const refusal = `Nothing was sent to ${joiner.label}. Mend that machine, or remove it in an up of its own first.`;
  return answerOrRefuse(
    cluster,
    { what: `etcd, before ${joiner.label} joins`, timeout: "health", refusal },
    async () => {
      const view = await viewEtcd(peers);
      const isAt = ({ peerHosts }: EtcdMember, { address }: { address: string }) => peerHosts.includes(address);
      const dead = view.members.filter(
        (member) =>
          !view.healthy.has(member.id) &&
          !staying.some(({ route }) => isAt(member, route)) &&
          (isAt(member, joiner.route) || gone.some((old) => isAt(member, old) || isMemberNamed(member, old.hostname))),
      );
      // A control plane that stays and matches no member may have changed its address. One of the members that seem
      // dead could then be its own.
      const unplaced = staying.find(
        (peer) => view.unknown.has(peer) && !view.members.some((member) => isAt(member, peer.route)),
      );
      if (dead.length > 0 && unplaced && (await unplaced.presence()).state === "ours")
        throw new NotYet(`${unplaced.label} does not say which member it is: ${view.unknown.get(unplaced)}`);
      for (const member of dead) {
        const old = silent.find((candidate) => isAt(member, candidate) || isMemberNamed(member, candidate.hostname));
        if (old && (await hasReadyNode(cluster, old)))
          throw new NotYet(`the Talos API of ${nameOfMember(member)} does not answer, but its Node is Ready`);
      }
      return { ...view, dead };
    },
  );
}

async function hasReadyNode(cluster: Cluster, old: Departing): Promise<boolean> {
  return (await listNodes(await cluster.kubernetes())).some((node) => isReady(node) && fits(node, old));
}
