// Is the machine at a node's address the one that the stack has recorded, and if not, where is that one?
import { isIP } from "node:net";
import { mapLimited } from "../../support/concurrency";
import { TalosStackError } from "../../support/errors";
import { NotYet } from "../../support/wait";
import { MachineConfig } from "../../talos/machine-config";
import { configDigestOf, identitiesDiffer, sameMachinePhrase } from "../../talos/machine-identity";
import type { MachineIdentity } from "../../talos/machine-identity";
import { isProven, judge, resembles } from "../../talos/machine-verdict";
import type { Sighting, Verdict } from "../../talos/machine-verdict";
import type { NodeRoute } from "../../talos/node";
import { addressesOf, listNodes } from "../../tools/kubernetes/nodes";
import type { KubernetesNode } from "../../tools/kubernetes/nodes";
import { MachineFacts } from "../../tools/talosctl/machine-facts";
import type { NodeClient } from "../../tools/talosctl/node-client";
import type { ChangePolicy, Target } from "../change";
import { howToConfirm } from "../change";
import type { Cluster } from "../cluster";
import { OWN_PARTITIONS_ADVICE } from "../reset";
import { answerOrRefuse } from "./answer";

export type IdentityPolicy = Pick<ChangePolicy, "plan" | "setAddress">;

interface Occasion {
  /** The config that the node is to have, which an earlier run may have sent already. */
  readonly config?: MachineConfig;
  /** Where the caller has read it. */
  readonly identity?: MachineIdentity;
  /** The config that the machine runs, where the caller has read it together with the identity. */
  readonly running?: Promise<string | undefined>;
  readonly isRemoval?: boolean;
  readonly isDestroy?: boolean;
}

const SEARCH_PATIENCE_MS = 3_000;

export function readIdentity(cluster: Cluster, node: NodeClient): Promise<MachineIdentity> {
  return cluster.wait(`the identity of ${node.label}`, "node", () => new MachineFacts(node, "ours").identity(), node);
}

async function sight(node: NodeClient, identity: MachineIdentity, known?: string): Promise<Sighting> {
  const readConfig = async () => (await node.configs()).running;
  const [running, name] = await Promise.all([known ?? readConfig(), node.kubernetesName()]);
  return sightingOf(identity, new MachineConfig(running), name);
}

export function sightingOf(identity: MachineIdentity, config: MachineConfig, nodeName: string | undefined): Sighting {
  const names = [config.textOf("hostname"), nodeName].filter((name) => name !== undefined);
  return { identity, role: config.role, names, configDigest: configDigestOf(config) };
}

export async function verdictOn(cluster: Cluster, node: Target, occasion: Occasion): Promise<Verdict> {
  const { identity, config, running } = occasion;
  const { client, recorded } = node;
  const seen = identity ?? (await readIdentity(cluster, client));
  if (isProven(seen, node)) return { is: "recorded" };
  const look = async () => {
    const sighting = await sight(client, seen, await running);
    if (seen.id === undefined && recorded.some((record) => record.identity?.id)) throw new NotYet("it shows no id");
    return sighting;
  };
  const sighting = await cluster.wait(`the name of ${client.label}`, "node", look, client);
  return judge(sighting, node, config && { hostname: config.textOf("hostname"), configDigest: configDigestOf(config) });
}

/** Gives the identity of the machine that answers. Throws unless it is the node's own, or the operator says so. */
export async function requireRecorded(
  cluster: Cluster,
  node: Target,
  policy: IdentityPolicy,
  occasion: Occasion = {},
): Promise<MachineIdentity> {
  const { client } = node;
  const identity = occasion.identity ?? (await readIdentity(cluster, client));
  const verdict = await verdictOn(cluster, node, { ...occasion, identity });
  if (verdict.is === "recorded") return identity;
  const isCertain = verdict.is === "another" && verdict.isCertain;
  const elsewhere = verdict.is === "replaced" ? undefined : await locate(node, await nodesIn(cluster).catch(() => []));
  if (!isCertain && !elsewhere && policy.plan.confirmed(sameMachinePhrase(client.route.name))) {
    cluster.log.warn(
      `The machine at ${client.route.address} is now recorded as ${client.route.name}, as you confirmed.`,
    );
    return identity;
  }
  throw new TalosStackError(describeMismatch(node, { verdict, elsewhere }, policy, occasion), {
    code: "wrong-machine",
  });
}

/** After a wait or a boot, in which the address may have passed on. */
export async function requireUnchangedMachine(
  cluster: Cluster,
  node: Target,
  identity: MachineIdentity,
  policy: IdentityPolicy,
): Promise<void> {
  const { client, role } = node;
  const seen = await readIdentity(cluster, client);
  if (!identitiesDiffer(identity, seen)) return;
  const recorded = [{ ...client.route, role, identity }];
  const plan = { ...policy.plan, confirmed: () => false };
  await requireRecorded(cluster, { ...node, recorded }, { ...policy, plan }, { identity: seen });
}

/** For a node that does not answer at its address, and must not pass for dead while its machine runs at another. */
export async function refuseIfElsewhere(
  cluster: Cluster,
  node: Target,
  policy: IdentityPolicy,
  occasion: Occasion = {},
): Promise<void> {
  const refusal = `${node.client.label} may still run pods at another address, so nothing was changed. ${cluster.options.kubernetesAdvice ?? ""}`;
  const question = { what: `the Node of ${node.client.label}`, timeout: "health", refusal: refusal.trim() } as const;
  // A removal goes on if the machine is not found, so it needs an answer from Kubernetes. Anything else is refused
  // either way.
  const registered = occasion.isRemoval
    ? await answerOrRefuse(cluster, question, () => nodesIn(cluster))
    : await nodesIn(cluster).catch(() => []);
  const elsewhere = await locate(node, registered);
  if (!elsewhere) return;
  throw new TalosStackError(describeMismatch(node, { elsewhere }, policy, occasion), { code: "wrong-machine" });
}

async function nodesIn(cluster: Cluster): Promise<KubernetesNode[]> {
  return cluster.options.withoutKubernetes ? [] : listNodes(await cluster.kubernetes());
}

/**
 * The address at which the recorded machine answers, among those of the other nodes and of Kubernetes's Nodes.
 * Some of them may well be down, so an address that cannot be asked is passed over.
 */
async function locate(node: Target, registered: readonly KubernetesNode[]): Promise<string | undefined> {
  const { client, recorded, others } = node;
  if (recorded.length === 0) return undefined;
  const isListed = (address: string) => [client.route, ...others].some((other) => other.address === address);
  const unlisted = [...new Set(registered.flatMap(addressesOf))].filter(
    (address) => isIP(address) && !isListed(address),
  );
  const via = client.route.proxied ? { endpoint: client.route.endpoint, proxied: true } : {};
  const routes = [...others, ...unlisted.map((address) => ({ name: address, address, ...via }))];
  let found: string | undefined;
  await mapLimited(routes, 8, async (route) => {
    const other = client.at(route);
    if (found || (await other.presence(undefined, SEARCH_PATIENCE_MS)).state !== "ours") return;
    const sighting = await new MachineFacts(other, "ours")
      .identity()
      .then((identity) =>
        recorded.every((record) => identitiesDiffer(record.identity, identity)) ? undefined : sight(other, identity),
      )
      .catch(() => undefined);
    if (sighting && recorded.some((record) => resembles(sighting, record, others))) found ??= route.address;
  });
  return found;
}

export interface Mismatch {
  /** Absent when no machine of the cluster answers at the node's address. */
  readonly verdict?: Exclude<Verdict, { is: "recorded" }>;
  readonly elsewhere?: string;
}

/** Who is where, in one or two sentences. */
export function describeWhereabouts({ name, address }: NodeRoute, mismatch: Mismatch) {
  const { verdict, elsewhere } = mismatch;
  const found = !verdict
    ? `${name} is no longer at ${address}`
    : verdict.is === "another"
      ? `The machine at ${address} is ${verdict.node.name}, not ${name}`
      : verdict.is === "replaced"
        ? `${name} has a new machine value, but the machine that it replaces may still be the one at ${address}`
        : `The machine at ${address} is not the one that the stack recorded as ${name}: ${verdict.reason}`;
  return `${found}.${elsewhere ? ` ${name} answers at ${elsewhere}.` : ""}`;
}

/** The addresses to correct, so that the program follows the machines. */
export function editsFor(route: NodeRoute, { verdict, elsewhere }: Mismatch, setAddress: IdentityPolicy["setAddress"]) {
  return [
    ...(elsewhere ? [setAddress(route.name, elsewhere)] : []),
    ...(verdict?.is === "another" ? [setAddress(verdict.node.name, route.address)] : []),
  ];
}

function describeMismatch(
  { client: { route } }: Target,
  mismatch: Mismatch,
  { plan, setAddress }: IdentityPolicy,
  { isRemoval, isDestroy }: Occasion,
): string {
  const { verdict, elsewhere } = mismatch;
  const { name, address } = route;
  const edits = editsFor(route, mismatch, setAddress).join(" and ");
  const confirm = howToConfirm(plan, sameMachinePhrase(name));
  const wipe = `--nodes ${elsewhere ?? "ADDRESS"} --graceful=false --reboot --system-labels-to-wipe STATE,EPHEMERAL`;
  const advice = isDestroy
    ? `Wipe each machine that has moved by hand, and destroy again: talos-stack talosctl -- reset ${wipe}\n${OWN_PARTITIONS_ADVICE}`
    : verdict?.is === "replaced"
      ? `Power the old machine off first. If the one that answers is the right one, ${confirm}.`
      : isRemoval && elsewhere
        ? `Put ${name} back, set ${edits}, and run pulumi up. Then remove it again.`
        : edits
          ? `Set ${edits}, and run pulumi up.`
          : `If it has a new mainboard or was reinstalled by hand, ${confirm}. Otherwise ` +
            (isRemoval ? `take ${name} out of the state with pulumi state delete.` : "correct its address.");
  return `${describeWhereabouts(route, mismatch)} Nothing was done to the machine at ${address}.\n${advice}`;
}
