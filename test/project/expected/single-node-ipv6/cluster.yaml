# yaml-language-server: $schema=sdks/cluster.schema.json
version: 1
name: lab

# Where clients reach the Kubernetes API. With several control planes, use a load balancer or a vip.
endpoint: "https://[fd00::11]:6443"

# Raise a version and run an up to upgrade, one node after another.
talosVersion: v1.12.6
kubernetesVersion: v1.35.2
# The layout of the machine configs, which your patches are written for. Upgrades leave it as it is.
contract: v1.12

cni: none # flannel | cilium | none
podSubnets: [fd00:10:244::/56]
serviceSubnets: [fd00:10:96::/112]
allowSchedulingOnControlPlanes: true # there are no workers

# Talos wipes this disk as it installs. List a node's disks: talosctl get disks --insecure --nodes ADDRESS
installDisk: "/dev/sda"
# image:
#   extensions: [siderolabs/iscsi-tools]

# An up that would remove more nodes is refused. It stands above nodes, so that a file that is cut short keeps it.
rollout:
  maxRemovals: 1

# A node may also have its own installDisk, labels, taints and patches, an endpoint to reach it
# through, and the fingerprint that its console shows, which proves who receives the first config.
nodes:
  solo:
    role: controlplane
    address: fd00::11
