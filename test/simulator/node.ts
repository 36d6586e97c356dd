import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { ApiServer } from "./api/server";
import { EventLog } from "./api/event-log";
import { type BootEntry, canBoot, installEntry } from "./boot-entry";
import { fingerprintOf, issueServerCertificate, maintenanceCertificate } from "./certificates";
import { Components, STATIC_PODS } from "./components";
import { installDisk } from "./disks";
import { EtcdService } from "./etcd/service";
import { Identity } from "./identity";
import type { Journal } from "./journal";
import { type Component, COMPONENTS, imageTag, type MachineConfig, minorOf } from "./machine-config";
import { type Addresses, Network } from "./network";
import { defaultDisks, type Disk, type Link, type NodeFaults, type NodeOptions } from "./options";
import type { Simulator } from "./simulator";
import { Volumes } from "./volumes";

/** One machine. It emits `change` whenever something that its API shows may have changed. */
export class SimulatedNode extends EventEmitter {
  readonly journal: Journal;
  readonly identity: Identity;
  disks: Disk[];
  readonly links: Link[];
  readonly network: Network;
  readonly volumes = new Volumes();
  readonly components = new Components(this);
  readonly etcd = new EtcdService(this);
  readonly events = new EventLog(this);
  faults: NodeFaults = {};
  state: "maintenance" | "configured" | "down" = "down";
  /** The running Talos version, and the installer image that it came from. */
  version: string;
  image?: string;
  platform: string;
  kernelArgs: string[] = [];
  /** An install or an upgrade that is not yet booted. */
  nextEntry?: BootEntry;
  /** The other boot entry, after an upgrade. */
  formerEntry?: BootEntry;
  installedDisk?: Disk;
  /** Why an unattended install does not finish. */
  installProblem?: { phase: string; error: string };
  /** The live config, and the one on disk, which differs after a staged apply. */
  config?: MachineConfig;
  persistentConfig?: MachineConfig;
  configAtBoot?: MachineConfig;
  trial?: { before: MachineConfig };
  bootId = "";
  /** In memory, as on a real node. */
  machinedLog: string[] = [];
  /** How often each component's image has changed: the version that `upgrade-k8s` waits for. */
  readonly revisions = Object.fromEntries(COMPONENTS.map((name) => [name, 1])) as Record<Component, number>;
  kubelet: "stopped" | "started" | "registered" = "stopped";
  kubeletRuns = 1;
  api?: ApiServer;
  private kubeletFailed = false;
  private bootAt = Infinity;
  private readonly timers = new Set<NodeJS.Timeout>();
  private maintenancePair = maintenanceCertificate();

  constructor(
    readonly simulator: Simulator,
    readonly name: string,
    readonly addresses: Addresses,
    readonly options: NodeOptions,
  ) {
    super();
    this.setMaxListeners(0);
    this.network = new Network(this);
    this.identity = new Identity(options);
    this.journal = simulator.journal.forNode(name);
    this.version = options.talosVersion ?? simulator.talosVersion;
    this.disks = options.disks ?? defaultDisks;
    this.links = options.links ?? [{ name: "eth0" }];
    this.platform = options.platform ?? "metal";
    this.installedDisk = options.installed ? this.disks[0] : undefined;
    this.image =
      options.schematic && `factory.talos.dev/${this.platform}-installer/${options.schematic}:${this.version}`;
  }

  get address(): string {
    return this.addresses.address;
  }

  get publicAddress(): string {
    return this.addresses.listenOn[0]!;
  }

  get minor(): number {
    return minorOf(this.version);
  }

  /** For `--cert-fingerprint`. */
  get fingerprint(): string {
    return fingerprintOf(this.maintenancePair.crt);
  }

  get pendingImage(): string | undefined {
    return this.nextEntry?.image;
  }

  get bootLoader(): string {
    return this.options.bootLoader ?? (this.options.secureBoot ? "systemd-boot" : "grub");
  }

  get cmdline(): string {
    return [`talos.platform=${this.platform}`, "console=tty0", "slab_nomerge", "pti=on", ...this.kernelArgs].join(" ");
  }

  /** Talos takes the rest of a configured name for the domain. */
  get hostname(): string {
    return this.fqdn.split(".")[0]!;
  }

  get nodename(): string {
    return (this.config?.registersWithFqdn ? this.fqdn : this.hostname).toLowerCase();
  }

  get fqdn(): string {
    return this.config?.hostname ?? this.network.defaultHostname;
  }

  get schematic(): string | undefined {
    return /\/([0-9a-f]{64}):/.exec(this.image ?? "")?.[1];
  }

  get isControlPlane(): boolean {
    return this.config?.isControlPlane ?? false;
  }

  get sans(): string[] {
    return [this.addresses.ip, ...new Set([this.hostname, this.fqdn]), ...(this.config?.machine.certSANs ?? [])];
  }

  get stage(): string {
    if (this.state === "maintenance") return "maintenance";
    if (this.events.stage) return this.events.stage;
    return this.stuck || (this.isControlPlane && !this.etcd.healthy) ? "booting" : "running";
  }

  /** By service, the last line of its log. */
  get failingServices(): Record<string, string> {
    const kubelet = this.components.exitOf("kubelet");
    return { ...(kubelet && { kubelet }), ...this.faults.failingServices };
  }

  get hung(): boolean {
    return this.events.sequenceRunning && Boolean(this.faults.hangsInShutdown);
  }

  /** Its API answers, and nothing that needs /var runs. */
  get stuck(): boolean {
    return this.hung || this.installProblem !== undefined || this.volumes.errors.size > 0;
  }

  /** As Talos does when its clock is set, or its addresses or its hostname change. */
  renewMaintenanceKey(): void {
    this.maintenancePair = maintenanceCertificate();
    if (this.state === "maintenance") this.api!.present(this.maintenancePair);
  }

  /** Has its API present a certificate for the names and addresses that it has now. */
  renewCertificate(): void {
    const certificate = this.api && this.certificate();
    if (certificate) this.api!.present(certificate, this.config!.acceptedTalosCas);
  }

  /** What its kubelet reports as the Ready condition. */
  get kubeletReady(): boolean {
    return this.kubelet !== "stopped" && !this.faults.notReady && this.simulator.hasCni;
  }

  get nodeReady(): boolean {
    return this.kubelet === "registered" && this.kubeletReady;
  }

  get ready(): boolean {
    return this.stage === "running" && this.nodeReady;
  }

  /** Pulls the plug. */
  powerOff(): void {
    this.goDown("power");
  }

  async powerOn(): Promise<void> {
    if (this.state === "down") this.boot();
    await this.api?.port.listening;
  }

  /** Puts a blank machine at the same address. The old one's etcd member and Node object stay behind. */
  async replaceMachine(): Promise<void> {
    this.powerOff();
    this.wipe(["STATE", "EPHEMERAL", "BOOT"]);
    await this.replaceMainboard();
  }

  /** The same disks in other hardware: the UUID changes, and the id stays. */
  async replaceMainboard(): Promise<void> {
    this.powerOff();
    this.identity.uuid = randomUUID();
    await this.powerOn();
  }

  /** Someone wipes it and installs the config that it had: the id changes, and the UUID stays. Its etcd data is gone. */
  async reinstallByHand(): Promise<void> {
    const config = this.persistentConfig;
    this.powerOff();
    this.wipe(["STATE", "EPHEMERAL"]);
    this.persistentConfig = config;
    await this.powerOn();
  }

  wipe(labels: string[]): void {
    if (labels.includes("STATE")) this.persistentConfig = undefined;
    if (labels.includes("STATE")) this.identity.wipeState();
    if (labels.includes("EPHEMERAL")) this.etcd.wipe();
    if (labels.includes("BOOT")) this.installedDisk = this.nextEntry = undefined;
    this.volumes.wipe(labels);
  }

  /** Runs `action` later, unless the node goes down first. */
  after(ms: number, action: () => void): void {
    this.timers.add(setTimeout(action, ms).unref());
  }

  goDown(cause: string, bootInMs = Infinity): void {
    this.bootAt = Date.now() + bootInMs;
    if (this.state === "down") return;
    // Without an install the config was in memory only.
    if (this.installProblem && !cause.includes("install")) this.persistentConfig = undefined;
    this.installProblem = undefined;
    this.timers.forEach(clearTimeout);
    this.timers.clear();
    this.state = "down";
    this.kubelet = "stopped";
    this.etcd.stop();
    this.api?.close(cause !== "power");
    this.api = undefined;
    this.journal.record("down", { cause, membersDown: this.etcd.member ? this.etcd.cluster!.membersDown : 0 });
  }

  /** Takes the first config. Only an unattended install shows why it fails: otherwise the node just never comes back. */
  install(config: MachineConfig): void {
    const { boot, install } = this.simulator.timings;
    this.config = undefined;
    this.persistentConfig = config;
    if (this.installedDisk) return this.goDown("install", boot);
    const disk = installDisk(config, this.disks);
    if (disk && !this.faults.installFails) {
      this.installedDisk = disk;
      this.nextEntry = installEntry(this, config.installImage);
      return this.goDown("install", install + boot);
    }
    this.goDown(disk ? "install failed" : "no install disk");
    if (!config.document("UnattendedInstallConfig")) return;
    this.installProblem = disk
      ? { phase: "failed", error: this.faults.installFails! }
      : { phase: "pending", error: "no disk matched the selector" };
    this.activate(config);
    this.state = "configured";
  }

  /** Makes a config live. */
  activate(next: MachineConfig): void {
    const previous = this.config;
    this.config = next;
    this.network.takeAddress();
    if (!previous) return;
    for (const which of ["talosCa", "kubernetesCa", "etcdCa"] as const) {
      if (previous[which].crt !== next[which].crt) this.journal.record("ca-changed", { which });
    }
    for (const component of COMPONENTS.filter((name) => previous.image(name) !== next.image(name))) {
      const [from, to] = [previous, next].map((config) => imageTag(config.image(component)));
      this.revisions[component]++;
      if (from !== to) this.journal.record("kubernetes-version", { component, from, to });
      if (component === "kubelet" && this.state === "configured") this.restartKubelet();
    }
    const restarting = this.components.render(previous, next);
    // `upgrade-k8s` would look again only after ten seconds.
    for (const name of STATIC_PODS) if (previous.image(name) !== next.image(name)) this.components.start(name);
    for (const name of this.state === "configured" ? restarting : [])
      this.after(this.simulator.timings.restart, () =>
        name === "kubelet" ? this.restartKubelet() : this.components.start(name),
      );
    const trustChanged = previous.acceptedKubernetesCas.join() !== next.acceptedKubernetesCas.join();
    if (trustChanged && this.state === "configured") this.restartKubelet();
    this.renewCertificate();
    this.emit("change");
  }

  /** Moves the node along. The simulator calls it many times a second. */
  tick(): void {
    if (this.state === "down" && Date.now() >= this.bootAt && !this.faults.neverComesBack) this.boot();
    if (this.state !== "configured") return;
    if (!this.api) this.openApi();
    const kubeletFails = this.stuck || this.failingServices.kubelet !== undefined;
    if (kubeletFails || this.kubeletFailed) this.kubelet = kubeletFails ? "stopped" : "started";
    this.kubeletFailed = kubeletFails;
    if (this.hung) this.etcd.stop();
    this.etcd.tick();
    this.events.reportStatus();
    this.emit("change");
  }

  private restartKubelet(): void {
    this.kubeletRuns++;
    this.components.start("kubelet");
    this.kubelet = "stopped";
    this.after(50, () => (this.kubelet = "started"));
  }

  private boot(): void {
    this.bootAt = Infinity;
    this.bootId = randomUUID();
    this.machinedLog = [];
    this.configAtBoot = this.persistentConfig;
    this.events.clear();
    if (this.nextEntry) {
      if (!canBoot(this, this.nextEntry)) return;
      const { image, version, platform, kernelArgs, signed } = this.nextEntry;
      const running = {
        image: this.image,
        version: this.version,
        platform: this.platform,
        kernelArgs: this.kernelArgs,
      };
      this.formerEntry = this.config && { ...running, signed };
      Object.assign(this, { image, version, platform, kernelArgs, nextEntry: undefined });
    }
    if (this.persistentConfig) {
      this.volumes.open(this.persistentConfig);
      // The config is on STATE.
      if (this.volumes.errors.has("STATE")) return;
      this.identity.mountState();
      this.activate(this.persistentConfig);
      this.components.boot();
      this.state = "configured";
      this.kubelet = this.stuck || this.failingServices.kubelet ? "stopped" : "started";
      this.kubeletFailed = this.kubelet === "stopped";
      if (!this.stuck) this.etcd.start();
      this.openApi();
    } else {
      this.config = undefined;
      this.network.takeAddress();
      this.state = "maintenance";
      this.maintenancePair = maintenanceCertificate();
      this.api = new ApiServer(this, this.maintenancePair);
    }
    this.journal.record("up", { version: this.version, maintenance: !this.config });
  }

  private openApi(): void {
    const certificate = this.certificate();
    if (certificate) this.api = new ApiServer(this, certificate, this.config!.acceptedTalosCas);
  }

  /** A worker holds no CA key: on each boot a control plane's trustd has to sign its certificate. */
  private certificate() {
    const { machine, acceptedTalosCas } = this.config!;
    const signs = (peer: SimulatedNode) =>
      peer.state === "configured" &&
      peer.isControlPlane &&
      peer.config!.machine.token === machine.token &&
      acceptedTalosCas.includes(peer.config!.talosCa.crt) &&
      (!this.simulator.options.workersNeedBootstrap || peer.etcd.healthy);
    const signer = this.isControlPlane ? this : this.simulator.nodes.find(signs);
    return signer && issueServerCertificate(signer.config!.talosCa, this.hostname, this.sans);
  }
}
