import { join } from "node:path";
import type { NodeRecord } from "../../formats/cluster/records";
import type { NodeRequest } from "../../formats/cluster/request-types";
import type { Cluster } from "../../operations/cluster";
import { removeNode } from "../../operations/remove";
import { resetNode } from "../../operations/reset";
import { decideNodeDelete } from "../../stack/deletes/decisions";
import { TalosStackError } from "../../support/errors";
import { withLock } from "../../support/lock";
import { workDirectory } from "../../support/project";
import { DAY_MS } from "../../talos/pki/certificate";
import type { NodeClient } from "../../tools/talosctl/node-client";
import { factsBefore } from "../delete-context";
import type { CommandContext } from "../handler";
import { ClusterAccess } from "./access";

/** A node Command's delete. It acts only when the running program, or a destroy, shows that the operator asked for it. */
export function deleteNodeEntry(
  request: NodeRequest,
  record: NodeRecord | undefined,
  session: CommandContext,
): Promise<void> {
  const { log, roster } = session;
  const declared = roster?.clusters.flatMap(({ nodes }) => nodes.flatMap(({ record }) => record ?? [])) ?? [];
  const skipped = declared.filter((other) => other.skipped).map(({ address }) => address);
  const access = new ClusterAccess(request, session, skipped);
  const node = access.node(request.route);
  const refusal = (reason: string) => new TalosStackError(`${node.label} was left as it is: ${reason}.`);
  return log.step("remove", request.route.name, async () => {
    if (!record) throw refusal("its record in the state cannot be read");
    const decision = decideNodeDelete(record, await factsBefore(request, roster, node.label), roster);
    const reset = request.onRemove === "reset";
    if (decision.action === "refuse") throw refusal(decision.reason);
    if (decision.action === "destroy") log.destroying(request.route.name);
    if (decision.action === "destroy" && reset && request.route.skipped)
      return log.warn(`${node.label} is skipped, so it was not reset. It still holds the cluster's keys.`);
    if (decision.action === "destroy") return reset ? resetForDestroy(access.cluster([]), node) : undefined;
    if (decision.action === "leave")
      return log[decision.surprising ? "warn" : "progress"](`${node.label} stays as it is: ${decision.reason}`);

    const { remaining, departing, replaced } = decision;
    const cluster = access.cluster([...remaining, record, ...departing].filter(({ role }) => role === "controlplane"));
    // Pulumi runs unrelated deletes at once, and a batch of workers is unrelated.
    await withLock(join(workDirectory(request.stack), "removal"), DAY_MS, () =>
      removeNode(cluster, node, { record, remaining, reset: reset && !replaced }),
    );
  });
}

/** No gate and no waiting for a dead node: the cluster is going, and the last etcd member could not leave anyway. */
async function resetForDestroy(cluster: Cluster, node: NodeClient): Promise<void> {
  const { state } = await node.presence();
  if (state === "ours") await resetNode(cluster, node, { graceful: false, reboot: true });
  else if (state !== "maintenance")
    cluster.log.warn(`${node.label} does not answer as part of this cluster, so it was not reset.`);
}
