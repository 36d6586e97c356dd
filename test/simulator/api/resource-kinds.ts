import { STATIC_PODS } from "../components";
import { manifests } from "../kubernetes/manifests";
import type { Component } from "../machine-config";
import type { SimulatedNode } from "../node";
import { hardwareKinds } from "./hardware-kinds";
import { encode, toStruct, type Message } from "./protocol";
import { servicesOf } from "./services";

export interface Item {
  id: string;
  spec: unknown;
  /** For kinds that talosctl decodes. */
  proto?: Buffer;
  version?: number;
}

export interface ResourceKind {
  namespace: string;
  aliases?: string[];
  /** The first Talos minor that has it. */
  since?: number;
  /** Only `os:admin` may read it, and nobody in maintenance mode. */
  sensitive?: boolean;
  items(node: SimulatedNode): Item[];
}

const decodable = (id: string, type: string, spec: Message, version = 1): Item => ({
  id,
  spec,
  proto: encode(`cosi.resource.${type}`, spec),
  version,
});

const componentConfig = (component: Component, type: string): ResourceKind => ({
  namespace: "controlplane",
  items(node) {
    if (!node.config || !node.isControlPlane) return [];
    const spec = { enabled: true, image: node.config.image(component) };
    return [decodable(component, type, spec, node.revisions[component])];
  },
});

function kubeletSpecs({ config, nodename, revisions }: SimulatedNode): Item[] {
  if (!config) return [];
  const args = ["--kubeconfig=/etc/kubernetes/kubeconfig-kubelet"];
  const spec = { image: config.image("kubelet"), args, expectedNodename: nodename };
  return [decodable("kubelet", "KubeletSpec", spec, revisions.kubelet)];
}

function machineConfigs(node: SimulatedNode): Item[] {
  // A config that was read from the disk at this boot is not shown a second time.
  const showsStored = node.minor >= 10 && node.persistentConfig !== node.configAtBoot;
  const configs = { ...(showsStored && { persistent: node.persistentConfig }), v1alpha1: node.config };
  return Object.entries(configs).flatMap(([id, config]) =>
    config
      ? [{ id, spec: config.text, proto: encode("cosi.resource.ConfigSpec", { text: Buffer.from(config.text) }) }]
      : [],
  );
}

function talosRoot({ config }: SimulatedNode): Item[] {
  if (!config?.isControlPlane) return [];
  const { crt, key } = config.talosCa;
  return [decodable("os", "RootSpec", { ca: { crt: Buffer.from(crt), key: Buffer.from(key) } })];
}

function machineStatus({ stage, ready }: SimulatedNode): Item[] {
  const unmet = { name: stage === "booting" ? "services" : "nodeReady", reason: "not ready" };
  const isReady = ready || stage === "maintenance";
  return [{ id: "machine", spec: { stage, status: { ready: isReady, unmetConditions: isReady ? [] : [unmet] } } }];
}

/** Talos renders the control plane's pods only while its etcd is healthy. */
const podsOf = (node: SimulatedNode) => (node.isControlPlane && node.etcd.healthy ? STATIC_PODS : []);

function staticPods(node: SimulatedNode): Item[] {
  return podsOf(node).map((id) => {
    const metadata = { annotations: node.components.annotationsOf(id) };
    // upgrade-k8s looks for removed flags in the command.
    const spec = { metadata, spec: { containers: [{ name: id, command: [id] }] } };
    return { id, spec, proto: encode("cosi.resource.StaticPodSpec", { pod: toStruct(spec) }) };
  });
}

/** Talos has them from the kubelet. */
function staticPodStatuses(node: SimulatedNode): Item[] {
  const { components, nodename } = node;
  return (node.kubelet === "stopped" || components.lacksServingCertificate ? [] : podsOf(node)).map((name) => {
    const restartCount = components.restartsOf(name);
    const lastState = restartCount > 0 ? { terminated: { containerID: "containerd://0" } } : {};
    const spec = {
      conditions: [{ type: "Ready", status: restartCount > 0 ? "False" : "True" }],
      containerStatuses: [{ name, containerID: `containerd://${components.run(name).since}`, restartCount, lastState }],
    };
    return { id: `kube-system/${name}-${nodename}`, spec };
  });
}

function members(self: SimulatedNode): Item[] {
  const peers = self.simulator.nodes.filter(
    (node) => node.config && node.config.talosCa.crt === self.config?.talosCa.crt,
  );
  return peers.map(({ hostname, addresses, config, version, identity }) => ({
    id: hostname,
    spec: {
      nodeId: identity.nodeId,
      addresses: [addresses.ip],
      hostname,
      machineType: config!.machine.type,
      operatingSystem: `Talos (${version})`,
    },
  }));
}

function registries({ config }: SimulatedNode): Item[] {
  const ofFields = Object.entries<Message>(config?.machine.registries?.mirrors ?? {});
  const ofDocuments = (config?.documents ?? []).flatMap((one) =>
    one.kind === "RegistryMirrorConfig" ? [[one.name, one]] : [],
  );
  const mirrors = [...ofFields, ...ofDocuments].map(([host, { endpoints }]) => [
    host,
    { endpoints: endpoints.map((entry) => ({ endpoint: entry.url ?? entry })) },
  ]);
  return [{ id: "registries", spec: { mirrors: Object.fromEntries(mirrors) } }];
}

export const resourceKinds: Record<string, ResourceKind> = {
  "MachineConfigs.config.talos.dev": { namespace: "config", aliases: ["mc"], sensitive: true, items: machineConfigs },
  "OSRootSecrets.secrets.talos.dev": { namespace: "secrets", sensitive: true, items: talosRoot },
  "MachineStatuses.runtime.talos.dev": { namespace: "runtime", items: machineStatus },
  ...hardwareKinds,
  "RegistryConfigs.cri.talos.dev": { namespace: "cri", since: 10, sensitive: true, items: registries },
  "Versions.runtime.talos.dev": {
    namespace: "runtime",
    items: ({ version }) => [{ id: "version", spec: { version } }],
  },
  "Services.v1alpha1.talos.dev": {
    namespace: "runtime",
    aliases: ["svc"],
    items: (node) =>
      servicesOf(node).map(({ id, state, healthy }) =>
        decodable(
          id,
          "ServiceSpec",
          { running: state === "Running", healthy },
          id === "kubelet" ? node.kubeletRuns : 1,
        ),
      ),
  },
  "HostnameStatuses.net.talos.dev": {
    namespace: "network",
    aliases: ["hostname"],
    items: ({ hostname, fqdn }) => [
      { id: "hostname", spec: { hostname, domainname: fqdn.slice(hostname.length + 1) } },
    ],
  },
  "NodeAddresses.net.talos.dev": {
    namespace: "network",
    items: ({ addresses: { ip } }) =>
      ["current", "default", "routed"].map((id) => ({
        id,
        spec: { addresses: [`${ip}/${ip.includes(":") ? 128 : 8}`] },
      })),
  },
  "Identities.cluster.talos.dev": {
    namespace: "cluster",
    aliases: ["identity"],
    items: ({ identity: { nodeId } }) => (nodeId ? [{ id: "local", spec: { nodeId } }] : []),
  },
  "Members.cluster.talos.dev": { namespace: "cluster", items: members },
  "EtcdMembers.etcd.talos.dev": {
    namespace: "etcd",
    items: ({ etcd }) => (etcd.healthy ? [{ id: "local", spec: { memberID: etcd.member!.id } }] : []),
  },
  "Nodenames.kubernetes.talos.dev": {
    namespace: "k8s",
    items: (node) => (node.config ? [decodable("nodename", "NodenameSpec", { nodename: node.nodename })] : []),
  },
  "NodeStatuses.kubernetes.talos.dev": {
    namespace: "k8s",
    items: ({ kubelet, nodename, ready }) =>
      kubelet === "registered" ? [{ id: nodename, spec: { nodename, nodeReady: ready } }] : [],
  },
  "StaticPods.kubernetes.talos.dev": { namespace: "k8s", sensitive: true, items: staticPods },
  "StaticPodStatuses.kubernetes.talos.dev": { namespace: "k8s", aliases: ["podstatus"], items: staticPodStatuses },
  "Manifests.kubernetes.talos.dev": { namespace: "controlplane", sensitive: true, items: manifests },
  "KubeletSpecs.kubernetes.talos.dev": { namespace: "k8s", items: kubeletSpecs },
  "APIServerConfigs.kubernetes.talos.dev": componentConfig("kube-apiserver", "ImageSpec"),
  "ControllerManagerConfigs.kubernetes.talos.dev": componentConfig("kube-controller-manager", "OptionalImageSpec"),
  "SchedulerConfigs.kubernetes.talos.dev": componentConfig("kube-scheduler", "OptionalImageSpec"),
};
