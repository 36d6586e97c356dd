/** What was done to a node or the cluster through their APIs. */
const CHANGES = [
  "apply", // mode, config (text), first, changed
  "bootstrap", // recover
  "upgrade", // image, api ("legacy" | "lifecycle")
  "reboot",
  "rollback",
  "shutdown", // force
  "reset", // graceful, reboot, labels
  "etcd-leave",
  "etcd-remove", // member (its hostname), of (its machine); `node` is the one that was asked
  "etcd-forfeit",
  "etcd-defrag",
  "etcd-disarm",
  "cordon",
  "uncordon",
  "evict", // pod
  "node-deleted",
] as const;

export type Kind =
  | (typeof CHANGES)[number]
  | "contact" // a TCP connection to the Talos API
  | "call" // method, via (the endpoint's name); recorded whether or not it succeeds
  | "dry-run"
  | "pull" // image
  | "snapshot"
  | "down" // cause, membersDown
  | "up" // version, maintenance
  | "lease" // from, to
  | "ca-changed" // which
  | "kubernetes-version" // component, from, to
  | "etcd-founded"
  | "etcd-join"
  | "kubernetes-contact" // a TCP connection to the Kubernetes API; it belongs to no node
  | "kubernetes-up"
  | "kubernetes-down";

export interface Entry {
  kind: Kind;
  /** The machine's name in the simulator, whichever address or hostname it has. */
  node?: string;
  at: number;
  [detail: string]: unknown;
}

/** A live view of what happened, in order. */
export class Journal {
  constructor(
    private readonly log: Entry[] = [],
    private readonly from = 0,
    private readonly node?: string,
  ) {}

  record(kind: Kind, details: object = {}): void {
    this.log.push({ kind, node: this.node, at: Date.now(), ...details });
  }

  get entries(): Entry[] {
    return this.log.slice(this.from).filter((entry) => this.node === undefined || entry.node === this.node);
  }

  /** A view that is empty now and fills with what happens next. */
  fromNow(): Journal {
    return new Journal(this.log, this.log.length, this.node);
  }

  forNode(name: string): Journal {
    return new Journal(this.log, this.from, name);
  }

  of(...kinds: Kind[]): Entry[] {
    return this.entries.filter((entry) => kinds.includes(entry.kind));
  }

  count(kind: Kind): number {
    return this.of(kind).length;
  }

  /** The node of each such entry, in order. */
  nodes(kind: Kind): (string | undefined)[] {
    return this.of(kind).map((entry) => entry.node);
  }

  /** Everything that changed a node or the cluster, as lines such as `apply cp-1`. */
  changes(): string[] {
    return this.of(...CHANGES).map((entry) => `${entry.kind} ${entry.node}`);
  }

  /** The machines that any change was done to. A removal from etcd counts for the member, not for the node that was asked. */
  harmed(): string[] {
    return [...new Set(this.of(...CHANGES).map(({ of, node }) => (of as string | undefined) ?? node!))].sort();
  }

  /** The names of the nodes that were connected to, or reached through another node. */
  contacted(): string[] {
    return [...new Set(this.of("contact", "call").map((entry) => entry.node!))].sort();
  }

  /** The most etcd members that were out of service just after an API call took one of them down. */
  maxControlPlanesDown(): number {
    const asked = this.of("down").filter((entry) => entry.cause !== "power");
    return Math.max(0, ...asked.map((entry) => entry.membersDown as number));
  }
}
