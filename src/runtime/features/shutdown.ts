// `talos-stack shutdown` and `resume`: one node for its repair, or the whole cluster before a power cut.
import type { Cluster } from "../operations/cluster";
import { requireDrainable, undrainNode } from "../operations/drain";
import { viewEtcd, waitForEtcdMember } from "../operations/etcd";
import { changeNode } from "../operations/change-node";
import { fits } from "../operations/gates/identity";
import { requireRecorded } from "../operations/gates/recorded-machine";
import { waitForStorage } from "../operations/gates/spare";
import { waitForBoot } from "../operations/health";
import { waitForProbes } from "../operations/probes";
import { requireOurs } from "../operations/reach";
import { rollOut } from "../operations/rollout";
import { saveEtcdSnapshot } from "../operations/snapshots/etcd-snapshot";
import type { StackCluster } from "../stack/stack-cluster";
import { mapLimited } from "../support/concurrency";
import { messageOf, TalosStackError } from "../support/errors";
import { shellWord } from "../support/shell";
import { NotYet } from "../support/wait";
import { cordon, getNode, hasOurCordon, isRecovering, listNodes } from "../tools/kubernetes/nodes";
import { replicatedHoldings } from "../tools/kubernetes/storage";
import { StorageUsers } from "../tools/kubernetes/storage/users";
import { commandPolicy } from "./machines";
import type { StackTarget } from "./machines";

export interface PowerJob {
  readonly gates: Cluster;
  readonly cluster: StackCluster;
  readonly confirm?: readonly string[];
}

const PATIENCE_MS = 15_000;
/** A pod's grace period, and as long again for its volumes to detach. */
const STOP_PATIENCE_MS = 60_000;
const AT_ONCE = 32;

const nameOf = ({ route }: StackTarget) => route.name;
const patienceOf = ({ options }: Cluster) => Math.min(PATIENCE_MS, options.timeouts.health);

/** The nodes that still run, and those that do not. */
export async function byPower(nodes: readonly StackTarget[]) {
  const states = await mapLimited(nodes, AT_ONCE, async ({ client }) => (await client.presence()).state);
  return { on: nodes.filter((_, at) => states[at] === "ours"), off: nodes.filter((_, at) => states[at] !== "ours") };
}

async function takeSnapshot(gates: Cluster, timeout: number | "health"): Promise<void> {
  const { healthy } = await gates.wait("a healthy etcd to take a snapshot of", timeout, () =>
    viewEtcd(gates.controlPlanes),
  );
  const occasion = { stack: gates.options.stack, reason: "before-shutdown", change: new Date().toISOString() } as const;
  gates.log.progress(`etcd snapshot: ${await saveEtcdSnapshot([...healthy.values()][0]!, occasion)}`);
}

/** One at a time, through the gates and the drain of a reboot. Each stays cordoned. */
export async function shutDownNodes(
  { gates, cluster, confirm }: PowerJob,
  nodes: readonly StackTarget[],
  named: readonly string[],
) {
  await requireDrainable(
    gates,
    nodes.flatMap(({ recorded }) => recorded),
  );
  if (nodes.some(({ role }) => role === "controlplane")) await takeSnapshot(gates, "health");
  const changeOf = (node: StackTarget) => ({
    node,
    wanted: { shutdown: "alone" as const },
    policy: {
      ...commandPolicy(cluster, nameOf(node), ["drain"], confirm),
      mayBeDown: ({ name, skipped }: { name: string; skipped?: boolean }) => skipped === true || named.includes(name),
    },
  });
  const remedy = (left: readonly string[]) => `To go on: talos-stack shutdown ${left.map(shellWord).join(" ")}`;
  await rollOut(
    gates,
    nodes.map((node) => [changeOf(node)]),
    { remedy },
  );
}

/**
 * Those that only use storage go first, so that they can flush to it. Then the nodes that keep it go together, so that
 * no copy falls behind, and last the control planes. Empty groups are left out.
 */
export async function shutdownOrder(gates: Cluster, nodes: readonly StackTarget[]): Promise<StackTarget[][]> {
  const findKeepers = async () => {
    const api = await gates.kubernetes();
    const [registered, holdings] = await Promise.all([listNodes(api), replicatedHoldings(api)]);
    const holders = new Set(holdings.flatMap(({ nodes }) => nodes));
    return registered.filter(({ metadata }) => holders.has(metadata.name));
  };
  const keepers = await gates.wait("the nodes that keep storage", patienceOf(gates), findKeepers).catch(() => []);
  const rankOf = ({ role, route, recorded }: StackTarget) => {
    // A control plane that is dialled directly goes last, since other nodes may be reached through it.
    if (role === "controlplane") return route.proxied ? 2 : 3;
    return keepers.some((keeper) => fits(keeper, recorded[0]!)) ? 1 : 0;
  };
  return [0, 1, 2, 3].map((rank) => nodes.filter((node) => rankOf(node) === rank)).filter((group) => group.length > 0);
}

/**
 * Longhorn and Rook both ask for this before a shutdown. No order of machines can replace it, since a control plane or a
 * node that keeps storage may run such pods too.
 */
function stopStorageUsers(gates: Cluster): Promise<void> {
  const users = new StorageUsers();
  const patience = Math.min(STOP_PATIENCE_MS, gates.options.timeouts.drain);
  return gates.wait("the pods that use storage to stop", patience, async () =>
    users.attemptStop(await gates.kubernetes()),
  );
}

/** The power may be about to go, so nothing that fails here holds up the rest. */
export async function shutDownCluster(
  { gates, cluster, confirm }: PowerJob,
  groups: readonly (readonly StackTarget[])[],
) {
  const orWarn = (work: Promise<unknown>, lack: string) =>
    work.catch((error: unknown) => gates.log.warn(`${lack} ${messageOf(error)}`));
  const cordonAll = async () => {
    const api = await gates.kubernetes();
    const isOurs = (node: Parameters<typeof fits>[0]) => groups.flat().some(({ recorded }) => fits(node, recorded[0]!));
    await mapLimited((await listNodes(api)).filter(isOurs), 8, (node) => cordon(api, node, { drains: false }));
  };
  await orWarn(takeSnapshot(gates, patienceOf(gates)), "The cluster goes down without a snapshot.");
  const cordoned = gates.wait("the cordons", patienceOf(gates), cordonAll);
  // On a Node that is not cordoned, a stopped pod would only start again.
  const stopUsers = () => orWarn(stopStorageUsers(gates), "Not every volume is detached.");
  await orWarn(cordoned.then(stopUsers), "Not every Node is cordoned.");
  const failures: string[] = [];
  for (const group of groups) {
    await mapLimited(group, AT_ONCE, (node) =>
      changeNode(
        gates,
        node,
        { shutdown: "withCluster" },
        commandPolicy(cluster, nameOf(node), ["drain"], confirm),
      ).catch((error: unknown) => failures.push(messageOf(error))),
    );
  }
  if (failures.length > 0) throw new TalosStackError([...failures, "The other nodes are off."].join("\n"));
}

/** Waits for all of them, so that the first one back does not get every pod. Gives those whose cordons it lifted. */
export async function resumeNodes(
  { gates, cluster, confirm }: PowerJob,
  nodes: readonly StackTarget[],
): Promise<string[]> {
  const waits = await mapLimited(nodes, AT_ONCE, (node) =>
    waitUntilBack(gates, node, commandPolicy(cluster, nameOf(node), [], confirm)).then(
      (cordoned) => ({ node, cordoned, failure: undefined }),
      (error: unknown) => ({ node, cordoned: undefined, failure: messageOf(error) }),
    ),
  );
  const failures = waits.flatMap(({ failure }) => failure ?? []);
  if (failures.length > 0) {
    const back = waits.filter(({ failure }) => !failure).map(({ node }) => shellWord(nameOf(node)));
    const rest = back.length > 0 ? ` To go on with those that are back: talos-stack resume ${back.join(" ")}` : "";
    throw new TalosStackError([...failures, `No cordon was lifted.${rest}`].join("\n"));
  }
  const lifted = waits.filter(({ cordoned }) => cordoned !== undefined);
  await mapLimited(lifted, 8, ({ node, cordoned }) => undrainNode(gates, node.client, cordoned!));
  return lifted.map(({ node }) => nameOf(node));
}

/** Gives the name of its Node, if that has our cordon. */
async function waitUntilBack(gates: Cluster, node: StackTarget, policy: ReturnType<typeof commandPolicy>) {
  const { client } = node;
  await gates.wait(`${client.label} to be switched on`, "node", () => requireOurs(client), client);
  await requireRecorded(gates, node, policy);
  if (node.role === "controlplane") await waitForEtcdMember(gates, client);
  await waitForBoot(gates, client);
  if (gates.options.withoutKubernetes) return undefined;
  const look = async () => {
    const [api, name, bootId] = await Promise.all([gates.kubernetes(), client.kubernetesName(), client.bootId()]);
    if (name === undefined) throw new NotYet("it does not know the name of its Node yet");
    const own = await getNode(api, name);
    if (!own) return undefined;
    // While the whole cluster was off, nothing marked its Node as down.
    if (own.status?.nodeInfo?.bootID !== bootId) throw new NotYet("its kubelet has not reported since the boot");
    if (isRecovering(own)) throw new NotYet(`Node ${name} is not Ready`);
    return hasOurCordon(own) ? name : undefined;
  };
  return gates.wait(`Kubernetes on ${client.label}`, "health", look, client);
}

export async function waitForWorkloads(gates: Cluster): Promise<void> {
  await waitForStorage(gates);
  await waitForProbes(gates);
}
