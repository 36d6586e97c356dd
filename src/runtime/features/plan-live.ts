// The plan, held against the machines that answer now. It only reads.
import { isStandIn } from "../spec/from-code";
import type { NodePlan } from "../spec/node-plan";
import { subjectOf } from "../stack/plan/harms";
import type { NodeAction, Plan } from "../stack/plan/plan";
import type { StackCluster } from "../stack/stack-cluster";
import { mapLimited } from "../support/concurrency";
import type { NodeRoute } from "../talos/node";
import { DAY_MS } from "../talos/pki/certificate";
import { issueTalosAdmin } from "../talos/pki/credentials";
import { throwawaySecrets } from "../tools/talosctl/configs";
import { NodeClient } from "../tools/talosctl/node-client";
import type { Talosctl } from "../tools/talosctl/talosctl";

export interface LivePlan {
  readonly plan: Plan;
  /** What would stop the update. */
  readonly findings: readonly string[];
}

export interface LiveSource {
  /** Absent before the first update. */
  readonly cluster?: Pick<StackCluster, "credentials" | "nodes">;
  readonly nodes: readonly Pick<NodePlan, "name" | "route">[];
}

interface Seen {
  readonly action: NodeAction;
  readonly finding?: string;
}

export async function planLive(talosctl: Talosctl, plan: Plan, { cluster, nodes }: LiveSource): Promise<LivePlan> {
  // Before the first update any CA will do, since only machines in maintenance mode are welcome.
  const credentials =
    cluster?.credentials ?? issueTalosAdmin((await throwawaySecrets(talosctl, "v1.12")).certs.os, DAY_MS);
  const seen = await mapLimited(plan.nodes, 8, async (action): Promise<Seen> => {
    const name = subjectOf(action);
    const former = cluster?.nodes.find(({ route }) => route.name === name)?.route;
    const route = action.remove ? former : nodes.find((node) => node.name === name)?.route;
    if (!route || action.skipped || isStandIn(route.address)) return { action };
    return look(action, new NodeClient(talosctl, route, credentials), former);
  });
  return {
    plan: { ...plan, nodes: seen.map(({ action }) => action) },
    findings: seen.flatMap(({ finding }) => finding ?? []),
  };
}

/** `former` is the route that the stack has under the node's name. */
async function look(action: NodeAction, node: NodeClient, former: NodeRoute | undefined): Promise<Seen> {
  const { name, address } = node.route;
  const elsewhere = action.install?.maintenanceAddress ?? action.move?.from;
  let presence = await node.presence();
  if (presence.state === "silent" && elsewhere) presence = await node.at({ name, address: elsewhere }).presence();

  const stop = (reason: string) => ({ action, finding: `${node.label} ${reason}` });
  const noting = (note: string, instead: Partial<NodeAction>) => ({
    action: { ...action, ...instead, notes: [...(instead.notes ?? action.notes), note] },
  });
  if (action.remove) {
    if (presence.state === "ours") return { action };
    return noting("does not answer as part of this cluster, so it is removed through the others", { wipe: false });
  }
  if (presence.state === "foreign") return stop("belongs to another cluster. Check its address.");
  if ("reason" in presence) return stop(`does not answer: ${presence.reason}`);
  if (presence.state === "maintenance") {
    const mayInstall = action.install !== undefined || action.may?.includes("install");
    return mayInstall ? { action } : stop("is in maintenance mode, and the plan does not install it.");
  }
  if (action.install && former?.address === address)
    return stop("has a new machine value, but a machine of this cluster still answers there. Power that one off.");
  if (action.install)
    return noting("still has this cluster's config: rejoins, with a reboot if needed, and erases nothing", {
      install: undefined,
      may: ["reboot"],
      notes: [],
    });
  if (!(await runs(node, action.talos?.to))) return { action };
  const reboot = action.apply === "reboot";
  return noting(`runs Talos ${action.talos!.to} already`, { talos: undefined, reboot, drain: reboot && action.drain });
}

/** A version that cannot be read leaves the upgrade in the plan. */
async function runs(node: NodeClient, version: string | undefined): Promise<boolean> {
  return version !== undefined && (await node.version().catch(() => undefined)) === version;
}
