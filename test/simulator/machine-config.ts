import { isDeepStrictEqual } from "node:util";
import { createTwoFilesPatch } from "diff";
import YAML from "yaml";
import type { Message } from "./api/protocol";

export interface PemPair {
  crt: string;
  key: string;
}

export const COMPONENTS = [
  "kubelet",
  "kube-apiserver",
  "kube-controller-manager",
  "kube-scheduler",
  "kube-proxy",
] as const;
export type Component = (typeof COMPONENTS)[number];

const LIVE_MACHINE_KEYS =
  `ca acceptedCAs time certSANs install network sysfs sysctls logging controlPlane kubelet kernel
  registries pods seccompProfiles nodeAnnotations nodeLabels nodeTaints features`.split(/\s+/);
const LIVE_FEATURES = ["kubernetesTalosAPIAccess", "kubePrism", "hostDNS", "imageCache", "nodeAddressSortAlgorithm"];

const decode = (base64?: string) => Buffer.from(base64 ?? "", "base64").toString();
const decodePair = (pair?: Message): PemPair => ({ crt: decode(pair?.crt), key: decode(pair?.key) });
const without = (object: Message | undefined, keys: string[]) =>
  Object.fromEntries(Object.entries(object ?? {}).filter(([key]) => !keys.includes(key)));

export const imageTag = (image?: string) => /:(v\d+\.\d+\.\d+[^@:/]*)(@.*)?$/.exec(image ?? "")?.[1];
export const minorOf = (version: string) => Number(version.split(".")[1]);
export const stringifyDocuments = (documents: Message[]) =>
  documents.map((document) => YAML.stringify(document, { indent: 4, lineWidth: 0, version: "1.1" })).join("---\n");

/** A machine config in any layout from 1.7 to 1.14. It shares no code with the product, so that it can check it. */
export class MachineConfig {
  readonly documents: Message[];
  readonly machine: Message;
  readonly cluster: Message;
  /** Every tick asks for them. */
  private readEtcdCas?: string[];

  constructor(readonly text: string) {
    const parsed = YAML.parseAllDocuments(text);
    const [error] = parsed.flatMap((document) => document.errors);
    if (error) throw error;
    this.documents = parsed.map((document) => document.toJS()).filter(Boolean);
    const main = this.documents.find((document) => !document.kind);
    if (!main?.machine) throw new Error("the applied machine configuration doesn't contain v1alpha1 config");
    this.machine = main.machine;
    this.cluster = main.cluster ?? {};
  }

  document(kind: string): Message | undefined {
    return this.documents.find((document) => document.kind === kind);
  }

  get isControlPlane(): boolean {
    return ["controlplane", "init"].includes(this.machine.type);
  }

  get hostname(): string | undefined {
    return this.document("HostnameConfig")?.hostname ?? this.machine.network?.hostname;
  }

  get registersWithFqdn(): boolean {
    return this.document("KubeNodeConfig")?.registerWithFQDN ?? this.machine.kubelet?.registerWithFQDN ?? false;
  }

  encrypts(volume: string): boolean {
    const own = this.documents.find(({ kind, name }) => kind === "VolumeConfig" && name === volume)?.encryption;
    return Boolean(own?.provider ?? this.machine.systemDiskEncryption?.[volume.toLowerCase()]?.provider);
  }

  /** The bonds, bridges, VLANs and aliases that it makes. */
  get logicalLinks(): { name: string; kind: string }[] {
    const fromDocuments = this.documents.flatMap(({ kind, name }) => {
      const made = /^(Bond|Bridge|VLAN|DummyLink|Wireguard|LinkAlias)Config$/.exec(kind)?.[1];
      return made ? [{ name, kind: made.replace("Link", "").toLowerCase() }] : [];
    });
    const fromDevices = this.devices.flatMap((device) => [
      ...["bond", "bridge", "dummy", "wireguard"].flatMap((kind) =>
        device[kind] ? { name: device.interface, kind } : [],
      ),
      ...(device.vlans ?? []).map(({ vlanId }: Message) => ({ name: `${device.interface}.${vlanId}`, kind: "vlan" })),
    ]);
    return [...fromDocuments, ...fromDevices];
  }

  get staticAddresses(): string[] {
    const links = this.documents.filter(({ kind }) => /^(Link|Bond|Bridge|VLAN)Config$/.test(kind));
    return [...links, ...this.devices.flatMap((device) => [device, ...(device.vlans ?? [])])]
      .flatMap(({ addresses }) => addresses ?? [])
      .map((entry) => (entry.address ?? entry).split("/")[0]);
  }

  /** The link that it names for a VIP. */
  linkOfVip(address: string): string | undefined {
    const document = this.documents.find(({ kind, name }) => kind === "Layer2VIPConfig" && name === address);
    return document?.link ?? this.devices.find(({ vip }) => vip?.ip === address)?.interface;
  }

  private get devices(): Message[] {
    return this.machine.network?.interfaces ?? [];
  }

  get clusterName(): string {
    return this.document("KubeClusterConfig")?.clusterName ?? this.cluster.clusterName;
  }

  get endpoint(): string {
    return this.document("KubeClusterConfig")?.endpoint ?? this.cluster.controlPlane?.endpoint;
  }

  get talosCa(): PemPair {
    return decodePair(this.machine.ca);
  }

  get acceptedTalosCas(): string[] {
    return [this.machine.ca, ...(this.machine.acceptedCAs ?? [])].map((ca) => decode(ca?.crt));
  }

  get etcdCa(): PemPair {
    return decodePair(this.cluster.etcd?.ca);
  }

  /** Talos issues from the first. */
  get etcdCas(): string[] {
    return (this.readEtcdCas ??= this.etcdCa.crt.split(/(?<=END CERTIFICATE-----)/).flatMap((pem) => pem.trim() || []));
  }

  /** The secretbox keys of the API server. It encrypts with the first. */
  get encryptionKeys(): string[] {
    const providers = this.document("KubeEtcdEncryptionConfig")?.config?.resources?.[0]?.providers;
    if (!providers) return [this.cluster.secretboxEncryptionSecret];
    return providers.flatMap(({ secretbox }) => secretbox?.keys.map(({ secret }) => secret) ?? []);
  }

  get kubernetesCa(): PemPair {
    const document = this.document("KubeAPIServerCAConfig");
    if (!document) return decodePair(this.cluster.ca);
    return { crt: document.issuingCA?.cert ?? document.acceptedCAs?.[0] ?? "", key: document.issuingCA?.key ?? "" };
  }

  get acceptedKubernetesCas(): string[] {
    const listed = this.document("KubeAPIServerCAConfig")?.acceptedCAs ?? [];
    const legacy = (this.cluster.acceptedCAs ?? []).map((ca: Message) => decode(ca.crt));
    return [...new Set([this.kubernetesCa.crt, ...listed, ...legacy])];
  }

  get serviceAccountKey(): string {
    return this.document("KubeServiceAccountConfig")?.issuer?.privateKey ?? decode(this.cluster.serviceAccount?.key);
  }

  get apiServerSans(): string[] {
    return this.document("KubeAPIServerConfig")?.certExtraSANs ?? this.cluster.apiServer?.certSANs ?? [];
  }

  get installImage(): string | undefined {
    return this.document("UnattendedInstallConfig")?.installer?.image ?? this.machine.install?.image;
  }

  get labels(): Record<string, string> {
    return { ...this.machine.nodeLabels, ...this.document("KubeNodeConfig")?.labels };
  }

  get taints(): Record<string, string> {
    return { ...this.machine.nodeTaints, ...this.document("KubeNodeConfig")?.taints };
  }

  get hasCni(): boolean {
    if (this.document("KubeNetworkConfig")) return this.document("KubeFlannelCNIConfig") !== undefined;
    return this.cluster.network?.cni?.name !== "none";
  }

  image(component: Component): string | undefined {
    const [kind, legacy] = {
      kubelet: ["KubeletConfig", this.machine.kubelet],
      "kube-apiserver": ["KubeAPIServerConfig", this.cluster.apiServer],
      "kube-controller-manager": ["KubeControllerManagerConfig", this.cluster.controllerManager],
      "kube-scheduler": ["KubeSchedulerConfig", this.cluster.scheduler],
      "kube-proxy": ["KubeProxyConfig", this.cluster.proxy],
    }[component];
    return this.document(kind)?.image ?? legacy?.image;
  }

  equals(other: MachineConfig): boolean {
    return isDeepStrictEqual(this.documents, other.documents);
  }

  needsRebootFor(next: MachineConfig): boolean {
    const atBoot = ({ machine }: MachineConfig) => [
      without(machine, LIVE_MACHINE_KEYS),
      without(machine.features, LIVE_FEATURES),
    ];
    return !isDeepStrictEqual(atBoot(this), atBoot(next));
  }

  /** Unredacted, as on a real node. */
  diffTo(next: MachineConfig): string {
    if (this.equals(next)) return "";
    const [before, after] = [stringifyDocuments(this.documents), stringifyDocuments(next.documents)];
    return createTwoFilesPatch("a", "b", before, after, undefined, undefined, { context: 3 }).replace(/^=+\n/, "");
  }
}
