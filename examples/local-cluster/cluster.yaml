# The two machines that talosctl cluster create qemu makes by default, as in docs/local-cluster.md.
version: 1
name: local
talosVersion: v1.14.1
kubernetesVersion: v1.36.3
contract: v1.14
endpoint: https://10.5.0.2:6443
installDisk: /dev/vda

nodes:
  cp-1: { role: controlplane, address: 10.5.0.2 }
  w-1: { role: worker, address: 10.5.0.3 }
