// The kubelet and the static pods. Talos renders them at once from a new config, and they restart a moment later.
import type { Component, MachineConfig } from "./machine-config";
import type { SimulatedNode } from "./node";

export const STATIC_PODS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] as const;
type StaticPod = (typeof STATIC_PODS)[number];

const SECTIONS = {
  kubelet: ({ machine }, document) => document("KubeletConfig") ?? machine.kubelet,
  "kube-apiserver": ({ cluster }, document) => document("KubeAPIServerConfig") ?? cluster.apiServer,
  "kube-controller-manager": ({ cluster }, document) =>
    document("KubeControllerManagerConfig") ?? cluster.controllerManager,
  "kube-scheduler": ({ cluster }, document) => document("KubeSchedulerConfig") ?? cluster.scheduler,
};

const sectionOf = (config: MachineConfig, name: string) =>
  SECTIONS[name](config, (kind) => config.document(kind)) ?? {};
const flagsOf = (config: MachineConfig, name: string) => sectionOf(config, name).extraArgs ?? {};
const admissionOf = (config: MachineConfig) =>
  config.document("KubeAdmissionControlConfig") ?? sectionOf(config, "kube-apiserver").admissionControl?.[0];

/** Why a component exits under this config. No flag of Kubernetes starts with `bogus`. */
function exitOf(config: MachineConfig, name: string): string | undefined {
  const unknown = Object.keys(flagsOf(config, name)).find((flag) => flag.startsWith("bogus"));
  if (unknown) return `Error: unknown flag: --${unknown}`;
  const level = name === "kube-apiserver" && admissionOf(config)?.configuration?.defaults?.enforce;
  if (!level || ["privileged", "baseline", "restricted"].includes(level)) return undefined;
  return `failed to initialize admission: defaults.enforce: Invalid value: "${level}"`;
}

interface Run {
  readonly config: MachineConfig;
  readonly annotations: Record<string, string>;
  readonly since: number;
}

export class Components {
  private fileVersion = 1;
  private secretsVersion = 1;
  private readonly runs = new Map<string, Run>();

  constructor(private readonly node: SimulatedNode) {}

  /** As the node's `staticpods` have them. */
  annotationsOf(name: StaticPod): Record<string, string> {
    return {
      "talos.dev/config-version": `${this.node.revisions[name]}`,
      ...(name === "kube-apiserver" && { "talos.dev/config-file-version": `${this.fileVersion}` }),
      "talos.dev/secrets-version": name === "kube-apiserver" ? `${this.secretsVersion}` : "1",
    };
  }

  run(name: StaticPod): Run {
    return this.runs.get(name) ?? this.start(name);
  }

  exitOf(name: string): string | undefined {
    const run = this.runs.get(name);
    return run && exitOf(run.config, name);
  }

  /** Nobody approves the kubelet's request for one. */
  get lacksServingCertificate(): boolean {
    const config = this.runs.get("kubelet")?.config;
    return config !== undefined && "rotate-server-certificates" in flagsOf(config, "kubelet");
  }

  /** A crashed pod is started again and again. */
  restartsOf(name: StaticPod): number {
    return this.exitOf(name) ? 1 + Math.floor((Date.now() - this.run(name).since) / 200) : 0;
  }

  start(name: Component | StaticPod): Run {
    const annotations = name === "kubelet" ? {} : this.annotationsOf(name as StaticPod);
    this.runs.set(name, { config: this.node.config!, annotations, since: Date.now() });
    return this.runs.get(name)!;
  }

  boot(): void {
    for (const name of Object.keys(SECTIONS)) this.start(name as Component);
  }

  /** Gives the components that have to restart for another reason than their image. */
  render(previous: MachineConfig, next: MachineConfig): Component[] {
    const differs = (read) => JSON.stringify(read(previous)) !== JSON.stringify(read(next));
    const flagged = (Object.keys(SECTIONS) as Component[]).filter((name) => differs((config) => flagsOf(config, name)));
    for (const name of flagged) this.node.revisions[name]++;
    const hasOtherKeys = differs(({ serviceAccountKey, encryptionKeys }) => [serviceAccountKey, encryptionKeys]);
    if (hasOtherKeys) this.secretsVersion++;
    if (differs(admissionOf)) this.fileVersion++;
    return hasOtherKeys || differs(admissionOf) ? [...flagged, "kube-apiserver"] : flagged;
  }
}
