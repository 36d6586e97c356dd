import { splitHostPort } from "../support/hosts";

export type Role = "controlplane" | "worker";

/** How to reach one node. */
export interface NodeRoute {
  readonly name: string;
  readonly address: string;
  /** What to dial instead of the address, as `host` or `host:port`. */
  readonly endpoint?: string;
  /** The endpoint is a control plane that forwards calls, not the node itself. */
  readonly proxied?: boolean;
  /** The spec says that it is away. No client with this route dials anything. */
  readonly skipped?: boolean;
}

export function routeOnly({ name, address, endpoint, proxied, skipped }: NodeRoute): NodeRoute {
  return { name, address, ...(endpoint && { endpoint }), ...(proxied && { proxied }), ...(skipped && { skipped }) };
}

/** For a stage of `talosctl get machinestatus`. */
export function isShuttingDown(stage: string | undefined): boolean {
  return ["rebooting", "shutting down", "resetting", "upgrading"].includes(stage ?? "");
}

/** Talos takes the rest of a hostname for the domain. */
export function etcdNameOf(hostname: string): string {
  return hostname.split(".")[0]!;
}

/** As a node's `hostname`, sets none. The node's name should then be the one that it has in Kubernetes. */
export const AUTO_HOSTNAME = "auto";

/** For an address that the operator has typed, with or without a port. */
export function routeTo(text: string): NodeRoute {
  const { host, port } = splitHostPort(text);
  return { name: host, address: host, ...(port !== undefined && port !== 50000 && { endpoint: text.trim() }) };
}
