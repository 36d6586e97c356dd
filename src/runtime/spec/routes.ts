import { splitHostPort } from "../support/hosts";
import { routeOnly } from "../talos/node";
import type { NodeRoute } from "../talos/node";
import type { SpecNode } from "./schema";

type SpecWithNodes = { readonly nodes: Record<string, Partial<SpecNode>> };

const dialled = (endpoint: string) => {
  const { host, port = 50000 } = splitHostPort(endpoint);
  return `${host} ${port}`;
};

/**
 * Tells whether an endpoint leads to a control plane other than the node itself. Getting this wrong would hand
 * one machine another's first config. An endpoint that several control planes name belongs to the first.
 */
export function forwarders({ nodes }: SpecWithNodes): (name: string, endpoint: string) => boolean {
  const controlPlanes = Object.entries(nodes).filter(([, { role }]) => role === "controlplane");
  const owners = new Map<string, string>();
  for (const key of ["address", "endpoint"] as const) {
    for (const [name, { [key]: value }] of controlPlanes) {
      if (value !== undefined && !owners.has(dialled(value))) owners.set(dialled(value), name);
    }
  }
  return (name, endpoint) => (owners.get(dialled(endpoint)) ?? name) !== name;
}

export function routesOf(spec: { readonly nodes: Record<string, SpecNode> }): Map<string, NodeRoute> {
  const forwards = forwarders(spec);
  return new Map(
    Object.entries(spec.nodes).map(([name, { address, endpoint, skip }]) => [
      name,
      routeOnly({
        name,
        address,
        endpoint,
        proxied: endpoint !== undefined && forwards(name, endpoint),
        skipped: skip,
      }),
    ]),
  );
}

/** What a talosconfig lists as its endpoints. */
export function dialledEndpoints(nodes: readonly { role: SpecNode["role"]; route: NodeRoute }[]): string[] {
  const controlPlanes = nodes.filter(({ role, route }) => role === "controlplane" && !route.skipped);
  return [...new Set(controlPlanes.map(({ route }) => route.endpoint ?? route.address))];
}
