// What the cluster is for: a replicated HTTP service, and a store of numbered records on one node's disk.
// The bench's pods cannot be reached on their own addresses, so both use the host's network.

export const NAMESPACE = "shop";
export const PORTS = { web: 8080, store: 8081 };
export const CLAIM = "records-store-0";
export const VOLUME_NODE = "w-1";
/** Where Talos mounts the user volume named records. */
export const VOLUME_PATH = "/var/mnt/records";
export const GREETING = "hello";

/** It does not sync, so a record survives only if its node goes down in good order. */
const APPEND =
  '#!/bin/sh\necho "$QUERY_STRING" >>/data/records && printf "Content-Type: text/plain\\r\\n\\r\\n$QUERY_STRING"';

function serverPod(app: keyof typeof PORTS, more: object = {}) {
  const port = PORTS[app];
  const script = [
    "trap 'exit 0' TERM",
    "busybox mkdir -p /tmp/cgi-bin",
    `printf ${GREETING} >/tmp/index.html`,
    'printf "%s\\n" "$APPEND" >/tmp/cgi-bin/append',
    "busybox chmod +x /tmp/cgi-bin/append",
    `busybox httpd -f -p ${port} -h /tmp &`,
    "wait",
  ];
  const container = {
    name: app,
    image: "registry.example/pause:1",
    command: ["/bin/sh", "-c", script.join("\n")],
    env: [{ name: "APPEND", value: APPEND }],
    // The port on the host also keeps two replicas off one node.
    ports: [{ containerPort: port, hostPort: port }],
    resources: { requests: { cpu: "300m" } },
    readinessProbe: { httpGet: { path: "/", port }, periodSeconds: 3, timeoutSeconds: 10 },
    // It goes on serving until its clients have learned that it is leaving.
    lifecycle: { preStop: { sleep: { seconds: 10 } } },
    ...more,
  };
  const spec = { hostNetwork: true, automountServiceAccountToken: false, containers: [container] };
  return { selector: { matchLabels: { app } }, template: { metadata: { labels: { app } }, spec } };
}

const namespaced = (apiVersion: string, kind: string, name: string, spec: object) => ({
  apiVersion,
  kind,
  metadata: { name, namespace: NAMESPACE },
  spec,
});

const volume = { accessModes: ["ReadWriteOnce"], storageClassName: "local" };
const onVolumeNode = { key: "kubernetes.io/hostname", operator: "In", values: [VOLUME_NODE] };

export const MANIFESTS = [
  {
    apiVersion: "v1",
    kind: "Namespace",
    metadata: { name: NAMESPACE, labels: { "pod-security.kubernetes.io/enforce": "privileged" } },
  },
  namespaced("apps/v1", "Deployment", "web", { replicas: 2, ...serverPod("web") }),
  namespaced("policy/v1", "PodDisruptionBudget", "web", { minAvailable: 1, selector: { matchLabels: { app: "web" } } }),
  {
    apiVersion: "v1",
    kind: "PersistentVolume",
    metadata: { name: "records" },
    spec: {
      ...volume,
      capacity: { storage: "1Gi" },
      local: { path: VOLUME_PATH },
      nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [onVolumeNode] }] } },
    },
  },
  namespaced("apps/v1", "StatefulSet", "store", {
    replicas: 1,
    ...serverPod("store", { volumeMounts: [{ name: "records", mountPath: "/data" }] }),
    volumeClaimTemplates: [
      { metadata: { name: "records" }, spec: { ...volume, resources: { requests: { storage: "1Gi" } } } },
    ],
  }),
];

interface Pod {
  metadata: { labels: { app: string }; deletionTimestamp?: string };
  status: { hostIP: string; conditions?: { type: string; status: string }[] };
}

/** The addresses that a Service would send to: those of the pods that are Ready and not leaving. */
export const readyAddresses = (pods: Pod[], app: keyof typeof PORTS) =>
  pods
    .filter(({ metadata }) => metadata.labels.app === app && !metadata.deletionTimestamp)
    .filter(({ status }) => status.conditions?.some(({ type, status }) => type === "Ready" && status === "True"))
    .map(({ status }) => status.hostIP)
    .sort();
