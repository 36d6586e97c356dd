import { DAY_MS, fromBase64, toBase64 } from "./certificate";
import type { KeyPair } from "./certificate";
import { issueTalosAdmin } from "./credentials";
import type { ClientCredentials } from "./credentials";
import type { SecretsBundle } from "./secrets-bundle";

/** The CAs that can be rotated, by their keys in a secrets bundle, in the order in which they are. */
export const AUTHORITIES = { os: "Talos", k8s: "Kubernetes" } as const;
export type Authority = keyof typeof AUTHORITIES;

/** Kept beside the bundle from before the first node changes until the last one has. A stored format. */
export interface Rotation {
  /** 2 with `bundle`, since a runtime that knows only CAs would finish it and forget the other keys. */
  readonly version: 1 | 2;
  readonly next: Partial<Record<Authority, KeyPair>>;
  /** For `rotate-secrets`: the whole bundle that it ends with, whose CAs are those of `next`. */
  readonly bundle?: SecretsBundle;
  /** Every node accepts clients of the new Talos CA. */
  readonly accepted: boolean;
  /** The addresses of nodes that the stack does not list. */
  readonly included: readonly string[];
  /** Nodes that keep the old CAs. */
  readonly omitted: readonly string[];
}

export const commandOf = ({ bundle }: Rotation): string => `talos-stack ${bundle ? "rotate-secrets" : "rotate-ca"}`;

export function unfinishedRotation(rotation: Rotation): string {
  const what = rotation.bundle ? "keys" : "CAs";
  return `A rotation of this cluster's ${what} has not finished, so nothing was done. To finish it, run: ${commandOf(rotation)}`;
}

export function authoritiesOf({ next }: Rotation): Authority[] {
  return (Object.keys(AUTHORITIES) as Authority[]).filter((authority) => next[authority]);
}

/** A client of one of the two Talos CAs, which trusts a node's certificate from either. */
export function rotationClient({ certs }: SecretsBundle, { next }: Rotation, isNew: boolean): ClientCredentials {
  const ca = toBase64([certs.os, ...(next.os ? [next.os] : [])].map(({ crt }) => fromBase64(crt).trim()).join("\n"));
  return { ...issueTalosAdmin((isNew && next.os) || certs.os, DAY_MS), ca };
}
