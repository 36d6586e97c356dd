// A TalosCluster that is new to a stack makes new CAs and installs its nodes. That must never hit a migrated cluster.
import { CLUSTER_TYPE } from "../formats/cluster/records";
import { liveEntries } from "../formats/compat/entries";
import { kubeconfigIn, readKubeconfig } from "../formats/compat/kubeconfig-text";
import type { ApplyRequest, MachineRequest } from "../formats/compat/requests";
import { endpointOf } from "../spec/node-plan";
import type { Spec } from "../spec/schema";
import { splitHostPort } from "../support/hosts";
import { shellWord } from "../support/shell";
import { MachineConfig } from "../talos/machine-config";
import { nameOfUrn } from "../tools/pulumi/state";
import type { StateResource } from "../tools/pulumi/state";
import { clustersByKey } from "./cluster-entries";
import { requestOf, requestsOfKind } from "./read";
import type { OpenState } from "./read";

/**
 * The entries that show that a cluster runs on the compatible API. A Kubeconfig counts, since some programs declare
 * nothing else. It does not count beside a `TalosCluster`, to which it may belong.
 */
const entriesWithNodes = (resources: readonly StateResource[]) => [
  ...liveEntries(resources, "apply"),
  ...liveEntries(resources, "bootstrap"),
  ...(clustersByKey(resources).size > 0 ? [] : liveEntries(resources, "fetch")),
];

/** A quick test that reads no secret, so that most programs never decrypt the state for this check. */
export function mayHaveMigratedTwin(resources: readonly StateResource[], name: string): boolean {
  const isFounded = [...clustersByKey(resources).values()].some(
    ({ component, bootstrap }) => bootstrap && component?.type === CLUSTER_TYPE && nameOfUrn(component.urn) === name,
  );
  return !isFounded && entriesWithNodes(resources).length > 0;
}

/** What a spec has in common with a cluster on the compatible API, if anything. `ca` is that of the given secrets. */
export function likenessToMigrated(
  resources: readonly StateResource[],
  state: OpenState,
  spec: Spec,
  ca: string | undefined,
): string | undefined {
  const requests = entriesWithNodes(resources).map((entry) => requestOf<MachineRequest | ApplyRequest>(entry, state));
  const hosts = new Set(requests.map(({ node }) => splitHostPort(node).host));
  const [node] = Object.entries(spec.nodes).find(([, { address }]) => hosts.has(address)) ?? [];
  if (node) return `the address of ${node}`;
  if (requests.some(({ credentials }) => credentials.ca === ca)) return "its secrets";

  const configs = new Map(requests.flatMap((one) => ("config" in one ? [[one.credentials.ca, one.config]] : [])));
  const known = [
    ...[...configs.values()]
      .map((text) => new MachineConfig(text))
      .map((config) => ({ name: config.textOf("clusterName"), endpoint: config.textOf("endpoint") })),
    // A program that gives its configs as user data has only these.
    ...requestsOfKind<MachineRequest>(resources, "fetch", state)
      .filter(({ request }) => requests.some(({ credentials }) => credentials.ca === request.credentials.ca))
      .map(({ entry }) => readKubeconfig(kubeconfigIn(String(state.get(entry.urn)?.stdout))))
      .map(({ clusterName, client }) => ({ name: clusterName, endpoint: client.host })),
  ];
  if (known.some(({ endpoint }) => endpoint === endpointOf(spec))) return "its endpoint";
  return known.some(({ name }) => name === spec.name) ? "its name" : undefined;
}

export function describeMigratedTwin(stack: string, name: string, likeness: string): string {
  return [
    `TalosCluster ${name} is new to stack ${stack}, which already runs a cluster with ${likeness} on the compatible API.`,
    "An update would take its machines for new ones and delete the present resources, so nothing was done.",
    `To move that cluster into the TalosCluster, run: create-talos-stack convert --stack ${shellWord(stack)}`,
    "If this is another cluster, give it a name, an endpoint, addresses and secrets of its own.",
  ].join("\n");
}
