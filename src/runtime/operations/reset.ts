import { TalosStackError } from "../support/errors";
import { NotYet, WaitTimeout } from "../support/wait";
import { isShuttingDown } from "../talos/node";
import { MAY_BE_PARTITIONS } from "../talos/volume-changes";
import type { NodeClient } from "../tools/talosctl/node-client";
import { describePresence } from "../tools/talosctl/probe";
import { TalosctlError } from "../tools/talosctl/talosctl";
import type { Cluster } from "./cluster";
import { unlessConnectionLost } from "./reboot";
import { volumesOf } from "./vitals";

export interface ResetOptions {
  /** Has the node itself drain and leave etcd first. The last member cannot. */
  readonly graceful: boolean;
  /** Back to maintenance mode; otherwise it powers off. */
  readonly reboot: boolean;
}

/** Wipes a node's config and data, and keeps its OS. talosctl's default would wipe the whole disk. */
export async function resetNode(cluster: Cluster, node: NodeClient, options: ResetOptions): Promise<void> {
  try {
    const before = await requestReset(cluster, node, options);
    if (before !== undefined) await waitForWipe(cluster, node, before, options);
  } catch (error) {
    if (!(error instanceof WaitTimeout || error instanceof TalosctlError)) throw error;
    const stage = await node.stage().catch(() => undefined);
    const state = isShuttingDown(stage)
      ? `hangs in its shutdown (stage ${stage})`
      : stage
        ? `is in stage ${stage}`
        : "does not answer";
    throw new TalosStackError(
      `${node.label} ${state} and is not reset, so it still holds the cluster's keys. Power-cycle it and run this again, ` +
        `or power it off for good and wipe its disk by hand.\n${error.message}`,
      { cause: error },
    );
  }
}

/** Gives the boot that the reset ends, unless an earlier reset has just finished. */
async function requestReset(cluster: Cluster, node: NodeClient, { graceful, reboot }: ResetOptions) {
  const ready = async () => {
    if ((await node.presence()).state === "maintenance") return undefined;
    const [stage, bootId] = await Promise.all([node.stage(), node.bootId()]);
    // Talos accepts a reset during a reboot or an upgrade, and drops it.
    if (isShuttingDown(stage) && stage !== "resetting") throw new NotYet(`its stage is ${stage}`);
    return { bootId, underWay: stage === "resetting", partitions: await ownPartitionsOf(node) };
  };
  const found = await cluster.wait(`${node.label} to be able to reset`, "node", ready, node);
  if (!found || found.underWay) return found?.bootId;
  const labels = ["STATE", "EPHEMERAL", ...found.partitions];
  const flags = [`--graceful=${graceful}`, `--reboot=${reboot}`, `--system-labels-to-wipe=${labels.join(",")}`];
  await node.run(["reset", "--wait=false", ...flags]).catch((error: unknown) => {
    // Otherwise a node that is off would pass for one that has wiped itself and powered off.
    if (unlessConnectionLost(error).neverConnected) throw error;
  });
  return found.bootId;
}

async function waitForWipe(cluster: Cluster, node: NodeClient, before: string, { reboot }: ResetOptions) {
  let gone = false;
  const isWiped = async () => {
    const presence = await node.presence();
    gone = presence.state !== "ours";
    if (presence.state === "maintenance" || (gone && !reboot)) return;
    if (gone) throw new NotYet(describePresence(presence));
    if ((await node.bootId()) === before) throw new NotYet("it is still running");
    throw new TalosStackError(
      `${node.label} rebooted without being wiped. Its console shows why; then run this again.`,
    );
  };
  try {
    await cluster.wait(`${node.label} to reset`, "node", isWiped, node);
    cluster.log.progress(`${node.label} is reset`);
  } catch (error) {
    if (!gone || !(error instanceof WaitTimeout)) throw error;
    // Its address may have come from the config that is now wiped.
    cluster.log.warn(
      `${node.label} went down for its reset but has not come back at that address. If its console does not show ` +
        "maintenance mode, it hung before the wipe and still holds the cluster's keys.",
    );
  }
}

export const OWN_PARTITIONS_ADVICE = `Add each of ${MAY_BE_PARTITIONS.join(", ")} that has a partition of its own there.`;

async function ownPartitionsOf(node: NodeClient): Promise<string[]> {
  const volumes = await volumesOf<{ type?: string }>(node);
  return MAY_BE_PARTITIONS.filter((id) =>
    volumes.some((one) => one.metadata.id === id && one.spec.type === "partition"),
  );
}

/** The label of the volume that holds etcd's data. */
export async function etcdVolumeOf(node: NodeClient): Promise<string> {
  return (await ownPartitionsOf(node)).includes("ETCD") ? "ETCD" : "EPHEMERAL";
}
