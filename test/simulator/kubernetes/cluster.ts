import { hostOfUrl } from "../../../src/runtime/support/hosts";
import type { EtcdCluster } from "../etcd/cluster";
import type { MachineConfig } from "../machine-config";
import type { SimulatedNode } from "../node";
import type { Simulator } from "../simulator";
import type { Backend } from "./backend";
import { Kubelets } from "./kubelets";
import { LightBackend } from "./light-backend";
import { RealBackend } from "./real-backend";

/** The Kubernetes of one etcd cluster. */
export class KubernetesCluster {
  readonly backend: Backend;
  readonly kubelets: Kubelets;
  private readonly simulator: Simulator;
  private readonly foundedAt = Date.now();
  private lastConfig: MachineConfig;
  private started = false;
  private syncing?: Promise<void>;

  constructor(
    readonly etcd: EtcdCluster,
    founder: SimulatedNode,
    snapshot?: Buffer,
  ) {
    this.simulator = founder.simulator;
    this.lastConfig = founder.config!;
    const Kind = this.simulator.options.kubernetes === "real" ? RealBackend : LightBackend;
    this.backend = new Kind(this, snapshot);
    this.kubelets = new Kubelets(this.simulator, this.backend);
    this.backend.started.then(() => {
      this.kubelets.observe();
      this.started = true;
    }, this.simulator.crash);
  }

  /** The config of a running control plane. */
  get config(): MachineConfig {
    return (this.lastConfig = this.etcd.firstRunning?.node.config ?? this.lastConfig);
  }

  get sans(): string[] {
    const addresses = this.simulator.nodes.filter((node) => node.isControlPlane).map((node) => node.addresses.ip);
    return [hostOfUrl(this.config.endpoint), "localhost", "127.0.0.1", ...addresses, ...this.config.apiServerSans];
  }

  get serving(): boolean {
    const { faults, timings } = this.simulator;
    const due = Date.now() >= this.foundedAt + timings.apiServer;
    // The API server is a static pod.
    const hosted = this.etcd.running.some(
      ({ node }) => !node.failingServices.kubelet && !node.components.exitOf("kube-apiserver"),
    );
    return this.started && due && hosted && this.etcd.hasQuorum && !faults.apiServerDown;
  }

  snapshot(): Promise<Buffer> {
    return this.backend.started.then(() => this.backend.snapshot());
  }

  /** Resolves once the objects reflect the machines as they are now. */
  async settle(): Promise<void> {
    await this.syncing;
    await this.tick();
  }

  tick(): Promise<void> | undefined {
    if (!this.serving) return undefined;
    const { nodes, kubernetes } = this.simulator;
    const ca = this.config.kubernetesCa.crt;
    const talksHere = (node: SimulatedNode) =>
      (node.etcd.cluster?.kubernetes ?? kubernetes) === this &&
      node.api &&
      node.config?.acceptedKubernetesCas.includes(ca);
    return (this.syncing ??= this.kubelets
      .sync(nodes.filter(talksHere))
      .catch(this.simulator.crash)
      .finally(() => (this.syncing = undefined)));
  }
}
