import { anyTalosctl } from "../toolchain/talosctl-versions";
import { type Claim, claimAddress } from "./addresses";
import type { Message } from "./api/protocol";
import type { EtcdCluster } from "./etcd/cluster";
import { Hooks } from "./hooks";
import { Journal } from "./journal";
import type { KubernetesCluster } from "./kubernetes/cluster";
import { Endpoints } from "./kubernetes/endpoints";
import type { Workload } from "./kubernetes/objects";
import { RealBackend } from "./kubernetes/real-backend";
import type { Addresses } from "./network";
import { SimulatedNode } from "./node";
import { defaultTimings, type NodeOptions, type Schematic, type SimulatorOptions } from "./options";
import { waitUntil } from "./wait";

/** A network of machines that wait in maintenance mode for a config. */
export class Simulator {
  readonly nodes: SimulatedNode[] = [];
  /** Every cluster that a bootstrap has founded. More than one is a split brain, or a recovery. */
  readonly etcdClusters: EtcdCluster[] = [];
  readonly journal = new Journal();
  readonly hooks = new Hooks();
  readonly timings: typeof defaultTimings;
  readonly talosVersion: string;
  /** Addresses that belong to no machine, where Kubernetes answers while it has quorum. */
  readonly floatingAddresses: string[] = [];
  /** By id. An image of any other schematic has no extensions and no kernel arguments. */
  readonly schematics = new Map<string, Schematic>();
  faults: { apiServerDown?: boolean } = {};
  /** Set it to say that someone has installed a CNI on a cluster that was configured with none. */
  cniInstalled = false;
  private readonly customWorkloads = new Map<string, Workload>();
  private readonly claims: Claim[] = [];
  private readonly endpoints = new Endpoints(this);
  private readonly clock = setInterval(() => this.tick(), 40).unref();
  private stopped = false;

  constructor(readonly options: SimulatorOptions) {
    this.timings = { ...defaultTimings, ...options.timings };
    this.talosVersion = options.talosVersion ?? anyTalosctl().version;
  }

  /** A floating address, for use as a VIP or a load balancer. */
  get vip(): string {
    return this.floatingAddresses[0]!;
  }

  get endpoint(): string {
    return `https://${this.vip}:6443`;
  }

  get controlPlanes(): SimulatedNode[] {
    return this.nodes.filter((node) => node.name.startsWith("cp-"));
  }

  get workers(): SimulatedNode[] {
    return this.nodes.filter((node) => !node.name.startsWith("cp-"));
  }

  /** The first etcd cluster that has quorum, else the newest. */
  get etcd(): EtcdCluster | undefined {
    const { etcdClusters: all } = this;
    return all.length > 1 ? (all.find((cluster) => cluster.hasQuorum) ?? all.at(-1)) : all[0];
  }

  get kubernetes(): KubernetesCluster | undefined {
    return this.etcd?.kubernetes;
  }

  get hasCni(): boolean {
    return this.cniInstalled || (this.kubernetes?.config.hasCni ?? false);
  }

  get workloads(): Workload[] {
    const builtIn: Workload[] = [
      { kind: "Deployment", namespace: "kube-system", name: "coredns", replicas: 2, ready: this.hasCni ? 2 : 0 },
      { kind: "DaemonSet", namespace: "kube-system", name: "agent", replicas: 1, ready: 1 },
    ];
    const custom = [...this.customWorkloads.values()];
    return [...builtIn.filter(({ name }) => !custom.some((other) => other.name === name)), ...custom];
  }

  node(name: string): SimulatedNode {
    const node = this.nodes.find((candidate) => candidate.name === name);
    if (!node) throw new Error(`No simulated node is named ${name}.`);
    return node;
  }

  /** Adds a machine in maintenance mode. */
  async addNode(name: string, options: NodeOptions = {}): Promise<SimulatedNode> {
    const node = new SimulatedNode(this, name, await this.claimFor(options), options);
    this.nodes.push(node);
    await node.powerOn();
    return node;
  }

  /** The machine that has this address now. */
  machineAt(address: string): SimulatedNode | undefined {
    return this.nodes.find((node) => node.address === address);
  }

  /** DHCP gives each of two machines the other's address. */
  async swapAddresses(first: string, second: string): Promise<void> {
    const [a, b] = [this.node(first), this.node(second)];
    const [ofA, ofB] = [a.address, b.address];
    await Promise.all([a.network.lease(ofB), b.network.lease(ofA)]);
  }

  /** The machine moves to a new address, and nothing answers at its old one. Gives the old one. */
  async loseAddress(name: string): Promise<string> {
    const { address } = this.node(name);
    await this.node(name).network.lease(await this.claim());
    return address;
  }

  /** `heir` gets the address of `former`, which moves to a new one. Either may be switched off. */
  async inheritAddress(heir: string, former: string): Promise<void> {
    await this.node(heir).network.lease(await this.loseAddress(former));
  }

  /** Claims one more address on which no node listens. */
  async addFloatingAddress(): Promise<string> {
    const address = await this.claim();
    this.floatingAddresses.push(address);
    return address;
  }

  /** Creates or changes a Deployment or a DaemonSet. */
  async setWorkload(workload: Workload): Promise<void> {
    this.customWorkloads.set(`${workload.kind} ${workload.namespace}/${workload.name}`, workload);
    await this.kubernetes?.settle();
  }

  /** Asks the Kubernetes API as its administrator, and returns the reply's body. */
  async kubernetesRequest(method: string, path: string, body?: Message): Promise<Message> {
    await this.kubernetes!.backend.started;
    await this.kubernetes!.settle();
    return (await this.kubernetes!.backend.request(method, path, body)).body;
  }

  /** Runs etcdctl against the real etcd. */
  async etcdctl(...args: string[]): Promise<string> {
    const { backend } = this.kubernetes!;
    if (!(backend instanceof RealBackend)) throw new Error('etcdctl needs a simulator with kubernetes: "real".');
    await backend.started;
    return backend.etcdctl(...args);
  }

  /** Waits until these nodes, or all configured ones, are running and registered with a Kubernetes that answers. */
  async settled(nodes = this.nodes.filter((node) => node.persistentConfig)): Promise<void> {
    const busy = (node: SimulatedNode) =>
      !node.api || node.stage !== "running" || node.kubelet !== "registered" || node.events.sequenceRunning;
    await waitUntil("the cluster has settled", () => this.kubernetes?.serving && !nodes.some(busy), 300_000);
    this.tick();
    await Promise.all([this.endpoints.listening, ...nodes.map((node) => node.api?.port.listening)]);
    await this.kubernetes!.settle();
  }

  /** The nodes still listen and keep their journal, but nothing happens by itself, and they take no processor time. */
  stopClock(): void {
    clearInterval(this.clock);
  }

  async stop(): Promise<void> {
    this.stopped = true;
    this.stopClock();
    this.endpoints.close();
    for (const node of this.nodes) node.powerOff();
    await Promise.all(this.etcdClusters.map(({ kubernetes }) => kubernetes.backend.stop()));
    for (const claim of this.claims.splice(0)) claim.release();
  }

  /** A fault of the simulator itself must fail the test run, and not pass for a node's behaviour. */
  readonly crash = (error: unknown): void => {
    if (!this.stopped) void Promise.reject(error);
  };

  private tick(): void {
    for (const node of this.nodes) node.tick();
    for (const { kubernetes } of this.etcdClusters) void kubernetes.tick();
    this.endpoints.tick();
  }

  owns(address: string): boolean {
    return this.claims.some((claim) => claim.address === address);
  }

  /** An address that no other test uses. */
  async claim(wanted?: string): Promise<string> {
    const claim = await claimAddress(wanted);
    this.claims.push(claim);
    return claim.address;
  }

  private async claimFor({ address, behindNat }: NodeOptions): Promise<Addresses> {
    if (address === "localhost") {
      return { address, ip: "127.0.0.1", listenOn: [await this.claim("::1"), await this.claim("127.0.0.1")].reverse() };
    }
    const ip = await this.claim(address);
    return { address: ip, ip, listenOn: [behindNat ? await this.claim() : ip] };
  }
}

export async function startSimulator(options: SimulatorOptions = {}): Promise<Simulator> {
  const simulator = new Simulator(options);
  const names = (prefix: string, length: number) => Array.from({ length }, (_, index) => `${prefix}-${index + 1}`);
  await simulator.addFloatingAddress();
  for (const name of [...names("cp", options.controlPlanes ?? 1), ...names("w", options.workers ?? 0)]) {
    await simulator.addNode(name, options.nodes?.[name]);
  }
  return simulator;
}
