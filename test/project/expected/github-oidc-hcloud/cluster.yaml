# yaml-language-server: $schema=sdks/cluster.schema.json
version: 1
name: lab

# index.ts creates a server for each node and a load balancer, and fills in each from-code.
endpoint: from-code

# Raise a version and run an up to upgrade, one node after another.
talosVersion: v1.14.1
kubernetesVersion: v1.37.0
# The layout of the machine configs, which your patches are written for. Upgrades leave it as it is.
contract: v1.14

cni: flannel # flannel | cilium | none
# podSubnets: [10.244.0.0/16]
# serviceSubnets: [10.96.0.0/12]

# Talos wipes this disk as it installs. List a node's disks: talosctl get disks --insecure --nodes ADDRESS
installDisk: "/dev/sda"
image:
  platform: hcloud
  # extensions: [siderolabs/iscsi-tools]

# The servers that index.ts creates. A pool or a node can have any of these keys of its own.
hcloud:
  serverType: cpx22
  location: fsn1
  # snapshot: ID # without it, a preview names the image to make it from
# index.ts fills this in for each node.
vars:
  serverId: from-code
# A node that leaves this file takes its machine and its disks with it.
onRemove: delete

# An up that would remove more nodes is refused. It stands above nodes, so that a file that is cut short keeps it.
rollout:
  maxRemovals: 1

# A node may also have its own installDisk, labels, taints and patches, an endpoint to reach it
# through, and the fingerprint that its console shows, which proves who receives the first config.
nodes:
  cp-1:
    role: controlplane
    address: from-code
  cp-2:
    role: controlplane
    address: from-code
  cp-3:
    role: controlplane
    address: from-code
  w-1:
    role: worker
    address: from-code
  w-2:
    role: worker
    address: from-code

# Helm releases, installed in this order once the Kubernetes API answers. Raise a version to upgrade.
releases:
  # The Secret that the next two read. index.ts gives it the token and the network.
  - chart: ./charts/hcloud-token
    namespace: kube-system
  # No workload runs on a new node until this has initialized it.
  - chart: hcloud-cloud-controller-manager
    repository: https://charts.hetzner.cloud
    version: 1.35.0
    namespace: kube-system
    values:
      env:
        # It must know the nodes' private addresses. The CNI routes the pods.
        HCLOUD_NETWORK:
          valueFrom:
            secretKeyRef: { name: hcloud, key: network }
        HCLOUD_NETWORK_ROUTES_ENABLED:
          value: "false"
        HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP:
          value: "true"
  - chart: hcloud-csi
    repository: https://charts.hetzner.cloud
    version: 2.22.1
    namespace: kube-system
