import { CLUSTER_RULES, MIGRATED_RULES } from "../../operations/change";
import { editsFor } from "../../operations/gates/recorded-machine";
import { SECRETS_IMPORT_ADVICE } from "../../operations/reach";
import { isConfirmed } from "../../spec/confirm";
import type { Spec } from "../../spec/schema";
import type { StackCluster } from "../../stack/stack-cluster";
import { shellWord } from "../../support/shell";
import { isAuthorityPath } from "../../talos/cluster-keys";
import { downgradePhrase, isDowngrade } from "../../talos/downgrades";
import { sameMachinePhrase } from "../../talos/machine-identity";
import { unfinishedRotation } from "../../talos/pki/rotation";
import type { Drift, NodeDrift } from "./drift";
import { isForRepair } from "./owed-kinds";
import type { SurveyedNode } from "./survey";

export interface Remedy {
  /** What has to be done or known first. */
  readonly advice: readonly string[];
  /** The command that puts the rest right. */
  readonly command?: string;
}

export interface RemedyContext {
  readonly stack: string;
  /** The command line of `talos-stack repair` for this cluster. */
  readonly repair: string;
  readonly spec?: Spec;
}

/** An up runs only the Commands whose inputs changed. The rest is for `repair`, which knows only what an up applied. */
export function remedyFor(
  { nodes, owed, strays, surveyed }: Omit<Drift, "unknown">,
  cluster: StackCluster,
  { stack, repair, spec }: RemedyContext,
): Remedy {
  const { entries } = cluster;
  const misplaced = misplacementAdvice(surveyed, cluster);
  // Until these are settled, nothing else that was found can be trusted.
  if (cluster.rotation ?? misplaced[0]) return { advice: [...misplaced, ...adviceOn({ owed, strays: [] }, cluster)] };
  const names = (test: (node: NodeDrift) => boolean) =>
    nodes
      .filter(test)
      .map(({ name }) => name)
      .join(", ");
  const about = (test: (node: NodeDrift) => boolean, advice: string) =>
    names(test) ? [`${names(test)}: ${advice}`] : [];
  const rotated = about(
    ({ state, changes }) =>
      state === "foreign" || changes.some(({ path }) => isAuthorityPath(path, "etcdCa", "etcdCaKey")),
    `another CA than this stack's. ${SECRETS_IMPORT_ADVICE}`,
  );
  const versions = nodes.flatMap((node) => node.versions);
  const ahead = versions.flatMap(({ of, live, wanted }) =>
    of !== "schematic" && isDowngrade(live, wanted) ? [aheadAdvice(of, live, wanted, spec)] : [],
  );
  const advice = [
    ...rotated,
    ...new Set(ahead.flat()),
    ...adviceOn({ owed, strays }, cluster),
    ...about(
      ({ state }) => state === "maintenance",
      `if it was reset or replaced, ${entries ? "give its machine key a new value" : "run pulumi up --replace with the URN of its apply"}. ` +
        "If all control planes were lost, run talos-stack recover.",
    ),
    ...about(
      ({ state }) => state === "removed",
      "an up takes it out of the cluster. If the program adds it in code, use diff --applied.",
    ),
  ];

  const last = entries?.upgrade?.record;
  const upgradeIsDue =
    spec && (last?.talosVersion !== spec.talosVersion || last.kubernetesVersion !== spec.kubernetesVersion);
  const versionsNeedUp = ahead.length > 0 || (upgradeIsDue === true && versions.length > 0);
  const needsUp =
    versionsNeedUp || nodes.some(({ state, pending }) => pending && state !== "matches" && state !== "skipped");
  // The upgrade of that up rewrites these itself.
  const isUpgraded = (path: string) => versionsNeedUp && path.endsWith(".image");
  const differsAfterUp = ({ pending, changes, versions: own }: NodeDrift) =>
    (own.length > 0 && !versionsNeedUp) || (!pending && changes.some(({ path }) => !isUpgraded(path)));
  const needsRepair = owed.some(isForRepair) || strays.some(({ isDead }) => isDead) || nodes.some(differsAfterUp);
  // A node that has dropped out of etcd or Kubernetes would fail the health check of an update.
  const isOut = ({ name, state }: NodeDrift) =>
    needsUp &&
    state !== "maintenance" &&
    owed.some(({ kind, subject }) => subject === name && (kind === "etcd-member" || kind === "kubernetes-node"));
  const commands = [...(needsUp ? [`pulumi up --stack ${shellWord(stack)}`] : []), ...(needsRepair ? [repair] : [])];
  return {
    advice: [...advice, ...about(isOut, `before the up, let it join again with ${repair} and its name.`)],
    command: commands.length > 0 && rotated.length === 0 ? commands.join(" && ") : undefined,
  };
}

/** For a node that runs a later version than is wanted. */
function aheadAdvice(of: "talos" | "kubernetes", live: string, wanted: string, spec: Spec | undefined): string[] {
  const follow = `first set ${of}Version to ${live}. The update then brings the other nodes there.`;
  if (of === "kubernetes") return [`Kubernetes is never downgraded, so ${follow}`];
  const phrase = downgradePhrase(wanted);
  if (isConfirmed(spec?.confirm, phrase)) return [];
  const back = spec
    ? `first add ${JSON.stringify(phrase)} to confirm in the spec.`
    : `run: talos-stack repair --confirm ${shellWord(phrase)}`;
  return [`To keep the later Talos, ${follow} To go back instead, ${back}`];
}

/** Where each misplaced machine is, and then the edit that follows them all. */
export function misplacementAdvice(nodes: readonly SurveyedNode[], { entries }: StackCluster): string[] {
  const { setAddress } = entries ? CLUSTER_RULES : MIGRATED_RULES;
  const misplaced = nodes.flatMap(({ route, answer }) => (answer.state === "misplaced" ? { route, ...answer } : []));
  const edits = new Set(misplaced.flatMap(({ route, mismatch }) => editsFor(route, mismatch!, setAddress)));
  const strangers = misplaced.filter(({ mismatch }) => mismatch!.verdict?.is === "stranger" && !mismatch!.elsewhere);
  return [
    ...misplaced.map(({ reason }) => reason),
    ...(edits.size > 0 ? [`Set ${[...edits].join(" and ")}, and run pulumi up.`] : []),
    ...strangers.map(
      ({ route: { name } }) =>
        `If ${name} has a new mainboard or was reinstalled by hand, run: ` +
        `talos-stack repair ${shellWord(name)} --confirm ${shellWord(sameMachinePhrase(name))}`,
    ),
  ];
}

/** For findings that neither an update nor `repair` mends. A migrated program may well have nodes without an apply. */
export function adviceOn(
  { owed, strays }: Pick<Drift, "owed" | "strays">,
  { entries, rotation }: StackCluster,
): string[] {
  return [
    ...(rotation && owed.some(({ kind }) => kind === "rotation") ? [unfinishedRotation(rotation)] : []),
    ...(owed.some(({ kind }) => kind === "shutdown")
      ? ["Once the nodes are switched on, lift their cordons together with: talos-stack resume"]
      : []),
    ...(entries && strays.some(({ isDead }) => !isDead)
      ? [
          "A machine that the stack lacks still has the cluster's keys. List it in the spec, to keep it or to remove it " +
            "in a later update. If it is gone, delete its Node with kubectl.",
        ]
      : []),
  ];
}
