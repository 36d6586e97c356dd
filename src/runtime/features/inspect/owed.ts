// What an interrupted run or a hand has left undone, and a comparison of configs does not show.
import { firstAnswer } from "../../operations/cluster";
import { viewEtcd } from "../../operations/etcd";
import { describeAlarms, readEtcdHealth } from "../../operations/etcd-health";
import { fits } from "../../operations/gates/identity";
import { describeLabelEdits } from "../../operations/node-labels";
import type { StackCluster } from "../../stack/stack-cluster";
import { mapLimited } from "../../support/concurrency";
import { messageOf } from "../../support/errors";
import { MachineConfig } from "../../talos/machine-config";
import { KubernetesApi } from "../../tools/kubernetes/api";
import { readManifestNote } from "../../tools/kubernetes/manifest-note";
import { labelEdits } from "../../tools/kubernetes/node-labels";
import { hasOurCordon, hasOurDrain, listNodes } from "../../tools/kubernetes/nodes";
import type { KubernetesNode } from "../../tools/kubernetes/nodes";
import { configsAmong } from "../../tools/talosctl/node-client";
import type { NodeClient } from "../../tools/talosctl/node-client";
import { TalosctlError } from "../../tools/talosctl/talosctl";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { matchMembers } from "./membership";
import { handOverCheck, releaseDrift } from "./releases";
import type { HandedOver } from "./releases";
import { waitsForBoot } from "./staged";
import { strayMembers, strayNodes, withAddressOfNode } from "./strays";
import { CALLS_AT_ONCE, nodeNameOf } from "./survey";
import type { NodeAnswer, SurveyedNode } from "./survey";
import { installsBeforeReboot, surveyWaitingImages } from "./waiting-os";

/** An item of `owed` in the JSON of `diff`, `status` and `repair`. Later releases add kinds. */
export interface Owed {
  readonly kind:
    | "staged"
    | "waiting-os"
    | "etcd-member"
    | "etcd-alarm"
    | "kubernetes-node"
    | "cordon"
    | "shutdown"
    | "labels"
    | "manifests"
    | "release"
    | "rotation";
  /** A node's name, a release as `namespace/name`, or `cluster`. */
  readonly subject: string;
  readonly text: string;
}

/** A read that failed. Something may be owed there. */
export interface Unknown {
  readonly subject: string;
  readonly what: string;
  readonly reason: string;
}

export interface OwedWork {
  readonly owed: readonly Owed[];
  readonly unknown: readonly Unknown[];
}

type Answering = SurveyedNode & { readonly answer: Extract<NodeAnswer, { state: "up" }> };

const isAnswering = <Node extends SurveyedNode>(node: Node): node is Node & Answering => node.answer.state === "up";

export const OWED_RESOURCES = ["machineconfig", "nodename"];
export const WHOLE_CLUSTER = "cluster";

/** Only reads. A node that did not answer is left to the caller, who knows that already. */
export async function findOwed<Node extends SurveyedNode>(
  talosctl: Talosctl,
  nodes: readonly Node[],
  cluster: StackCluster,
) {
  const found = new Collector(talosctl);
  const answering = nodes.filter(isAnswering);
  const controlPlanes = nodes.filter(({ role }) => role === "controlplane");
  const serving = answering.filter(({ role }) => role === "controlplane").map(({ client }) => client);
  // A stack of workers alone has no way to etcd or Kubernetes, and does nothing there.
  const hasCluster = cluster.isFounded && controlPlanes.length > 0;
  if (cluster.rotation)
    found.owe(
      "rotation",
      WHOLE_CLUSTER,
      `is halfway through a rotation of its ${cluster.rotation.bundle ? "keys" : "CAs"}`,
    );
  const [{ etcd, strays: unmatched, membershipOf }, , objects] = await Promise.all([
    checkEtcd(hasCluster ? found : new Collector(talosctl), controlPlanes, serving),
    checkNextBoots(found, answering, cluster),
    hasCluster && !cluster.withoutKubernetes ? checkKubernetes(found, nodes, serving, cluster) : undefined,
  ]);
  const healthy = serving.filter((client) => [...(etcd?.healthy.values() ?? [])].includes(client));
  const etcdHealth = hasCluster && healthy.length > 0 ? await checkEtcdHealth(found, healthy) : undefined;
  // While machines are mixed up, so are their members and Nodes.
  const isMixedUp = nodes.some(({ answer }) => answer.state === "misplaced");
  const strays = [
    ...(etcd ? strayMembers(unmatched, etcd, cluster.withoutKubernetes ? [] : objects) : []),
    ...strayNodes(objects ?? [], nodes),
  ].map((stray) => ({ ...stray, text: talosctl.masker.mask(stray.text) }));
  return {
    ...found.sorted(),
    handedOver: found.handedOver.toSorted((a, b) => a.subject.localeCompare(b.subject, "en")),
    strays: isMixedUp ? [] : strays,
    unmatched,
    membershipOf,
    etcdHealth,
    nodes: nodes.map((node) => withAddressOfNode(node, objects)),
  };
}

class Collector {
  readonly handedOver: HandedOver[] = [];
  private readonly owed: Owed[] = [];
  private readonly unknown: Unknown[] = [];

  constructor(readonly talosctl: Talosctl) {}

  owe(kind: Owed["kind"], subject: string, text: string): void {
    this.owed.push({ kind, subject, text: this.talosctl.masker.mask(text) });
  }

  doubt(subject: string, what: string, reason: string): void {
    this.unknown.push({ subject, what, reason: this.talosctl.masker.mask(reason) });
  }

  /** Undefined when it fails, which is recorded. */
  read<T>(subject: string, what: string, ask: () => Promise<T>): Promise<T | undefined> {
    return ask().catch((error: unknown) => {
      this.doubt(subject, what, error instanceof TalosctlError ? error.detail : messageOf(error));
      return undefined;
    });
  }

  sorted(): OwedWork {
    const { compare } = new Intl.Collator("en", { numeric: true });
    return {
      owed: this.owed.toSorted((a, b) => compare(a.subject, b.subject) || compare(a.kind, b.kind)),
      unknown: this.unknown.toSorted((a, b) => compare(a.subject, b.subject) || compare(a.what, b.what)),
    };
  }
}

async function checkEtcd(found: Collector, controlPlanes: readonly SurveyedNode[], serving: readonly NodeClient[]) {
  // Skipped control planes are passed too, or `viewEtcd` would contact them through another control plane.
  const skipped = controlPlanes.map(({ client }) => client).filter(({ route }) => route.skipped);
  const etcd = await found.read(WHOLE_CLUSTER, "etcd's members", () => viewEtcd([...serving, ...skipped]));
  const named = controlPlanes.map((node) => ({ client: node.client, hostname: nodeNameOf(node).nodename }));
  const members = matchMembers(etcd, named);
  for (const { client, answer } of etcd ? controlPlanes : []) {
    if (client.route.skipped || answer.state === "misplaced") continue;
    const membership = members.membershipOf(client);
    if (membership === "absent") found.owe("etcd-member", client.route.name, "is not a member of etcd");
    if (membership === "unknown")
      found.doubt(client.route.name, "its etcd member", "a member that does not answer may be its own");
  }
  return { ...members, etcd };
}

async function checkEtcdHealth(found: Collector, members: readonly NodeClient[]) {
  const health = await readEtcdHealth(members);
  for (const text of describeAlarms(health)) found.owe("etcd-alarm", WHOLE_CLUSTER, text);
  for (const { name, reason } of health.unknown) found.doubt(name, "the size of its etcd", reason);
  if (!health.alarms) found.doubt(WHOLE_CLUSTER, "etcd's alarms", "no member lists them");
  return { members: health.members, alarms: health.alarms };
}

async function checkNextBoots(found: Collector, nodes: readonly Answering[], cluster: StackCluster): Promise<void> {
  const modern = nodes.filter(({ answer }) => installsBeforeReboot(answer.version)).map(({ client }) => client);
  const gateway = nodes.find(({ role, client }) => role === "controlplane" && !client.route.proxied)?.client;
  const waitingImageOf = await surveyWaitingImages(gateway, modern);
  await mapLimited(nodes, CALLS_AT_ONCE, async ({ client, answer }) => {
    const { name, address } = client.route;
    const last = cluster.nodes.find(({ route }) => route.address === address);
    const isStaged = await found.read(name, "its staged config", async () =>
      waitsForBoot(
        found.talosctl,
        configsAmong(answer.resources.machineconfig!),
        last?.wasStaged && last.render ? () => last.render!(found.talosctl) : undefined,
      ),
    );
    if (isStaged) found.owe("staged", name, "has a staged config that waits for its next boot");
    if (!modern.includes(client)) return;
    const image = await found.read(name, "what its next boot starts", () => waitingImageOf(client));
    if (image) found.owe("waiting-os", name, `has ${image} installed, which its next boot starts`);
  });
}

async function checkKubernetes(
  found: Collector,
  nodes: readonly SurveyedNode[],
  serving: readonly NodeClient[],
  { releases }: StackCluster,
): Promise<KubernetesNode[] | undefined> {
  const reached = await found.read(WHOLE_CLUSTER, "cordons, labels, manifests and releases", async () => {
    const api = KubernetesApi.fromKubeconfig(await firstAnswer(serving, (node) => node.kubeconfig()));
    return { api, objects: await listNodes(api) };
  });
  if (!reached) return undefined;
  const { api, objects } = reached;
  const skipped = nodes.map(({ client }) => client.route).filter((route) => route.skipped);
  const present = objects.filter((object) => !skipped.some((route) => fits(object, route)));
  checkNodeObjects(found, nodes.filter(isAnswering), present);
  const note = await found.read(WHOLE_CLUSTER, "the manifests", () => readManifestNote(api));
  if (note) found.owe("manifests", WHOLE_CLUSTER, `has manifests that are not synced: ${note.paths.join(", ")}`);
  const handOverOf = handOverCheck(api);
  await mapLimited(releases, CALLS_AT_ONCE, (release) => {
    const subject = release.record.release;
    return found.read(subject, "the release", async () => {
      const text = await handOverOf(release);
      if (text) return void found.handedOver.push({ subject, text });
      const drift = await releaseDrift(api, release);
      if (drift) found.owe("release", subject, drift);
    });
  });
  return objects;
}

function checkNodeObjects(found: Collector, nodes: readonly Answering[], objects: readonly KubernetesNode[]): void {
  for (const object of objects.filter(hasOurCordon)) {
    const { name } = object.metadata;
    const subject = nodes.find((node) => nodeNameOf(node).nodename === name)?.client.route.name ?? name;
    if (hasOurDrain(object)) found.owe("cordon", subject, "is still cordoned from a drain by talos-stack");
    else found.owe("shutdown", subject, "is still cordoned from the shutdown of the cluster");
  }
  for (const node of nodes) {
    const { name } = node.client.route;
    const { nodename, skipNodeRegistration } = nodeNameOf(node);
    const object = objects.find(({ metadata }) => metadata.name === nodename);
    if (skipNodeRegistration) continue;
    if (nodename === undefined) found.doubt(name, "its Node", "it has no Node name yet");
    else if (!object) found.owe("kubernetes-node", name, `has no Node ${nodename} in Kubernetes`);
    else if (node.role === "worker") {
      const running = new MachineConfig(configsAmong(node.answer.resources.machineconfig!).running);
      const edits = describeLabelEdits(labelEdits(object, running));
      if (edits.length > 0) found.owe("labels", name, `has a Node that lacks: ${edits.join(", ")}`);
    }
  }
}
