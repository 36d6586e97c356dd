// The part of reading another tool's state that is the same for Pulumi and for Terraform.
import { bundleOf } from "../runtime/formats/compat/machine-secrets";
import { InputError } from "../runtime/support/errors";
import { canonicalHost } from "../runtime/support/hosts";
import { mapOf, textsOf } from "../runtime/support/json";
import type { NodeRoute } from "../runtime/talos/node";
import type { ClientCredentials } from "../runtime/talos/pki/credentials";
import { type ClusterKeys, keysOfBundle } from "../runtime/tools/talosctl/secrets-file";
import type { OldCredentials } from "./founded-entries";
import type { Inheritance } from "./inheritance";

/** One resource of the Talos provider. */
export interface SourceEntry {
  readonly credentials?: ClientCredentials;
  readonly secrets?: unknown;
  readonly route?: NodeRoute;
  /** It names a node's own address, where another resource may name a load balancer. */
  readonly applies: boolean;
  /** Its delete wipes the node. */
  readonly resets?: boolean;
  readonly kubeconfig?: unknown;
  /** The `talosVersion` that secrets or a config were made for. */
  readonly contract?: unknown;
}

export interface SourceCluster<Entry> {
  /** Undefined when the state holds none, as with write-only arguments. */
  readonly keys?: ClusterKeys;
  readonly routes: readonly NodeRoute[];
  readonly inherited: Inheritance;
  readonly handedOut: OldCredentials;
  /** The entries that belong to this cluster, or to none. */
  readonly own: readonly Entry[];
}

/** Entries belong together when they share a CA. Of several clusters, `nodes` has to name one. */
export function clusterAmong<Entry extends SourceEntry>(
  label: string,
  entries: readonly Entry[],
  nodes: readonly string[],
): SourceCluster<Entry> {
  const authorities = [...new Set(entries.flatMap(({ credentials }) => credentials?.ca ?? []))];
  const membersOf = (ca: string) => entries.filter(({ credentials }) => credentials?.ca === ca);
  const addressesOf = (ca: string) => [...new Set(membersOf(ca).flatMap(({ route }) => route?.address ?? []))];
  const chosen = authorities.filter((ca) => addressesOf(ca).some((address) => nodes.includes(address)));
  if (authorities.length > 1 && chosen.length !== 1) {
    const clusters = authorities.map((ca) => `  ${addressesOf(ca).join(", ") || "(no node)"}`);
    throw new InputError(
      [`${label} holds ${authorities.length} clusters. Choose one with --node ADDRESS:`, ...clusters].join("\n"),
    );
  }
  const own = authorities.length > 1 ? membersOf(chosen[0]!) : entries;
  const routes = own.toSorted((a, b) => Number(b.applies) - Number(a.applies)).flatMap(({ route }) => route ?? []);
  const secrets = own.find((entry) => entry.secrets)?.secrets;
  const credentials = own.find((entry) => entry.credentials)?.credentials;
  const resetting = own.flatMap(({ resets, route }) => (resets && route ? route.address : []));
  return {
    inherited: {
      // A config's own word comes after that of the secrets, and counts more.
      contract: { likely: own.map(({ contract }) => contractIn(contract)).findLast(Boolean) },
      nodes: new Map(resetting.map((address) => [address, { onRemove: "reset" }])),
    },
    handedOut: { talos: credentials, kubeconfig: textsOf(own.map(({ kubeconfig }) => kubeconfig)).find(Boolean) },
    // From the CA where it is there, since the stored certificate may have expired.
    keys: secrets ? keysOfBundle(bundleOf(secrets)) : credentials && { credentials, endpoints: [], nodes: [] },
    routes: routes.filter(({ address }, index) => routes.findIndex((other) => other.address === address) === index),
    own,
  };
}

export function contractIn(version: unknown): number | undefined {
  return Number(/^v?1\.(\d+)/.exec(String(version))?.[1]) || undefined;
}

export const resetsIn = (onDestroy: unknown): boolean => String(mapOf(onDestroy).reset) === "true";

export function routeIn({ node, endpoint }: Record<string, unknown>): NodeRoute | undefined {
  if (typeof node !== "string") return undefined;
  const address = canonicalHost(node);
  const dialled = typeof endpoint === "string" && canonicalHost(endpoint) !== address ? endpoint : undefined;
  return { name: address, address, ...(dialled && { endpoint: dialled }) };
}
