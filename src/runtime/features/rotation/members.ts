import { requireEtcdCanRisk } from "../../operations/gates/quorum";
import { requireRecorded } from "../../operations/gates/recorded-machine";
import type { StackCluster } from "../../stack/stack-cluster";
import { mapLimited } from "../../support/concurrency";
import { InputError, messageOf, TalosStackError } from "../../support/errors";
import { stageOf } from "../../talos/config-authorities";
import { MachineConfig } from "../../talos/machine-config";
import type { ConfigChange } from "../../talos/machine-config";
import type { NodeRoute } from "../../talos/node";
import { rotationClient } from "../../talos/pki/rotation";
import { isAt } from "../../talos/setting-places";
import { addressesOf, listNodes } from "../../tools/kubernetes/nodes";
import { NodeClient } from "../../tools/talosctl/node-client";
import { describePresence } from "../../tools/talosctl/probe";
import { commandPolicy, targetsOf } from "../machines";
import { gatesOf, otherAuthority, successionsOf } from "./passes";
import type { RotatingNode, RotationJob } from "./passes";

type JobWithoutMembers = Omit<RotationJob, "members">;

const isAmong = (names: readonly string[], { name, address }: NodeRoute) =>
  names.includes(name) || names.includes(address);

/** Reads every node that the rotation covers, and changes none. One that it missed would be cut off from the rest. */
export async function findMembers(plan: JobWithoutMembers, cluster: StackCluster): Promise<RotatingNode[]> {
  const { nodes } = cluster;
  const { included, omitted } = plan.rotation;
  const listed = nodes.map(({ route }) => route);
  const added = included.filter((address) => !listed.some((route) => isAmong([address], route)));
  const routes = [...listed, ...added.map((address) => ({ name: address, address }))];
  const problems: string[] = [];
  const found = await mapLimited(
    routes.filter((route) => !isAmong(omitted, route)),
    8,
    (route) => readMember(plan, route).catch((error: unknown) => void problems.push(`  ${messageOf(error)}`)),
  );
  if (problems.length > 0)
    throw new TalosStackError(
      ["Not every node is ready for a rotation, so none was changed.", ...problems.sort()].join("\n"),
    );
  const members = found.filter((member) => member !== undefined);
  if (!members.some(({ role }) => role === "controlplane"))
    throw new InputError("The stack lists no control plane. Run pulumi up, or name each node with --include.");
  await identifyMembers({ ...plan, members }, cluster);
  return members.toSorted((a, b) => Number(a.role === "worker") - Number(b.role === "worker"));
}

/**
 * No update can correct an address during a rotation. So one that has begun takes any of the stack's machines at any
 * of its addresses, which is safe because each gets an edit of its own config.
 */
async function identifyMembers(job: RotationJob, cluster: StackCluster): Promise<void> {
  const targets = await targetsOf(job.talosctl, cluster);
  const everyone = targets.flatMap(({ recorded }) => recorded);
  await mapLimited(job.members, 8, async (member) => {
    const { route, role, node: client } = member;
    const own = targets.find((target) => target.route === route);
    const { recorded = [], others = everyone } =
      own && cluster.rotation ? { recorded: everyone, others: [] } : (own ?? {});
    const expected = { client, role, recorded, others: cluster.rotation ? [] : others };
    member.identity = await requireRecorded(gatesOf(job), expected, commandPolicy(cluster, route.name, []));
  });
}

async function readMember(plan: JobWithoutMembers, route: NodeRoute): Promise<RotatingNode> {
  const { talosctl, bundle, rotation } = plan;
  // The other CA is tried too, since a state that was restored from a backup may be behind the nodes.
  const [likely, other] = [rotation.accepted, !rotation.accepted].map(
    (isNew) => new NodeClient(talosctl, route, rotationClient(bundle, rotation, isNew)),
  ) as [NodeClient, NodeClient];
  const presence = await likely.presence();
  if (presence.state !== "ours" && !route.proxied) {
    throw new TalosStackError(
      `${likely.label}: ${describePresence(presence)}. Bring it back, or pass --without ${route.name} and reset it later.`,
    );
  }
  const read = async (node: NodeClient) => ({ node, ...(await node.configs()) });
  const { node, running, nextBoot } = await read(likely).catch((error: unknown) =>
    read(other).catch(() =>
      Promise.reject(new TalosStackError(`${likely.label}: ${messageOf(error)}`, { cause: error })),
    ),
  );
  const config = new MachineConfig(running);
  const staged = nextBoot === undefined ? [] : config.changesTo(new MachineConfig(nextBoot));
  // A rotation that was killed before a reboot has staged its own keys.
  const isOwn = ({ path }: ConfigChange) =>
    rotation.bundle && rotation.accepted && isAt(path, "etcdCa", "etcdCaKey", "machineToken", "bootstrapToken");
  if (!staged.every(isOwn))
    throw new TalosStackError(`${node.label} has a staged config, which the rotation would discard. Reboot it first.`);
  const foreign = successionsOf(plan).find((succession) => stageOf(config, succession) === undefined);
  if (foreign) throw otherAuthority(node, foreign);
  return { route, role: config.role, node, config };
}

/**
 * Checks `--without`. A node may be left out only if it cannot be reached, and a control plane only once the rotation
 * has begun.
 */
export async function checkOmissions(
  plan: JobWithoutMembers,
  cluster: StackCluster,
  names: readonly string[],
): Promise<void> {
  for (const { route, role } of cluster.nodes.filter((node) => isAmong(names, node.route))) {
    const node = new NodeClient(plan.talosctl, route, cluster.credentials);
    if ((await node.presence()).state === "ours")
      throw new InputError(`${node.label} answers, and would be cut off from the cluster. Drop --without for it.`);
    if (role === "controlplane" && !cluster.rotation)
      throw new InputError(`${node.label} is a control plane. Bring it back or remove it before a rotation.`);
  }
}

/**
 * Checks the cluster before a rotation starts. A rotation that is continued is not checked again, because it has to get
 * to its end.
 */
export async function requireFitCluster(job: RotationJob, { nodes }: Pick<StackCluster, "nodes">): Promise<void> {
  const cluster = gatesOf(job);
  await requireEtcdCanRisk(cluster, cluster.controlPlanes[0]!);
  if (cluster.options.withoutKubernetes) return;
  const registered = await cluster.wait("the Kubernetes API", "health", async () =>
    listNodes(await cluster.kubernetes()),
  );
  const names = await mapLimited(job.members, 8, async ({ node }) => {
    if (job.rotation.next.k8s && !(await node.service("kubelet")).healthy)
      throw new TalosStackError(`The kubelet of ${node.label} is not healthy, so no node was changed. Fix that first.`);
    return node.kubernetesName();
  });
  const away = nodes.filter(({ route }) => isAmong(job.rotation.omitted, route));
  const excused = [...job.rotation.omitted, ...away.flatMap(({ route }) => [route.name, route.address])];
  const strangers = registered.filter(
    (node) =>
      !names.includes(node.metadata.name) &&
      ![node.metadata.name, ...addressesOf(node)].some((name) => excused.includes(name)),
  );
  if (strangers.length === 0) return;
  throw new InputError(
    `Kubernetes has Nodes that the stack does not list: ${strangers.map(({ metadata }) => metadata.name).join(", ")}. ` +
      "A rotation would cut them off, so no node was changed. Pass --include ADDRESS for each, or --without NAME for one that is gone.",
  );
}
