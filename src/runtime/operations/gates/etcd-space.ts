// Can etcd store anything? Under a NOSPACE alarm no Node can be cordoned, and none can report what a change did to it.
import { TalosStackError } from "../../support/errors";
import { etcdAlarms } from "../../tools/talosctl/etcd-status";
import { firstAnswer } from "../cluster";
import { describeAlarms, quotaOf, readEtcdHealth } from "../etcd-health";
import type { Act, Turn } from "../phases/turn";

const PATIENCE_MS = 5_000;
/** How long an answer is reused. etcd does not fill up in the time between two workers. */
const FRESH_MS = 30_000;
const HAS_SPACE = "etcd has space";

/** Lets only a higher quota through while etcd is out of space, and has that turn do without Kubernetes. */
export async function allowOnlyCure(turn: Turn, acts: readonly Act[]): Promise<void> {
  const { cluster, client, node, wanted, policy } = turn;
  const isControlPlane = node.role === "controlplane";
  if (wanted.shutdown === "withCluster" || (!isControlPlane && policy.notes?.has(HAS_SPACE, FRESH_MS))) return;
  // A dead member has to go, or be replaced, before the others can reboot for the cure.
  if (wanted.removal ?? wanted.destroy ?? acts.some(({ kind }) => kind === "install")) return;
  if ((acts.length === 0 && !isControlPlane) || !(await turn.isFounded())) return;
  const controlPlanes = cluster.controlPlanes.filter(({ route }) => !route.skipped);
  // An etcd that does not answer is passed over here. The quorum gates judge that case, and the change may be what
  // mends it.
  const ask = firstAnswer(isControlPlane ? [client] : controlPlanes, (one) => etcdAlarms(one, PATIENCE_MS));
  const alarms = await ask.catch(() => undefined);
  if (!alarms?.some(({ alarm }) => alarm === "NOSPACE")) return void (alarms && policy.notes?.add(HAS_SPACE));

  if (acts.length > 0 && !(isControlPlane && acts.some(raisesQuota))) {
    const reasons = describeAlarms(await readEtcdHealth(controlPlanes)).map((text) => `The cluster ${text}`);
    throw new TalosStackError(
      [`${client.label} was left as it is, since etcd is out of space.`, ...reasons].join("\n"),
    );
  }
  turn.cluster = cluster.with({ withoutKubernetes: true });
  turn.isEtcdFull = true;
  cluster.log.warn(
    `etcd is out of space, so ${client.label} is neither drained nor checked in Kubernetes. ` +
      "Once every control plane has the new quota, run: talos-stack defrag",
  );
}

function raisesQuota(act: Act): boolean {
  const change = "change" in act ? act.change : undefined;
  return change !== undefined && (quotaOf(change.wanted) ?? Infinity) > (quotaOf(change.running) ?? Infinity);
}
