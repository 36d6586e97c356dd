import { Option } from "commander";
import { type AnswerFlags, collect } from "./answer-options";

export interface CreateFlags extends AnswerFlags {
  readonly name?: string;
  readonly endpoint?: string;
  readonly vip?: string;
  readonly vipLink?: string;
  readonly controlPlane?: string[];
  readonly worker?: string[];
  readonly installDisk?: string[];
  readonly imagePlatform?: string;
  readonly spec?: string;
  readonly talosVersion?: string;
  readonly kubernetesVersion?: string;
  readonly cni?: string;
  readonly dualStack?: boolean;
  readonly platform?: string;
  readonly install: boolean;
  readonly git: boolean;
  readonly yes?: boolean;
  readonly dryRun?: boolean;
}

/** The flags that only go into cluster.yaml. */
export function clusterOptions(): Option[] {
  return [
    new Option("--name <name>", "the cluster's name (default: the folder's)"),
    new Option("--control-plane <name=address>", "a control plane; repeat for several").argParser(collect),
    new Option("--worker <name=address>", "a worker; repeat for several").argParser(collect),
    new Option(
      "--install-disk <[name=]disk>",
      "the disk to erase, as a path or serial:SERIAL, on every node or on one; repeatable (default: /dev/sda)",
    ).argParser(collect),
    new Option("--image-platform <name>", "the Talos platform that the machines boot as, such as nocloud"),
    new Option("--endpoint <url>", "the Kubernetes API (default: the VIP, else the first control plane)"),
    new Option("--vip <address>", "a virtual IP for the control planes to share"),
    new Option("--vip-link <link>", "the network link that carries the VIP (default: eth0)"),
    new Option("--talos-version <version>", "the Talos release (default: that of your talosctl)"),
    new Option("--kubernetes-version <version>", "the Kubernetes release (default: that Talos release's)"),
    new Option("--cni <name>", "flannel, cilium or none (default: flannel)"),
    new Option("--dual-stack", "give pods and services both IPv4 and IPv6 addresses"),
  ];
}
