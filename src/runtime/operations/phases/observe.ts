// After the acts: the node is healthy, and what Talos leaves to an administrator is done.
import { needsAdministrator } from "../../talos/node-labels";
import type { Outcome } from "../change";
import { readIdentity, requireUnchangedMachine } from "../gates/recorded-machine";
import { verifyNode } from "../health";
import { waitForNewMember, warnAboutVersion } from "../join";
import { soak } from "../soak";
import type { Act, Turn } from "./turn";

export async function observe(turn: Turn): Promise<Outcome> {
  const { node, wanted, policy, client } = turn;
  const staged = turn.did("stage");
  const outcome = (hasKubernetes: boolean) => ({
    identity: turn.identity,
    staged,
    owesLabels: !hasKubernetes && turn.config !== undefined && needsAdministrator(turn.config),
  });
  if (wanted.removal ?? wanted.destroy) return outcome(true);
  if (!(await isWatched(turn))) return outcome(false);

  const hasKubernetes = turn.did("reboot", "upgrade")
    ? !turn.cluster.options.withoutKubernetes
    : await turn.usesKubernetes();
  const cluster = hasKubernetes ? turn.cluster : turn.cluster.with({ withoutKubernetes: true });
  await cluster.log.step("verify", client.route.name, async () => {
    if (turn.did("install") && wanted.talosVersion) await warnAboutVersion(cluster, client, wanted.talosVersion);
    // A machine asks for its address anew when it boots.
    if (turn.did("reboot", "upgrade")) await requireUnchangedMachine(cluster, node, turn.identity!, policy);
    await verifyNode(cluster, client, node.role);
    if (turn.did("install")) turn.identity = await readIdentity(cluster, client);
  });
  if (wanted.config ?? wanted.everyTaint) await turn.followUp.settle(cluster, turn);
  if (wanted.movesFrom) reportMove(turn, wanted.movesFrom.route.address);
  if (turn.done.some(needsSoak)) await soak(cluster, client, node.role);
  return outcome(hasKubernetes);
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
