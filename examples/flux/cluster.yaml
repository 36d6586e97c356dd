# A cluster that starts Flux, as in docs/gitops.md. The addresses are reserved for documentation.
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

releases:
  - chart: flux2
    repository: https://fluxcd-community.github.io/helm-charts
    version: 2.18.3
    namespace: flux-system
    mode: once
  - chart: flux2-sync
    name: root
    repository: https://fluxcd-community.github.io/helm-charts
    version: 1.14.5
    namespace: flux-system
    values:
      gitRepository:
        spec:
          url: https://git.example.com/lab.git
          ref: { branch: main }
      kustomization:
        spec:
          path: ./clusters/lab
