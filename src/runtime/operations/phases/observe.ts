// After the acts: the node is healthy, and what Talos leaves to an administrator is done.
import { needsAdministrator } from "../../talos/node-labels";
import { hasOurDrain, listNodes } from "../../tools/kubernetes/nodes";
import type { Outcome } from "../change";
import { howToConfirm, unwellPhrase } from "../change";
import type { Cluster } from "../cluster";
import { readIdentity, requireUnchangedMachine } from "../gates/recorded-machine";
import { verifyNode, waitForBoot } from "../health";
import { waitForNewMember, warnAboutVersion } from "../join";
import { probesOf, waitForProbes } from "../probes";
import { isOld, requireStillWell, Unwell, waitUntilSettled } from "../settling";
import { soak } from "../soak";
import type { Ailment } from "../vitals";
import type { Act, Turn } from "./turn";
import { undo } from "./undo";

export async function observe(turn: Turn): Promise<Outcome> {
  const { node, wanted, client } = turn;
  const staged = turn.did("stage");
  const outcome = (hasKubernetes: boolean) => ({
    identity: turn.identity,
    staged,
    owesLabels: !hasKubernetes && turn.config !== undefined && needsAdministrator(turn.config),
  });
  if (wanted.removal ?? wanted.destroy ?? wanted.shutdown) return outcome(true);
  if (!(await isWatched(turn))) return outcome(false);

  const hasKubernetes = await turn.hasKubernetes();
  const cluster = hasKubernetes ? turn.cluster : turn.cluster.with({ withoutKubernetes: true });
  const nodeName = await cluster.log
    .step("verify", client.route.name, () => requireHealthy(turn, cluster))
    .catch(async (failure: unknown) => Promise.reject((await undo(turn, failure)) as Error));
  // A red probe stops the rollout, and undoes nothing: it may be red for any reason.
  const probes = probesOf(cluster).filter((probe) => !turn.isVouchedUnwell || turn.greenProbes.includes(probe));
  if (probes.length > 0 && !turn.isEtcdFull && !(await leavesProbesToAnother(turn, cluster, nodeName)))
    await cluster.log.step("verify", client.route.name, () => waitForProbes(cluster, client.route.name, probes));
  if (wanted.config ?? wanted.everyTaint) await turn.followUp.settle(cluster, turn, nodeName);
  // The follow-up is only noted here. The node's own step carries it out after the upgrade.
  else await turn.followUp.note(cluster);
  if (wanted.movesFrom) reportMove(turn, wanted.movesFrom.route.address);
  if (turn.done.some(needsSoak)) await soak(cluster, client, node.role, probes);
  return outcome(hasKubernetes);
}

/**
 * Whether a node that changed nothing may leave the probes to another node's turn. A node that an earlier update left
 * drained may be why they fail, and waiting here would keep that node from its turn.
 */
async function leavesProbesToAnother({ done }: Turn, cluster: Cluster, nodeName?: string): Promise<boolean> {
  if (done.length > 0 || cluster.options.withoutKubernetes) return false;
  const nodes = await cluster.wait("the Kubernetes API", "health", () => cluster.kubernetes().then(listNodes));
  return nodes.some((node) => hasOurDrain(node) && node.metadata.name !== nodeName);
}

/** Gives the name of its Node. */
async function requireHealthy(turn: Turn, cluster: Cluster): Promise<string | undefined> {
  const { node, client, wanted, policy, before } = turn;
  const hasRebooted = turn.did("reboot", "upgrade");
  if (turn.did("install")) {
    if (wanted.talosVersion) await warnAboutVersion(cluster, client, wanted.talosVersion);
    await waitForBoot(cluster, client);
  }
  // A machine asks for its address anew when it boots.
  if (hasRebooted) await requireUnchangedMachine(cluster, node, turn.identity!, policy);

  const phrase = unwellPhrase(client.route.name);
  // Kubernetes cannot be well without its kubelet and its static pods, so no phrase covers those.
  const isExcusable = (ailment: Ailment) =>
    ailment.isFailing && isOld(ailment, before) && ailment.kind !== "pod" && ailment.name !== "kubelet";
  const isExcused = (ailment: Ailment) =>
    (turn.isEtcdFull && ailment.kind === "pod") || (isExcusable(ailment) && policy.plan.confirmed(phrase));
  const config = turn.did("stage") ? undefined : turn.config;
  const settling = { role: node.role, config, before, hasRebooted, isExcused };
  const vitals = await waitUntilSettled(cluster, client, settling).catch((error: unknown) => {
    if (!(error instanceof Unwell && isExcusable(error.ailment))) throw error;
    throw new Unwell(
      `${error.message}\nMend that. To go on all the same, ${howToConfirm(policy.plan, phrase)}.`,
      error.ailment,
    );
  });
  for (const { text } of vitals.ailments.filter(isExcusable))
    cluster.log.warn(`On ${client.label}, ${text}. You have confirmed "${phrase}".`);
  const nodeName = await verifyNode(cluster, client, node.role, vitals, () =>
    requireStillWell(cluster, client, settling),
  );
  if (turn.did("install")) turn.identity = await readIdentity(cluster, client);
  return nodeName;
}

/** Before the bootstrap no node can be healthy, and the bootstrap waits for all at once. */
async function isWatched(turn: Turn): Promise<boolean> {
  const { cluster, node, policy, done } = turn;
  const install = done.find((act) => act.kind === "install");
  if (!install) return (policy.bootstrap !== "pending" || done.length > 0) && turn.isFounded();
  const { vacancy } = install;
  if (!vacancy || policy.followsInstall) return vacancy !== undefined;
  if (node.role === "controlplane")
    await cluster.log.step("verify", node.client.route.name, () => waitForNewMember(cluster, node.client, vacancy));
  return false;
}

function needsSoak(act: Act): boolean {
  // The name of the installer image follows an upgrade, which has had its soak.
  if (act.kind === "apply") return act.change.changes.some(({ effect }) => effect !== "install");
  return act.kind === "reboot" || act.kind === "upgrade";
}

function reportMove({ cluster: { log }, client: { label, route } }: Turn, from: string): void {
  log.did(route.name, `moved from ${from} to ${route.address}`);
  log.warn(
    `Pods on the host network of ${label}, such as the CNI's, may hold its former address until they restart. ` +
      `This restarts them: talos-stack reboot ${route.name}`,
  );
}
