import type { IncomingMessage, ServerResponse } from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import { buffer } from "node:stream/consumers";
import type { TLSSocket } from "node:tls";
import type { Message } from "../api/protocol";
import { issueServerCertificate } from "../certificates";
import { readSnapshot, writeSnapshot } from "../etcd/snapshot-file";
import { imageTag, minorOf } from "../machine-config";
import type { Backend, Reply, Watcher } from "./backend";
import type { KubernetesCluster } from "./cluster";
import { serverSideApply } from "./manifests";
import { KINDS, ObjectStore, statusReply } from "./object-store";

const PROTOBUF = "application/vnd.kubernetes.protobuf";
const VERBS = ["create", "delete", "get", "list", "patch", "update", "watch"];

function resourceList(groupVersion: string): Message {
  const resources: Message[] = Object.entries(KINDS)
    .filter(([, [version]]) => version === groupVersion)
    .map(([name, [, kind, namespaced]]) => ({
      name,
      singularName: kind.toLowerCase(),
      kind,
      namespaced,
      verbs: VERBS,
    }));
  const eviction = { name: "pods/eviction", kind: "Eviction", group: "policy", version: "v1", verbs: ["create"] };
  if (groupVersion === "v1") resources.push({ ...eviction, singularName: "", namespaced: true });
  return { kind: "APIResourceList", apiVersion: "v1", groupVersion, resources };
}

/** The group of a custom resource is there once one of its objects is. */
function discovery(store: ObjectStore, path: string): Message | undefined {
  if (path === "/api") return { kind: "APIVersions", versions: ["v1"] };
  if (!/^\/(api\/v1|apis(\/[^/]+\/[^/]+)?)$/.test(path)) return undefined;
  const inUse = Object.values(store.objects).map(({ apiVersion }) => apiVersion as string);
  const served = [...new Set(["v1", "apps/v1", "policy/v1", "storage.k8s.io/v1", ...inUse])];
  if (path !== "/apis") return served.filter((one) => path.replace(/^\/apis?\//, "") === one).map(resourceList)[0];
  const groups = served.slice(1).map((groupVersion) => {
    const [name, version] = groupVersion.split("/");
    return { name, versions: [{ groupVersion, version }], preferredVersion: { groupVersion, version } };
  });
  return { kind: "APIGroupList", apiVersion: "v1", groups };
}

/** A stand-in for kube-apiserver and etcd that runs in the test's process. */
export class LightBackend implements Backend {
  readonly started = Promise.resolve();
  private readonly store: ObjectStore;
  private readonly server = https.createServer({ requestCert: true, rejectUnauthorized: false });
  private certifiedFor = "";

  constructor(
    private readonly cluster: KubernetesCluster,
    snapshot?: Buffer,
  ) {
    this.store = new ObjectStore(snapshot && readSnapshot(snapshot));
    for (const name of ["default", "kube-system"])
      this.store.request("POST", "/api/v1/namespaces", { metadata: { name } });
    this.server.on("request", (request, response) => this.respond(request, response).catch(() => response.destroy()));
  }

  accept(socket: Socket): void {
    const { sans, config } = this.cluster;
    const ca = config.kubernetesCa;
    const accepted = config.acceptedKubernetesCas;
    if (this.certifiedFor !== `${sans} ${accepted}`) {
      const { crt, key } = issueServerCertificate(ca, "kube-apiserver", sans);
      this.server.setSecureContext({ cert: crt, key, ca: accepted });
      this.certifiedFor = `${sans} ${accepted}`;
    }
    this.server.emit("connection", socket);
  }

  async request(method: string, path: string, body?: Message): Promise<Reply> {
    return this.store.request(method, path, body);
  }

  watch(path: string, watcher: Watcher): void {
    this.store.watch(path, watcher);
  }

  async snapshot(): Promise<Buffer> {
    return writeSnapshot(this.store.objects);
  }

  async stop(): Promise<void> {}

  private async respond(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    const send = ({ status, body }: Reply) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    const { pathname, searchParams } = new URL(request.url!, "https://kubernetes");
    const data = await buffer(request);
    if (!(request.socket as TLSSocket).authorized) return send(statusReply(401, "Unauthorized", "Unauthorized"));
    if (/^\/(readyz|livez|healthz)$/.test(pathname)) return response.end("ok");
    const served = discovery(this.store, pathname);
    if (served) return send({ status: 200, body: served });
    if (/^\/version\/?$/.test(pathname)) {
      const gitVersion = imageTag(this.cluster.config.image("kube-apiserver")) ?? "v1.0.0";
      return send({ status: 200, body: { major: "1", minor: `${minorOf(gitVersion)}`, gitVersion } });
    }
    if (["true", "1"].includes(searchParams.get("watch")!)) return this.stream(request.url!, response);

    if (/POST|PUT|PATCH/.test(request.method!) && this.cluster.etcd.alarms.length > 0)
      return send(statusReply(500, "", "etcdserver: mvcc: database space exceeded"));

    const isProtobuf = request.headers["content-type"] === PROTOBUF;
    // Go clients write in protobuf. The one such write that matters, upgrade-k8s's inventory, is echoed and not kept.
    if (isProtobuf && /\/configmaps/.test(pathname) && request.method !== "DELETE") {
      return response.writeHead(200, { "content-type": PROTOBUF }).end(data);
    }
    if (isProtobuf && request.method !== "DELETE" && !pathname.endsWith("/eviction")) {
      return send(statusReply(415, "UnsupportedMediaType", "the simulator takes JSON only"));
    }
    const body = isProtobuf || data.length === 0 ? undefined : JSON.parse(data.toString());
    if (request.headers["content-type"]?.includes("apply-patch"))
      return send(serverSideApply(this.store, request.url!, body));
    return send(this.store.request(request.method!, request.url!, body));
  }

  private stream(path: string, response: ServerResponse): void {
    const write = (type: string, object: Message) => response.write(`${JSON.stringify({ type, object })}\n`);
    response.writeHead(200, { "content-type": "application/json" }).flushHeaders();
    response.on("close", this.store.watch(path, write));
    if (!path.includes("sendInitialEvents=true")) return;
    const { apiVersion, kind, metadata } = this.store.request("GET", path).body;
    const annotations = { "k8s.io/initial-events-end": "true" };
    write("BOOKMARK", { apiVersion, kind: kind.replace(/List$/, ""), metadata: { ...metadata, annotations } });
  }
}
