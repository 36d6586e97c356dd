// Decides whether a node is dead.
import { TalosStackError } from "../../support/errors";
import { NotYet, WaitTimeout } from "../../support/wait";
import type { NodeClient } from "../../tools/talosctl/node-client";
import type { Presence } from "../../tools/talosctl/probe";
import type { Cluster } from "../cluster";

const SILENCE_PATIENCE_MS = 20_000;

/** Who answers at a node's address. One lost handshake proves nothing, so only a silence that lasts is reported. */
export async function lastingPresence(cluster: Cluster, leaver: NodeClient): Promise<Presence> {
  // A skipped node is asked too, since it must not be taken for dead merely because nobody asked.
  const node = leaver.route.skipped ? leaver.at({ ...leaver.route, skipped: false }) : leaver;
  let last!: Presence;
  const patience = Math.min(SILENCE_PATIENCE_MS, cluster.options.timeouts.node / 4);
  try {
    await cluster.wait(`${node.label} to answer`, patience, async () => {
      last = await node.presence();
      if ("reason" in last) throw new NotYet(last.reason);
    });
  } catch (error) {
    if (!(error instanceof WaitTimeout)) throw error;
    // talosctl can have a way there that a bare handshake lacks, such as a proxy.
    if (await node.version().catch(() => undefined)) return { state: "ours" };
  }
  return last;
}

/**
 * For when there is no Kubernetes to ask. Whatever else answers at the address, in maintenance mode or for another
 * cluster, is not this node. A port that accepts connections and fails every handshake may be, and is refused.
 */
export async function isGone(cluster: Cluster, node: NodeClient): Promise<boolean> {
  const presence = await lastingPresence(cluster, node);
  if (presence.state !== "broken") return presence.state !== "ours";
  throw new TalosStackError(
    `Something listens at ${node.label}, but ${presence.reason}. It may hold etcd data, so nothing was changed. ` +
      "Mend that machine or power it off, and run this again.",
    { code: "nothing-changed" },
  );
}
