import { CLUSTER_TYPE } from "../formats/cluster/records";
import { compatOverrides } from "../formats/compat/overrides";
import { dialledEndpoints } from "../spec/routes";
import { InputError } from "../support/errors";
import { DAY_MS, expiryOf } from "../talos/pki/certificate";
import { issueTalosAdmin, talosconfigText } from "../talos/pki/credentials";
import type { ClientCredentials } from "../talos/pki/credentials";
import { rotationClient, unfinishedRotation } from "../talos/pki/rotation";
import type { Rotation } from "../talos/pki/rotation";
import type { SecretsBundle, StoredSecrets } from "../talos/pki/secrets-bundle";
import type { StoredCredentials } from "../talos/pki/stored-credentials";
import { exportStack } from "../tools/pulumi/cli";
import { nameOfUrn, resourcesOf, unwrapSecrets } from "../tools/pulumi/state";
import type { StateResource } from "../tools/pulumi/state";
import { findCluster, stashOf } from "./cluster-entries";
import type { ClusterEntries } from "./cluster-entries";
import { readCompatClusters } from "./compat-clusters";
import { readClusterNodes, readMigratedNodes, readReleases } from "./read";
import type { AppliedRelease, StoredNode } from "./read";

/** A cluster as its stack's decrypted state has it. */
export interface StackCluster {
  /** The resource's name in the program. */
  readonly resourceName: string;
  readonly clusterName: string;
  readonly bundle?: SecretsBundle;
  /** One that has not finished. The bundle has the old CAs until it has. */
  readonly rotation?: Rotation;
  readonly retired?: StoredSecrets["retired"];
  /** Valid now: the stored ones, or new ones from the CA when there are none or they have expired. */
  readonly credentials: ClientCredentials;
  /** Those of the stack's talosconfig output, where they are not the same. */
  readonly storedClient?: ClientCredentials;
  readonly kubeconfig?: string;
  readonly nodes: readonly StoredNode[];
  readonly releases: readonly AppliedRelease[];
  /** False until the first update has finished, when there is no etcd or Kubernetes to ask yet. */
  readonly isFounded: boolean;
  /** The operator of a migrated program has said that the Kubernetes API is out of reach. */
  readonly withoutKubernetes?: boolean;
  /** Only for a `TalosCluster`. */
  readonly entries?: ClusterEntries;
}

export interface ClusterChoice {
  readonly stack: string;
  readonly directory?: string;
  /** Needed only when the stack has several. */
  readonly cluster?: string;
}

export async function readStackCluster({ stack, directory, cluster }: ClusterChoice): Promise<StackCluster> {
  return chooseCluster(resourcesOf(await exportStack(stack, { cwd: directory, showSecrets: true })), {
    stack,
    cluster,
  });
}

export function chooseCluster(resources: readonly StateResource[], { stack, cluster }: ClusterChoice): StackCluster {
  const all = clustersIn(resources);
  if (all.length === 0)
    throw new InputError(`Stack ${stack} has no cluster yet. Run pulumi up first.`, { code: "no-cluster" });
  const [first, second] = all.filter(
    ({ resourceName, clusterName }) => !cluster || [resourceName, clusterName].includes(cluster),
  );
  if (first && !second) return first;
  throw new InputError(
    `Stack ${stack} has these clusters: ${all.map(({ resourceName }) => resourceName).join(", ")}. Name one with --cluster.`,
  );
}

export function clustersIn(resources: readonly StateResource[]): StackCluster[] {
  const components = resources
    .filter(({ type }) => type === CLUSTER_TYPE)
    .flatMap(({ urn }) => readComponent(resources, urn) ?? []);
  const compatible = readCompatClusters(resources).map(({ secretsUrn, secrets, ...rest }, index) => {
    const resourceName = secretsUrn ? nameOfUrn(secretsUrn).replace(/-talos-secrets$/, "") : `cluster-${index + 1}`;
    return {
      ...rest,
      resourceName,
      clusterName: rest.clusterName ?? resourceName,
      bundle: secrets?.bundle,
      ...(secrets && duringRotation(secrets)),
      nodes: readMigratedNodes(resources, rest.credentials.ca),
      releases: [],
      isFounded: true,
      withoutKubernetes: compatOverrides().withoutKubernetes,
    };
  });
  // A machine.Secrets that a TalosCluster is given, or a Kubeconfig of one, is no cluster of its own.
  const isPartOfComponent = ({ nodes, bundle, credentials }: StackCluster) =>
    nodes.length === 0 &&
    components.some((own) => own.bundle!.certs.os.crt === (bundle?.certs.os.crt ?? credentials.ca));
  return [...components, ...compatible.filter((cluster) => !isPartOfComponent(cluster))];
}

function readComponent(resources: readonly StateResource[], urn: string): StackCluster | undefined {
  const valueOf = <T>(suffix: Parameters<typeof stashOf>[2], key: string) =>
    unwrapSecrets(stashOf(resources, urn, suffix)?.outputs?.[key]) as T | undefined;
  const secrets = valueOf<StoredSecrets>("secrets", "output");
  if (!secrets?.bundle) return undefined;
  const { bundle } = secrets;
  const stored = valueOf<StoredCredentials>("credentials", "output");
  const usable = stored?.talos.ca === bundle.certs.os.crt && expiryOf(stored.talos.crt).getTime() > Date.now();
  const entries = findCluster(resources, bundle.cluster.id);
  return {
    resourceName: nameOfUrn(urn),
    clusterName: valueOf<{ clusterName: string }>("config", "input")?.clusterName ?? nameOfUrn(urn),
    bundle,
    credentials: usable ? stored.talos : issueTalosAdmin(bundle.certs.os, DAY_MS),
    storedClient: stored?.talos,
    kubeconfig: stored?.kubeconfig,
    nodes: readClusterNodes(entries),
    releases: readReleases(resources, urn),
    isFounded: entries.bootstrap !== undefined,
    entries,
    ...duringRotation(secrets),
  };
}

/**
 * The retired keys and any unfinished rotation. During a rotation, the credentials are those that every node accepts,
 * wherever it stopped.
 */
function duringRotation({ bundle, rotation, retired }: StoredSecrets): Partial<StackCluster> {
  return {
    ...(retired && { retired }),
    ...(rotation && { rotation, credentials: rotationClient(bundle, rotation, rotation.accepted) }),
  };
}

/** For whatever sends a config or replaces the secrets. */
export function refuseDuringRotation({ rotation }: StackCluster): void {
  if (rotation) throw new InputError(unfinishedRotation(rotation));
}

export function talosconfigOf(
  { clusterName, credentials, nodes }: StackCluster,
  defaultNodes: readonly string[] = [],
): string {
  return talosconfigText(clusterName, credentials, dialledEndpoints(nodes), defaultNodes);
}
