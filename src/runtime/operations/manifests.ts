// Talos creates the objects of its bootstrap manifests once, and never changes them. `upgrade-k8s` does.
import { messageOf, TalosStackError } from "../support/errors";
import { manifestContents } from "../talos/bootstrap-manifests";
import { manifestChanges } from "../talos/change-classes";
import { listPaths, MachineConfig } from "../talos/machine-config";
import { talosctlObstacle } from "../talos/upgrade-paths";
import type { KubernetesApi } from "../tools/kubernetes/api";
import {
  addToManifestNote,
  clearManifestNote,
  MANIFEST_NOTE,
  readManifestNote,
} from "../tools/kubernetes/manifest-note";
import type { ManifestNote } from "../tools/kubernetes/manifest-note";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { Permissions } from "./change";
import type { Cluster } from "./cluster";
import { takenOverObjects } from "./gates/taken-over";
import { pruneConfirmed } from "./prune";
import { repositoryOf, runUpgradeK8s } from "./upgrade-kubernetes";

export interface SyncObstacle {
  /** Completes "The manifests are not synced yet: ...". */
  readonly reason: string;
  /** The control planes whose own applies may clear it. */
  readonly waitsFor: readonly NodeClient[];
}

type Phrases = Omit<Permissions, "allow">;

const BY_HAND = `If you sync them by hand, then run: kubectl annotate namespace kube-system ${MANIFEST_NOTE}-`;
const REWRITTEN_IMAGES = ["apiserver", "controller-manager", "scheduler", "proxy"];
const ANSWER_PATIENCE_MS = 10_000;

/** Syncs the manifests if that is owed, and gives whether it was. Throws when something is in the way. */
export async function settleManifests(cluster: Cluster, plan?: Phrases): Promise<boolean> {
  const outcome = await trySyncManifests(cluster, undefined, plan);
  if (typeof outcome === "boolean") return outcome;
  throw new TalosStackError(`The manifests are not synced yet: ${outcome.reason}`);
}

/** Before a control plane gets a config with other manifests, so that a run after a kill knows of it too. */
export async function noteManifests(cluster: Cluster, running: MachineConfig, wanted: MachineConfig): Promise<void> {
  const { mask } = cluster.controlPlanes[0]!.talosctl.masker;
  const kept = new Set(manifestContents(wanted));
  await addToManifestNote(await cluster.kubernetes(), {
    paths: manifestChanges(running, wanted).map(({ path }) => path.join(".")),
    dropped: manifestContents(running)
      .filter((name) => !kept.has(name))
      .map(mask),
  });
}

/** False when no sync is owed. `first` is a control plane that has the wanted manifests. */
export async function trySyncManifests(
  cluster: Cluster,
  first?: NodeClient,
  plan: Phrases = { confirmed: () => false },
): Promise<boolean | SyncObstacle> {
  const ask = <T>(call: (api: KubernetesApi) => Promise<T>) =>
    cluster.wait("the Kubernetes API", "health", async () => call(await cluster.kubernetes()));
  const note = await ask(readManifestNote);
  if (!note) return false;
  const nodes = first ? [first, ...cluster.controlPlanesBut(first)] : cluster.controlPlanes;
  const found = await commonConfig(cluster, nodes, note);
  if ("reason" in found) return found;
  const takenOver = await takenOverObjects(cluster, plan);
  if (takenOver) return { reason: takenOver, waitsFor: [] };

  // The kubelets are left out, so no worker is contacted.
  const flags = ["--upgrade-kubelet=false", "--pre-pull-images=false"];
  await cluster.log.step("sync", undefined, async () => {
    try {
      await runUpgradeK8s(cluster, found.kubernetesVersions.apiserver!, "The manifests are synced", flags);
    } catch (error) {
      throw new TalosStackError(
        `${messageOf(error)}\nThe control planes have their configs, and the sync of their manifests is still owed. ` +
          `Mend the cause and run talos-stack repair. ${BY_HAND}`,
        { cause: error },
      );
    }
    // Before 1.13 Talos keeps no list of its objects, so only the configs tell what was dropped.
    if (!(await pruneConfirmed(cluster, plan.confirmed))) warnAboutDropped(cluster, note, found);
    await ask(clearManifestNote);
  });
  return true;
}

/** `upgrade-k8s` takes the manifests from any one control plane, and sends each its running config again. */
async function commonConfig(
  cluster: Cluster,
  nodes: readonly NodeClient[],
  note: ManifestNote,
): Promise<MachineConfig | SyncObstacle> {
  const patience = Math.min(ANSWER_PATIENCE_MS, cluster.options.timeouts.node);
  const states = await Promise.all(
    nodes.map(async (node) => {
      const read = cluster.wait(`the config of ${node.label}`, patience, () => node.configs());
      const { running, nextBoot = running } = (await read.catch(() => undefined)) ?? {};
      if (running === undefined || nextBoot === undefined) return { node, problem: "does not answer" };
      const config = new MachineConfig(running);
      const isStaged = nextBoot !== running && config.changesTo(new MachineConfig(nextBoot)).length > 0;
      return { node, config, problem: isStaged ? "has a staged config, which a sync would discard" : undefined };
    }),
  );
  const common = states[0]!.config;
  const problems = states.flatMap(({ node, config, problem }) => {
    const differing = (config && common ? manifestChanges(common, config) : []).filter(({ path }) =>
      note.paths.includes(path.join(".")),
    );
    const text = problem ?? (differing.length > 0 && `differs from ${nodes[0]!.route.name} in ${listPaths(differing)}`);
    return text ? [{ node, text: `${node.route.name} ${text}` }] : [];
  });
  if (problems.length > 0 || !common) {
    return { reason: `${problems.map(({ text }) => text).join("; ")}.`, waitsFor: problems.map(({ node }) => node) };
  }

  const version = common.kubernetesVersions.apiserver ?? "";
  const plain = (name: string) => `${repositoryOf(common.kubernetesImages[name] ?? "")}:${version}`;
  const odd = REWRITTEN_IMAGES.find((name) =>
    states.some(({ config }) => config!.kubernetesImages[name] !== plain(name)),
  );
  const reason = odd
    ? `upgrade-k8s would rewrite the ${odd} image, as not every control plane names it with the plain tag ${version}. ${BY_HAND}`
    : talosctlObstacle(nodes[0]!.talosctl.binary.version, version);
  return reason ? { reason, waitsFor: [] } : common;
}

function warnAboutDropped(cluster: Cluster, { dropped }: ManifestNote, config: MachineConfig): void {
  const kept = new Set(dropped.length > 0 ? manifestContents(config) : []);
  const left = dropped.filter((name) => !kept.has(name));
  if (left.length === 0) return;
  const names = left.slice(0, 8).join(", ") + (left.length > 8 ? ` and ${left.length - 8} more` : "");
  cluster.log.warn(
    `No longer in the manifests, and still in Kubernetes: ${names}. Delete with kubectl what Helm or GitOps has not taken over.`,
  );
}
