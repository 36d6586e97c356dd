import { messageOf } from "../support/errors";
import { NotYet } from "../support/wait";
import { etcdNameOf } from "../talos/node";
import type { EtcdMember, NodeClient } from "../tools/talosctl/node-client";
import { TalosctlError } from "../tools/talosctl/talosctl";
import { firstAnswer } from "./cluster";
import type { Cluster } from "./cluster";

export interface EtcdAnswers {
  /** The nodes whose etcd is healthy, by their member's id. Asked of each, since names and addresses can mislead. */
  readonly healthy: ReadonlyMap<string, NodeClient>;
  /** The nodes that could not be asked, and why. Their etcd may well be healthy. */
  readonly unknown: ReadonlyMap<NodeClient, string>;
}

export interface EtcdView extends EtcdAnswers {
  readonly members: readonly EtcdMember[];
}

/** The node itself has said that its etcd is unhealthy. A call that failed is not this error. */
class EtcdUnhealthy extends NotYet {}

export const quorumOf = (voters: number): number => Math.floor(voters / 2) + 1;

export function nameOfMember({ hostname, peerHosts, id }: EtcdMember): string {
  return hostname || (peerHosts[0] ?? id);
}

export function isMemberNamed(member: EtcdMember, hostname: string | undefined): boolean {
  return hostname !== undefined && etcdNameOf(hostname) === member.hostname;
}

/** Of two nodes that answer for one member, the later counts. */
export async function askEtcd(controlPlanes: readonly NodeClient[]): Promise<EtcdAnswers> {
  const [healthy, unknown] = [new Map<string, NodeClient>(), new Map<NodeClient, string>()];
  for (const [index, answer] of (await Promise.allSettled(controlPlanes.map(healthyMemberId))).entries()) {
    const node = controlPlanes[index]!;
    if (answer.status === "fulfilled") healthy.set(answer.value, node);
    else if (answer.reason instanceof TalosctlError) unknown.set(node, answer.reason.detail);
    else if (!(answer.reason instanceof EtcdUnhealthy)) unknown.set(node, messageOf(answer.reason));
  }
  return { healthy, unknown };
}

/** Throws `NotYet` when no member is healthy, which is also so without a quorum. */
export async function viewEtcd(controlPlanes: readonly NodeClient[]): Promise<EtcdView> {
  const answers = await askEtcd(controlPlanes);
  const [healthy, unknown] = [new Map(answers.healthy), new Map(answers.unknown)];
  if (healthy.size === 0) throw new NotYet("no control plane has a healthy etcd");
  const members = await firstAnswer([...healthy.values()], (node) => node.etcdMembers());
  // A member that the stack does not know, or not yet, is asked through one that it does.
  const { route } = [...healthy.values()][0]!;
  const isKnown = (host: string) => controlPlanes.some((node) => node.route.address === host);
  for (const member of members.filter(({ id, peerHosts }) => !healthy.has(id) && !peerHosts.some(isKnown))) {
    const via = { endpoint: route.endpoint ?? route.address, proxied: true };
    const stranger = controlPlanes[0]!.at({ name: nameOfMember(member), address: member.peerHosts[0]!, ...via });
    const answer = await askEtcd([stranger]);
    if (answer.healthy.has(member.id)) healthy.set(member.id, stranger);
    answer.unknown.forEach((reason) => unknown.set(stranger, reason));
  }
  return { members, healthy, unknown };
}

/** Throws `NotYet` unless the node's etcd is running and healthy. */
export async function healthyMemberId(node: NodeClient): Promise<string> {
  const { state, healthy } = await node.service("etcd");
  if (state === "absent") throw new NotYet("it shows no etcd service");
  if (state === "Finished") throw new EtcdUnhealthy("its etcd has stopped; if it left the cluster earlier, reboot it");
  if (state !== "Running" || !healthy)
    throw new EtcdUnhealthy(`its etcd is ${state === "Running" ? "unhealthy" : `in state ${state}`}`);
  return node.etcdMemberId();
}

export function waitForEtcdMember(cluster: Cluster, node: NodeClient): Promise<void> {
  return cluster.wait(`${node.label} to be a healthy member of etcd`, "health", async () => {
    const id = await healthyMemberId(node);
    const member = (await node.etcdMembers()).find((candidate) => candidate.id === id);
    if (!member || member.learner) throw new NotYet(member ? "it is still a learner" : "it is not a member");
  });
}

/** Removes a member through the others, or has a running node leave by itself, and checks that it is gone. */
export async function removeMember(
  cluster: Cluster,
  member: EtcdMember,
  through: readonly NodeClient[],
  leaver?: NodeClient,
): Promise<void> {
  await cluster.wait(`${nameOfMember(member)} to leave etcd`, "health", async () => {
    const isListed = async () =>
      (await firstAnswer(through, (node) => node.etcdMembers())).some(({ id }) => id === member.id);
    if (!(await isListed())) return;
    const remove = () => firstAnswer(through, (node) => node.run(["etcd", "remove-member", member.id]));
    await (leaver ? leaver.run(["etcd", "leave"], { timeoutMs: 120_000 }).catch(remove) : remove());
    if (await isListed()) throw new NotYet("it is still a member");
  });
  cluster.log.progress(`${nameOfMember(member)} has left etcd`);
}
