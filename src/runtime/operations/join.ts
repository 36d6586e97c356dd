import { TalosStackError } from "../support/errors";
import { compareVersions } from "../support/versions";
import { NotYet, WaitTimeout } from "../support/wait";
import { MachineConfig } from "../talos/machine-config";
import { getNode } from "../tools/kubernetes/nodes";
import type { EtcdMember, NodeClient } from "../tools/talosctl/node-client";
import { refuseKubernetesMove, refuseOtherAuthorities } from "./apply-config";
import { isBootstrapped } from "./bootstrap";
import type { ChangePolicy, Install, Target } from "./change";
import { firstAnswer } from "./cluster";
import type { Cluster } from "./cluster";
import { isMemberNamed, nameOfMember, removeMember, viewEtcd } from "./etcd";
import type { EtcdView } from "./etcd";
import { lastingPresence } from "./gates/liveness";
import { findDeadMembers } from "./gates/vacancy";
import { waitForBoot } from "./health";
import { SECRETS_IMPORT_ADVICE, waitForApi } from "./reach";
import { snapshotBeforeRemoval } from "./remove";

/** What stands between a blank machine and its place in etcd. */
export interface Vacancy extends EtcdView {
  /** The members that have to go first. */
  readonly dead: readonly EtcdMember[];
  /** Talos itself removes a member that has the new node's hostname, as that node joins. */
  readonly hasNamesake: boolean;
}

const REGISTRATION_PATIENCE_MS = 30_000;

/** Whether a blank machine joins a running cluster. Refuses a config that does not fit that cluster. */
export async function joinsCluster(
  cluster: Cluster,
  { client }: Target,
  config: MachineConfig,
  { bootstrap, kubernetesMoveAdvice }: ChangePolicy,
): Promise<boolean> {
  if (bootstrap === "pending" || (bootstrap === "unknown" && !(await hasEtcdData(cluster, client)))) return false;
  await requireMatchingCluster(cluster, client, config, kubernetesMoveAdvice);
  return true;
}

/**
 * Whether any other control plane has etcd data. Those that are gone are left out, since this update may be rebuilding
 * all of them.
 */
async function hasEtcdData(cluster: Cluster, joiner: NodeClient): Promise<boolean> {
  const peers = cluster.controlPlanesBut(joiner);
  if (await isBootstrapped(peers).catch(() => false)) return true;
  const presences = await Promise.all(peers.map((peer) => lastingPresence(cluster, peer)));
  const running = peers.filter((_, index) => presences[index]!.state === "ours");
  return cluster.wait("the state of etcd", "node", () => isBootstrapped(running));
}

/** A new node must not come up with CAs or a Kubernetes version that the cluster no longer has, or not yet. */
async function requireMatchingCluster(cluster: Cluster, node: NodeClient, wanted: MachineConfig, advice: string) {
  const peers = cluster.controlPlanesBut(node).filter(({ route }) => !route.skipped);
  const { peer, running } = await cluster.wait(`a control plane for ${node.label} to join`, "node", async () => {
    const states = (await Promise.all(peers.map((candidate) => candidate.presence()))).map(({ state }) => state);
    if (states.every((state) => state === "foreign" || state === "maintenance")) {
      const next = states.includes("foreign")
        ? SECRETS_IMPORT_ADVICE
        : "If all were lost, run: talos-stack recover BACKUP";
      throw new TalosStackError(
        `No control plane of this cluster is there for ${node.label} to join, so nothing was sent. ${next}`,
      );
    }
    const answering = peers.filter((_, index) => states[index] === "ours");
    return firstAnswer(answering, async (candidate) => ({ peer: candidate, ...(await candidate.configs()) }));
  });
  refuseOtherAuthorities(peer, new MachineConfig(running), wanted);
  refuseKubernetesMove(peer, new MachineConfig(running), wanted, advice);
}

/** etcd admits no one while a member is down, so the dead member of a replaced or removed machine has to go first. */
export async function findVacancy(
  cluster: Cluster,
  { client, role }: Target,
  config: MachineConfig,
  departing: Install["departing"],
): Promise<Vacancy> {
  const view = await findDeadMembers(cluster, client, role === "controlplane" ? departing : []);
  const hasNamesake =
    role === "controlplane" &&
    view.members.some((member) => !view.dead.includes(member) && isMemberNamed(member, config.textOf("hostname")));
  if (!hasNamesake || view.members.length > 1) return { ...view, hasNamesake };
  throw new TalosStackError(
    `${client.label} cannot join under the hostname of etcd's only member, so nothing was sent. Give the new machine another name or hostname.`,
  );
}

export async function makeRoomInEtcd(cluster: Cluster, joiner: NodeClient, vacancy: Vacancy): Promise<void> {
  const { healthy, dead, hasNamesake } = vacancy;
  if (dead.length === 0 && !hasNamesake) return;
  const through = [...healthy.values()];
  await snapshotBeforeRemoval(cluster, through[0]!, joiner);
  for (const member of dead) {
    await removeMember(cluster, member, through);
    cluster.log.did("etcd", `dead member ${nameOfMember(member)} at ${member.peerHosts[0]} removed`);
  }
}

/** Through the other members, for a control plane that may have left the address at which it got its config. */
export function waitForNewMember(cluster: Cluster, joiner: NodeClient, before: Vacancy): Promise<void> {
  return cluster.wait(`${joiner.label} to be a healthy member of etcd`, "health", async () => {
    const { members, healthy } = await viewEtcd([...before.healthy.values()]);
    const member = members.find(({ id }) => !before.members.some((earlier) => earlier.id === id));
    if (!member) throw new NotYet("it has not joined, which it cannot while another member is down");
    if (member.learner || !healthy.has(member.id)) throw new NotYet("it is still catching up");
  });
}

/**
 * Whether a configured machine that is new to the stack was removed from the cluster earlier. Only a boot brings
 * back its etcd member and its Node. One that is still joining gets some time.
 */
export async function hasDroppedOut(cluster: Cluster, { client, role }: Target): Promise<boolean> {
  let isOut = false;
  const hasNode = async () => {
    isOut = role === "controlplane" && (await client.service("etcd")).state === "Finished";
    if (isOut) return;
    const [api, { name, registers }] = await Promise.all([cluster.kubernetes(), client.kubernetesIdentity()]);
    if (name !== undefined && (!registers || (await getNode(api, name)))) return;
    isOut = (await client.stage()) === "running" && (await client.service("kubelet")).healthy;
    throw new NotYet("there is none");
  };
  const patience = Math.min(REGISTRATION_PATIENCE_MS, cluster.options.timeouts.health / 10);
  await cluster.wait(`the Node of ${client.label}`, patience, hasNode).catch((error: unknown) => {
    if (!(error instanceof WaitTimeout)) throw error;
  });
  return isOut;
}

/** A machine that boots from a disk image installs nothing, and keeps the image's version. */
export async function warnAboutVersion(cluster: Cluster, node: NodeClient, wanted: string): Promise<void> {
  if (compareVersions(await waitForApi(cluster, node), wanted) === 0) return;
  // While it installs, a machine answers with the version that it booted from.
  await waitForBoot(cluster, node);
  const running = await waitForApi(cluster, node);
  if (compareVersions(running, wanted) === 0) return;
  cluster.log.warn(
    `${node.label} runs Talos ${running}, not ${wanted}: it was already on disk. talos-stack repair upgrades it.`,
  );
}
