import { mapLimited } from "../support/concurrency";
import { TalosStackError } from "../support/errors";
import { stableJson } from "../support/json";
import { manifestChanges } from "../talos/change-classes";
import { MachineConfig } from "../talos/machine-config";
import { needsAdministrator } from "../talos/node-labels";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { ConfigTransition } from "./apply-config";
import type { Cluster } from "./cluster";
import { noteManifests, trySyncManifests } from "./manifests";
import { noteLabels, settleLabels } from "./node-labels";
import type { Turn } from "./phases/turn";

const NOTE_PATIENCE_MS = 10_000;

const FOLLOW_UPS = { worker: "its labels and taints set", controlplane: "its manifests synced" };

type Note = (cluster: Cluster) => Promise<void>;

/**
 * The part of one node's apply that Talos leaves to an administrator: a worker's labels and taints, and the sync of
 * the manifests. It is noted in Kubernetes before the config is sent, since afterwards nothing shows what changed.
 */
export class FollowUp {
  private due?: Note;
  private isNoted = false;

  constructor(private readonly node: NodeClient) {}

  /**
   * Refuses the config if it needs a follow-up and Kubernetes is out of reach, since there would be nowhere to note it.
   */
  async plan(turn: Turn, change: ConfigTransition): Promise<void> {
    const note = noteFor(this.node, change);
    if (!note || !(await turn.isFounded())) return;
    this.due = note;
    const { withoutKubernetes, kubernetesAdvice = "" } = turn.cluster.options;
    if (withoutKubernetes || (await turn.usesKubernetes())) return;
    throw new TalosStackError(
      `The new config of ${this.node.label} needs ${FOLLOW_UPS[change.wanted.role]} through the Kubernetes API, which is out of ` +
        `reach, so nothing was sent. ${kubernetesAdvice}`,
    );
  }

  /** It never fails, as the config may be what mends the Kubernetes API. */
  async note(present: Cluster): Promise<void> {
    const { due } = this;
    if (!due || this.isNoted || present.options.withoutKubernetes) return;
    // A cluster keeps the first endpoint that it reached Kubernetes at, and the config may be moving that.
    const cluster = present.with({});
    const patience = Math.min(NOTE_PATIENCE_MS, cluster.options.timeouts.health);
    this.isNoted = await cluster
      .wait("the Kubernetes API", patience, () => due(cluster))
      .then(
        () => true,
        () => false,
      );
  }

  async settle(cluster: Cluster, turn: Turn, nodeName?: string): Promise<void> {
    const { node, due } = this;
    const { role, recorded } = turn.node;
    if (cluster.options.withoutKubernetes) {
      if (due) cluster.log.warn(`${node.label} still needs ${FOLLOW_UPS[role]}: this run does without Kubernetes.`);
      return;
    }
    if (due && !this.isNoted) await cluster.wait("the Kubernetes API", "health", () => due(cluster));
    // A node that has just joined runs no pods yet.
    const sparePods = recorded.length > 0 && !turn.did("install") && !turn.wanted.everyTaint;
    // A caller that knows the Node has also seen the node run its config.
    const running = nodeName === undefined || turn.did("stage") ? undefined : turn.config;
    if (role === "worker") return void (await settleLabels(cluster, node, { sparePods, running, nodeName }));
    // Before 1.10 a node does not tell of its staged config, which a sync would discard.
    if (turn.did("stage")) {
      if (due) cluster.log.warn(`After the boot of ${node.label}, talos-stack repair syncs the manifests.`);
      return;
    }
    const outcome = await trySyncManifests(cluster, node, turn.policy.plan);
    if (typeof outcome === "boolean") return;
    const { reason, waitsFor } = outcome;
    if (waitsFor.some((other) => other !== node && turn.policy.comesLater?.(other)))
      cluster.log.progress(`The manifests are synced after the last control plane: ${reason}`);
    else warnNotSynced(cluster, reason);
  }
}

/** At the end of a first up, whose applies came before there was a Kubernetes. Only Nodes that need it are waited for. */
export async function settleFoundedCluster(cluster: Cluster, workers: readonly NodeClient[]): Promise<void> {
  await mapLimited(workers, 8, async (node) => {
    const { running: text } = await cluster.wait(`the config of ${node.label}`, "node", () => node.configs(), node);
    const running = new MachineConfig(text);
    if (needsAdministrator(running)) await settleLabels(cluster, node, { running });
  });
  // An earlier attempt at this update may already have started Kubernetes, with other manifests.
  const outcome = await trySyncManifests(cluster);
  if (typeof outcome !== "boolean") warnNotSynced(cluster, outcome.reason);
}

function warnNotSynced(cluster: Cluster, reason: string): void {
  cluster.log.warn(`The manifests are not synced yet: ${reason} Once that is mended, talos-stack repair syncs them.`);
}

function noteFor(node: NodeClient, { running, wanted, version }: ConfigTransition): Note | undefined {
  if (wanted.role === "controlplane")
    return manifestChanges(running, wanted, version).length > 0
      ? (cluster) => noteManifests(cluster, running, wanted)
      : undefined;
  const [before, after] = [running, wanted].map(({ nodeLabels, nodeTaints }) => stableJson([nodeLabels, nodeTaints]));
  if (before === after || ![running, wanted].some(needsAdministrator)) return undefined;
  return (cluster) => noteLabels(cluster, node, running, wanted);
}
