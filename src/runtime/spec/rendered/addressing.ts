// Settings that leave a node, its kubelet or its etcd without an address.
import { isIP } from "node:net";
import { textsOf, mapOf } from "../../support/json";
import { contains } from "../../support/subnets";
import { clusterNetworkOf } from "../../talos/components";
import { linksOf, uplinksOf } from "../../talos/links";
import type { MachineConfig } from "../../talos/machine-config";
import { isDocumentKey, placesOf } from "../../talos/setting-places";
import { imageOf } from "../installer";
import type { ConfigFinding, Rendering } from "./finding";

export function* addressingFindings(rendering: Rendering): Iterable<ConfigFinding> {
  yield* stoppedDhcp(rendering);
  yield* emptyFilters(rendering.config);
}

/** Whether Talos has stopped the DHCP that it runs by default, on every link. */
export function stopsDefaultDhcp(config: MachineConfig): boolean {
  return config.hasDocument("links") || config.hasDocument("dhcp");
}

function* stoppedDhcp({ spec, node, members, config }: Rendering): Iterable<ConfigFinding> {
  // A cloud's metadata, a kernel argument or the META partition can configure the network too.
  const { platform = "metal", kernelArgs = [], meta = [] } = imageOf(spec, spec.nodes[node.name]) ?? {};
  const allArgs = [...kernelArgs, ...config.texts("installKernelArgs")];
  if (platform !== "metal" || meta.length > 0 || allArgs.some((argument) => argument.startsWith("ip="))) return;
  const uplinks = uplinksOf(config);
  const hasOnlyDhcpV6 = (name?: string) =>
    config.documentsOf("dhcp").some(([, document]) => document.name === name) && !config.at([`DHCPv4Config/${name}`]);
  const mayBeIPv4 = (cidr: string) => isIP(cidr.split("/")[0]!) !== 6;
  if (uplinks.some(({ name, addresses, hasDhcp }) => addresses.some(mayBeIPv4) || (hasDhcp && !hasOnlyDhcpV6(name))))
    return;
  // An IPv6 address comes from router advertisements as well.
  const nodes = members.filter(({ address }) => isIP(address) !== 6);
  const named = uplinks.find(({ path, isIgnored }) => !isDocumentKey(path[0]!) && !isIgnored);
  if (stopsDefaultDhcp(config)) {
    const { path } = linksOf(config).find((link) => isDocumentKey(link.path[0]!)) ?? { path: placesOf("dhcp")[0]! };
    yield {
      paths: [path],
      nodes,
      message:
        "Any document for a link ends Talos's default DHCP on every link, and no patch gives the node an IPv4 address.",
      fix: "Add a DHCPv4Config for the link that carries the node's address, or give that link a static one.",
    };
  } else if (named) {
    yield {
      paths: [named.path],
      nodes,
      message: `Naming ${named.name ?? "a link"} among the interfaces ends Talos's default DHCP on it, and no patch gives the node an IPv4 address.`,
      fix: "Add dhcp: true to it, unless another link carries the node's address.",
    };
  }
}

const FILTERS = [
  { setting: "nodeSubnets", harm: "the kubelet does not start", isOfEtcd: false },
  { setting: "etcdAdvertisedSubnets", harm: "etcd does not start", isOfEtcd: true },
  { setting: "etcdListenSubnets", harm: "etcd does not start", isOfEtcd: true },
] as const;

/** Talos takes no address in the pod or service subnets for one of the node's own. */
function* emptyFilters(config: MachineConfig): Iterable<ConfigFinding> {
  const reserved = (["podSubnets", "serviceSubnets"] as const).flatMap((key) =>
    clusterNetworkOf(config, key).map((cidr) => ({ key, cidr })),
  );
  const inside = (subnet: string) => reserved.find(({ cidr }) => contains(cidr, subnet));
  const clash = (subnet: string) => {
    const { key, cidr } = inside(subnet)!;
    return {
      value: subnet,
      lead: `${subnet} lies inside ${key} ${cidr}, and Talos takes no address there for the node's own`,
      fix: `Use a range outside ${key}, or move ${key} before the cluster is made.`,
    };
  };
  for (const { setting, harm, isOfEtcd } of FILTERS) {
    const filter = isOfEtcd && config.role === "worker" ? [] : config.texts(setting);
    const wanted = filter.filter((subnet) => !subnet.startsWith("!"));
    const at = { paths: placesOf(setting) };
    const phrase = `accept subnets ${filter.join(",")}`;
    const lost = wanted.filter(inside);
    if (filter.length > 0 && wanted.length === 0) {
      const message = `The subnets ${filter.join(", ")} only exclude, so no address matches them and ${harm}.`;
      yield { ...at, message, fix: "Put 0.0.0.0/0 or ::/0 before them.", phrase };
    } else if (lost.length > 0) {
      const { value, lead, fix } = clash(lost[0]!);
      yield lost.length === wanted.length
        ? { ...at, value, message: `${lead}, so ${harm}.`, fix, phrase }
        : { ...at, value, message: `${lead}.`, fix };
    }
  }
  const others = [
    ...textsOf(mapOf(config.map("kubeSpan").filters).endpoints).map((subnet) => ({
      subnet,
      paths: placesOf("kubeSpan"),
    })),
    ...uplinksOf(config).flatMap(({ addresses, path }) => addresses.map((subnet) => ({ subnet, paths: [path] }))),
  ];
  for (const { subnet, paths } of others.filter((one) => inside(one.subnet))) {
    const { value, lead, fix } = clash(subnet);
    yield { paths, value, message: `${lead}.`, fix };
  }
}
