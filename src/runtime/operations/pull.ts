import { mapLimited } from "../support/concurrency";
import { TalosStackError } from "../support/errors";
import type { NodeClient } from "../tools/talosctl/node-client";
import { TalosctlError } from "../tools/talosctl/talosctl";
import type { Cluster } from "./cluster";

const AT_ONCE = 16;

export interface Pull {
  readonly client: NodeClient;
  readonly image: string;
}

/** Has each node pull its installer while it still serves, so that none is drained for an image that it cannot get. */
export async function pullInstallers(cluster: Cluster, pulls: readonly Pull[]): Promise<void> {
  const failures = await mapLimited(pulls, AT_ONCE, async ({ client, image }) => {
    const pull = () =>
      client.run(["image", "pull", "--namespace=system", image], { timeoutMs: cluster.options.timeouts.upgrade }).then(
        () => [],
        (error: unknown) => {
          if (!(error instanceof TalosctlError) || error.neverConnected) throw error;
          return `${client.label} cannot pull ${image}: ${error.detail}`;
        },
      );
    return cluster.wait(`${client.label} to pull its installer`, "node", pull, client);
  });
  if (failures.flat().length === 0) return;
  const advice = "Check the image's name, and each node's route and login to its registry. No node was drained for it.";
  throw new TalosStackError([...failures.flat(), advice].join("\n"));
}
