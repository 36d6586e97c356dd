// What kube-apiserver and kube-controller-manager demand of the subnets, and whether a node keeps its address.
import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import { canonicalHost } from "../../support/hosts";
import { textsOf } from "../../support/json";
import { contains } from "../../support/subnets";
import { minorOf } from "../../support/versions";
import { flagsOf, itemsOf, runs } from "../../talos/components";
import { uplinksOf } from "../../talos/links";
import type { MachineConfig } from "../../talos/machine-config";
import { placesOf } from "../../talos/setting-places";
import { stopsDefaultDhcp } from "./addressing";
import { valueFor } from "./finding";
import type { ConfigFinding, Rendering } from "./finding";

const MOST_SERVICE_BITS = 20;
const FIRST_WITH_LARGE_SERVICE_SUBNETS = 34;
const FEWEST_SERVICE_BITS = 3;
const MOST_NODE_BITS = 16;

const addressOf = (cidr: string) => canonicalHost(cidr.split("/")[0]!);
const familyOf = (cidr: string) => isIP(addressOf(cidr));
const prefixOf = (cidr: string) => Number(cidr.split("/")[1]);
const widthOf = (cidr: string) => (familyOf(cidr) === 4 ? 32 : 128);

function subnetsOf(config: MachineConfig, key: "podSubnets" | "serviceSubnets") {
  const paths = placesOf(key);
  const subnets = config.texts(key);
  const refuse = (message: string, fix: string) => ({
    paths,
    message,
    fix,
    phrase: `accept ${key} ${subnets.join(",")}`,
  });
  return { paths, subnets, refuse };
}

export function* subnetFindings(rendering: Rendering): Iterable<ConfigFinding> {
  const { config } = rendering;
  if (config.role !== "controlplane") return;
  for (const key of ["podSubnets", "serviceSubnets"] as const) {
    const { subnets, refuse } = subnetsOf(config, key);
    if (!subnets.every((cidr) => familyOf(cidr) && ipaddr.isValidCIDR(cidr))) {
      yield refuse(`${key} ${subnets.join(", ")} is not in CIDR form.`, `Set ${key} in the spec instead.`);
      return;
    }
    if (new Set(subnets.map(familyOf)).size < subnets.length)
      yield refuse(`${key} has two subnets of one IP family, which Kubernetes refuses.`, "Keep one for each family.");
  }
  yield* serviceFindings(rendering);
  yield* podFindings(rendering);
}

function* serviceFindings({ spec, config, members }: Rendering): Iterable<ConfigFinding> {
  const { subnets, refuse } = subnetsOf(config, "serviceSubnets");
  const [first] = subnets;
  if (first === undefined) return;
  const resize = (cidr: string, bits: number) => `Use a /${widthOf(cidr) - bits} subnet, or`;
  if (widthOf(first) - prefixOf(first) < FEWEST_SERVICE_BITS)
    yield refuse(
      `kube-apiserver refuses serviceSubnets ${first}: it is too small.`,
      `${resize(first, FEWEST_SERVICE_BITS)} a larger one.`,
    );
  for (const cidr of minorOf(spec.kubernetesVersion) < FIRST_WITH_LARGE_SERVICE_SUBNETS ? subnets : []) {
    if (widthOf(cidr) - prefixOf(cidr) > MOST_SERVICE_BITS)
      yield refuse(
        `kube-apiserver ${spec.kubernetesVersion} refuses serviceSubnets ${cidr}: it is too large.`,
        `${resize(cidr, MOST_SERVICE_BITS)} a smaller one.`,
      );
  }
  // The API server advertises the Node's first address. Talos picks that from validSubnets, or else by the services' family.
  const advertised = flagsOf(config, "kube-apiserver")["advertise-address"];
  const valid = config.texts("nodeSubnets");
  const chosen =
    [...textsOf([advertised]), ...valid].find(familyOf) ??
    staticAddresses(config).find(({ cidr }) => familyOf(cidr) === familyOf(first))?.cidr;
  // A loopback address is a forwarded port, and says nothing about the machine.
  const isOwn = (address: string) => isIP(address) && ipaddr.parse(address).range() !== "loopback";
  const nodes = members.filter(
    ({ address }) => (chosen ?? isOwn(address)) && familyOf(chosen ?? address) !== familyOf(first),
  );
  if (nodes.length === 0) return;
  const family = `IPv${familyOf(chosen ?? nodes[0]!.address)}`;
  const message = `serviceSubnets starts with ${first}, and kube-apiserver refuses that on a node whose own address is ${family}.`;
  const fix = `Put an ${family} subnet first in serviceSubnets and podSubnets, unless the nodes have IPv${familyOf(first)} addresses too.`;
  yield { ...refuse(message, fix), nodes };
}

function* podFindings({ spec, config }: Rendering): Iterable<ConfigFinding> {
  const { paths, subnets, refuse } = subnetsOf(config, "podSubnets");
  const [services] = subnetsOf(config, "serviceSubnets").subnets;
  if (services && subnets.length > 0 && !subnets.some((cidr) => familyOf(cidr) === familyOf(services))) {
    const message = `No pod has an IPv${familyOf(services)} address to reach the services in ${services} from.`;
    yield { paths, message, fix: "Give podSubnets and serviceSubnets the same IP families, in the same order." };
  }
  const flags = flagsOf(config, "kube-controller-manager");
  if (!dividesPodSubnets(config)) return;
  for (const cidr of subnets) {
    const family = familyOf(cidr);
    const mask = Number(
      flags[`node-cidr-mask-size-ipv${family}`] ??
        flags["node-cidr-mask-size"] ??
        config.get(family === 4 ? "nodeMaskIPv4" : "nodeMaskIPv6") ??
        (family === 4 ? 24 : 64),
    );
    const bits = mask - prefixOf(cidr);
    const count = Object.keys(spec.nodes).length;
    const fix = `Use a /${mask - Math.max(8, Math.ceil(Math.log2(count)))} subnet.`;
    if (bits < 0 || (family === 6 && bits > MOST_NODE_BITS))
      yield refuse(`kube-controller-manager refuses to divide podSubnets ${cidr} into a /${mask} for each node.`, fix);
    else if (2 ** bits < count)
      yield { paths, message: `podSubnets ${cidr} has a /${mask} for only ${2 ** bits} of the ${count} nodes.`, fix };
  }
}

/** A CNI with its own address management needs no subnet for each Node, and there are three ways to say so. */
export function dividesPodSubnets(config: MachineConfig): boolean {
  const flags = flagsOf(config, "kube-controller-manager");
  return (
    runs(config, "kube-controller-manager") &&
    !/^(false|f|0)$/i.test(flags["allocate-node-cidrs"] ?? "") &&
    !itemsOf(flags.controllers).some((name) => /^-(node-ipam-controller|nodeipam)$/.test(name))
  );
}

export function hasStaticAddress(config: MachineConfig, address: string): boolean {
  return staticAddresses(config).some(({ cidr }) => addressOf(cidr) === address);
}

function staticAddresses(config: MachineConfig) {
  return uplinksOf(config).flatMap(({ addresses, path }) => addresses.map((cidr) => ({ cidr, path })));
}

export function* addressFindings(rendering: Rendering): Iterable<ConfigFinding> {
  const { config, members } = rendering;
  const all = staticAddresses(config);
  const hasDhcpLink = uplinksOf(config).some(({ hasDhcp, addresses }) => hasDhcp && addresses.length === 0);
  for (const node of members) {
    const candidates = all
      .map((one) => ({ ...one, cidr: valueFor(rendering, node, one.cidr) }))
      .filter(({ cidr }) => familyOf(cidr) === isIP(node.address));
    const { maintenanceAddress = node.address, route } = node;
    if (candidates.length === 0 && isIP(node.address) && maintenanceAddress !== node.address && !route.endpoint) {
      yield {
        paths: [],
        nodes: [node],
        message: "The node has a maintenanceAddress, but no patch gives it its address as a static one.",
        fix: "Add such a patch, unless DHCP or the platform moves it there.",
      };
    }
    if (candidates.length === 0 || candidates.some(({ cidr }) => addressOf(cidr) === node.address)) continue;
    const neighbour = candidates.find(({ cidr }) => contains(cidr, node.address));
    // Then the static address is on a second network, and DHCP gives the node its own.
    if (!neighbour && hasDhcpLink) continue;
    const { cidr, path } = neighbour ?? candidates[0]!;
    const dhcp =
      !neighbour && stopsDefaultDhcp(config)
        ? " If DHCP gives the node that address, add a DHCPv4Config: any document for a link ends the default DHCP on all of them."
        : "";
    yield {
      paths: [path],
      value: cidr,
      nodes: [node],
      message: `A patch gives the node the static address ${cidr}, but its address in the spec is ${node.address}.`,
      fix: `Make the two agree. Stacks share patches/node/, so name a stack's own patch in the node's patches in its spec.${dhcp}`,
    };
  }
}
