// `talosctl rollback` boots whatever Talos a node had before, and nothing shows which that was.
import { TalosStackError } from "../support/errors";
import { ETCD_WAY_BACK } from "../talos/downgrades";
import { releaseOf } from "../talos/support-matrix";
import { etcdWayBack } from "../operations/upgrade-talos";
import type { StackCluster } from "../stack/stack-cluster";
import { NodeClient } from "../tools/talosctl/node-client";
import type { Talosctl } from "../tools/talosctl/talosctl";

/** Refuses the rollback of a control plane whose etcd may not start afterwards. */
export async function refuseRollback(
  talosctl: Talosctl,
  cluster: StackCluster,
  args: readonly string[],
): Promise<void> {
  const named = args.flatMap((word) => word.replace(/^(--nodes=|-n=?)/, "").split(","));
  for (const { role, route } of cluster.nodes) {
    if (role !== "controlplane" || ![route.address, route.name].some((name) => named.includes(name))) continue;
    const client = new NodeClient(talosctl, route, cluster.credentials);
    const running = await client.version();
    const oldest = `v1.${releaseOf(running)?.upgradesFrom ?? 0}.0`;
    // An etcd that cannot tell is down, and the rollback may be its cure.
    if (!(await etcdWayBack(client, running, oldest).catch(() => undefined))) continue;
    throw new TalosStackError(
      `${client.label} was not rolled back. Every member of etcd has run the version of Talos ${running}, so if its ` +
        "former Talos has an older one, etcd would not start. Lower talosVersion and run pulumi up, which checks " +
        `that for the version that you name. ${ETCD_WAY_BACK}`,
    );
  }
}
