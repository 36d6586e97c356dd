# yaml-language-server: $schema=sdks/cluster.schema.json
# The 192.0.2.x addresses are examples. Put in your own before the first up.
version: 1
name: lab

# A free address that the control planes share. The Kubernetes API answers on its port 6443.
vip:
  address: 192.0.2.10
  link: eth0 # list a node's links: talosctl get links --insecure --nodes ADDRESS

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
  platform: nocloud
  # extensions: [siderolabs/iscsi-tools]

# The VMs that index.ts creates. A pool or a node can have any of these keys of its own.
proxmox:
  hosts: [pve] # the Proxmox nodes that may run them; control planes are spread over these
  gateway: 192.0.2.1
  prefixLength: 24
  cores: 2
  memoryMb: 4096
  diskGb: 40
  # vlan: 20
  # dataDisks: [{ sizeGb: 100 }]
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
    address: 192.0.2.11
  cp-2:
    role: controlplane
    address: 192.0.2.12
  cp-3:
    role: controlplane
    address: 192.0.2.13
  w-1:
    role: worker
    address: 192.0.2.21
  w-2:
    role: worker
    address: 192.0.2.22
