// The plain stdout of a TalosCluster's Commands. It is a stored format: deletes and later runs find the cluster by it,
// with no passphrase, whatever the component is called by then.
import { sha256 } from "../../support/json";
import type { MachineIdentity } from "../../talos/machine-identity";
import type { NodeRoute, Role } from "../../talos/node";
import { parseRecord } from "../version";

export const CLUSTER_TYPE = "talos-stack:index:TalosCluster";

interface ClusterRecord {
  readonly version: 1;
  /** See `clusterKey`. */
  readonly cluster: string;
}

export interface NodeRecord extends ClusterRecord, NodeRoute {
  readonly kind: "node";
  readonly role: Role;
  readonly hostname: string;
  readonly machine?: string;
  /** Absent until a step has visited the running machine. */
  readonly identity?: MachineIdentity;
  /** Tells this entry from its replacement, which has the same URN. */
  readonly nonce: string;
  /** A keyed hash of all that decides the node's config. */
  readonly digest: string;
  /** See `spellingOf`. Absent until a step has rendered the node's config. */
  readonly spelling?: string;
  /** How many ups went over this node before the cluster was bootstrapped. */
  readonly attempt: number;
  /** The config waits for the node's next boot. */
  readonly staged?: boolean;
  /** Its stored delete resets the machine. */
  readonly resets?: boolean;
  readonly maintenanceAddress?: string;
  /** The nonce of the entry that this machine had at its former address. */
  readonly movedFrom?: string;
  /** See `packingOf`. Absent for a request that is plain, or that an earlier release packed. */
  readonly packing?: string;
  /** Its request names large patches that have entries of their own. */
  readonly sharesPatches?: boolean;
}

/** A node that has been skipped since it entered the spec. Its machine is no part of the cluster. */
export interface ReservationRecord extends ClusterRecord, NodeRoute {
  readonly kind: "reservation";
  readonly machine?: string;
}

export function isReservation({ kind }: NodeRecord | ReservationRecord): boolean {
  return kind === "reservation";
}

export interface NodeVersions {
  readonly talosVersion: string;
  readonly kubernetesVersion: string;
  /** Only for a skipped node, whose trigger does not name it. */
  readonly image?: string;
}

export interface UpgradeRecord extends ClusterRecord {
  readonly kind: "upgrade";
  readonly talosVersion: string;
  readonly kubernetesVersion: string;
  readonly contract: string;
  /** By name, the nodes that were left at other versions: canaries, and those that were skipped. */
  readonly own?: Readonly<Record<string, NodeVersions>>;
}

/** What the last upgrade left a node at. */
export function versionsOf({ own = {}, talosVersion, kubernetesVersion }: UpgradeRecord, name: string): NodeVersions {
  return Object.hasOwn(own, name) ? own[name]! : { talosVersion, kubernetesVersion };
}

export interface BootstrapRecord extends ClusterRecord {
  readonly kind: "bootstrap";
  /** By the nonce of each founding node, whose own step had ended before Talos made its id. */
  readonly identities?: Readonly<Record<string, MachineIdentity>>;
}

export function clusterKey(clusterId: string): string {
  return sha256(clusterId).slice(0, 16);
}

export function parseClusterRecord<R extends ClusterRecord = NodeRecord | UpgradeRecord | BootstrapRecord>(
  stdout: unknown,
): R | undefined {
  const record = parseRecord(stdout);
  return typeof record?.cluster === "string" ? (record as unknown as R) : undefined;
}

/** The same hardware: by `machine` where both name one, else by address. So adding or dropping the key is no change. */
export function isSameMachine(
  a: Pick<NodeRecord, "address" | "machine">,
  b: Pick<NodeRecord, "address" | "machine">,
): boolean {
  return a.machine !== undefined && b.machine !== undefined ? a.machine === b.machine : a.address === b.address;
}

export function bootstrapRecord(clusterId: string, identities?: BootstrapRecord["identities"]): string {
  const record: BootstrapRecord = { version: 1, kind: "bootstrap", cluster: clusterKey(clusterId), identities };
  return JSON.stringify(record);
}

/** Whether the last step that ran for a node ran on this address and machine. */
export function isRecordOf(record: NodeRecord | undefined, node: Partial<Pick<NodeRecord, "address" | "machine">>) {
  return record !== undefined && record.address === node.address && record.machine === node.machine;
}
