import { TalosStackError } from "../../support/errors";
import { listPaths } from "../../talos/machine-config";
import { withNetworkOf } from "../../talos/network-changes";
import { applyLive, confirmConfig, stageConfig } from "../apply-config";
import type { ConfigTransition } from "../apply-config";
import { drainNode } from "../drain";
import { sendFirstConfig } from "../first-config";
import { lookBeforeDrain } from "../gates/ahead";
import { waitForKubernetes } from "../health";
import { makeRoomInEtcd } from "../join";
import { layoutProof } from "../layout-move";
import { powerOff } from "../power";
import { pullInstallers } from "../pull";
import { rebootNode } from "../reboot";
import { depart, drainLeaver, snapshotBeforeRemoval } from "../remove";
import { resetNode } from "../reset";
import { upgradeTalos } from "../upgrade-talos";
import type { Ailment } from "../vitals";
import { configActs } from "./prepare";
import type { Act, Turn } from "./turn";

export function takesDown({ wanted }: Turn, { kind }: Act): boolean {
  return kind === "shutdown" ? wanted.shutdown === "alone" : ["reboot", "upgrade", "remove"].includes(kind);
}

/**
 * Drains the node before an act. talosctl's own drain would come after the install, and if it failed would leave a new
 * OS that has not booted.
 */
export async function drain(turn: Turn, act: Act): Promise<void> {
  const { cluster, policy } = turn;
  if (act.kind === "remove") await drainLeaver(cluster, act.departure, policy);
  else if ((await turn.isFounded()) && !holdsKubernetesDown(turn) && !(await isCureForKubernetes(turn))) {
    await lookBeforeDrain(cluster, policy);
    await drainNode(cluster, turn.client);
  }
  turn.isDrained = true;
}

/**
 * Whether to leave out the drain because Kubernetes is down and this change is meant to mend it. With several control
 * planes only the operator can know that, and says so with `unwell`.
 */
async function isCureForKubernetes({ cluster, node, isVouchedUnwell }: Turn): Promise<boolean> {
  if (node.role !== "controlplane" || !isVouchedUnwell || cluster.options.withoutKubernetes) return false;
  return waitForKubernetes(cluster, KUBERNETES_PATIENCE_MS).then(
    () => false,
    () => true,
  );
}

const KUBERNETES_PATIENCE_MS = 30_000;

/** The only control plane cannot be drained while it has no API server, and its reboot may be the cure. */
export function holdsKubernetesDown({ cluster, client, node, before }: Turn): boolean {
  const isOnly = node.role === "controlplane" && cluster.controlPlanesBut(client).length === 0;
  const isVital = ({ name, isFailing }: Ailment) => isFailing && ["etcd", "kubelet", "kube-apiserver"].includes(name);
  return isOnly && before !== undefined && before.ailments.some(isVital);
}

/** Gives the acts that have to take its place, if it could not be done as planned. */
export async function carryOut(turn: Turn, act: Act): Promise<Act[]> {
  const { cluster, client, node, policy } = turn;
  if ("change" in act && act.change && act.kind !== "network") await turn.followUp.note(cluster);
  cluster.log.status(act.kind);
  switch (act.kind) {
    case "install":
      if (act.vacancy) await makeRoomInEtcd(cluster, node.client, act.vacancy);
      await sendFirstConfig(cluster, act.blank, act.first);
      break;
    case "network":
      if (await sendLive(turn, act.change, withNetworkOf(act.change.running.text, act.change.wanted.text))) break;
      throw new TalosStackError(`${client.label} cannot try its new network without a reboot, so nothing was changed.`);
    case "apply":
      if (!(await sendLive(turn, act.change, act.change.wanted.text)))
        return configActs(turn, act.change, policy.onReboot);
      cluster.log.progress(
        `${node.client.label} took ${listPaths(act.change.changes) || "its running config as the next one"}`,
      );
      await confirmConfig(cluster, node.client, act.change, turn.wanted.talosVersion);
      break;
    case "stage":
      await stageConfig(cluster, client, act.change);
      await confirmConfig(cluster, client, act.change, turn.wanted.talosVersion, "staged");
      break;
    case "reboot":
      await reboot(turn, act.change);
      break;
    case "pull":
      await pullInstallers(cluster, [{ client, image: act.target.image }]);
      break;
    case "shutdown":
      await powerOff(cluster, client);
      break;
    case "upgrade":
      await upgradeTalos(cluster, client, node.role, act.target);
      break;
    case "snapshot":
      await snapshotBeforeRemoval(cluster, act.through, node.client);
      break;
    case "remove":
      await depart(cluster, act.departure, turn.isVouchedUnwell ? turn.greenProbes : undefined);
      break;
    case "reset":
      await resetNode(cluster, client, act.options);
      break;
  }
  turn.done.push(act);
  if (node.role === "controlplane" && "change" in act) cluster.forgetKubeconfig();
  return [];
}

async function sendLive(turn: Turn, change: ConfigTransition, text: string): Promise<boolean> {
  const moveAdvice = turn.policy.moveAdvice(turn.client.route.name);
  const trial = { config: text, after: turn.node.client, moveAdvice, ...(await layoutProof(turn, change)) };
  const isTaken = await applyLive(turn.cluster, turn.client, change, trial);
  if (isTaken) turn.client = turn.node.client;
  return isTaken;
}

async function reboot({ cluster, client, wanted }: Turn, change: ConfigTransition | undefined): Promise<void> {
  // Staged, so that the running config tells a later run whether the reboot is still owed.
  if (change) await stageConfig(cluster, client, change);
  cluster.log.progress(`${client.label} reboots${change ? ` for ${listPaths(change.atBoot)}` : ""}`);
  await rebootNode(cluster, client);
  if (change) await confirmConfig(cluster, client, change, wanted.talosVersion);
}
