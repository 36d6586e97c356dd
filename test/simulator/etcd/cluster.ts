import { randomBytes } from "node:crypto";
import { urlHost } from "../addresses";
import { ApiError } from "../api/protocol";
import { KubernetesCluster } from "../kubernetes/cluster";
import type { SimulatedNode } from "../node";

export interface Member {
  /** Sixteen hex digits, as talosctl prints it. */
  id: string;
  hostname: string;
  peerUrl: string;
  node: SimulatedNode;
  /** Of its database file, in bytes. */
  size: number;
}

export interface Alarm {
  member: Member;
  alarm: "NOSPACE" | "CORRUPT";
}

export const peerUrlOf = (node: SimulatedNode) => `https://${urlHost(node.addresses.ip)}:2380`;

const isRunning = (member: Member) => member.node.etcd.member === member && member.node.etcd.running;

/** What one bootstrap founds: etcd's membership rules, and the Kubernetes that keeps its data there. */
export class EtcdCluster {
  members: Member[] = [];
  readonly kubernetes: KubernetesCluster;
  /** The bytes of each database that hold data. Only a defragmentation shrinks a file to them. */
  inUse = 2_100_000;
  /** They hold for the whole cluster, which takes no writes until they are disarmed, whatever has become of the cause. */
  alarms: Alarm[] = [];
  /** Of the etcd 3 whose layout the data has. An older etcd does not start on it. */
  storageMinor: number;
  private elected?: Member;

  constructor(founder: SimulatedNode, snapshot?: Buffer) {
    this.storageMinor = founder.etcd.minor;
    this.kubernetes = new KubernetesCluster(this, founder, snapshot);
  }

  /** Members whose etcd is running. One whose machine was wiped stays listed, and never runs again. */
  get running(): Member[] {
    return this.members.filter(isRunning);
  }

  get firstRunning(): Member | undefined {
    return this.members.find(isRunning);
  }

  get membersDown(): number {
    return this.members.length - this.running.length;
  }

  get hasQuorum(): boolean {
    return this.running.length > this.members.length / 2;
  }

  get leader(): Member | undefined {
    if (!this.hasQuorum) return undefined;
    if (!this.running.includes(this.elected!)) this.elected = this.running[0];
    return this.elected;
  }

  /** The layout follows once every member runs a newer etcd. */
  convertStorage(): void {
    if (this.membersDown === 0) this.storageMinor = Math.min(...this.members.map(({ node }) => node.etcd.minor));
  }

  grow(sizes: { size: number; inUse: number }): void {
    this.inUse = sizes.inUse;
    for (const member of this.members) member.size = sizes.size;
    this.checkQuotas();
  }

  /** Clears every alarm, as Talos asks for. Kubernetes's next write brings back one whose cause remains. */
  disarm(): Alarm[] {
    const cleared = this.alarms.splice(0);
    this.checkQuotas();
    return cleared;
  }

  checkQuotas(): void {
    const full = this.running.find(({ size, node }) => node.etcd.quota > 0 && size >= node.etcd.quota);
    if (full && !this.alarms.some(({ alarm }) => alarm === "NOSPACE"))
      this.alarms.push({ member: full, alarm: "NOSPACE" });
  }

  /** Returns the new leader, if `member` was the leader. */
  forfeit(member: Member): Member | undefined {
    if (this.members.length === 1) throw new ApiError("UNKNOWN", "cannot forfeit leadership, only one member");
    if (this.leader !== member) return undefined;
    return (this.elected = this.running.find((other) => other !== member));
  }

  /** etcd takes no new member while one is down, nor a second one with the same peer URL. */
  admits(node: SimulatedNode): boolean {
    const taken = this.members.some((member) => member.peerUrl === peerUrlOf(node));
    const isTrusted = this.running.some((member) => node.etcd.speaksWith(member.node.etcd));
    return isTrusted && this.hasQuorum && this.membersDown === 0 && !taken;
  }

  add(node: SimulatedNode): Member {
    const member = {
      id: randomBytes(8).toString("hex"),
      hostname: node.hostname,
      peerUrl: peerUrlOf(node),
      node,
      size: 2 * this.inUse,
    };
    this.members.push(member);
    return member;
  }

  remove(member: Member): void {
    const others = this.members.filter((other) => other !== member);
    const stillRunning = this.running.filter((other) => other !== member);
    if (!this.hasQuorum) throw new ApiError("UNAVAILABLE", "etcdserver: no leader");
    if (others.length === 0) {
      throw new ApiError("UNKNOWN", "etcdserver: re-configuration failed due to not enough started members");
    }
    if (stillRunning.length <= others.length / 2) throw new ApiError("UNAVAILABLE", "etcdserver: unhealthy cluster");
    this.members = others;
  }
}
