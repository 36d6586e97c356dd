import { join } from "node:path";
import type { NodeRecord } from "../../formats/cluster/records";
import type { NodeRequest } from "../../formats/cluster/request-types";
import { CLUSTER_RULES } from "../../operations/change";
import { changeNode } from "../../operations/change-node";
import { refuseIfElsewhere } from "../../operations/gates/recorded-machine";
import { decideNodeDelete } from "../../stack/deletes/decisions";
import { runningGatesOf } from "../../stack/outlook";
import { withPatchesOfState } from "../../stack/patch-texts";
import { deletesMachineOf, standInsOf } from "../../stack/running-update";
import { readClusterStandIn } from "../../stack/stand-ins";
import { TalosStackError } from "../../support/errors";
import { withLock } from "../../support/lock";
import { workDirectory } from "../../support/project";
import { identitiesDiffer } from "../../talos/machine-identity";
import type { NodeRoute } from "../../talos/node";
import { DAY_MS } from "../../talos/pki/certificate";
import type { NodeClient } from "../../tools/talosctl/node-client";
import { factsBefore } from "../delete-context";
import type { CommandContext } from "../handler";
import { destroyPolicy, orStopRollout, stepPolicy } from "../policy";
import { ClusterAccess } from "./access";

/** A node Command's delete. It acts only when the running program, or a destroy, shows that the operator asked for it. */
export async function deleteNodeEntry(
  request: NodeRequest,
  previous: NodeRecord | undefined,
  session: CommandContext,
): Promise<void> {
  const { log, roster } = session;
  const { route, role } = request;
  const declared = roster?.clusters.flatMap(({ nodes }) => nodes.flatMap(({ record }) => record ?? [])) ?? [];
  const skipped = declared.filter((other) => other.skipped).map(({ address }) => address);
  // A stored probe may be one that the operator has long since taken out. A destroy has no program, and no gates.
  const gates = roster && runningGatesOf(request);
  const access = new ClusterAccess(request, session, skipped, gates);
  const client = access.client(route);
  const reset = request.onRemove === "reset" ? { graceful: false, reboot: true } : undefined;

  const change = await log.step("remove", route.name, async () => {
    const refusal = (reason: string) => new TalosStackError(`${client.label} was left as it is: ${reason}.`);
    if (!previous) throw refusal("its record in the state cannot be read");
    const facts = await factsBefore(request, roster, client.label);
    const decision = decideNodeDelete(previous, facts, roster);
    if (decision.action === "refuse") throw refusal(decision.reason);
    // A founding node's identity is in the bootstrap's record, and so only in the facts.
    const stored = facts.clusters.find(({ key }) => key === previous.cluster)!.nodes.map(({ record }) => record);
    const standIns = standInsOf(request);
    // In an update the program notes the stand-in for a record without an identity. A destroy has no program, so it is
    // read here.
    if (decision.action === "destroy" && reset && !previous.identity?.id)
      standIns.set(
        previous.nonce,
        await readClusterStandIn(session.talosctl, previous, await withPatchesOfState(request)),
      );
    const known = (record: NodeRecord) => ({
      ...record,
      ...standIns.get(record.nonce),
      identity: record.identity?.id ? record.identity : stored.find(({ nonce }) => nonce === record.nonce)?.identity,
    });
    const staying = declared.filter(({ cluster, kind }) => cluster === previous.cluster && kind === "node").map(known);
    const leaving = stored.filter(({ name }) => name !== route.name && !staying.some((other) => other.name === name));
    const others = [...staying, ...leaving.map(known)].filter(({ name }) => name !== route.name);
    const poolGates = gates ? gates.pools[request.pool ?? ""] : request.poolGates;
    const node = { client, role, recorded: [known(previous)], others, poolGates };
    const controlPlanes = [...staying, previous, ...leaving].filter((other) => other.role === "controlplane");
    const policy =
      decision.action === "destroy" ? destroyPolicy(CLUSTER_RULES) : stepPolicy(request, route, CLUSTER_RULES);

    if (decision.action === "leave") {
      // The node that now has this address may be another machine. This node's machine could then still be in the
      // cluster, at another address.
      const isAccountedFor = (other: NodeRecord) =>
        other.name === route.name || !identitiesDiffer(other.identity, known(previous).identity);
      if (staying.length > 0 && !staying.some(isAccountedFor))
        await refuseIfElsewhere(access.cluster(controlPlanes), node, policy, { isRemoval: true });
      return log[decision.surprising ? "warn" : "progress"](`${client.label} stays as it is: ${decision.reason}`);
    }
    if (decision.action === "destroy") {
      log.destroying(route.name);
      if (!reset || !(await answersForDestroy(session, client, route))) return undefined;
      return () => changeNode(access.cluster([], { withoutKubernetes: true }), node, { destroy: reset }, policy);
    }
    const { departing, replaced } = decision;
    const deletesMachine = deletesMachineOf(request);
    const removal = { remaining: staying, replaced, deletesMachine, reset: replaced ? undefined : reset };
    const cluster = access.cluster([...controlPlanes, ...departing.filter((other) => other.role === "controlplane")]);
    // Pulumi runs unrelated deletes at once, and a batch of workers is unrelated.
    return () =>
      withLock(join(workDirectory(request.stack), "removal"), DAY_MS, () =>
        orStopRollout(request, route, changeNode(cluster, node, { removal }, policy)),
      );
  });
  await change?.();
}

/** No waiting for a dead node: the cluster is going. */
async function answersForDestroy({ log }: CommandContext, node: NodeClient, { skipped }: NodeRoute): Promise<boolean> {
  const state = skipped ? "skipped" : (await node.presence()).state;
  if (skipped) log.warn(`${node.label} is skipped, so it was not reset. It still holds the cluster's keys.`);
  else if (state !== "ours" && state !== "maintenance")
    log.warn(`${node.label} does not answer as part of this cluster, so it was not reset.`);
  return state === "ours";
}
