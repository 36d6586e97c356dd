// The plan, held against the machines that answer now. It only reads.
import { requireEtcdCanRisk, requireEtcdCanSpare } from "../operations/gates/quorum";
import { describeWhereabouts, verdictOn } from "../operations/gates/recorded-machine";
import { isConfirmed } from "../spec/confirm";
import { isStandIn } from "../spec/from-code";
import type { NodePlan } from "../spec/node-plan";
import type { Spec } from "../spec/schema";
import { subjectOf } from "../stack/plan/harms";
import type { NodeAction, Plan } from "../stack/plan/plan";
import type { StackCluster } from "../stack/stack-cluster";
import { mapLimited } from "../support/concurrency";
import { messageOf } from "../support/errors";
import { sameMachinePhrase } from "../talos/machine-identity";
import type { NodeRoute } from "../talos/node";
import { DAY_MS } from "../talos/pki/certificate";
import { issueTalosAdmin } from "../talos/pki/credentials";
import type { StackPlace } from "../tools/pulumi/project";
import { throwawaySecrets } from "../tools/talosctl/configs";
import { NodeClient } from "../tools/talosctl/node-client";
import type { Talosctl } from "../tools/talosctl/talosctl";
import { targetsOf } from "./machines";
import { connectTo } from "./open-cluster";

export interface LivePlan {
  readonly plan: Plan;
  /** What would stop the update. */
  readonly findings: readonly string[];
}

export interface LiveSource {
  readonly place: StackPlace;
  /** Absent before the first update. */
  readonly cluster?: StackCluster;
  readonly spec: Pick<Spec, "confirm" | "rollout">;
  readonly nodes: readonly Pick<NodePlan, "name" | "route">[];
}

interface Seen {
  readonly action: NodeAction;
  readonly finding?: string;
}

/** Nothing is waited for: the question is how things stand now. */
const BRIEFLY = { node: "5s", health: "5s", drain: "5s", upgrade: "5s" };

export async function planLive(talosctl: Talosctl, plan: Plan, source: LiveSource): Promise<LivePlan> {
  const { cluster, nodes } = source;
  const askGates = cluster && (await gatesOf(talosctl, cluster, source));
  // Before the first update any CA will do, since only machines in maintenance mode are welcome.
  const credentials =
    cluster?.credentials ?? issueTalosAdmin((await throwawaySecrets(talosctl, "v1.12")).certs.os, DAY_MS);
  const seen = await mapLimited(plan.nodes, 8, async (action): Promise<Seen> => {
    const name = subjectOf(action);
    const former = cluster?.nodes.find(({ route }) => route.name === name)?.route;
    const route = action.remove ? former : nodes.find((node) => node.name === name)?.route;
    if (!route || action.skipped || isStandIn(route.address)) return { action };
    return look(action, new NodeClient(talosctl, route, credentials), former, askGates);
  });
  return {
    plan: { ...plan, nodes: seen.map(({ action }) => action) },
    findings: seen.flatMap(({ finding }) => finding ?? []),
  };
}

/** Why the identity check or etcd's quorum would refuse an action on a machine of this cluster. */
type AskGates = (action: NodeAction, route: NodeRoute) => Promise<string | undefined>;

async function gatesOf(
  talosctl: Talosctl,
  cluster: StackCluster,
  { place, spec, nodes }: LiveSource,
): Promise<AskGates> {
  const targets = await targetsOf(talosctl, cluster);
  const controlPlanes = targets
    .filter(({ role }) => role === "controlplane")
    .map(({ route }) => ({ ...route, skipped: nodes.find(({ name }) => name === route.name)?.route.skipped }));
  const { allowQuorumLoss } = spec.rollout;
  const gates = connectTo(talosctl, cluster, place, { timeouts: BRIEFLY }).cluster(controlPlanes, { allowQuorumLoss });
  const ask: AskGates = async ({ reboot, apply }, { name, address }) => {
    const target = targets.find(({ route }) => route.name === name && route.address === address);
    if (!target) return undefined;
    const verdict = await verdictOn(gates, target, {});
    if (verdict.is !== "recorded" && !isConfirmed(spec.confirm, sameMachinePhrase(name)))
      return describeWhereabouts(target.route, { verdict });
    if (target.role === "controlplane" && (reboot || apply === "live"))
      await (reboot ? requireEtcdCanSpare : requireEtcdCanRisk)(gates, target.client);
    return undefined;
  };
  return (action, route) => ask(action, route).catch(messageOf);
}

/** `former` is the route that the stack has under the node's name. */
async function look(
  action: NodeAction,
  node: NodeClient,
  former: NodeRoute | undefined,
  askGates?: AskGates,
): Promise<Seen> {
  const { name, address } = node.route;
  const elsewhere = action.install?.maintenanceAddress ?? action.move?.from;
  let presence = await node.presence();
  if (presence.state === "silent" && elsewhere) presence = await node.at({ name, address: elsewhere }).presence();

  const stop = (reason: string) => ({ action, finding: `${node.label} ${reason}` });
  const noting = (note: string, instead: Partial<NodeAction>) => ({
    action: { ...action, ...instead, notes: [...(instead.notes ?? action.notes), note] },
  });
  const finding = presence.state === "ours" && !action.install ? await askGates?.(action, node.route) : undefined;
  if (finding) return { action, finding };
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
