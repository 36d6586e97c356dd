import { formatBytes } from "../support/bytes";
import { TalosStackError } from "../support/errors";
import { NotYet } from "../support/wait";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { ChangePolicy, Target } from "./change";
import type { Cluster } from "./cluster";
import { waitForEtcdMember } from "./etcd";
import { describeAlarms, fitsQuota, hasAlarm, readEtcdHealth } from "./etcd-health";
import type { EtcdHealth } from "./etcd-health";
import { answerOrRefuse } from "./gates/answer";
import { requireEtcdCanRisk } from "./gates/quorum";
import { requireRecorded } from "./gates/recorded-machine";
import { saveEtcdSnapshot } from "./snapshots/etcd-snapshot";

/** A member serves nothing while it rewrites its database, which takes minutes on a slow disk. */
const DEFRAG_TIMEOUT_MS = 30 * 60_000;

export interface Defragmented {
  readonly before: EtcdHealth;
  readonly after: EtcdHealth;
  /** By name. */
  readonly order: readonly string[];
  readonly isAlarmCleared: boolean;
}

/** Waits until each of them has given its sizes. Refuses a corrupt database, which a rewrite could make worse. */
export async function requireEtcdHealth(cluster: Cluster, nodes: readonly NodeClient[]): Promise<EtcdHealth> {
  const question = { what: "the sizes and alarms of etcd", refusal: "Nothing more was defragmented." };
  const health = await answerOrRefuse(cluster, { ...question, timeout: "health" }, async () => {
    const read = await readEtcdHealth(nodes);
    const [unknown] = read.unknown;
    if (unknown) throw new NotYet(`${unknown.name}: ${unknown.reason}`);
    if (!read.alarms) throw new NotYet("no member lists the alarms");
    return read;
  });
  if (!hasAlarm(health, "CORRUPT")) return health;
  throw new TalosStackError(
    [...describeAlarms(health).map((text) => `The cluster ${text}`), question.refusal].join("\n"),
  );
}

export const leaderLast = ({ members }: EtcdHealth): string[] =>
  members.toSorted((a, b) => Number(a.isLeader) - Number(b.isLeader)).map(({ name }) => name);

/** One member at a time, and the leader last. Then it clears a NOSPACE alarm, if every member has room again. */
export async function defragment(
  cluster: Cluster,
  nodes: readonly Target[],
  policy: Pick<ChangePolicy, "plan" | "setAddress">,
  beforeTurn: () => Promise<void>,
): Promise<Defragmented> {
  const { log, options } = cluster;
  const clients = nodes.map(({ client }) => client);
  for (const node of nodes) await requireRecorded(cluster, node, policy);
  const before = await requireEtcdHealth(cluster, clients);
  const order: string[] = [];
  let health = before;
  while (order.length < nodes.length) {
    // Anew each time, since the leader can change.
    const name = leaderLast(health).find((candidate) => !order.includes(candidate))!;
    const node = nodes.find(({ client }) => client.route.name === name)!;
    const { client } = node;
    await log.step("defrag", name, async () => {
      await beforeTurn();
      if (order.length === 0) await saveEtcdSnapshot(client, { stack: options.stack, reason: "before-defrag" });
      await requireEtcdCanRisk(cluster, client);
      await requireRecorded(cluster, node, policy);
      log.progress(`${client.label} defragments its database`);
      await client.run(["etcd", "defrag"], { timeoutMs: DEFRAG_TIMEOUT_MS });
      await waitForEtcdMember(cluster, client);
    });
    order.push(name);
    health = await requireEtcdHealth(cluster, clients);
    log.progress(
      `${client.label} now holds ${formatBytes(health.members.find((member) => member.name === name)!.size)}`,
    );
  }
  const isCured = hasAlarm(health, "NOSPACE") && health.members.every((member) => fitsQuota(member.size, member));
  if (isCured) await clients[0]!.run(["etcd", "alarm", "disarm"]);
  const after = isCured ? await requireEtcdHealth(cluster, clients) : health;
  return { before, after, order, isAlarmCleared: isCured && !hasAlarm(after, "NOSPACE") };
}
