// Objects in the shapes that Kubernetes, Longhorn, Rook and CloudNativePG define, each with its collection's path.
const LONGHORN = "/apis/longhorn.io/v1beta2/namespaces/longhorn-system";

export function localVolume(name: string, node: string, phase = "Bound") {
  const matchExpressions = [{ key: "kubernetes.io/hostname", operator: "In", values: [node] }];
  const spec = {
    capacity: { storage: "1Gi" },
    accessModes: ["ReadWriteOnce"],
    claimRef: { namespace: "shop", name },
    local: { path: `/var/mnt/${name}` },
    nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } },
  };
  return { path: "/api/v1/persistentvolumes", object: { metadata: { name }, spec, status: { phase } } };
}

export function longhornVolume(name: string, robustness: string, state = "attached") {
  const status = { state, robustness, kubernetesStatus: { namespace: "shop", pvcName: name } };
  return { path: `${LONGHORN}/volumes`, object: { metadata: { name }, status } };
}

export function longhornReplica(volumeName: string, nodeID: string, more = {}) {
  const spec = { volumeName, nodeID, healthyAt: "2026-05-01T10:00:00Z", failedAt: "", ...more };
  return { path: `${LONGHORN}/replicas`, object: { metadata: { name: `${volumeName}-${nodeID}` }, spec } };
}

export function cephCluster(checks: Record<string, string>, lastChecked = new Date().toISOString()) {
  const entries = Object.entries(checks).map(([check, message]) => [check, { severity: "HEALTH_WARN", message }]);
  const ceph = {
    health: entries.length > 0 ? "HEALTH_WARN" : "HEALTH_OK",
    details: Object.fromEntries(entries),
    lastChecked,
  };
  const path = "/apis/ceph.rook.io/v1/namespaces/rook-ceph/cephclusters";
  return { path, object: { metadata: { name: "rook-ceph" }, status: { ceph } } };
}

export function database(instances: number, readyInstances: number) {
  const status = { readyInstances, currentPrimary: "pg-1", targetPrimary: "pg-1" };
  const path = "/apis/postgresql.cnpg.io/v1/namespaces/db/clusters";
  return { path, object: { metadata: { name: "pg" }, spec: { instances }, status } };
}
