import { deleteNode } from "../tools/kubernetes/nodes";
import type { Probe } from "../tools/kubernetes/probes";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { ChangePolicy, Permissions, Removal, Target } from "./change";
import type { Cluster } from "./cluster";
import { drainNode, drainWhileReady } from "./drain";
import { removeMember } from "./etcd";
import { lookBeforeDrain } from "./gates/ahead";
import { requireNoLastCopy } from "./gates/data";
import { findRegistration } from "./gates/identity";
import type { Leaver } from "./gates/identity";
import { planLeaving } from "./gates/quorum";
import { waitForKubernetes } from "./health";
import type { Act, Turn } from "./phases/turn";
import { waitForProbes } from "./probes";
import { OWN_PARTITIONS_ADVICE, resetNode } from "./reset";
import type { ResetOptions } from "./reset";

/** A machine on its way out of the cluster. */
export interface Departure {
  readonly client: NodeClient;
  readonly leaver: Leaver;
  readonly isMember: boolean;
  readonly nodeName?: string;
  readonly reset?: ResetOptions;
  /** Its name has passed to another machine. */
  readonly replaced?: boolean;
  readonly deletesMachine?: boolean;
}

/** Finds what the cluster still has of a node. It only reads. */
export async function planDeparture(
  cluster: Cluster,
  node: Target,
  { remaining, reset, replaced, deletesMachine }: Removal,
  state: "ours" | "gone" | "displaced",
  plan: Permissions,
): Promise<Act[]> {
  const { route } = node.client;
  // Whatever is found at the address of a displaced machine belongs to another.
  const client = state === "displaced" ? node.client.at({ ...route, skipped: true }) : node.client;
  const record = { address: state === "displaced" ? "" : route.address, hostname: node.recorded[0]?.hostname };
  const leaver = { record, remaining, alive: state === "ours" };
  const leaving = node.role === "controlplane" ? await planLeaving(cluster, client, leaver) : undefined;
  const registration = await findRegistration(cluster, client, leaver);
  if (leaver.alive && !leaving && registration.state === "absent") {
    if (deletesMachine) await requireNoLastCopy(cluster, { name: route.name, ...record }, plan);
    else reportAlreadyOut(cluster, client, reset !== undefined);
    return [];
  }
  const nodeName = registration.state === "own" ? registration.name : undefined;
  const departure = { client, leaver, isMember: leaving !== undefined, nodeName, reset, replaced, deletesMachine };
  return [
    ...(leaving ? [{ kind: "snapshot", through: leaving.through[0]! } as const] : []),
    { kind: "remove", departure },
  ];
}

export async function snapshotBeforeRemoval({ options }: Cluster, through: NodeClient, leaver: NodeClient) {
  const { saveEtcdSnapshot } = await import("./snapshots/etcd-snapshot.js");
  await saveEtcdSnapshot(through, { stack: options.stack, reason: "before-removal", change: leaver.route.name });
}

/** A machine that does not answer is not reset, but it can be deleted with all its disks. */
export async function guardData({ cluster, policy }: Turn, departure: Departure): Promise<void> {
  const { client, leaver, nodeName, reset, deletesMachine } = departure;
  if (deletesMachine === true || (reset && leaver.alive))
    await requireNoLastCopy(cluster, { name: client.route.name, ...leaver.record, nodeName }, policy.plan);
}

export async function drainLeaver(cluster: Cluster, { client, leaver, nodeName }: Departure, policy: ChangePolicy) {
  if (nodeName === undefined) return;
  if (leaver.alive) await lookBeforeDrain(cluster, policy);
  await (leaver.alive ? drainNode(cluster, client) : drainWhileReady(cluster, client, nodeName));
}

/**
 * Takes a drained node out of etcd, resets it if asked and deletes its Node. Each part skips what is done.
 * The Node goes last: while it is there the removal is unfinished, and once it is gone the machine is not ours to wipe.
 */
export async function depart(cluster: Cluster, departure: Departure, probes?: readonly Probe[]): Promise<void> {
  const { log } = cluster;
  const { client: node, leaver, isMember, nodeName, reset, replaced } = departure;
  const { alive } = leaver;
  const leaving = isMember && (await planLeaving(cluster, node, leaver));
  if (leaving) await removeMember(cluster, leaving.member, leaving.through, alive ? node : undefined);
  if (reset && alive) await resetNode(cluster, node, reset);
  else if (reset && (await node.presence()).state !== "maintenance")
    log.warn(`${node.label} does not answer, so it was not reset. It still holds the cluster's keys: wipe it by hand.`);
  if (nodeName !== undefined) {
    await cluster.wait(`the Node of ${node.label} to be deleted`, "health", async () =>
      deleteNode(await cluster.kubernetes(), nodeName),
    );
  }
  const { name, address } = node.route;
  if (!replaced) log.did(name, "removed from the cluster");
  else if (isMember || nodeName !== undefined) log.did(`${name} at ${address}`, "removed from the cluster");
  if (!cluster.options.withoutKubernetes) await waitForKubernetes(cluster);
  // The probes are not awaited after a dead node's removal, since other dead nodes may still make them fail.
  if (alive && nodeName !== undefined) await waitForProbes(cluster, name, probes);
  if (alive && !reset && !departure.deletesMachine) log.warn(keptWarning(node));
  else log.progress(`${node.label} is out of the cluster`);
}

const keptWarning = (node: NodeClient) =>
  `${node.label} is out of the cluster but still has its config. Power it off or reset it, or it may join again.`;

/** An entry from a restored backup can ask for a reset that the operator has long since taken back. */
function reportAlreadyOut({ log }: Cluster, node: NodeClient, reset: boolean): void {
  if (!reset) return log.warn(keptWarning(node));
  log.warn(
    `${node.label} was already out of the cluster, so it was not reset. It still holds the cluster's keys. To wipe it, ` +
      `run: talos-stack talosctl -- reset --nodes ${node.route.address} --graceful=false --reboot ` +
      `--system-labels-to-wipe STATE,EPHEMERAL\n${OWN_PARTITIONS_ADVICE}`,
  );
}
