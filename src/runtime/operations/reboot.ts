import { TalosStackError } from "../support/errors";
import { NotYet } from "../support/wait";
import type { NodeClient } from "../tools/talosctl/node-client";
import { TalosctlError } from "../tools/talosctl/talosctl";
import type { Cluster, WaitLimits } from "./cluster";

const LOST_CALL_PATIENCE_MS = 15_000;

export function rebootNode(cluster: Cluster, node: NodeClient): Promise<void> {
  const mode = cluster.options.rebootMode === "powercycle" ? ["--mode=powercycle"] : [];
  return throughBoot(cluster, node, "node", () => node.run(["reboot", "--wait=false", ...mode]));
}

/**
 * Starts something that ends in a reboot, and waits for the node's next boot. talosctl's own wait needs a Ready
 * Node, which a cluster without a CNI never has, and exits 0 when it is interrupted.
 */
export async function throughBoot(
  cluster: Cluster,
  node: NodeClient,
  timeout: keyof WaitLimits,
  start: () => Promise<unknown>,
): Promise<void> {
  const before = await cluster.wait(`the boot id of ${node.label}`, "node", () => node.bootId(), node);
  const lost = await start().then(() => undefined, unlessConnectionLost);
  const doubtUntil = Date.now() + Math.min(LOST_CALL_PATIENCE_MS, cluster.options.timeouts.node / 4);
  await cluster.wait(
    `${node.label} to come back from its reboot`,
    timeout,
    async () => {
      if ((await node.bootId()) !== before) return;
      // A node that had taken the call would be in another stage by now. The boot id is read again in case it just was.
      if (lost && Date.now() > doubtUntil && (await node.stage()) === "running" && (await node.bootId()) === before) {
        throw new TalosStackError(`${node.label} did not reboot, and is still running. ${lost.message}`);
      }
      throw new NotYet("it has not gone down yet");
    },
    node,
  );
}

/** A node that goes down can drop the connection before it answers. The wait that follows tells. */
export function unlessConnectionLost(error: unknown): TalosctlError {
  if (error instanceof TalosctlError && error.isConnectionFailure) return error;
  throw error;
}
