import { join } from "node:path";
import { durationOf } from "../../formats/compat/arguments";
import { liveEntries } from "../../formats/compat/entries";
import { ALLOW_QUORUM_LOSS, compatOverrides, SKIP_DRAIN } from "../../formats/compat/overrides";
import { appliedNodes, recordedNodes } from "../../formats/compat/records";
import { routeOfMachine } from "../../formats/compat/requests";
import type { MachineRequest } from "../../formats/compat/requests";
import { isBootstrapped } from "../../operations/bootstrap";
import { Connection } from "../../operations/connection";
import { healthyMemberId } from "../../operations/etcd";
import { answerOrRefuse } from "../../operations/gates/answer";
import { isEtcdServing } from "../../operations/gates/quorum";
import { splitHostPort } from "../../support/hosts";
import { withLock } from "../../support/lock";
import { workDirectory } from "../../support/project";
import type { NodeRoute, Role } from "../../talos/node";
import { DAY_MS } from "../../talos/pki/certificate";
import { loadSettings } from "../../talos/settings";
import { exportStack } from "../../tools/pulumi/cli";
import { resourcesOf } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import type { NodeClient } from "../../tools/talosctl/node-client";
import type { CommandContext } from "../handler";

const QUORUM_ADVICE = `To go on all the same, set ${ALLOW_QUORUM_LOSS}=1 for one up`;

/** A request's node, and its ways to the rest of a cluster that no spec describes. */
export class MachineAccess extends Connection {
  readonly node: NodeClient;
  readonly timeoutMs: number;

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
      ignoreBudgets: loadSettings().ignoreBudgets,
      quorumAdvice: `${QUORUM_ADVICE}, or use applyMode "staged" and reboot the node yourself.`,
      kubernetesAdvice: `If the Kubernetes API cannot be reached from here, drain it yourself and set ${SKIP_DRAIN}=1.`,
    });
    for (const key of ["node", "endpoint"] as const) {
      if (request.hidden.includes(key)) context.talosctl.masker.add(request[key]);
    }
    this.node = this.client(routeOfMachine(request));
    this.timeoutMs = ms;
  }

  /** The request's own client stands for its node. */
  override clients(routes: readonly NodeRoute[]): NodeClient[] {
    const hostOf = ({ route }: NodeClient) => splitHostPort(route.address).host;
    return super.clients(routes).map((client) => (hostOf(client) === hostOf(this.node) ? this.node : client));
  }

  /** Pulumi runs unrelated resources at once. Whatever may take a node out of service waits for its turn. */
  inTurn<T>(work: () => Promise<T>): Promise<T> {
    return withLock(join(workDirectory(this.request.stack), "control-plane"), DAY_MS, work);
  }

  async state(): Promise<StateResource[]> {
    return resourcesOf(await exportStack(this.request.stack));
  }

  /** Those with an apply; a program that hands its configs over as user data names them only in its Bootstraps. */
  recordedControlPlanes(resources: readonly StateResource[]): NodeRoute[] {
    const { ca } = this.request.credentials;
    const applied = appliedNodes(resources, ca).filter(({ role }) => role === "controlplane");
    return applied.length > 0 ? applied : recordedNodes(liveEntries(resources, "bootstrap"), ca);
  }

  /**
   * Control planes through which the gates can ask, or none when the machines say that there is no etcd to be careful
   * with. Routes only tell whom to ask: the members that they miss are found through etcd.
   */
  async servingControlPlanes(role: Role, declared: readonly NodeRoute[] = []): Promise<readonly NodeRoute[]> {
    const { node } = this;
    const own = role === "controlplane" ? [node.route] : [];
    const cluster = this.cluster();
    let others = declared.length > 0 ? declared : undefined;
    const refusal =
      `Nothing was done to ${node.label}. Bring a control plane back. ` +
      `${QUORUM_ADVICE}, together with ${SKIP_DRAIN}=1.`;
    if (cluster.options.allowQuorumLoss && cluster.options.withoutKubernetes) return [...declared, ...own];
    return answerOrRefuse(cluster, { what: "the state of etcd", timeout: "health", refusal }, async () => {
      if (own.length > 0 && (await isEtcdServing([node]))) return [...declared, ...own];
      const routes = [...(others ??= this.recordedControlPlanes(await this.state())), ...own];
      try {
        return (await isEtcdServing(this.clients(routes))) ? routes : [];
      } catch (error) {
        // One that never joined takes nothing from etcd, whatever has become of the others.
        if (own.length > 0 && !(await isBootstrapped([node]))) return [];
        throw error;
      }
    });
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
