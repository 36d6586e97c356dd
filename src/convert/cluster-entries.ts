// The entries that an update would have left for a TalosCluster. The program says where they stand, and under which options.
import { randomBytes } from "node:crypto";
import { commandValues, type EntryValues, foundedValues, stashValues } from "../adopt/founded-entries";
import { clusterKey, type NodeRecord } from "../runtime/formats/cluster/records";
import { NODE_CONTEXT_VARIABLE, type NodeContext } from "../runtime/formats/cluster/request-types";
import { type ClusterFacts, nodeRequest, renderRequest } from "../runtime/formats/cluster/requests";
import type { Carried } from "../runtime/formats/conversion";
import { packingOf, packRequest } from "../runtime/formats/packed-request";
import { encodeRequest } from "../runtime/formats/request";
import type { StoredConfigs } from "../runtime/spec/node-config";
import type { NodePlan } from "../runtime/spec/node-plan";
import type { MachineIdentity } from "../runtime/talos/machine-identity";
import { routeOnly } from "../runtime/talos/node";
import { COMMAND_TYPE, STASH_TYPE, wrapSecret } from "../runtime/tools/pulumi/state";

/** By `TYPE NAME`. `identities` are by address. */
export function clusterValues(
  name: string,
  facts: ClusterFacts,
  { secrets, credentials }: Carried,
  configs: StoredConfigs,
  identities: ReadonlyMap<string, MachineIdentity | undefined>,
): Map<string, EntryValues> {
  const founded = foundedValues(facts, secrets, credentials);
  const commands = {
    secrets: founded.generate,
    config: commandValues(
      "config",
      { stdin: wrapSecret(encodeRequest(renderRequest(facts))) },
      wrapSecret(JSON.stringify(configs)),
    ),
    upgrade: founded.upgrade,
    bootstrap: founded.bootstrap,
    ...Object.fromEntries(
      facts.nodes.map((node) => [`node-${node.name}`, nodeValues(facts, node, configs, identities.get(node.address))]),
    ),
  };
  const stashes = { secrets: founded.secrets, config: stashValues(configs), credentials: founded.credentials };
  const keyed = (type: string, values: Record<string, EntryValues>) =>
    Object.entries(values).map(([suffix, entry]) => [`${type} ${name}-${suffix}`, entry] as const);
  return new Map([...keyed(COMMAND_TYPE, commands), ...keyed(STASH_TYPE, stashes)]);
}

function nodeValues(
  facts: ClusterFacts,
  node: NodePlan,
  configs: StoredConfigs,
  identity?: MachineIdentity,
): EntryValues {
  const request = nodeRequest(facts, node, configs[node.role], 0);
  const { route, role, hostname, machine, digest, attempt, maintenanceAddress } = request;
  const stdin = packRequest(encodeRequest(request), facts.stack);
  const record: NodeRecord = {
    ...{ version: 1, kind: "node", cluster: clusterKey(facts.bundle.cluster.id), ...routeOnly(route) },
    ...{ role, hostname, machine, identity, digest, attempt, maintenanceAddress },
    nonce: randomBytes(8).toString("hex"),
    resets: node.onRemove === "reset" || undefined,
    packing: packingOf(stdin),
  };
  // An ignored input, which only a create reads, and then from the program.
  const context: NodeContext = { founding: false, controlPlanes: [] };
  const environment = { [NODE_CONTEXT_VARIABLE]: JSON.stringify(context) };
  return {
    ...commandValues("node", { stdin: wrapSecret(stdin), environment }, JSON.stringify(record)),
    replacementTrigger: `${node.address} ${machine ?? ""}`.trim(),
  };
}
