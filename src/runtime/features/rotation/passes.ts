// The steps of `talosctl rotate-ca`. That command makes its keys in memory and can neither take ours nor go on after a
// kill, so the same edits are sent from here, and each node's config tells how far it has come.
import { Cluster } from "../../operations/cluster";
import type { ClusterOptions } from "../../operations/cluster";
import { verifyNode } from "../../operations/health";
import { republishAuthorities } from "../../operations/published-authorities";
import { mapLimited } from "../../support/concurrency";
import { messageOf, TalosStackError } from "../../support/errors";
import { NotYet } from "../../support/wait";
import { atStage, Stage, stageOf } from "../../talos/config-authorities";
import type { Succession } from "../../talos/config-authorities";
import { MachineConfig } from "../../talos/machine-config";
import { identitiesDiffer } from "../../talos/machine-identity";
import type { MachineIdentity } from "../../talos/machine-identity";
import type { NodeRoute, Role } from "../../talos/node";
import { DAY_MS } from "../../talos/pki/certificate";
import type { KeyPair } from "../../talos/pki/certificate";
import { issueKubernetesAdmin, issueTalosAdmin } from "../../talos/pki/credentials";
import type { ClientCredentials } from "../../talos/pki/credentials";
import { AUTHORITIES, authoritiesOf, rotationClient } from "../../talos/pki/rotation";
import type { Authority, Rotation } from "../../talos/pki/rotation";
import type { SecretsBundle } from "../../talos/pki/secrets-bundle";
import { KubernetesApi } from "../../tools/kubernetes/api";
import { MachineFacts } from "../../tools/talosctl/machine-facts";
import { NodeClient } from "../../tools/talosctl/node-client";
import { TalosctlError } from "../../tools/talosctl/talosctl";
import type { Talosctl } from "../../tools/talosctl/talosctl";

export interface RotatingNode {
  readonly route: NodeRoute;
  readonly role: Role;
  node: NodeClient;
  config: MachineConfig;
  identity?: MachineIdentity;
}

export interface RotationJob {
  readonly talosctl: Talosctl;
  readonly options: Omit<ClusterOptions, "controlPlanes">;
  readonly bundle: SecretsBundle;
  readonly rotation: Rotation;
  /** Control planes first: a worker gets its certificate, and the CAs that its API accepts, from them. */
  readonly members: readonly RotatingNode[];
}

export interface Checkpoints {
  /** Throws unless the stack still holds these keys. */
  beforeStage(): Promise<void>;
  /** Every node takes a client of the new Talos CA. */
  accepted(): Promise<void>;
}

const STAGES = [
  [Stage.accepts, "accepts the new"],
  [Stage.issues, "uses the new"],
  [Stage.retired, "no longer accepts the old"],
] as const;

/** Makes a new `Cluster` each time, since one keeps its first kubeconfig, which a rotation makes invalid. */
export function gatesOf({ options, members }: Pick<RotationJob, "options" | "members">): Cluster {
  const controlPlanes = members.filter(({ role }) => role === "controlplane").map(({ node }) => node);
  // A probe's pods may need the restart that comes after the rotation.
  return new Cluster({ ...options, controlPlanes, probes: [] });
}

export function successionsOf({ bundle, rotation }: Pick<RotationJob, "bundle" | "rotation">): Succession[] {
  return authoritiesOf(rotation).map((authority) => ({
    authority,
    old: bundle.certs[authority],
    next: rotation.next[authority]!,
  }));
}

export async function rotateNodes(job: RotationJob, checkpoints: Checkpoints): Promise<void> {
  for (const authority of authoritiesOf(job.rotation)) await rotateAuthority(job, authority, checkpoints);
  if (job.rotation.next.k8s) await republishAuthorities(gatesOf(job));
}

export async function rotateAuthority(job: RotationJob, authority: Authority, checkpoints: Checkpoints): Promise<void> {
  const { members, options } = job;
  const succession = successionsOf(job).find((one) => one.authority === authority)!;
  const isTalos = authority === "os";
  for (const [stage, words] of STAGES) {
    const stages = members.map(({ config }) => stageOf(config, succession)!);
    // The last stage that was reached is gone over again, since a kill may have come before its checks.
    if (Math.min(...stages) < stage || Math.max(...stages) === stage) {
      await checkpoints.beforeStage();
      for (const member of members) {
        await options.log.step("rotate-ca", member.route.name, () => advance(job, member, succession, stage));
        options.log.progress(`${member.node.label} ${words} ${AUTHORITIES[authority]} CA`);
      }
      if (!isTalos) await verifyKubernetes(gatesOf(job), succession, stage);
    }
    if (isTalos && stage === Stage.accepts) {
      const credentials = rotationClient(job.bundle, job.rotation, true);
      members.forEach((member) => (member.node = clientOf(member, credentials)));
      await checkpoints.accepted();
    }
  }
}

const clientOf = ({ node, route }: RotatingNode, credentials: ClientCredentials) =>
  new NodeClient(node.talosctl, route, credentials);

async function advance(job: RotationJob, member: RotatingNode, succession: Succession, stage: Stage): Promise<void> {
  const cluster = gatesOf(job);
  const { node } = member;
  const isTalos = succession.authority === "os";
  const restarts = !isTalos && !cluster.options.withoutKubernetes;
  let kubeletBefore: string | undefined;
  // The API restarts under the call that changes its CAs, so only reading the config back tells that it arrived.
  await cluster.wait(`${node.label} to take its config`, "node", async () => {
    for (let sent = false; ; sent = true) {
      member.config = new MachineConfig((await node.configs()).running);
      const reached = stageOf(member.config, succession);
      if (reached === undefined) throw otherAuthority(node, succession);
      if (reached >= stage) return;
      if (sent) throw new NotYet("it still runs the config from before");
      if (identitiesDiffer(member.identity, await new MachineFacts(node, "ours").identity()))
        throw new TalosStackError(
          `Another machine has the address of ${node.label} by now, so nothing was sent to it.`,
        );
      if (restarts) kubeletBefore ??= await kubeletRun(node);
      await node.apply(atStage(member.config, succession, stage).text, "no-reboot").catch((error: unknown) => {
        if (error instanceof TalosctlError && (error.isConnectionFailure || error.code === "node-busy")) throw error;
        throw new TalosStackError(`${node.label} refused its config: ${messageOf(error)}`, { cause: error });
      });
    }
  });
  if (isTalos) return verifyTalos(job, member, succession, stage);
  if (kubeletBefore !== undefined) {
    await cluster.wait(`the kubelet of ${node.label} to restart`, "health", async () => {
      if ((await kubeletRun(node)) === kubeletBefore) throw new NotYet("it has not stopped yet");
    });
  }
  await verifyNode(gatesOf(job), node, member.role);
}

export function otherAuthority(node: NodeClient, { authority }: Pick<Succession, "authority">): Error {
  return new TalosStackError(
    `${node.label} has a ${AUTHORITIES[authority]} CA that this stack does not know, so nothing was sent to it. ` +
      "If it was rotated by hand, first run: talos-stack secrets import FILE",
  );
}

/** Changes when the kubelet restarts, as it does for every change of the Kubernetes CAs. */
async function kubeletRun(node: NodeClient): Promise<string> {
  const [service] = await node.get("services", "kubelet");
  if (!service) throw new NotYet("its kubelet is not running");
  return JSON.stringify(service.metadata);
}

async function verifyTalos(
  job: RotationJob,
  member: RotatingNode,
  { old, next }: Succession,
  stage: Stage,
): Promise<void> {
  const cluster = gatesOf(job);
  const { label } = member.node;
  const trusted = stage === Stage.accepts ? rotationClient(job.bundle, job.rotation, true).ca : next.crt;
  const ask = (issuer: KeyPair) => clientOf(member, { ...issueTalosAdmin(issuer, DAY_MS), ca: trusted }).version();
  await cluster.wait(`${label} to answer with the new Talos CA`, "node", async () => {
    const takesOld = stage === Stage.retired && (await ask(old).then(Boolean, () => false));
    // The new CA is tried after the old one, so that a node which was merely down is not taken to have refused the old
    // one.
    await ask(next);
    if (takesOld) throw new NotYet("it still accepts the old one");
  });
}

async function verifyKubernetes(cluster: Cluster, { old, next }: Succession, stage: Stage): Promise<void> {
  if (cluster.options.withoutKubernetes) return;
  await cluster.wait("the Kubernetes API to answer with the new CA", "health", async () => {
    const { server } = await cluster.kubernetes();
    const ca = stage === Stage.accepts ? old.crt : next.crt;
    const api = (issuer: KeyPair) => new KubernetesApi(server, { ...issueKubernetesAdmin(issuer, DAY_MS), ca });
    // The endpoint may lead to any of the API servers.
    await mapLimited(cluster.controlPlanes, 1, async () => {
      await api(next).list("/api/v1/namespaces?limit=1");
      if (stage !== Stage.retired) return;
      const { status } = await api(old).call("GET", "/api/v1/namespaces?limit=1");
      if (status !== 401 && status !== 403) throw new NotYet(`it answers a client of the old one with ${status}`);
    });
  });
}
