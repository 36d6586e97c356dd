# Longhorn on three workers, as in docs/storage.md. The addresses are reserved for documentation.
version: 1
name: lab
talosVersion: v1.14.1
kubernetesVersion: v1.36.3
contract: v1.14
endpoint: https://192.0.2.11:6443
installDisk: /dev/sda

# Every node that mounts a Longhorn volume needs these, whether or not it keeps replicas.
image:
  extensions: [siderolabs/iscsi-tools, siderolabs/util-linux-tools]

pools:
  storage:
    role: worker
    batchSize: 1
    labels: { node.longhorn.io/create-default-disk: "true" }

nodes:
  cp-1: { role: controlplane, address: 192.0.2.11 }
  w-1: { pool: storage, address: 192.0.2.21 }
  w-2: { pool: storage, address: 192.0.2.22 }
  w-3: { pool: storage, address: 192.0.2.23 }

releases:
  - chart: longhorn
    repository: https://charts.longhorn.io
    version: 1.12.1
    namespace: longhorn-system
    namespaceLabels: { pod-security.kubernetes.io/enforce: privileged }
    onFailure: keep
    values:
      defaultSettings:
        defaultDataPath: /var/mnt/longhorn
        createDefaultDiskLabeledNodes: true
    probes: [{ daemonSet: longhorn-system/longhorn-manager }]
