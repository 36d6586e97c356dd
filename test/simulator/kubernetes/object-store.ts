import { randomUUID } from "node:crypto";
import type { Message } from "../api/protocol";
import type { Reply, Watcher } from "./backend";

/** By plural: the API version, the kind, and whether it lives in a namespace. */
export const KINDS: Record<string, [string, string, boolean]> = {
  nodes: ["v1", "Node", false],
  namespaces: ["v1", "Namespace", false],
  pods: ["v1", "Pod", true],
  configmaps: ["v1", "ConfigMap", true],
  secrets: ["v1", "Secret", true],
  deployments: ["apps/v1", "Deployment", true],
  daemonsets: ["apps/v1", "DaemonSet", true],
  statefulsets: ["apps/v1", "StatefulSet", true],
  poddisruptionbudgets: ["policy/v1", "PodDisruptionBudget", true],
  persistentvolumes: ["v1", "PersistentVolume", false],
  volumeattachments: ["storage.k8s.io/v1", "VolumeAttachment", false],
  workloads: ["scheduling.k8s.io/v1alpha2", "Workload", true],
  volumes: ["longhorn.io/v1beta2", "Volume", true],
  replicas: ["longhorn.io/v1beta2", "Replica", true],
  cephclusters: ["ceph.rook.io/v1", "CephCluster", true],
  clusters: ["postgresql.cnpg.io/v1", "Cluster", true],
};

export function statusReply(code: number, reason: string, message: string): Reply {
  const status = code < 300 ? "Success" : "Failure";
  return { status: code, body: { kind: "Status", apiVersion: "v1", metadata: {}, status, message, reason, code } };
}

function merge(target: Message | undefined, patch: Message): Message {
  if (typeof patch !== "object" || Array.isArray(patch)) return patch;
  const merged = { ...target };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete merged[key];
    else merged[key] = merge(merged[key], value);
  }
  return merged;
}

function selects(selector: string | null, valueOf: (key: string) => unknown): boolean {
  return (selector?.split(",").filter(Boolean) ?? []).every((term) => {
    const [key, operator, value] = term.split(/\s*(!=|==?)\s*/);
    if (!operator) return key!.startsWith("!") ? valueOf(key!.slice(1)) === undefined : valueOf(key!) !== undefined;
    return (String(valueOf(key!) ?? "") === value) === (operator !== "!=");
  });
}

function parse(path: string) {
  const { pathname, searchParams: query } = new URL(path, "https://kubernetes");
  const pattern =
    /^\/(?:api|apis\/[^/]+)\/v1(?:(?:alpha|beta)\d)?(?:\/namespaces\/([^/]+)(?=\/))?\/([^/]+)(?:\/([^/]+))?(?:\/([^/]+))?$/;
  const [, namespace, plural = "", name, subresource] = pattern.exec(pathname) ?? [];
  const matches = (object: Message) =>
    object.kind === KINDS[plural]?.[1] &&
    (!namespace || object.metadata.namespace === namespace) &&
    selects(query.get("labelSelector"), (key) => object.metadata.labels?.[key]) &&
    selects(query.get("fieldSelector"), (key) => key.split(".").reduce((value, step) => value?.[step], object));
  return { namespace, plural, name, subresource, matches };
}

/** The REST behaviour of a Kubernetes API for a few kinds, in memory. */
export class ObjectStore {
  private readonly watchers = new Set<Watcher>();
  revision: number;

  constructor(readonly objects: Record<string, Message> = {}) {
    this.revision = Math.max(1, ...Object.values(objects).map((object) => Number(object.metadata.resourceVersion)));
  }

  list(path: string): Message[] {
    return Object.values(this.objects).filter(parse(path).matches);
  }

  watch(path: string, watcher: Watcher): () => void {
    const { matches } = parse(path);
    const filtered: Watcher = (type, object) => matches(object) && watcher(type, object);
    for (const object of this.list(path)) watcher("ADDED", object);
    this.watchers.add(filtered);
    return () => void this.watchers.delete(filtered);
  }

  request(method: string, path: string, body: Message = {}): Reply {
    const { namespace, plural, name: named, subresource } = parse(path);
    if (!KINDS[plural]) return statusReply(404, "NotFound", "the server could not find the requested resource");
    const [apiVersion, kind] = KINDS[plural];
    if (method === "GET" && !named) {
      const metadata = { resourceVersion: `${this.revision}` };
      return { status: 200, body: { apiVersion, kind: `${kind}List`, metadata, items: this.list(path) } };
    }

    const name = named ?? body.metadata?.name;
    const key = `${plural}/${namespace ?? ""}/${name}`;
    const current = this.objects[key];
    if (method === "POST" && !named) {
      if (current) return statusReply(409, "AlreadyExists", `${plural} "${name}" already exists`);
      const creationTimestamp = new Date().toISOString().replace(/\.\d+/, "");
      const metadata = { namespace, uid: randomUUID(), generation: 1, creationTimestamp };
      return { status: 201, body: this.commit("ADDED", key, merge(body, { apiVersion, kind, metadata })) };
    }
    if (!current) return statusReply(404, "NotFound", `${plural} "${name}" not found`);
    if (subresource === "eviction") return this.evict(key, current);
    if (method === "GET") return { status: 200, body: current };
    if (method === "DELETE") return { status: 200, body: this.commit("DELETED", key, current) };
    if (Array.isArray(body)) return statusReply(415, "UnsupportedMediaType", "the simulator takes merge patches only");
    return { status: 200, body: this.commit("MODIFIED", key, merge(method === "PUT" ? {} : current, body)) };
  }

  /** No controller updates a budget's status here, so every budget forbids. */
  private evict(key: string, pod: Message): Reply {
    const { namespace, labels = {} } = pod.metadata;
    const budgets = this.list(`/apis/policy/v1/namespaces/${namespace}/poddisruptionbudgets`).filter(({ spec }) =>
      Object.entries(spec.selector.matchLabels).every(([label, value]) => labels[label] === value),
    );
    if (budgets.length > 1) return statusReply(500, "", "This pod has more than one PodDisruptionBudget.");
    if (budgets.length === 1) {
      return statusReply(429, "TooManyRequests", "Cannot evict pod as it would violate the pod's disruption budget.");
    }
    this.commit("DELETED", key, pod);
    return statusReply(201, "", "");
  }

  private commit(type: Parameters<Watcher>[0], key: string, content: Message): Message {
    const object = merge(content, { metadata: { resourceVersion: `${++this.revision}` } });
    if (type === "DELETED") delete this.objects[key];
    else this.objects[key] = object;
    for (const watcher of this.watchers) watcher(type, object);
    return object;
  }
}
