// What the spec says about a node, as Talos patches. These texts are Command inputs: changing one updates every node.
import { isIP } from "node:net";
import { splitHostPort } from "../support/hosts";
import { stableJson } from "../support/json";
import { minorOf } from "../support/versions";
import { expressionOf, installSectionOf } from "../talos/disk-traits";
import type { NodeRoute } from "../talos/node";
import { airgapPatches } from "./airgap/node-patches";
import { installerImageOf } from "./installer";
import type { Patch } from "./patches";
import { AUTO_HOSTNAME } from "../talos/node";
import type { Spec, SpecNode } from "./schema";
import { vlanOf } from "./vip-vlan";
import type { Vlan } from "./vip-vlan";

const FIRST_WITH_NETWORK_DOCUMENTS = 12;
const FIRST_WITH_KUBERNETES_DOCUMENTS = 14;

const document = (kind: string, body: object) => ({ apiVersion: "v1alpha1", kind, ...body });
const ifAny = <T extends object>(value: T) => (Object.keys(value).length > 0 ? value : undefined);

/** `own` are the operator's patches for the node, which tell whether the VIP's link is a VLAN. */
export function generatedPatches(spec: Spec, route: NodeRoute, own: readonly Patch[]): string[] {
  const node = spec.nodes[route.name]!;
  const contract = minorOf(spec.contract);
  const hostname = node.hostname === AUTO_HOSTNAME ? undefined : (node.hostname ?? route.name);
  const vip =
    node.role === "controlplane" && spec.vip ? { ...spec.vip, link: node.vipLink ?? spec.vip.link } : undefined;
  const patches = [
    ifAny(machineSans(spec, route)) && { machine: { certSANs: machineSans(spec, route) } },
    ...(contract >= FIRST_WITH_NETWORK_DOCUMENTS
      ? networkDocuments(hostname, vip)
      : networkSection(hostname, vip, own)),
    ...(contract >= FIRST_WITH_KUBERNETES_DOCUMENTS ? kubernetesDocuments : kubernetesSections)(spec, node),
    ...(spec.airgap ? airgapPatches(spec.airgap, contract) : []),
  ];
  return patches.filter(Boolean).map((patch) => stableJson(patch));
}

/** A node's certificate lists its own addresses, but not the names and forwarded addresses it is dialled by. */
export function machineSans(spec: Spec, { address, endpoint, proxied }: NodeRoute): string[] {
  const dialled = [
    ...(isIP(address) ? [] : [address]),
    ...(endpoint && !proxied ? [splitHostPort(endpoint).host] : []),
  ];
  return [...new Set([...dialled, ...spec.extraSANs])];
}

function networkSection(hostname: string | undefined, vip: Spec["vip"], own: readonly Patch[]) {
  const interfaces = vip && [vipInterface(vip, vlanOf(vip.link, own))];
  return [(hostname ?? interfaces) && { machine: { network: { hostname, interfaces } } }];
}

function vipInterface({ link, address }: NonNullable<Spec["vip"]>, vlan: Vlan | undefined) {
  const vip = { ip: address };
  // Naming a link turns its default DHCP off, which would leave the node without an address.
  if (!vlan) return { interface: link, dhcp: true, vip };
  return { interface: vlan.parent, vlans: [{ vlanId: vlan.vlanId, dhcp: !vlan.isAddressed || undefined, vip }] };
}

function networkDocuments(hostname: string | undefined, vip: Spec["vip"]) {
  return [
    hostname && document("HostnameConfig", { auto: "off", hostname }),
    vip && document("Layer2VIPConfig", { name: vip.address, link: vip.link }),
  ];
}

function kubernetesSections(spec: Spec, node: SpecNode) {
  const controlPlane = node.role === "controlplane";
  const { podSubnets, serviceSubnets } = spec;
  // A worker may not change its own taints, so it has to register with them.
  const registerWithTaints = Object.entries(node.taints).map(([key, taint]) => {
    const [effect, value] = taint.split(":").reverse();
    return { key, value: value || undefined, effect };
  });
  const machine = {
    install: { ...installSectionOf(node.installDisk ?? spec.installDisk), image: installerImageOf(spec, node) },
    nodeLabels: ifAny(node.labels),
    nodeTaints: ifAny(node.taints),
    kubelet: controlPlane ? undefined : ifAny(registerWithTaints) && { extraConfig: { registerWithTaints } },
  };
  const cluster = {
    network: { podSubnets, serviceSubnets, cni: spec.cni === "flannel" ? undefined : { name: "none" } },
    proxy: controlPlane && spec.cni === "cilium" ? { disabled: true } : undefined,
    apiServer: controlPlane ? ifAny(spec.extraSANs) && { certSANs: spec.extraSANs } : undefined,
    allowSchedulingOnControlPlanes: (controlPlane && spec.allowSchedulingOnControlPlanes) || undefined,
  };
  return [{ machine, cluster }];
}

function kubernetesDocuments(spec: Spec, node: SpecNode) {
  const controlPlane = node.role === "controlplane";
  const match = expressionOf(node.installDisk ?? spec.installDisk);
  const remove = { $patch: "delete" };
  return [
    document("UnattendedInstallConfig", {
      installer: { image: installerImageOf(spec, node) },
      provisioning: { diskSelector: { match } },
    }),
    document("KubeNetworkConfig", { podSubnets: spec.podSubnets, serviceSubnets: spec.serviceSubnets }),
    controlPlane && spec.cni !== "flannel" && document("KubeFlannelCNIConfig", remove),
    controlPlane && spec.cni === "cilium" && document("KubeProxyConfig", { enabled: false }),
    controlPlane && ifAny(spec.extraSANs) && document("KubeAPIServerConfig", { certExtraSANs: spec.extraSANs }),
    controlPlane &&
      spec.allowSchedulingOnControlPlanes &&
      document("KubeNodeConfig", { taints: { "node-role.kubernetes.io/control-plane": remove } }),
    ifAny({ ...node.labels, ...node.taints }) &&
      document("KubeNodeConfig", { labels: ifAny(node.labels), taints: ifAny(node.taints) }),
  ];
}
