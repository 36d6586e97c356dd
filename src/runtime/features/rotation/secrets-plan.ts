// What `rotate-secrets` can replace in this cluster, what stands in its way, and what it costs.
import { requireDrainable } from "../../operations/drain";
import { requireEtcdCanSpare } from "../../operations/gates/quorum";
import { listNames } from "../../spec/patches";
import { mapLimited } from "../../support/concurrency";
import { InputError } from "../../support/errors";
import { minorOf } from "../../support/versions";
import { asBase64 } from "../../talos/cluster-keys";
import { usesKubeSpan } from "../../talos/components";
import { encryptsWith } from "../../talos/config-keys";
import type { SecretsBundle } from "../../talos/pki/secrets-bundle";
import type { SettingName } from "../../talos/setting-table";
import { SECRETS_IMPORT_ADVICE } from "../../operations/reach";
import { foreignTokens } from "./kubernetes-secrets";
import { gatesOf } from "./passes";
import type { RotatingNode, RotationJob } from "./passes";
import { finalConfig } from "./secrets-passes";
import type { SecretsJob } from "./secrets-passes";

/** From this Talos on, a config holds two of each of the API server's keys, and a new machine token needs no reboot. */
const FIRST_WITH_OVERLAP = 14;

const isControlPlane = ({ role }: RotatingNode) => role === "controlplane";
const namesOf = (members: readonly RotatingNode[]) => listNames(members.map(({ route }) => route.name));

export async function olderMembers(job: RotationJob): Promise<RotatingNode[]> {
  const gates = gatesOf(job);
  const versions = await mapLimited(job.members, 8, ({ node }) =>
    gates.wait(`the version of ${node.label}`, "node", () => node.version(), node),
  );
  return job.members.filter((_, index) => minorOf(versions[index]!) < FIRST_WITH_OVERLAP);
}

/** Why a key cannot be replaced, for each of the two that may have to stay. */
function obstaclesOf({ members, bundle }: RotationJob, older: readonly RotatingNode[]) {
  const controlPlanes = members.filter(isControlPlane);
  const isBehindKubeSpan = ({ route, config }: RotatingNode) => route.proxied === true && usesKubeSpan(config);
  return {
    encryption: older.some(isControlPlane)
      ? `before v1.${FIRST_WITH_OVERLAP} Talos cannot hold two, so no Secret could be read. Upgrade Talos, and rotate again`
      : !controlPlanes.every(({ config }) => encryptsWith(config, bundle)) &&
        "it is not the secretbox key of the stack's secrets, so a patch has to change it",
    clusterSecret:
      members.some(isBehindKubeSpan) &&
      `a new one ends KubeSpan for a while, and ${namesOf(members.filter(isBehindKubeSpan))} may be reached only through it`,
  };
}

/** The fresh keys, with the cluster's id, which keys every record, and with what cannot be replaced. */
export function nextBundle(job: RotationJob, fresh: SecretsBundle, older: readonly RotatingNode[]): SecretsBundle {
  const { cluster, secrets } = job.bundle;
  const { encryption, clusterSecret } = obstaclesOf(job, older);
  return {
    ...fresh,
    cluster: { id: cluster.id, secret: clusterSecret ? cluster.secret : fresh.cluster.secret },
    secrets: encryption ? { ...secrets, bootstraptoken: fresh.secrets.bootstraptoken } : fresh.secrets,
  };
}

/** A sentence for each key that stays. */
export function keptKeys(job: SecretsJob, older: readonly RotatingNode[]): string[] {
  const { old, next } = job;
  const { encryption, clusterSecret } = obstaclesOf(job, older);
  const stays = (name: string, reason: string | false) => `${name} stays${reason ? `: ${reason}` : ""}.`;
  return [
    ...(old.secrets.secretboxencryptionsecret === next.secrets.secretboxencryptionsecret
      ? [stays("The encryption key of Secrets", encryption)]
      : []),
    ...(old.cluster.secret === next.cluster.secret ? [stays("The cluster secret", clusterSecret)] : []),
  ];
}

const REPLACED: readonly (readonly [string, SettingName, (bundle: SecretsBundle) => string | undefined])[] = [
  ["machine token", "machineToken", ({ trustdinfo }) => trustdinfo.token],
  ["bootstrap token", "bootstrapToken", ({ secrets }) => secrets.bootstraptoken],
  ["cluster secret", "clusterSecret", ({ cluster }) => cluster.secret],
  ["etcd CA", "etcdCaKey", ({ certs }) => certs.etcd.key],
  ["aggregator CA", "aggregatorCaKey", ({ certs }) => certs.k8saggregator.key],
  ["service account key", "serviceAccountKey", ({ certs }) => certs.k8sserviceaccount.key],
  ["encryption key", "secretboxKey", ({ secrets }) => secrets.secretboxencryptionsecret],
];

/** Also when a rotation is continued: an edit would overwrite a key that the stack has no copy of. */
export function requireKnownKeys(job: SecretsJob): void {
  const problems = job.members.flatMap((member) => {
    const final = finalConfig(job, member).text;
    return REPLACED.flatMap(([name, setting, read]) => {
      const [old, next] = [read(job.old), read(job.next)];
      const held = member.config.textOf(setting);
      if (!old || old === next) return [];
      if (held && ![old, next].includes(asBase64(held)))
        return `  ${member.node.label} has another ${name} than this stack. ${SECRETS_IMPORT_ADVICE}`;
      return final.includes(old)
        ? `  A patch gives ${member.node.label} a copy of the ${name}. Take it out first.`
        : [];
    });
  });
  if (problems.length > 0) throw new InputError(["Nothing was sent to any node.", ...problems].join("\n"));
}

const rebooting = ({ members }: RotationJob, older: readonly RotatingNode[]) =>
  members.filter((member) => isControlPlane(member) || older.includes(member));

/**
 * Checks at the start that the nodes can be drained and rebooted, so that a rotation does not stop halfway for that.
 */
export async function requireRebootable(job: RotationJob, older: readonly RotatingNode[]): Promise<void> {
  const gates = gatesOf(job);
  await requireEtcdCanSpare(gates, gates.controlPlanes[0]!);
  await requireDrainable(
    gates,
    rebooting(job, older).map(({ route, config }) => ({ ...route, hostname: config.textOf("hostname") })),
  );
}

/** What the operator agrees to. */
export async function describeOutages(
  job: SecretsJob,
  older: readonly RotatingNode[],
  isBegun: boolean,
): Promise<string[]> {
  const { members, old, next, overlaps } = job;
  const controlPlanes = members.filter(isControlPlane);
  const tokens = isBegun ? [] : await foreignTokens(gatesOf(job), next);
  const lines = [
    controlPlanes.length > 1
      ? `For etcd's CA, each control plane is drained and rebooted three times, one at a time.`
      : `Outage: ${namesOf(controlPlanes)} is the only control plane, so the Kubernetes API is away while it reboots once for etcd's CA, and at each restart of its API server.`,
    older.length > 0 &&
      `For the machine token, ${namesOf(older)} must be drained and rebooted once, as Talos is older than v1.${FIRST_WITH_OVERLAP} there.`,
    !overlaps &&
      "Outage: this Talos takes one service account key at a time. From the last pass on, the API refuses each pod until that is restarted, and aggregated APIs may fail briefly.",
    old.cluster.secret !== next.cluster.secret &&
      members.some(({ config }) => usesKubeSpan(config)) &&
      "Outage: KubeSpan is down from when the nodes get the new cluster secret until they have found each other again.",
    "Outage: a pod that has read the Kubernetes CA only at its start cannot call the API until it is restarted.",
    tokens.length > 0 &&
      `The service account tokens in the Secrets ${listNames(tokens)} are replaced, and their copies stop working.`,
  ];
  return [...lines.filter((line) => line !== false), ...keptKeys(job, older)];
}
