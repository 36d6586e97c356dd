import type { SimulatedNode } from "../node";
import { EtcdCluster, type Member, peerUrlOf } from "./cluster";

/** etcd on one node: its data directory and its service. */
export class EtcdService {
  /** The cluster whose data is in /var/lib/etcd. */
  cluster?: EtcdCluster;
  /** A snapshot that was uploaded for recovery. */
  upload?: Buffer;
  /** etcd reads it when it starts. A negative one is none. */
  quota = 0;
  /** The CAs in its file at its start. It reads its own certificate anew for each connection. */
  private trusted: string[] = [];
  private identity?: Member;
  private phase: "off" | "mounting" | "on" | "founding" | "left" = "off";
  private joinableSince?: number;

  constructor(private readonly node: SimulatedNode) {}

  /** Its entry in the member list. A member that was removed keeps its data and has none. */
  get member(): Member | undefined {
    return this.cluster?.members.find((member) => member === this.identity);
  }

  get mounted(): boolean {
    return this.phase !== "off" && this.phase !== "mounting";
  }

  get running(): boolean {
    const { etcdUnhealthy, failingServices } = this.node.faults;
    if (this.phase !== "on" || !this.member || etcdUnhealthy || failingServices?.etcd) return false;
    if (this.minor < this.cluster!.storageMinor) return false;
    const { members } = this.cluster!;
    return (
      this.speaksWith(this) && members.filter(({ node }) => this.speaksWith(node.etcd)).length > members.length / 2
    );
  }

  /** Each trusts the CA that the other's certificate is from. A machine that is gone objects to nobody. */
  speaksWith(other: EtcdService): boolean {
    const trusts = (one: EtcdService, { node }: EtcdService) => one.trusted.includes(node.config?.etcdCas[0]);
    return !other.node.config || (other !== this && !other.cluster) || (trusts(this, other) && trusts(other, this));
  }

  /** Of the etcd 3 that its Talos brings. */
  get minor(): number {
    return this.node.minor >= 14 ? 7 : this.node.minor >= 11 ? 6 : 5;
  }

  get healthy(): boolean {
    return this.running && this.cluster!.hasQuorum;
  }

  get serviceState(): string {
    if (!this.mounted) return "Waiting";
    if (this.phase === "left") return "Finished";
    if (!this.cluster) return "Preparing";
    return this.member ? "Running" : "Waiting";
  }

  start(): void {
    if (!this.node.isControlPlane) return;
    this.phase = "mounting";
    this.trusted = this.node.config!.etcdCas;
    this.quota = Number(this.node.config?.cluster.etcd?.extraArgs?.["quota-backend-bytes"] ?? 0) || 2 ** 31;
    this.node.after(this.node.simulator.timings.mount, () => (this.phase = "on"));
  }

  stop(): void {
    this.phase = "off";
    this.joinableSince = undefined;
  }

  /** Talos keeps its member's peer URL at the node's address. */
  advertise(): void {
    if (this.member) this.member.peerUrl = peerUrlOf(this.node);
  }

  wipe(): void {
    this.cluster = this.identity = this.upload = undefined;
  }

  /** Nothing but this node's own empty data directory guards against founding a second cluster. */
  bootstrap(snapshot?: Buffer): void {
    if (this.phase === "founding") return;
    this.phase = "founding";
    this.node.after(this.node.simulator.timings.etcdStart, () => {
      const cluster = new EtcdCluster(this.node, snapshot);
      this.node.simulator.etcdClusters.push(cluster);
      this.enter(cluster);
      this.node.journal.record("etcd-founded", { recovered: snapshot !== undefined });
    });
  }

  /** The service stays stopped until the next boot, when the node joins again. */
  leave(): void {
    this.cluster!.remove(this.member!);
    this.wipe();
    this.phase = "left";
    this.node.journal.record("etcd-leave");
  }

  tick(): void {
    const { simulator, faults } = this.node;
    if (this.running) this.cluster!.convertStorage();
    if (this.running) this.cluster!.checkQuotas();
    const wantsToJoin = this.phase === "on" && !this.cluster && !faults.etcdJoinFails;
    const cluster = wantsToJoin ? simulator.etcdClusters.find((other) => other.admits(this.node)) : undefined;
    this.joinableSince = cluster && (this.joinableSince ?? Date.now());
    if (!cluster || Date.now() < this.joinableSince! + simulator.timings.etcdJoin) return;
    this.enter(cluster);
    this.node.journal.record("etcd-join");
  }

  private enter(cluster: EtcdCluster): void {
    this.cluster = cluster;
    this.identity = cluster.add(this.node);
    this.phase = "on";
  }
}
