// A stack on the compatible API, as far as a conversion needs to know it.
import { kubeconfigsIn, type OldCredentials } from "../adopt/founded-entries";
import { exportPlaintext } from "../runtime/features/backup/stack-backup";
import { ENTRIES, type EntryKind, isEntry, liveEntries } from "../runtime/formats/compat/entries";
import { siblingUrn } from "../runtime/formats/compat/old-urns";
import type { CompatSecrets } from "../runtime/formats/compat/renewal";
import { type ApplyRequest, type MachineRequest, routeOfMachine } from "../runtime/formats/compat/requests";
import { requireKnownRecords } from "../runtime/stack/cluster-entries";
import { describeLeftovers, leftoverResources } from "../runtime/stack/leftovers";
import { requestOf, requestsOfKind } from "../runtime/stack/read";
import { clustersIn, refuseDuringRotation, type StackCluster } from "../runtime/stack/stack-cluster";
import { InputError } from "../runtime/support/errors";
import { splitHostPort } from "../runtime/support/hosts";
import type { NodeRoute } from "../runtime/talos/node";
import { settleAdvice } from "../runtime/tools/pulumi/locks";
import type { StackPlace } from "../runtime/tools/pulumi/project";
import { describeUrn, nameOfUrn, resourcesOf, unwrapSecrets } from "../runtime/tools/pulumi/state";
import type { StackState, StateResource } from "../runtime/tools/pulumi/state";

/** A `ConfigurationApply`. */
export interface OldNode {
  readonly address: string;
  readonly request: ApplyRequest;
  /** Its apply, its reset and its arguments. */
  readonly entries: readonly StateResource[];
  readonly resets: boolean;
}

export interface MigratedStack extends StackPlace {
  readonly plaintext: StackState;
  readonly resources: readonly StateResource[];
  readonly cluster: StackCluster;
  /** The entry of the `machine.Secrets` that has the cluster's CAs. Absent if they come from elsewhere. */
  readonly secrets?: StateResource;
  readonly nodes: readonly OldNode[];
  /** As the last update gave them to the program. */
  readonly handedOut: OldCredentials;
}

/** These act on nodes, so a `TalosCluster` cannot share its nodes with them. */
const ACTING: readonly EntryKind[] = ["arguments", "reset", "apply", "bootstrap", "upgrade", "kubernetes"];

export function kindOfEntry(resource: StateResource): EntryKind | undefined {
  return (Object.keys(ENTRIES) as EntryKind[]).find((kind) => isEntry(resource, kind));
}

export const actsOnNodes = (resource: StateResource): boolean => ACTING.includes(kindOfEntry(resource)!);

/** Undefined for a stack that has nothing to convert. */
export async function readMigratedStack(place: StackPlace): Promise<MigratedStack | undefined> {
  return migratedStackIn(place, await exportPlaintext(place));
}

export function migratedStackIn(place: StackPlace, plaintext: StackState): MigratedStack | undefined {
  const { stack } = place;
  const resources = resourcesOf(plaintext);
  const leftovers = leftoverResources(resources);
  if (leftovers.length > 0) throw new InputError(describeLeftovers(stack, leftovers));
  requireKnownRecords(resources);
  const all = clustersIn(resources);
  // Beside a cluster, a machine.Secrets that no node was sent is none. A program may take only its tokens from it.
  const inUse = all.filter(({ entries, nodes, kubeconfig }) => entries ?? kubeconfig ?? nodes.length > 0);
  const [cluster, second] = (inUse.length > 0 ? inUse : all).filter(({ entries }) => !entries);
  if (!cluster) return undefined;
  if (second) {
    throw new InputError(
      `Stack ${stack} runs the clusters ${cluster.clusterName} and ${second.clusterName} on the compatible API, and a ` +
        "stack has one spec, so it cannot be converted. Take each over with create-talos-stack adopt.",
    );
  }
  refuseDuringRotation(cluster);
  if (plaintext.deployment?.pending_operations?.length)
    throw new InputError(
      `Stack ${stack} has an update that never finished. Nothing was changed. ${settleAdvice(stack)}`,
    );
  const unfinished = resources.find((entry) => entry.delete === true || entry.pendingReplacement === true);
  if (unfinished) {
    throw new InputError(
      `In stack ${stack}, a replacement of ${describeUrn(unfinished.urn)} was left unfinished. ` +
        "Finish it with pulumi up and the program as it was.",
    );
  }

  const byUrn = new Map(resources.map((resource) => [resource.urn, resource]));
  const nodes = liveEntries(resources, "apply").map((apply): OldNode => {
    const request = requestOf<ApplyRequest>(apply);
    const [reset, stash] = (["reset", "arguments"] as const).map((kind) => byUrn.get(siblingUrn(apply.urn, kind)));
    const entries = [apply, reset, stash].filter((entry) => entry !== undefined);
    const resets = reset?.inputs?.delete !== undefined && reset.retainOnDelete !== true;
    return { address: splitHostPort(request.node).host, request, entries, resets };
  });
  const secrets = liveEntries(resources, "secrets").find(
    (entry) => secretsOfEntry(entry).bundle?.certs.os.crt === cluster.credentials.ca,
  );
  const talos = nodes[0]?.request.credentials ?? cluster.credentials;
  return {
    ...place,
    plaintext,
    resources,
    cluster,
    secrets,
    nodes,
    handedOut: { talos, kubeconfig: cluster.kubeconfig, passedOn: kubeconfigsIn(resources) },
  };
}

export const secretsOfEntry = (entry: StateResource | undefined) =>
  (unwrapSecrets(entry?.outputs?.output) ?? {}) as Partial<CompatSecrets>;

/** The program's other `machine.Secrets`. No entry of the `TalosCluster` takes over what they hold. */
export function otherSecretsOf({ resources, secrets }: MigratedStack): StateResource[] {
  return liveEntries(resources, "secrets").filter((entry) => entry !== secrets);
}

/** The name that the program gave the resource which this entry is part of. */
export const declaredNameOf = ({ urn }: StateResource): string => nameOfUrn(urn).replace(/-talos-\w+$/, "");

/** A Bootstrap or a Kubeconfig names a control plane too, or a load balancer in front of them. */
export function controlPlanesOf({ cluster, resources }: MigratedStack): NodeRoute[] {
  return [
    ...cluster.nodes.filter(({ role }) => role === "controlplane").map(({ route }) => route),
    ...requestsOfKind<MachineRequest>(resources, "fetch").map(({ request }) => routeOfMachine(request)),
  ];
}

/** The addresses that the program passed as secrets, and that no file may hold. */
export function secretAddressesOf({ resources, nodes }: MigratedStack): string[] {
  const others = (["bootstrap", "fetch"] as const).flatMap((kind) => requestsOfKind<MachineRequest>(resources, kind));
  return [...nodes, ...others].flatMap(({ request }) =>
    (["node", "endpoint"] as const)
      .filter((key) => request.hidden.includes(key) && request[key] !== "")
      .map((key) => splitHostPort(request[key]).host),
  );
}
