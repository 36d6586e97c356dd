import * as hcloud from "@pulumi/hcloud";
import * as pulumi from "@pulumi/pulumi";
import { hcloudMachines, loadClusterSpec, TalosCluster } from "talos-stack";

const spec = loadClusterSpec();
const config = new pulumi.Config();
const adminCidrs = config.requireObject<string[]>("adminCidrs");
// From the hcloud keys of cluster.yaml. It refuses an edit that would switch off or delete a running server.
const { machines, placementGroups } = hcloudMachines(spec);

// The nodes talk to each other on this network. patches/ tells Talos to use it.
const ipRange = "10.0.0.0/16";
const network = new hcloud.Network("cluster", { ipRange });
const networkId = network.id.apply(Number);
const networkZone = config.get("networkZone") ?? "eu-central";
const subnet = new hcloud.NetworkSubnet(
  "nodes",
  { networkId, networkZone, ipRange, type: "cloud" },
  // A new subnet would take every server off the network.
  { ignoreChanges: ["networkZone"] },
);

// A node in maintenance mode takes a config from whoever reaches it, so no server boots without this.
const firewall = new hcloud.Firewall("nodes", {
  rules: ["50000", "6443"].map((port) => ({ direction: "in", protocol: "tcp", port, sourceIps: adminCidrs })),
});

const api = new hcloud.LoadBalancer(
  "api",
  { loadBalancerType: "lb11", location: machines[0].settings.location },
  // A new load balancer would change the cluster's endpoint.
  { ignoreChanges: ["location"] },
);
const apiNetwork = new hcloud.LoadBalancerNetwork("api", { loadBalancerId: api.id.apply(Number), subnetId: subnet.id });
const apiTargets = new hcloud.LoadBalancerTarget("api", {
  loadBalancerId: apiNetwork.loadBalancerId,
  type: "label_selector",
  labelSelector: `cluster=${spec.name},role=controlplane`,
  usePrivateIp: true,
});
const apiService = new hcloud.LoadBalancerService("api", {
  loadBalancerId: api.id,
  protocol: "tcp",
  listenPort: 6443,
  destinationPort: 6443,
});

const groups = new Map(placementGroups.map((name) => [name, new hcloud.PlacementGroup(name, { type: "spread" })]));

const nodes = machines.map(({ name, node, id, settings, options }) => {
  const server = new hcloud.Server(
    id,
    {
      name: `${spec.name}-${id}`,
      image: settings.snapshot,
      serverType: settings.serverType,
      location: settings.location,
      placementGroupId: settings.apply(({ placementGroup = "" }) =>
        pulumi.output(groups.get(placementGroup)?.id.apply(Number)),
      ),
      // hcloudMachines reads the group back from its label.
      labels: settings.apply(({ placementGroup }) => ({
        cluster: spec.name,
        role: node.role,
        ...(placementGroup && { "placement-group": placementGroup }),
      })),
      networks: [{ subnetId: subnet.id, aliasIps: [] }],
      firewallIds: [firewall.id.apply(Number)],
    },
    // Talos upgrades itself in place, where a new image would replace every server at once.
    { ...options, ignoreChanges: ["image"], deleteBeforeReplace: true },
  );
  const address = server.networks.apply((networks) => networks![0].ip);
  const vars = [...(node.vars ?? []), { serverId: server.id }];
  return [name, { ...node, address, endpoint: server.ipv4Address, machine: server.id, vars }] as const;
});

const releases = spec.releases?.map((release) =>
  release.chart === "./charts/hcloud-token"
    ? { ...release, values: { token: config.requireSecret("clusterToken"), network: network.id } }
    : release,
);

// Keep the name "cluster": the stack holds the cluster's secrets under it.
const cluster = new TalosCluster(
  "cluster",
  {
    ...spec,
    endpoint: pulumi.interpolate`https://${api.ipv4}:6443`,
    nodes: Object.fromEntries(nodes),
    releases,
  },
  { dependsOn: [apiService, apiTargets] },
);

export const kubeconfig = cluster.kubeconfig;
export const talosconfig = cluster.talosconfig;
