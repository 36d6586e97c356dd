// The plan, held against the machines that answer now. It only reads.
import type { Permissions } from "../../operations/change";
import { firstAnswer } from "../../operations/cluster";
import type { Cluster } from "../../operations/cluster";
import { describeAlarms, readEtcdHealth } from "../../operations/etcd-health";
import { kubernetesMoveFindings } from "../../operations/gates/kubernetes-upgrade";
import { requireEtcdCanRisk, requireEtcdCanSpare } from "../../operations/gates/quorum";
import { describeWhereabouts, verdictOn } from "../../operations/gates/recorded-machine";
import { describePruning } from "../../operations/prune";
import { distanceFromTarget } from "../../operations/upgrade-talos";
import { isConfirmed } from "../../spec/confirm";
import { isStandIn } from "../../spec/from-code";
import type { NodePlan } from "../../spec/node-plan";
import type { Spec } from "../../spec/schema";
import { subjectOf } from "../../stack/plan/harms";
import type { NodeAction, Plan } from "../../stack/plan/plan";
import type { StackCluster } from "../../stack/stack-cluster";
import { mapLimited } from "../../support/concurrency";
import { messageOf } from "../../support/errors";
import { sameMachinePhrase } from "../../talos/machine-identity";
import type { NodeRoute } from "../../talos/node";
import { DAY_MS } from "../../talos/pki/certificate";
import { issueTalosAdmin } from "../../talos/pki/credentials";
import type { StackPlace } from "../../tools/pulumi/project";
import { throwawaySecrets } from "../../tools/talosctl/configs";
import { etcdAlarms } from "../../tools/talosctl/etcd-status";
import { NodeClient } from "../../tools/talosctl/node-client";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { targetsOf } from "../machines";
import type { StackTarget } from "../machines";
import { connectTo } from "../open-cluster";
import { imageFindings } from "./images";
import { workloadFindings } from "./workloads";

export interface LivePlan {
  readonly plan: Plan;
  /** What would stop the update. */
  readonly findings: readonly string[];
  /** What does not stop it: what could not be checked, and what has left the manifests. */
  readonly doubts: readonly string[];
}

export interface LiveSource {
  readonly place: StackPlace;
  /** Absent before the first update. */
  readonly cluster?: StackCluster;
  readonly spec: Spec;
  readonly nodes: readonly NodePlan[];
}

interface Seen {
  readonly action: NodeAction;
  readonly finding?: string;
}

/** Nothing is waited for: the question is how things stand now. */
const BRIEFLY = { node: "5s", health: "5s", drain: "5s", upgrade: "5s" };

export async function planLive(talosctl: Talosctl, plan: Plan, source: LiveSource): Promise<LivePlan> {
  const { cluster, spec, nodes } = source;
  const reached = cluster && (await reach(talosctl, cluster, source));
  const askGates = reached && gatesOf(reached, source);
  // Before the first update any CA will do, since only machines in maintenance mode are welcome.
  const credentials =
    cluster?.credentials ?? issueTalosAdmin((await throwawaySecrets(talosctl, "v1.12")).certs.os, DAY_MS);
  const looks = mapLimited(plan.nodes, 8, async (action): Promise<Seen> => {
    const name = subjectOf(action);
    const former = cluster?.nodes.find(({ route }) => route.name === name)?.route;
    const route = action.remove ? former : nodes.find((node) => node.name === name)?.route;
    if (!route || action.skipped || isStandIn(route.address)) return { action };
    return look(action, new NodeClient(talosctl, route, credentials), former, askGates);
  });
  const [seen, images] = await Promise.all([looks, imageFindings(plan, spec, nodes)]);
  const live = { ...plan, nodes: seen.map(({ action }) => action) };
  const ofNodes = seen.flatMap(({ finding }) => finding ?? []);
  const ofCluster = reached && cluster.isFounded ? await clusterFindings(live, reached, source) : [];
  const pruning = reached && cluster.isFounded ? await pruningRemarks(live, reached) : [];
  const findings = [...ofNodes, ...images.findings, ...ofCluster].map(talosctl.masker.mask);
  return { plan: live, findings, doubts: [...images.doubts, ...pruning.map(talosctl.masker.mask)] };
}

interface LiveCluster {
  readonly gates: Cluster;
  readonly targets: readonly StackTarget[];
  readonly permissions: Omit<Permissions, "allow">;
}

async function reach(
  talosctl: Talosctl,
  cluster: StackCluster,
  { place, spec, nodes }: LiveSource,
): Promise<LiveCluster> {
  const targets = await targetsOf(talosctl, cluster);
  const controlPlanes = targets
    .filter(({ role }) => role === "controlplane")
    .map(({ route }) => ({ ...route, skipped: nodes.find(({ name }) => name === route.name)?.route.skipped }));
  const { allowQuorumLoss } = spec.rollout;
  const gates = connectTo(talosctl, cluster, place, { timeouts: BRIEFLY }).cluster(controlPlanes, { allowQuorumLoss });
  const permissions = { confirmed: (phrase: string) => isConfirmed(spec.confirm, phrase), place: "the spec" };
  return { gates, targets, permissions };
}

async function clusterFindings(plan: Plan, reached: LiveCluster, { spec }: LiveSource) {
  const { gates, targets, permissions } = reached;
  if (plan.nodes.every(({ skipped }) => skipped)) return [];
  const machines = targets.flatMap(({ recorded }) => recorded);
  const controlPlanes = gates.controlPlanes.filter(({ route }) => !route.skipped);
  const alarms = async () => {
    if ((await firstAnswer(controlPlanes, (node) => etcdAlarms(node))).length === 0) return [];
    return describeAlarms(await readEtcdHealth(controlPlanes)).map((text) => `The cluster ${text}`);
  };
  const found = await Promise.all([
    alarms().catch(unknown("The alarms of etcd")),
    workloadFindings(plan, { gates, spec, machines, permissions }).catch(unknown("The workloads")),
    kubernetesFindings(plan, reached).catch(unknown("What would stop the upgrade of Kubernetes")),
  ]);
  return found.flat();
}

const unknown = (what: string) => (error: unknown) => `${what} could not be read: ${messageOf(error)}`;

async function kubernetesFindings(plan: Plan, { gates, targets, permissions }: LiveCluster): Promise<string[]> {
  const version = plan.nodes.find(({ kubernetes }) => kubernetes)?.kubernetes?.to;
  if (version === undefined) return [];
  const planned = targets.map((target) => ({
    ...target,
    action: plan.nodes.find((action) => subjectOf(action) === target.route.name),
  }));
  const isPartial = planned.some(({ route, action }) => action?.skipped ?? route.skipped);
  const nodes = planned.flatMap(({ action, ...target }) =>
    action?.kubernetes ? { ...target, upgradesTalos: !!action.talos, isEdited: action.changes.length > 0 } : [],
  );
  const departing = planned.flatMap(({ action, recorded }) => (action?.kubernetes ? [] : recorded));
  return kubernetesMoveFindings(gates, { version, nodes, departing, isPartial, plan: permissions });
}

/** Only `upgrade-k8s` is followed by a pruning, and it runs for a new version or for new manifests. */
async function pruningRemarks({ nodes }: Plan, { gates, permissions }: LiveCluster): Promise<string[]> {
  if (!nodes.some(({ kubernetes, changes }) => kubernetes ?? changes.some(({ effect }) => effect === "sync")))
    return [];
  return describePruning(gates, permissions.confirmed).catch((error) => [
    unknown("What has left the manifests")(error),
  ]);
}

/** Why the identity check or etcd's quorum would refuse an action on a machine of this cluster. */
type AskGates = (action: NodeAction, route: NodeRoute) => Promise<string | undefined>;

function gatesOf({ gates, targets, permissions }: LiveCluster, { spec, nodes }: LiveSource): AskGates {
  const ask: AskGates = async ({ reboot, apply, talos }, { name, address }) => {
    const target = targets.find(({ route }) => route.name === name && route.address === address);
    if (!target) return undefined;
    const verdict = await verdictOn(gates, target, {});
    if (verdict.is !== "recorded" && !isConfirmed(spec.confirm, sameMachinePhrase(name)))
      return describeWhereabouts(target.route, { verdict });
    const node = talos && nodes.find((one) => one.name === name);
    // It refuses a step that Talos or etcd cannot take.
    if (node)
      await distanceFromTarget(target.client, { version: node.talosVersion, image: node.installerImage }, permissions);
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
