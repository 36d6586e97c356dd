# Rook-Ceph on three workers, as in docs/storage.md. The addresses are reserved for documentation.
version: 1
name: lab
talosVersion: v1.14.1
kubernetesVersion: v1.35.4
contract: v1.14
endpoint: https://192.0.2.11:6443
installDisk: /dev/sda

pools:
  storage:
    role: worker
    batchSize: 1

nodes:
  cp-1: { role: controlplane, address: 192.0.2.11 }
  w-1: { pool: storage, address: 192.0.2.21 }
  w-2: { pool: storage, address: 192.0.2.22 }
  w-3: { pool: storage, address: 192.0.2.23 }

releases:
  - chart: rook-ceph
    repository: https://charts.rook.io/release
    version: v1.19.10
    namespace: rook-ceph
    namespaceLabels: { pod-security.kubernetes.io/enforce: privileged }
    probes: [{ deployment: rook-ceph/rook-ceph-operator }]
  # No probe here: a red one would uninstall a Ceph cluster that is only slow to start.
  - chart: rook-ceph-cluster
    repository: https://charts.rook.io/release
    version: v1.19.10
    namespace: rook-ceph
    values: values/ceph.yaml
