import { howToConfirm } from "../../operations/change";
import type { Permissions } from "../../operations/change";
import { SECRETS_IMPORT_ADVICE } from "../../operations/reach";
import { etcdVolumeOf } from "../../operations/reset";
import { distanceFromTarget } from "../../operations/upgrade-talos";
import type { TalosTarget } from "../../operations/upgrade-talos";
import { byAction } from "../../stack/plan/text";
import { messageOf } from "../../support/errors";
import { isAuthorityPath } from "../../talos/cluster-keys";
import { downgradePhrase, isDowngrade } from "../../talos/downgrades";
import type { Role } from "../../talos/node";
import { configsAmong } from "../../tools/talosctl/node-client";
import type { NodeDrift } from "../inspect/drift";
import type { Owed } from "../inspect/owed";
import type { SurveyedNode } from "../inspect/survey";

export interface NodeFacts {
  readonly node: SurveyedNode;
  readonly drift?: NodeDrift;
  readonly owed: readonly Owed["kind"][];
  readonly hasUnknown: boolean;
  readonly mayReboot: boolean;
  readonly canMoveKubernetes: boolean;
  readonly plan: Omit<Permissions, "allow">;
}

export interface NodeRepair {
  readonly name: string;
  readonly role: Role;
  /** In words, for the operator. */
  readonly actions: readonly string[];
  readonly reboots: boolean;
  /** Somebody else staged a config, which no reboot of ours may bring into effect. */
  readonly dropsStaged: boolean;
  readonly upgrade?: TalosTarget;
  readonly config?: { readonly text: string; readonly reboots: boolean };
  /** etcd and the kubelet join again only at a boot. */
  readonly rejoins: boolean;
  readonly movesKubernetes: boolean;
  readonly changesManifests: boolean;
}

/** Beside the two CAs, keys that the cluster's data or credentials depend on. Only the operator knows which side is right. */
const KEY_MATERIAL = [
  ...(["etcdCa", "etcdCaKey", "aggregatorCa", "aggregatorCaKey", "aggregatorAcceptedCas"] as const),
  ...(["serviceAccountKey", "secretsEncryption", "secretboxKey", "aescbcKey"] as const),
];

/** What mends a node, or why it is left wholly alone. Undefined when it needs nothing or did not answer. */
export async function planNode(facts: NodeFacts): Promise<NodeRepair | string | undefined> {
  const { client, role, answer, talos, render } = facts.node;
  if (answer.state === "unreachable" || answer.state === "skipped") return undefined;
  if (answer.state === "foreign") return `It has another CA than this stack's. ${SECRETS_IMPORT_ADVICE}`;
  if (answer.state === "misplaced") return `${answer.reason} talos-stack diff says how to follow it.`;
  if (answer.state !== "up")
    return "It is in maintenance mode, and repair never installs. talos-stack diff says how to bring it back.";

  const { owed } = facts;
  const { changes = [], versions = [] } = facts.drift ?? {};
  if (owed.length + changes.length + versions.length === 0) return undefined;
  const movesKubernetes = versions.some(({ of }) => of === "kubernetes");
  const needsOs = owed.includes("waiting-os") || versions.some(({ of }) => of !== "kubernetes");
  const image = talos?.image;
  const upgrade = needsOs && image ? { version: talos.version, image } : undefined;
  if (needsOs && !upgrade) {
    return (
      "The stack does not know which installer image it should run, and a reboot may start another Talos. " +
      "Run talosctl upgrade with the image that you want."
    );
  }
  const configReboots = changes.some(({ needsReboot }) => needsReboot);
  const rejoins = owed.includes("etcd-member") || owed.includes("kubernetes-node");
  const reboots = needsOs || configReboots || rejoins;
  const obstacle = obstacleTo(facts, reboots) ?? (await askForObstacle(facts, upgrade));
  if (obstacle) return obstacle;

  // A Talos that does not show its next config is known to have one only when the stack staged it.
  const showsNextBoot = configsAmong(answer.resources.machineconfig!).nextBoot !== undefined;
  const dropsStaged = owed.includes("staged") && showsNextBoot && !facts.drift?.staged;
  const edits = byAction(changes.filter(({ atNextBoot }) => !atNextBoot));
  const actions = [
    dropsStaged && "drop a staged config that is not the stack's",
    upgrade && `upgrade to ${upgrade.image}${owed.includes("waiting-os") ? ", in place of the Talos that waits" : ""}`,
    ...edits.map((words) => words.join(" ")),
    owed.includes("etcd-member") && "join etcd again",
    owed.includes("kubernetes-node") && "register its Node again",
    (owed.includes("cordon") || owed.includes("shutdown")) && "lift the cordon",
    owed.includes("labels") && "set its labels and taints, where a NoExecute taint evicts pods",
  ].filter((action) => typeof action === "string");
  return {
    ...{ name: client.route.name, role, actions, reboots, dropsStaged, upgrade, rejoins, movesKubernetes },
    // Also after an upgrade, which may have lent the node other kernel arguments.
    config:
      render && (changes.length > 0 || upgrade)
        ? { text: await render(client.talosctl), reboots: configReboots }
        : undefined,
    changesManifests: changes.some(({ effect }) => effect === "sync"),
  };
}

function obstacleTo(facts: NodeFacts, reboots: boolean): string | undefined {
  const { changes = [], versions = [] } = facts.drift ?? {};
  const key = changes.find(({ path }) => isAuthorityPath(path, ...KEY_MATERIAL));
  if (key) return `Its ${key.path} is not the stack's. ${SECRETS_IMPORT_ADVICE}`;
  const breaking = changes.find(({ effect }) => effect === "breaks");
  if (breaking) return `It would not boot again with the stack's ${breaking.path}, unless that volume is wiped first.`;
  for (const { of, live, wanted } of versions) {
    const keep = `Set ${of === "talos" ? "talosVersion" : "kubernetesVersion"} to ${live} and run pulumi up`;
    if (of === "kubernetes" && isDowngrade(live, wanted))
      return `It runs ${live}, and Kubernetes is never downgraded. ${keep}.`;
    if (of === "talos" && isDowngrade(live, wanted) && !facts.plan.confirmed(downgradePhrase(wanted)))
      return `It runs ${live}. ${keep}. To take it back instead, ${howToConfirm(facts.plan, downgradePhrase(wanted))}.`;
    if (of === "kubernetes" && !facts.canMoveKubernetes)
      return `It runs Kubernetes ${live}, not ${wanted}. That upgrade takes all nodes: name none, while all answer and none is ahead.`;
  }
  if (!facts.node.render && facts.owed.includes("staged"))
    return "It has a staged config, and the stack holds none for it.";
  if (reboots && facts.hasUnknown) return "It needs a reboot, and not all that the reboot would bring about is known.";
  if (reboots && !facts.mayReboot)
    return `It needs a reboot, and the stack refuses reboots. To allow this one, run: talos-stack repair ${facts.node.client.route.name}`;
  return undefined;
}

async function askForObstacle({ node, owed, plan }: NodeFacts, upgrade?: TalosTarget): Promise<string | undefined> {
  try {
    // It refuses a path that Talos does not support, and the loss of extensions that were never declared.
    if (upgrade) await distanceFromTarget(node.client, upgrade, plan);
    if (!owed.includes("etcd-member") || !(await node.client.list("/var/lib/etcd")).includes("member"))
      return undefined;
    const label = await etcdVolumeOf(node.client);
    return (
      "It still has the etcd data of its former membership, and cannot join with that. repair wipes nothing. " +
      `Run talosctl reset --graceful=false --reboot --system-labels-to-wipe ${label} on it${label === "ETCD" ? "" : ", which erases /var"}.`
    );
  } catch (error) {
    return messageOf(error);
  }
}
