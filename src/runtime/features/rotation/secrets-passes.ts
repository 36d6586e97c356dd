// The passes of `rotate-secrets`. Nothing stores how far it has come: each node's config tells.
import { sendConfig } from "../../operations/apply-config";
import type { ChangePolicy } from "../../operations/change";
import type { Cluster } from "../../operations/cluster";
import { requireUnchangedMachine } from "../../operations/gates/recorded-machine";
import { republishAuthorities } from "../../operations/published-authorities";
import { mapLimited } from "../../support/concurrency";
import { Stage } from "../../talos/config-authorities";
import { withApiServerKeys, withClusterSecret, withEtcdCa, withTokens } from "../../talos/config-keys";
import type { KeyChange } from "../../talos/config-keys";
import { MachineConfig } from "../../talos/machine-config";
import {
  addBootstrapToken,
  reissueTokens,
  removeBootstrapToken,
  rewriteSecrets,
  secretNames,
} from "./kubernetes-secrets";
import { gatesOf, rotateAuthority } from "./passes";
import type { Checkpoints, RotatingNode, RotationJob } from "./passes";
import { sendKeys } from "./send-keys";

export interface SecretsJob extends RotationJob, KeyChange {
  /** Every control plane runs a Talos that takes two of the API server's keys at once. */
  readonly overlaps: boolean;
  readonly policyOf: (member: RotatingNode, mayReboot: boolean) => ChangePolicy;
}

interface Pass {
  /** Completes "cp-1 ...". */
  readonly words: string;
  readonly members: readonly RotatingNode[];
  readonly edit: (config: MachineConfig) => MachineConfig;
  /** The edits of the later stages of the same keys. */
  readonly later: readonly Pass["edit"][];
  readonly mayReboot?: boolean;
  readonly restartsApiServer?: boolean;
}

const STAGE_WORDS = {
  [Stage.accepts]: "accepts the new",
  [Stage.issues]: "uses the new",
  [Stage.retired]: "has only the new",
} as const;
const STAGES = [Stage.accepts, Stage.issues, Stage.retired] as const;

function passesOf(job: SecretsJob) {
  const { members, overlaps } = job;
  const controlPlanes = members.filter(({ role }) => role === "controlplane");
  const single = (words: string, edit: typeof withTokens): Pass => ({
    ...{ words, members, later: [] },
    edit: (config) => edit(config, job),
  });
  const staged = (what: string, edit: typeof withEtcdCa, isGradual: boolean, more: Partial<Pass>) => {
    const stages = isGradual ? STAGES : [Stage.retired];
    const edits = stages.map((stage) => (config: MachineConfig) => edit(config, job, stage));
    return stages.map((stage, index): Pass => ({
      words: `${STAGE_WORDS[stage]} ${what}`,
      members: controlPlanes,
      edit: edits[index]!,
      later: edits.slice(index + 1),
      ...more,
    }));
  };
  const apiServer = staged("keys of the API server", withApiServerKeys, overlaps, { restartsApiServer: true });
  return {
    tokens: { ...single("has the new tokens", withTokens), mayReboot: true },
    clusterSecret: single("has the new cluster secret", withClusterSecret),
    overlap: apiServer.slice(0, -1),
    // etcd reads whom it trusts only when it starts. A member without peers has nobody to stay in step with.
    etcd: staged("etcd CA", withEtcdCa, controlPlanes.length > 1, { mayReboot: true }),
    last: apiServer.at(-1)!,
  };
}

function hasReached(config: MachineConfig, { edit, later }: Pass): boolean {
  return [edit, ...later].some((stage) => config.changesTo(stage(config)).length === 0);
}

/** A node's config as the rotation leaves it, apart from the Talos and Kubernetes CAs. */
export function finalConfig(job: SecretsJob, member: RotatingNode): MachineConfig {
  const passes = Object.values(passesOf(job)).flat();
  return passes.reduce((config, pass) => (pass.members.includes(member) ? pass.edit(config) : config), member.config);
}

/** Gives the Secrets whose service account tokens were replaced. */
export async function rotateSecrets(job: SecretsJob, checkpoints: Checkpoints): Promise<string[]> {
  const { old, next } = job;
  const { tokens, clusterSecret, overlap, etcd, last } = passesOf(job);
  const order = [tokens, clusterSecret, ...overlap, ...etcd, last];
  // A pass that has nothing to edit on a node says nothing of how far the rotation has come.
  const counts = (pass: Pass, config: MachineConfig) =>
    pass !== clusterSecret || (old.cluster.secret !== next.cluster.secret && config.get("clusterSecret") !== undefined);
  const hasBegun = (pass: Pass) => pass.members.some(({ config }) => counts(pass, config) && hasReached(config, pass));
  const run = async (pass: Pass, gates = () => gatesOf(job)) => {
    // The last pass that was reached is gone over again, since a kill may have come before its checks.
    const isBehindUs = order.slice(order.indexOf(pass) + 1).some(hasBegun);
    const due = pass.members.filter(({ config }) => !isBehindUs || !hasReached(config, pass));
    if (due.length > 0) await checkpoints.beforeStage();
    if (pass === clusterSecret) await sendAtOnce(job, pass, due);
    for (const member of due) await advance(job, gates(), member, pass);
  };

  // Whoever has the old Talos CA can read a node's config, so no other new key goes out before it is gone.
  await rotateAuthority(job, "os", checkpoints);
  if (!hasBegun(clusterSecret)) await addBootstrapToken(gatesOf(job), next.secrets.bootstraptoken);
  await run(tokens);
  await run(clusterSecret);
  await removeBootstrapToken(gatesOf(job), old.secrets.bootstraptoken);

  for (const pass of overlap) await run(pass);
  const reissued = job.overlaps ? await reissueTokens(gatesOf(job), next) : [];
  const isRetired = last.members.every(({ config }) => hasReached(config, last));
  if (old.secrets.secretboxencryptionsecret !== next.secrets.secretboxencryptionsecret && !isRetired)
    await rewriteSecrets(gatesOf(job));
  // After the rewrite, so that a snapshot under the new CA of etcd never needs an old key.
  for (const pass of etcd) await run(pass, () => gatesOf(job).with({ probes: job.options.probes }));

  // It restarts each kubelet, which then gives its pods tokens of the new key while the old one is still accepted.
  await rotateAuthority(job, "k8s", checkpoints);
  await run(last);
  await republishAuthorities(gatesOf(job));
  await secretNames(gatesOf(job));
  return [...reissued, ...(await reissueTokens(gatesOf(job), next))];
}

async function advance(job: SecretsJob, gates: Cluster, member: RotatingNode, pass: Pass): Promise<void> {
  const { node } = member;
  const edit = (config: MachineConfig) => (hasReached(config, pass) ? undefined : pass.edit(config));
  await sendKeys(gates, member, { ...pass, edit }, job.policyOf(member, pass.mayReboot === true));
  member.config = await configOf(gates, member);
  gates.log.progress(`${node.label} ${pass.words}`);
}

async function configOf(gates: Cluster, { node }: RotatingNode): Promise<MachineConfig> {
  return new MachineConfig(
    (await gates.wait(`the config of ${node.label}`, "node", () => node.configs(), node)).running,
  );
}

/** KubeSpan connects only nodes that have the same secret, so none can be healthy until all have the new one. */
async function sendAtOnce(job: SecretsJob, pass: Pass, members: readonly RotatingNode[]): Promise<void> {
  const gates = gatesOf(job);
  await mapLimited(members, 16, async (member) => {
    const { node: client, role, identity } = member;
    const config = await configOf(gates, member);
    if (hasReached(config, pass)) return;
    const target = { client, role, recorded: [], others: [] };
    await requireUnchangedMachine(gates, target, identity!, job.policyOf(member, false));
    await sendConfig(gates, client, pass.edit(config).text, "no-reboot");
  });
}
