import type { ClusterGates, PoolGates } from "../formats/cluster/request-types";
import type { MigratedGates } from "../spec/probe-checks";
import { splitHostPort } from "../support/hosts";
import { parseDuration } from "../support/wait";
import { routeOnly } from "../talos/node";
import type { NodeRoute } from "../talos/node";
import type { ClientCredentials } from "../talos/pki/credentials";
import { rolloutRulesOf } from "../talos/rollout-rules";
import { NodeClient } from "../tools/talosctl/node-client";
import { Cluster } from "./cluster";
import type { ClusterOptions, WaitLimits } from "./cluster";
import type { Session } from "./session";

export type Policy = Omit<ClusterOptions, "log" | "controlPlanes">;

/** The one way from a cluster's credentials to its nodes and its gates, for both APIs and for the commands. */
export class Connection {
  constructor(
    readonly session: Session,
    private readonly credentials: ClientCredentials,
    private readonly policy: Policy,
  ) {}

  client(route: NodeRoute): NodeClient {
    return new NodeClient(this.session.talosctl, routeOnly(route), this.credentials);
  }

  /** Of several routes to one host, the first counts. */
  clients(routes: readonly NodeRoute[]): NodeClient[] {
    const hosts = routes.map(({ address }) => splitHostPort(address).host);
    return routes.filter((_, index) => hosts.indexOf(hosts[index]!) === index).map((route) => this.client(route));
  }

  cluster(controlPlanes: readonly NodeRoute[] = [], policy: Partial<Policy> = {}): Cluster {
    return new Cluster({
      ...this.policy,
      ...policy,
      log: this.session.log,
      controlPlanes: this.clients(controlPlanes),
    });
  }
}

/** The timeouts and gates that a `TalosCluster` puts in its requests. */
export function policyOf(request: ClusterGates) {
  const { timeouts, probes, allowQuorumLoss, soak = "" } = request;
  return {
    timeouts: waitLimitsOf(timeouts),
    probes,
    allowQuorumLoss,
    soakMs: parseDuration(soak),
    storageMs: parseDuration(timeouts.storage ?? ""),
    ...rolloutRulesOf(request),
  };
}

/** The same from a migrated program's talos-stack.json. */
export function migratedPolicyOf({ storageTimeout = "", ...gates }: MigratedGates = {}) {
  return { ...gates, storageMs: parseDuration(storageTimeout) };
}

/** The cluster as the nodes of one pool have to find it and leave it. */
export function withPoolGates(cluster: Cluster, pool: PoolGates | undefined): Cluster {
  if (!pool) return cluster;
  const { probes = [], soakMs = 0 } = cluster.options;
  const own = parseDuration(pool.soak ?? "") ?? 0;
  return cluster.with({ probes: [...probes, ...(pool.probes ?? [])], soakMs: soakMs + own });
}

function waitLimitsOf(durations: Record<keyof WaitLimits, string>): WaitLimits {
  const ms = (key: keyof WaitLimits) => parseDuration(durations[key])!;
  return { node: ms("node"), health: ms("health"), drain: ms("drain"), upgrade: ms("upgrade") };
}
