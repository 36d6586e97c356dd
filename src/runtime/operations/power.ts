import { NotYet } from "../support/wait";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { Cluster } from "./cluster";
import { unlessConnectionLost } from "./reboot";

/** Returns once the machine no longer answers. `--force` leaves out Talos's own drain, and still stops pods gently. */
export async function powerOff(cluster: Cluster, node: NodeClient): Promise<void> {
  await node.run(["shutdown", "--force", "--wait=false"]).catch((error: unknown) => {
    if (unlessConnectionLost(error).neverConnected) throw error;
  });
  const isOff = async () => {
    if ((await node.presence()).state === "ours") throw new NotYet("it still answers");
  };
  await cluster.wait(`${node.label} to power off`, "node", isOff, node);
}
