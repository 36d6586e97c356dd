// What `repair` would do. Its only measure is what the stack last applied, so an edit of the spec never counts.
import { availableParallelism } from "node:os";
import { isConfirmed } from "../../spec/confirm";
import { hasConfig } from "../../stack/read";
import type { AppliedRelease, ConfiguredNode, StoredNode } from "../../stack/read";
import type { StackCluster } from "../../stack/stack-cluster";
import { mapLimited } from "../../support/concurrency";
import { InputError } from "../../support/errors";
import { compareVersions, parseVersion } from "../../support/versions";
import { tagOf } from "../../talos/image-names";
import { MachineConfig } from "../../talos/machine-config";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { findDrift } from "../inspect/drift";
import { WHOLE_CLUSTER } from "../inspect/owed";
import type { Owed, Unknown } from "../inspect/owed";
import type { HandedOver } from "../inspect/releases";
import type { Stray } from "../inspect/strays";
import { planNode } from "./node-plan";
import type { NodeRepair } from "./node-plan";

export interface RepairPlan {
  /** Members of etcd that are none of the stack's nodes, and answer nothing. They go first. */
  readonly deadMembers: readonly Stray[];
  /** In the order of their turns. */
  readonly nodes: readonly NodeRepair[];
  /** The version to bring the components back to. */
  readonly kubernetes?: string;
  readonly syncsManifests: boolean;
  readonly releases: readonly AppliedRelease[];
  readonly handedOver: readonly HandedOver[];
  /** What it will not touch, and what to do instead. */
  readonly left: readonly { readonly subject: string; readonly reason: string }[];
  readonly unknown: readonly Unknown[];
  /** The addresses of the nodes that have the config which the stack last applied. */
  readonly asApplied: readonly string[];
}

/** Only reads. With `names`, it is about those nodes alone. */
export async function planRepair(
  talosctl: Talosctl,
  cluster: StackCluster,
  names: readonly string[] = [],
  confirm?: readonly string[],
): Promise<RepairPlan> {
  const chosen = chooseNodes(cluster, names);
  const nodesAsSent = await withRenderedConfigs(talosctl, cluster);
  const found = await findDrift(talosctl, cluster, { nodes: nodesAsSent }, { pathsOnly: true });
  const isChosen = ({ subject }: Pick<Owed, "subject">) => names.length === 0 || chosen.includes(subject);
  const moves = found.nodes.flatMap(({ versions }) => versions).filter(({ of }) => of === "kubernetes");
  // `upgrade-k8s` goes over every node, so all must answer and none may be ahead.
  const canMoveKubernetes =
    names.length === 0 &&
    found.surveyed.every(({ answer }) => answer.state === "up") &&
    moves.every(({ live, wanted }) => wanted === moves[0]!.wanted && compareVersions(live, wanted) < 0);

  const surveyed = found.surveyed.filter(({ client }) => isChosen({ subject: client.route.name }));
  const verdicts = await mapLimited(surveyed, 8, async (node) => {
    const { name, address } = node.client.route;
    const verdict = await planNode({
      node,
      drift: found.nodes.find((drift) => drift.address === address),
      owed: found.owed.filter(({ subject }) => subject === name).map(({ kind }) => kind),
      hasUnknown: found.unknown.some(({ subject }) => subject === name),
      mayReboot: names.length > 0 || !node.refusesReboots,
      canMoveKubernetes,
      plan: { confirmed: (phrase) => isConfirmed(confirm, phrase) },
    });
    return { subject: name, verdict };
  });
  const nodes = verdicts.flatMap(({ verdict }) => (typeof verdict === "object" ? verdict : []));
  const left = verdicts.flatMap(({ subject, verdict }) =>
    typeof verdict === "string" ? { subject, reason: verdict } : [],
  );
  if (moves.length > 0 && left.length > 0) {
    for (const node of nodes.filter(({ movesKubernetes }) => movesKubernetes)) {
      nodes.splice(nodes.indexOf(node), 1);
      left.push({ subject: node.name, reason: "Its Kubernetes upgrade has to wait for the other nodes." });
    }
  }

  const owed = found.owed.filter(isChosen);
  const isNode = (subject: string) => surveyed.some(({ client }) => client.route.name === subject);
  const strangers = owed
    .filter(({ kind, subject }) => (kind === "cordon" || kind === "shutdown") && !isNode(subject))
    .map(({ subject }) => ({
      subject,
      reason:
        "Its Node is cordoned, and is none of the stack's nodes that answer. Once it is well, run: " +
        `kubectl uncordon ${subject} && kubectl annotate node ${subject} talos-stack/cordoned-`,
    }));
  const alarms = found.owed
    .filter(({ kind }) => kind === "etcd-alarm")
    .map(({ subject, text }) => ({ subject, reason: `It ${text}` }));
  const silent = surveyed.flatMap(({ client, answer }) =>
    answer.state === "unreachable" ? { subject: client.route.name, what: "the node", reason: answer.reason } : [],
  );
  const isOwed = (kind: Owed["kind"], id: string) => owed.some((item) => item.kind === kind && item.subject === id);
  return {
    deadMembers: names.length === 0 && silent.length === 0 ? found.strays.filter(({ isDead }) => isDead) : [],
    nodes: nodes.sort((a, b) => turnOf(a) - turnOf(b)),
    kubernetes: nodes.some(({ movesKubernetes }) => movesKubernetes) ? moves[0]!.wanted : undefined,
    syncsManifests: isOwed("manifests", WHOLE_CLUSTER) || nodes.some(({ changesManifests }) => changesManifests),
    releases: cluster.releases.filter(({ record }) => isOwed("release", record.release)),
    handedOver: found.handedOver.filter(isChosen),
    asApplied: found.nodes.flatMap(({ address, state, changes }) =>
      (state === "matches" || state === "differs") && changes.length === 0 ? address! : [],
    ),
    left: [...left, ...strangers, ...alarms],
    unknown: [...silent, ...found.unknown.filter((item) => isChosen(item) || item.subject === WHOLE_CLUSTER)],
  };
}

/** etcd gets its members back before any other control plane goes down. */
const turnOf = ({ role, rejoins }: NodeRepair) => (role === "worker" ? 2 : rejoins ? 0 : 1);

export function chooseNodes({ nodes, clusterName }: StackCluster, names: readonly string[]): string[] {
  return names.map((given) => {
    const node = nodes.find(({ route }) => route.name === given) ?? nodes.find(({ route }) => route.address === given);
    if (node?.route.skipped)
      throw new InputError(`${node.route.name} is skipped. Remove its skip from the spec, and run pulumi up.`);
    if (node) return node.route.name;
    const known = nodes.map(({ route }) => route.name).join(", ") || "none yet";
    throw new InputError(
      `The stack has no node ${given} in cluster ${clusterName}. Its nodes are: ${known}. A new node needs pulumi up.`,
    );
  });
}

function withRenderedConfigs(talosctl: Talosctl, { nodes }: StackCluster): Promise<ConfiguredNode[]> {
  return mapLimited(nodes.filter(hasConfig), availableParallelism(), async (node) => {
    const config = await node.render(talosctl);
    return { ...node, render: () => Promise.resolve(config), talos: talosOf(node, config) };
  });
}

/** An image whose tag is another version than the stack's is never installed. */
function talosOf({ talos }: StoredNode, config: string): StoredNode["talos"] {
  if (!talos || talos.image) return talos;
  const image = new MachineConfig(config).installerImage;
  const tag = tagOf(image ?? "") ?? "";
  return parseVersion(tag) && compareVersions(tag, talos.version) !== 0 ? talos : { ...talos, image };
}

/** One entry for each node, release and cluster-wide step, in the order in which they are done. */
export function repairsOf({ deadMembers, nodes, kubernetes, syncsManifests, releases }: RepairPlan) {
  const entry = (subject: string, action: string) => ({ subject, actions: [action], reboots: false });
  return [
    ...deadMembers.map(({ name }) => entry(name, "take its dead member out of etcd, and delete its Node")),
    ...nodes.map(({ name, actions, reboots }) => ({ subject: name, actions, reboots })),
    ...(kubernetes ? [entry(WHOLE_CLUSTER, `upgrade Kubernetes to ${kubernetes}`)] : []),
    ...(syncsManifests ? [entry(WHOLE_CLUSTER, "sync the manifests")] : []),
    ...releases.map(({ record }) => entry(record.release, "deploy the chart and values of the last up again")),
  ];
}
