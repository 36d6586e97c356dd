# A cluster that starts Argo CD, as in docs/gitops.md. The addresses are reserved for documentation.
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
  - chart: argo-cd
    name: argocd
    repository: https://argoproj.github.io/argo-helm
    version: 10.1.1
    namespace: argocd
    mode: once
  - chart: argocd-apps
    name: root
    repository: https://argoproj.github.io/argo-helm
    version: 2.0.5
    namespace: argocd
    values:
      applications:
        lab:
          namespace: argocd
          project: default
          source:
            repoURL: https://git.example.com/lab.git
            targetRevision: main
            path: clusters/lab
          destination:
            server: https://kubernetes.default.svc
            namespace: argocd
          syncPolicy:
            automated: { selfHeal: true }
