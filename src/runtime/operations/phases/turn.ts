import { WaitTimeout } from "../../support/wait";
import type { MachineConfig } from "../../talos/machine-config";
import type { MachineIdentity } from "../../talos/machine-identity";
import type { Probe } from "../../tools/kubernetes/probes";
import type { NodeClient } from "../../tools/talosctl/node-client";
import type { ConfigTransition } from "../apply-config";
import { isBootstrapped } from "../bootstrap";
import { unwellPhrase } from "../change";
import type { ChangePolicy, Target, Wanted } from "../change";
import type { Cluster } from "../cluster";
import { askEtcd } from "../etcd";
import type { FirstConfig } from "../first-config";
import { FollowUp } from "../follow-up";
import { waitForKubernetes } from "../health";
import type { Vacancy } from "../join";
import type { Departure } from "../remove";
import type { ResetOptions } from "../reset";
import type { TalosTarget } from "../upgrade-talos";
import type { Vitals } from "../vitals";

/** One thing that is done to a machine. */
export type Act =
  | { readonly kind: "install"; readonly blank: NodeClient; readonly first: FirstConfig; readonly vacancy?: Vacancy }
  /** `network` sends only that part of the config, so that it is tried before a reboot makes it final. */
  | { readonly kind: "apply" | "network" | "stage"; readonly change: ConfigTransition }
  | { readonly kind: "reboot"; readonly change?: ConfigTransition }
  | { readonly kind: "pull" | "upgrade"; readonly target: TalosTarget }
  | { readonly kind: "shutdown" }
  | { readonly kind: "snapshot"; readonly through: NodeClient }
  | { readonly kind: "remove"; readonly departure: Departure }
  | { readonly kind: "reset"; readonly options: ResetOptions };

const BOOTSTRAP_PATIENCE_MS = 60_000;
const KUBERNETES_PATIENCE_MS = 10_000;
const FOUNDED = "etcd is founded";

/** One node's turn in a rollout, with what its phases learn on the way. */
export class Turn {
  /** Where the machine answers now. */
  client: NodeClient;
  /** Of the machine that was identified. Absent while none of ours answers. */
  identity?: MachineIdentity;
  config?: MachineConfig;
  /** How the node was just before its first act. */
  before?: Vitals;
  /** Whether Kubernetes answered then. */
  wasServing = Promise.resolve(false);
  /** The static pods then lose their leases and crash, whatever their config. */
  isEtcdFull = false;
  isDrained = false;
  /** When its identity was last read. */
  identifiedAt = 0;
  /** Under `unwell`, the probes that passed before its first act. Only those have to pass afterwards. */
  greenProbes: readonly Probe[] = [];
  readonly done: Act[] = [];
  readonly followUp: FollowUp;
  private founded?: Promise<boolean>;
  private kubernetes?: Promise<boolean>;

  constructor(
    public cluster: Cluster,
    readonly node: Target,
    readonly wanted: Wanted,
    readonly policy: ChangePolicy,
  ) {
    this.client = node.client;
    this.followUp = new FollowUp(node.client);
  }

  /** Its name in the step log. */
  get phase(): string {
    const { removal, destroy, upgrade, config, edit, reboot, shutdown } = this.wanted;
    if (removal ?? destroy) return "remove";
    if (shutdown) return "shutdown";
    if (upgrade) return "upgrade";
    if (!config && !edit) return reboot ? "reboot" : "verify";
    return this.node.recorded.length === 0 && !this.policy.bootstrap ? "join" : "apply";
  }

  get isVouchedUnwell(): boolean {
    return this.policy.plan.confirmed(unwellPhrase(this.node.client.route.name));
  }

  did(...kinds: Act["kind"][]): boolean {
    return this.done.some(({ kind }) => kinds.includes(kind));
  }

  /** Whether there is an etcd to be careful with, and so a Kubernetes to drain in. */
  isFounded(): Promise<boolean> {
    const { notes, bootstrap } = this.policy;
    // Only workers share this answer between their turns. Each control plane is asked for itself.
    const isShared = bootstrap === "unknown" && this.node.role === "worker" && this.cluster.controlPlanes.length > 0;
    const ask = async () => {
      if (isShared && notes?.has(FOUNDED)) return true;
      const isFounded = await this.askForEtcd();
      if (isShared && isFounded) notes?.add(FOUNDED);
      return isFounded;
    };
    return (this.founded ??= ask());
  }

  private async askForEtcd(): Promise<boolean> {
    const { cluster, client, policy } = this;
    const isControlPlane = this.node.role === "controlplane";
    // A control plane answers for itself, as the others may still be in maintenance mode.
    const witnesses = isControlPlane ? [client] : cluster.controlPlanes;
    if (!policy.bootstrap) return true;
    if (witnesses.length === 0) {
      // The control planes may belong to another stack. Talos has a status of the worker's Node only once that Node
      // exists.
      const hasNode = async () => (await client.get("nodestatuses")).length > 0;
      return policy.bootstrap === "unknown" || cluster.wait(`the Node of ${client.label}`, "node", hasNode, client);
    }
    const patience = Math.min(BOOTSTRAP_PATIENCE_MS, cluster.options.timeouts.node / 4);
    try {
      const timeout = policy.bootstrap === "pending" ? "node" : patience;
      if (await cluster.wait("the state of etcd", timeout, () => isBootstrapped(witnesses))) return true;
    } catch (error) {
      // Without an answer the cluster is taken to be running. That only adds gates, and lets a change through that may
      // mend a cluster which is out of reach.
      if (error instanceof WaitTimeout && policy.bootstrap === "unknown") return true;
      throw error;
    }
    return isControlPlane && (await askEtcd(cluster.controlPlanesBut(client))).healthy.size > 0;
  }

  /** A drain has shown that the Kubernetes API is in reach. */
  async hasKubernetes(): Promise<boolean> {
    return this.did("reboot", "upgrade") ? !this.cluster.options.withoutKubernetes : this.usesKubernetes();
  }

  /** Asked before the first act, so that an API which the change breaks does not pass for one that is out of reach. */
  usesKubernetes(): Promise<boolean> {
    return (this.kubernetes ??= this.askForKubernetes());
  }

  private async askForKubernetes(): Promise<boolean> {
    const { withoutKubernetes, timeouts } = this.cluster.options;
    if (withoutKubernetes || this.policy.needsKubernetes) return !withoutKubernetes;
    if (this.cluster.controlPlanes.length === 0) return false;
    try {
      await waitForKubernetes(this.cluster, Math.min(KUBERNETES_PATIENCE_MS, timeouts.health / 4));
      return true;
    } catch (error) {
      if (error instanceof WaitTimeout) return false;
      throw error;
    }
  }
}
