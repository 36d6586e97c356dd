import { join } from "node:path";
import { durationOf } from "../../formats/compat/arguments";
import { liveEntries } from "../../formats/compat/entries";
import { ALLOW_QUORUM_LOSS, compatOverrides, SKIP_DRAIN } from "../../formats/compat/overrides";
import { appliedNodes, recordedNodes } from "../../formats/compat/records";
import { machineKey, routeOfMachine } from "../../formats/compat/requests";
import type { MachineRequest } from "../../formats/compat/requests";
import { readUpdateLog } from "../../formats/update-log";
import type { StandIn } from "../../formats/update-log";
import type { ChangePolicy, Target } from "../../operations/change";
import type { Cluster } from "../../operations/cluster";
import { Connection, migratedPolicyOf } from "../../operations/connection";
import { healthyMemberId } from "../../operations/etcd";
import { standInsOf, stateSoFar } from "../../stack/running-update";
import { splitHostPort } from "../../support/hosts";
import { withLock } from "../../support/lock";
import { workDirectory } from "../../support/project";
import type { MachineIdentity, RecordedMachine } from "../../talos/machine-identity";
import type { NodeRoute, Role } from "../../talos/node";
import { DAY_MS } from "../../talos/pki/certificate";
import type { NodeClient } from "../../tools/talosctl/node-client";
import type { CommandContext } from "../handler";

export const QUORUM_ADVICE = `To go on all the same, set ${ALLOW_QUORUM_LOSS}=1 for one up`;

/** A request's node, and its ways to the rest of a cluster that no spec describes. */
export class MachineAccess extends Connection {
  readonly node: NodeClient;
  readonly timeoutMs: number;
  private standIns?: ReturnType<typeof standInsOf>;

  constructor(
    readonly request: MachineRequest,
    context: CommandContext,
    defaultTimeout?: string,
  ) {
    const ms = durationOf("timeouts", request.timeouts[context.verb], defaultTimeout);
    super(context, request.credentials, {
      stack: request.stack,
      timeouts: { node: ms, health: ms, drain: ms, upgrade: ms },
      ...compatOverrides(),
      ...migratedPolicyOf(readUpdateLog(request.stack).gates[0]?.gates),
      quorumAdvice: `${QUORUM_ADVICE}, or use applyMode "staged" and reboot the node yourself.`,
      kubernetesAdvice: `If the Kubernetes API cannot be reached from here, drain it yourself and set ${SKIP_DRAIN}=1.`,
    });
    for (const key of ["node", "endpoint"] as const) {
      if (request.hidden.includes(key)) context.talosctl.masker.add(request[key]);
    }
    this.node = this.client(routeOfMachine(request));
    this.timeoutMs = ms;
  }

  /** A route to the request's own node gets the request's client, so that the node has only one. */
  override clients(routes: readonly NodeRoute[]): NodeClient[] {
    const hostOf = ({ route }: NodeClient) => splitHostPort(route.address).host;
    return super.clients(routes).map((client) => (hostOf(client) === hostOf(this.node) ? this.node : client));
  }

  /** Pulumi runs unrelated resources at once. Whatever may take a node out of service waits for its turn. */
  inTurn<T>(work: () => Promise<T>): Promise<T> {
    return withLock(join(workDirectory(this.request.stack), "control-plane"), DAY_MS, work);
  }

  /** The cluster's nodes that an apply has finished with, also in this update. */
  machines(): RecordedMachine[] {
    const { ca } = this.request.credentials;
    return appliedNodes(stateSoFar(this.request), ca).map((node) => ({ ...this.standIn(node.address), ...node }));
  }

  standIn(address: string): Omit<StandIn, "key"> | undefined {
    return (this.standIns ??= standInsOf(this.request)).get(machineKey(this.request.credentials.ca, address));
  }

  /** Those with an apply; a program that hands its configs over as user data names them only in its Bootstraps. */
  controlPlanes(): NodeRoute[] {
    const applied = this.machines().filter(({ role }) => role === "controlplane");
    return applied.length > 0 ? applied : this.bootstraps();
  }

  private bootstraps(): NodeRoute[] {
    return recordedNodes(liveEntries(stateSoFar(this.request), "bootstrap"), this.request.credentials.ca);
  }

  /**
   * Whether this update is the cluster's first. Otherwise only the machines can say whether etcd runs, since the
   * Bootstrap may be in another stack, or the cluster may have been rebuilt since it ran.
   */
  bootstrap(): NonNullable<ChangePolicy["bootstrap"]> {
    const before = readUpdateLog(this.request.stack).state[0]?.resources ?? [];
    const isFirst = appliedNodes(before, this.request.credentials.ca).length + this.bootstraps().length === 0;
    return isFirst ? "pending" : "unknown";
  }

  /** The stored routes need not list every control plane. Any other member is found by asking etcd. */
  clusterOf({ role, client }: Pick<Target, "role" | "client">): Cluster {
    return this.cluster([...(role === "controlplane" ? [client.route] : []), ...this.controlPlanes()]);
  }

  /** For a node of a resource that is no apply. Its apply's record counts, if it has one. */
  target(client: NodeClient, role: Role, identity?: MachineIdentity): Target {
    const machines = this.machines();
    const own = machines.find(({ address }) => address === client.route.address);
    const others = machines.filter(({ address }) => address !== client.route.address);
    return { client, role, recorded: [own ?? { ...client.route, role, identity }], others };
  }

  /** Every member of etcd, reached through one that is healthy. Throws when that one is not. */
  async etcdPeers(through: NodeClient): Promise<NodeRoute[]> {
    const own = await healthyMemberId(through);
    const endpoint = through.route.endpoint ?? through.route.address;
    const others = (await through.etcdMembers()).filter(({ id }) => id !== own);
    const routes = others.map(({ hostname, peerHosts: [address = hostname] }) => ({
      name: hostname || address,
      address,
    }));
    return [through.route, ...routes.map((route) => ({ ...route, endpoint, proxied: true }))];
  }
}
