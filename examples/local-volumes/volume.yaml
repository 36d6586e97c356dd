# For kubectl. This is no Talos patch.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: w-1-data
spec:
  storageClassName: local
  capacity: { storage: 100G }
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Retain
  local: { path: /var/mnt/data }
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions:
            - { key: kubernetes.io/hostname, operator: In, values: [w-1] }
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
