// Is the quorum safe?
import { TalosStackError } from "../../support/errors";
import { splitHostPort } from "../../support/hosts";
import { NotYet } from "../../support/wait";
import type { EtcdMember, NodeClient } from "../../tools/talosctl/node-client";
import { TalosctlError } from "../../tools/talosctl/talosctl";
import type { Cluster } from "../cluster";
import { askEtcd, isMemberNamed, nameOfMember, quorumOf, viewEtcd } from "../etcd";
import type { EtcdView } from "../etcd";
import { answerOrRefuse } from "./answer";
import type { DeclaredNode } from "./identity";

const isAt = ({ peerHosts }: EtcdMember, { address }: { address: string }) =>
  peerHosts.includes(splitHostPort(address).host);

const overrideOf = ({ options }: Cluster) =>
  options.quorumAdvice ?? "To go on all the same, set rollout.allowQuorumLoss: true.";

const mendAdvice = (cluster: Cluster) =>
  "Mend that member, or remove its node in an up of its own; for one that is in no spec, use talosctl etcd " +
  `remove-member. ${overrideOf(cluster)}`;

/** True when any of them has a healthy etcd, and false only when each says that it has none. Else `NotYet`. */
export async function isEtcdServing(controlPlanes: readonly NodeClient[]): Promise<boolean> {
  const { healthy, unknown } = await askEtcd(controlPlanes);
  if (healthy.size > 0) return true;
  for (const [node, reason] of unknown) {
    if ((await node.presence()).state !== "maintenance") throw new NotYet(`${node.label}: ${reason}`);
  }
  return false;
}

/** Before a control plane goes down: every other member is healthy, and they hold a quorum without it. */
export async function requireEtcdCanSpare(cluster: Cluster, node: NodeClient): Promise<void> {
  if (cluster.options.allowQuorumLoss) return;
  const question = { what: `etcd to be able to spare ${node.label}`, refusal: mendAdvice(cluster) };
  await answerOrRefuse(cluster, { ...question, timeout: "health" }, async () => {
    const { voters, left } = await requireOthersHealthy(cluster, node);
    // With one member there is no quorum to keep, and no other way to change it.
    if (voters <= 1 || left >= quorumOf(voters)) return;
    throw new TalosStackError(
      `etcd has ${voters} members and would lose its quorum while ${node.label} is down, so it was left alone. ` +
        `Add a third control plane. ${overrideOf(cluster)}`,
    );
  });
}

/**
 * Before a running control plane gets another config, since any change may cut it off: every other member is healthy.
 * An etcd that has stopped everywhere has no quorum to lose, and the change may be its cure.
 */
export async function requireEtcdCanRisk(cluster: Cluster, node: NodeClient): Promise<void> {
  if (cluster.options.allowQuorumLoss) return;
  const what = `the other members of etcd to be healthy before ${node.label} changes`;
  const refusal = `Nothing was sent to it. ${mendAdvice(cluster)}`;
  await answerOrRefuse(cluster, { what, refusal, timeout: "health" }, async () => {
    try {
      await requireOthersHealthy(cluster, node);
    } catch (error) {
      if (!(error instanceof NotYet || error instanceof TalosctlError)) throw error;
      if (await isEtcdServing([...cluster.controlPlanesBut(node), node])) throw error;
    }
  });
}

/** Counts the voting members, and those left without the node's own. A skipped one counts as down, and is not awaited. */
async function requireOthersHealthy(cluster: Cluster, node: NodeClient): Promise<{ voters: number; left: number }> {
  const view = await viewEtcd([...cluster.controlPlanesBut(node), node]);
  const own = await ownMember(view, node, { address: node.route.address });
  const others = view.members.filter((member) => member !== own);
  const skipped = cluster.controlPlanes.filter(({ route }) => route.skipped).map(({ route }) => route);
  const present = others.filter((member) => !skipped.some((route) => isAt(member, route)));
  const down = present.filter(({ id }) => !view.healthy.has(id));
  if (down.length > 0) throw new NotYet(`member ${down.map(nameOfMember).join(", ")} is not healthy`);
  const voting = (members: readonly EtcdMember[]) => members.filter(({ learner }) => !learner).length;
  const [voters, left] = [voting(view.members), voting(present)];
  if (present.length === others.length || left >= quorumOf(voters)) return { voters, left };
  throw new TalosStackError(
    `While ${skipped.map(({ name }) => name).join(", ")} is skipped, etcd has no quorum without ${node.label}, so it ` +
      `was left alone. Bring the skipped control plane back first, or remove it. ${overrideOf(cluster)}`,
  );
}

/**
 * The etcd member of a machine that answers. It is undefined only if the machine has said that its etcd is not healthy,
 * and no member has its address or name.
 */
async function ownMember(view: EtcdView, node: NodeClient, route: { address: string }, members = view.members) {
  const own = members.find(({ id }) => view.healthy.get(id) === node) ?? members.find((member) => isAt(member, route));
  if (own) return own;
  if (view.unknown.has(node))
    throw new NotYet(`${node.label} does not say which member it is: ${view.unknown.get(node)}`);
  // The node may be dialled at another address than its peers use, so its member is also looked for by name.
  const name = await node.kubernetesName();
  return members.find((member) => isMemberNamed(member, name) && !view.healthy.has(member.id));
}

export interface LeavingMember {
  readonly member: EtcdMember;
  /** The healthy members that stay. */
  readonly through: readonly NodeClient[];
}

export interface LeavingControlPlane {
  readonly record: Omit<DeclaredNode, "name">;
  readonly remaining: readonly DeclaredNode[];
  readonly alive: boolean;
}

/** Undefined when the node is no member. Refuses to leave etcd without a quorum. */
export function planLeaving(
  cluster: Cluster,
  node: NodeClient,
  leaver: LeavingControlPlane,
): Promise<LeavingMember | undefined> {
  const question = { what: `etcd to be able to let ${node.label} go`, refusal: `${node.label} is still in etcd.` };
  return answerOrRefuse(cluster, { ...question, timeout: "health" }, async () => {
    // The leaving node is listed first, so that a member for which another node also answers counts as that other
    // node's.
    const view = await viewEtcd([node, ...cluster.controlPlanesBut(node)]);
    const member = await leavingMember(cluster, view, node, leaver);
    if (!member) return undefined;
    const others = view.members.filter(({ id, learner }) => id !== member.id && !learner);
    const through = others.flatMap(({ id }) => view.healthy.get(id) ?? []);
    if (through.length >= quorumOf(others.length) || (through.length > 0 && cluster.options.allowQuorumLoss))
      return { member, through };
    const down = others.filter(({ id }) => !view.healthy.has(id)).map(nameOfMember);
    throw new NotYet(
      others.length === 0
        ? "it is the last member"
        : `without it there would be no quorum, as ${down.join(", ")} is not healthy. Mend or remove that first`,
    );
  });
}

async function leavingMember(
  cluster: Cluster,
  view: EtcdView,
  node: NodeClient,
  { record, remaining, alive }: LeavingControlPlane,
): Promise<EtcdMember | undefined> {
  const answered = view.members.find(({ id }) => view.healthy.get(id) === node);
  if (answered) return answered;
  const isAnothers = (member: EtcdMember) =>
    cluster.controlPlanes.includes(view.healthy.get(member.id)!) ||
    remaining.some((other) => isAt(member, other) || (isMemberNamed(member, other.hostname) && !isAt(member, record)));
  const free = view.members.filter((member) => !isAnothers(member));
  const member =
    free.find((candidate) => isAt(candidate, record)) ??
    free.find((candidate) => isMemberNamed(candidate, record.hostname)) ??
    (alive ? await ownMember(view, node, record, free) : undefined);
  if (!member || alive) return member;
  // A machine that has moved keeps its member, which may still show the old address and name.
  for (const [other, reason] of view.unknown) {
    const declared = remaining.find(({ address }) => address === other.route.address);
    const fits = (candidate: EtcdMember) =>
      isAt(candidate, other.route) || isMemberNamed(candidate, declared?.hostname);
    if (declared && !view.members.some((candidate) => candidate !== member && fits(candidate)))
      throw new NotYet(`${other.label} does not say whether member ${nameOfMember(member)} is its own: ${reason}`);
  }
  return member;
}
