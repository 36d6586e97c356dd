// etcd's sizes and alarms. Talos calls an etcd healthy that answers reads, and under an alarm it takes no writes.
import { formatBytes } from "../support/bytes";
import { messageOf } from "../support/errors";
import { MachineConfig } from "../talos/machine-config";
import { etcdAlarms, memberStatus } from "../tools/talosctl/etcd-status";
import type { EtcdAlarm, MemberStatus } from "../tools/talosctl/etcd-status";
import type { NodeClient } from "../tools/talosctl/node-client";
import { firstAnswer } from "./cluster";

const QUOTA_FLAG = "quota-backend-bytes";
const DEFAULT_QUOTA = 2 * 1024 ** 3;
/** Leaves room for talosctl's rounding, and for the writes that have been waiting. */
const FULL = 0.95;

export interface MemberHealth extends MemberStatus {
  readonly name: string;
  /** As its config has it. Null when that turns the quota off. */
  readonly quota: number | null;
}

export interface EtcdHealth {
  readonly members: readonly MemberHealth[];
  /** Null when no member could be asked. */
  readonly alarms: readonly EtcdAlarm[] | null;
  readonly unknown: readonly { readonly name: string; readonly reason: string }[];
}

export function quotaOf(config: MachineConfig): number | null {
  const quota = Number([config.map("etcdArgs")[QUOTA_FLAG]].flat().at(-1) ?? 0);
  return quota < 0 ? null : quota || DEFAULT_QUOTA;
}

/** Asks once, and only reads. */
export async function readEtcdHealth(controlPlanes: readonly NodeClient[]): Promise<EtcdHealth> {
  const answers = await Promise.allSettled(
    controlPlanes.map(async (node) => {
      const [status, { running }] = await Promise.all([memberStatus(node), node.configs()]);
      return { name: node.route.name, ...status, quota: quotaOf(new MachineConfig(running)) };
    }),
  );
  const answering = controlPlanes.filter((_, index) => answers[index]!.status === "fulfilled");
  return {
    members: answers.flatMap((answer) => (answer.status === "fulfilled" ? answer.value : [])),
    alarms: await firstAnswer(answering, (node) => etcdAlarms(node)).catch(() => null),
    unknown: answers.flatMap((answer, index) =>
      answer.status === "rejected" ? { name: controlPlanes[index]!.route.name, reason: messageOf(answer.reason) } : [],
    ),
  };
}

export const fitsQuota = (bytes: number, { quota }: MemberHealth): boolean => quota === null || bytes < quota * FULL;

export const hasAlarm = ({ alarms }: EtcdHealth, kind: EtcdAlarm["alarm"]): boolean =>
  alarms?.some(({ alarm }) => alarm === kind) ?? false;

/** Each kind of alarm with its cure. It completes "The cluster ...". */
export function describeAlarms({ members, alarms }: EtcdHealth): string[] {
  return [...new Set(alarms?.map(({ alarm }) => alarm))].map((kind) => {
    const raisers = alarms!
      .filter(({ alarm }) => alarm === kind)
      .map(({ member }) => members.find(({ id }) => id === member)?.name ?? `member ${member}`);
    const lead = `has a ${kind} alarm in etcd, from ${raisers.join(", ")}, so Kubernetes can store no change.`;
    if (kind !== "NOSPACE")
      return `${lead} That member's data differs from the others'. Take a backup, and then recover the cluster from one that is older than the alarm.`;
    const sizes = members.map(
      ({ name, size, inUse, quota }) =>
        `${name} holds ${formatBytes(size)}, with ${formatBytes(inUse)} in use, of ${quota === null ? "no quota" : formatBytes(quota)}`,
    );
    const cure = members.every((member) => fitsQuota(member.inUse, member))
      ? `To free the unused space and clear the alarm, run: talos-stack defrag`
      : `Defragmenting cannot free enough. Raise cluster.etcd.extraArgs.${QUOTA_FLAG} in a patch for the control planes, run pulumi up, and then: talos-stack defrag`;
    return `${lead} ${sizes.join("; ")}. ${cure}`;
  });
}
