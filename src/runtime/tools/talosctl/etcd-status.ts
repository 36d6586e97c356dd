import { parseBytes } from "../../support/bytes";
import type { NodeClient } from "./node-client";
import { TalosctlError } from "./talosctl";

/** talosctl rounds the sizes, in bytes, to two or three digits. */
export interface MemberStatus {
  readonly id: string;
  readonly size: number;
  readonly inUse: number;
  readonly isLeader: boolean;
}

export interface EtcdAlarm {
  /** The id of the member that raised it. */
  readonly member: string;
  readonly alarm: "NOSPACE" | "CORRUPT" | (string & {});
}

export async function memberStatus(node: NodeClient): Promise<MemberStatus> {
  const row = /([0-9a-f]{16})\s+([\d.]+ \w?B)\s+([\d.]+ \w?B) \(\S+\)\s+([0-9a-f]{16})\s/;
  const [, id, size, inUse, leader] = row.exec(await node.run(["etcd", "status"])) ?? [];
  if (!id || !size || !inUse) throw new TalosctlError("etcd status", "it names no member");
  return { id, size: parseBytes(size), inUse: parseBytes(inUse), isLeader: leader === id };
}

/** The minor version of the etcd 3 whose layout the data has. It rises once every member runs that. etcd 3.5 names none. */
export async function storageMinor(node: NodeClient): Promise<number> {
  const status = await node.run(["etcd", "status"]);
  const versions = /\b(?:true|false)\s+3\.(\d+)\.\d+(?:\s+3\.(\d+)\.\d+)?/.exec(status);
  if (!versions) throw new TalosctlError("etcd status", "it names no version");
  return Number(versions[2] ?? versions[1]);
}

/** Those of the whole cluster. It needs a quorum. */
export async function etcdAlarms(node: NodeClient, timeoutMs = 30_000): Promise<EtcdAlarm[]> {
  const rows = (await node.run(["etcd", "alarm", "list"], { timeoutMs })).matchAll(/([0-9a-f]{16})\s+([A-Z]+)\s*$/gm);
  return [...rows].map(([, member, alarm]) => ({ member: member!, alarm: alarm! }));
}
