import type { EtcdHealth } from "../operations/etcd-health";
import { formatBytes } from "../support/bytes";
import { printTable } from "./program";

export function printEtcdTable({ members, alarms }: Pick<EtcdHealth, "members" | "alarms">): void {
  const alarmsOf = (id: string) => alarms?.flatMap(({ member, alarm }) => (member === id ? alarm : [])).join(",");
  printTable([
    ["ETCD MEMBER", "SIZE", "IN USE", "QUOTA", "LEADER", "ALARMS"],
    ...members.map(({ id, name, size, inUse, quota, isLeader }) => [
      ...[name, formatBytes(size), formatBytes(inUse), quota === null ? "none" : formatBytes(quota)],
      ...[isLeader ? "yes" : "no", (alarmsOf(id) ?? "unknown") || "none"],
    ]),
  ]);
}
