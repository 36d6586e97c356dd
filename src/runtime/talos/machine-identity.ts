// What tells one machine from another, since an address can pass between them.
import { sha256, stableJson } from "../support/json";
import { MachineConfig } from "./machine-config";
import type { NodeRoute, Role } from "./node";

/** A stored format. Cheap boards share a UUID and cloned disks an id, so a difference proves more than a match. */
export interface MachineIdentity {
  /** Talos makes it at the install, and keeps it in STATE. */
  readonly id?: string;
  /** The hardware's. Some boards have none. */
  readonly uuid?: string;
  /** `recover` stored it, and could not know whether the node's `machine` value changes with it. */
  readonly recovered?: boolean;
}

/** A machine as the stack knows it. */
export interface RecordedMachine extends NodeRoute {
  readonly role: Role;
  readonly identity?: MachineIdentity;
  /** With `configDigest`, it stands in until the record has an identity. */
  readonly hostname?: string;
  readonly configDigest?: string;
  /** Its config sets no hostname, so the machine may go by any other than `hostname`. */
  readonly isNamedByTalos?: boolean;
}

export function identitiesDiffer(a: MachineIdentity = {}, b: MachineIdentity = {}): boolean {
  return (["id", "uuid"] as const).some((key) => a[key] !== undefined && b[key] !== undefined && a[key] !== b[key]);
}

export function isSameIdentity(a: MachineIdentity = {}, b: MachineIdentity = {}): boolean {
  return a.id !== undefined && a.id === b.id && !identitiesDiffer(a, b);
}

/** The same for two configs that differ only in how they are written. */
export function configDigestOf(config: MachineConfig): string {
  const settings = new MachineConfig("").changesTo(config).map(({ path, after }) => [path.join("."), after]);
  return sha256(stableJson(Object.fromEntries(settings))).slice(0, 32);
}

export const sameMachinePhrase = (node: string): string => `same machine ${node}`;
