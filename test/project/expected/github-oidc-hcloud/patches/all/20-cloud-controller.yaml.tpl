# Hands the nodes to Hetzner's cloud controller, which finds each server by this id.
cluster:
  externalCloudProvider:
    enabled: true
---
apiVersion: v1alpha1
kind: KubeletConfig
extraArgs:
  provider-id: hcloud://${serverId}
