// Reads the cluster and decides what a rotation of either kind does. It changes nothing.
import { ofKnownVersion } from "../../formats/version";
import type { Cluster } from "../../operations/cluster";
import type { StackCluster } from "../../stack/stack-cluster";
import { requirePinnedProviders } from "../../stack/kubernetes-providers";
import { requireIgnoredUserData } from "../../stack/user-data";
import { InputError } from "../../support/errors";
import { AUTHORITIES, authoritiesOf, unfinishedRotation } from "../../talos/pki/rotation";
import type { Rotation } from "../../talos/pki/rotation";
import type { StateResource } from "../../tools/pulumi/state";
import { generateSecrets } from "../../tools/talosctl/configs";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { requireBundle } from "../backup/import-secrets";
import { commandPolicy } from "../machines";
import { checkOmissions, findMembers, requireFitCluster } from "./members";
import { rotateNodes } from "./passes";
import type { Checkpoints, RotationJob } from "./passes";
import { rotateSecrets } from "./secrets-passes";
import type { SecretsJob } from "./secrets-passes";
import {
  describeOutages,
  keptKeys,
  nextBundle,
  olderMembers,
  requireKnownKeys,
  requireRebootable,
} from "./secrets-plan";

export interface RotationChoices {
  /** Every key and token, and not only the two CAs. */
  readonly everything: boolean;
  readonly only?: "talos" | "kubernetes";
  readonly include?: readonly string[];
  readonly without?: readonly string[];
  readonly confirm?: readonly string[];
}

interface Opened {
  readonly talosctl: Talosctl;
  readonly cluster: StackCluster;
  readonly resources: readonly StateResource[];
  readonly gates: Pick<Cluster, "options">;
}

export interface PlannedRotation {
  readonly rotation: Rotation;
  readonly what: string;
  readonly nodes: readonly string[];
  /** Sentences for before the question, and for the end on what has not been replaced. */
  readonly effects: readonly string[];
  readonly left: readonly string[];
  /** Gives the Secrets whose service account tokens were replaced. */
  readonly carryOut: (checkpoints: Checkpoints) => Promise<readonly string[]>;
}

const LEFT_BY_CAS =
  "The service account key, etcd's CA, the aggregator CA, the encryption key of Secrets, the cluster secret and the " +
  "tokens stay. Whoever has an earlier state or a control plane's config can still sign service account tokens and " +
  "read etcd. After such a leak, run talos-stack rotate-secrets.";

export async function planRotation(opened: Opened, choices: RotationChoices): Promise<PlannedRotation> {
  const { talosctl, cluster, gates } = opened;
  const rotation = await rotationFor(opened, choices);
  const plan = { talosctl, options: gates.options, bundle: requireBundle(cluster), rotation };
  await checkOmissions(plan, cluster, choices.without ?? []);
  const job = { ...plan, members: await findMembers(plan, cluster) };
  if (!cluster.rotation) await requireFitCluster(job, cluster);

  const nodes = job.members.map(({ route }) => route.name);
  const omitted = rotation.omitted.map((name) => `${name} is left out: it cannot come back without a reset.`);
  if (choices.everything) {
    const planned = await planSecrets(job, cluster, choices);
    return { ...planned, nodes, effects: [...planned.effects, ...omitted] };
  }
  const names = authoritiesOf(rotation).map((authority) => AUTHORITIES[authority]);
  const effects = [
    ...(rotation.next.os ? ["Every talosconfig issued so far stops working."] : []),
    ...(rotation.next.k8s
      ? ["Every kubeconfig issued so far stops working. Kubelets and API servers restart, and no node reboots."]
      : []),
    ...omitted,
  ];
  return {
    ...{ rotation, nodes, effects, left: [LEFT_BY_CAS] },
    what: `the ${names.join(" and ")} CA${names.length > 1 ? "s" : ""}`,
    carryOut: (checkpoints) => rotateNodes(job, checkpoints).then(() => []),
  };
}

async function planSecrets(found: RotationJob, cluster: StackCluster, { confirm }: RotationChoices) {
  const isBegun = cluster.rotation !== undefined;
  const older = await olderMembers(found);
  const next = isBegun ? found.rotation.bundle! : nextBundle(found, found.rotation.bundle!, older);
  const rotation = { ...found.rotation, bundle: next };
  const job: SecretsJob = {
    ...found,
    ...{ rotation, old: found.bundle, next },
    overlaps: older.every(({ role }) => role === "worker"),
    policyOf: ({ route }, mayReboot) => commandPolicy(cluster, route.name, mayReboot ? ["reboot"] : [], confirm),
  };
  requireKnownKeys(job);
  if (!isBegun) await requireRebootable(job, older);
  const left = keptKeys(job, older);
  return {
    ...{ rotation, left, what: left.length > 0 ? "the keys and tokens" : "every key and token" },
    effects: [
      "Every talosconfig and kubeconfig issued so far stops working. Kubelets and API servers restart several times.",
      ...(await describeOutages(job, older, isBegun)),
    ],
    carryOut: (checkpoints: Checkpoints) => rotateSecrets(job, checkpoints),
  };
}

async function rotationFor(opened: Opened, choices: RotationChoices): Promise<Rotation> {
  const { talosctl, cluster } = opened;
  const { everything, only, include = [], without = [] } = choices;
  const stored = cluster.rotation;
  const begun = stored?.version === 2 ? stored : ofKnownVersion(stored, "the record of a rotation");
  talosctl.masker.addData(begun);
  const lists = {
    included: [...new Set([...(begun?.included ?? []), ...include])],
    omitted: [...new Set([...(begun?.omitted ?? []), ...without])],
  };
  if (everything && opened.gates.options.withoutKubernetes)
    throw new InputError("The Secrets have to be written anew, so this needs the Kubernetes API. Nothing was changed.");
  if (begun) {
    if (everything !== (begun.bundle !== undefined)) throw new InputError(unfinishedRotation(begun));
    if (only && authoritiesOf(begun).join() !== (only === "talos" ? "os" : "k8s"))
      throw new InputError("Another rotation has not finished. Run talos-stack rotate-ca without --only first.");
    return { ...begun, ...lists };
  }
  if (only === "kubernetes" && !cluster.entries)
    throw new InputError("A cluster.Kubeconfig is fetched again only when the Talos CA changes. Drop --only.");
  requireIgnoredUserData(opened.resources, requireBundle(cluster));
  if (only !== "talos") requirePinnedProviders(opened.resources, requireBundle(cluster));
  const bundle = await generateSecrets(talosctl, talosctl.binary.version);
  const { os, k8s } = bundle.certs;
  const next = { ...(only !== "kubernetes" && { os }), ...(only !== "talos" && { k8s }) };
  return { version: 1, next, accepted: false, ...lists, ...(everything && { version: 2, bundle }) };
}
