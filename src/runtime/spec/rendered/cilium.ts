// Helm values of Cilium that clash with the machine config, by Cilium's own guide for Talos.
import { isRecord } from "../../support/json";
import { compareVersions, parseVersion } from "../../support/versions";
import { cniOf, kubePrismPortOf } from "../../talos/components";
import { dataOf, parsePatch } from "../patch-values";
import { toPatch } from "../patches";
import { kindOfChart } from "../releases/chart-source";
import type { SpecRelease } from "../releases/schema";
import type { Spec } from "../schema";
import type { ConfigFinding, Rendering } from "./finding";
import { dividesPodSubnets } from "./network";

const FIRST_THAT_DROPS_HOST_DNS = "v1.16.5";

/** Reads a value by its dotted path, from the last file that has it. Undefined if a file cannot be read here. */
function readerOf({ values = [] }: SpecRelease): ((path: string) => unknown) | undefined {
  const files = [values].flat().map((value) => toPatch(value, "values"));
  if (files.some(({ encrypted }) => encrypted)) return undefined;
  const documents = files.flatMap(({ text }) => parsePatch(text).documents);
  if (documents.some(({ errors }) => errors.length > 0)) return undefined;
  const data = documents.map(dataOf);
  return (path) =>
    data
      .map((top) => path.split(".").reduce((value, key) => (isRecord(value) ? value[key] : undefined), top))
      .findLast((value) => value !== undefined);
}

/** A chart in a folder may wrap Cilium's, and keep its values elsewhere. */
const releaseIn = ({ releases }: Spec) =>
  releases.find(({ chart }) => /(^|[/:])cilium$/.test(chart) && kindOfChart(chart) !== "path");

/** Undefined if Cilium has no tunnels between nodes, wraps them in its encryption, or has values that cannot be read. */
export function ciliumTunnelPort(spec: Spec): number | undefined {
  const release = releaseIn(spec);
  const read = release && readerOf(release);
  if (!read || read("routingMode") === "native" || String(read("encryption.enabled")) === "true") return undefined;
  return Number(read("tunnelPort")) || (read("tunnelProtocol") === "geneve" ? 6081 : 8472);
}

export function* ciliumFindings({ spec, config }: Rendering): Iterable<ConfigFinding> {
  const release = releaseIn(spec);
  const read = release && config.role === "controlplane" ? readerOf(release) : undefined;
  if (!read) return;
  const isOn = (path: string) => /^(true|strict)$/.test(String(read(path)));
  const { version = "" } = release!;
  const warn = (message: string, fix: string) => ({ paths: [], message: `In the values of Cilium, ${message}`, fix });

  const isAffected = !parseVersion(version) || compareVersions(version, FIRST_THAT_DROPS_HOST_DNS) >= 0;
  const routesByBpf = isOn("bpf.masquerade") && isOn("kubeProxyReplacement") && !isOn("bpf.hostLegacyRouting");
  if (isAffected && routesByBpf && config.map("hostDns").forwardKubeDNSToHost === true) {
    yield warn(
      "bpf.masquerade turns on eBPF host routing, with which CoreDNS cannot reach Talos's host DNS, so pods resolve no outside name.",
      "Set bpf.hostLegacyRouting to true, or turn forwardKubeDNSToHost off in a patch.",
    );
  }
  if (cniOf(config) === "flannel" && !read("cni.chainingMode") && !read("cni.customConf")) {
    yield warn(
      "no cni.chainingMode is set, and Talos runs flannel as well, so the cluster has two CNIs.",
      "Set cni: cilium in the spec, or cni: none to keep kube-proxy.",
    );
  }
  const capabilities = read("securityContext.capabilities.ciliumAgent") ?? "SYS_MODULE";
  if (!isOn("securityContext.privileged") && [capabilities].flat().includes("SYS_MODULE")) {
    yield warn(
      "the agent asks for SYS_MODULE, as it does by default, and Talos starts no pod that does.",
      "List securityContext.capabilities.ciliumAgent and cleanCiliumState without it.",
    );
  }
  const host = read("k8sServiceHost");
  const prism = kubePrismPortOf(config);
  if ((host === "localhost" || host === "127.0.0.1") && Number(read("k8sServicePort")) !== prism) {
    yield warn(
      `k8sServiceHost and k8sServicePort name a local port, and KubePrism ${prism ? `listens on ${prism}` : "is off"}.`,
      prism ? `Set k8sServicePort to ${prism}.` : "Leave KubePrism on, or name the cluster's endpoint.",
    );
  }
  if (!config.isOn("proxyEnabled") && !(isOn("kubeProxyReplacement") && host)) {
    yield warn(
      "nothing takes the place of kube-proxy, which this cluster does not run, so no Service can be reached.",
      `Set kubeProxyReplacement to true, k8sServiceHost to localhost and k8sServicePort to ${prism ?? 7445}.`,
    );
  }
  if (read("ipam.mode") === "kubernetes" && !dividesPodSubnets(config)) {
    yield warn(
      "ipam.mode kubernetes waits for each Node's pod subnet, and a patch keeps kube-controller-manager from giving any.",
      "Use another ipam.mode, or take that flag out of the patch.",
    );
  }
}
