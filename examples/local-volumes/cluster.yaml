# A local volume on w-1, as in docs/storage.md. The addresses are reserved for documentation.
version: 1
name: lab
talosVersion: v1.14.1
kubernetesVersion: v1.36.3
contract: v1.14
endpoint: https://192.0.2.11:6443
installDisk: /dev/sda

nodes:
  cp-1: { role: controlplane, address: 192.0.2.11 }
  w-1: { role: worker, address: 192.0.2.21 }
