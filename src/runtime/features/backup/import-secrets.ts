import { clusterKey } from "../../formats/cluster/records";
import { isStandIn } from "../../spec/from-code";
import { loadSpec } from "../../spec/load";
import { planNodes } from "../../spec/node-plan";
import { recordOf } from "../../stack/cluster-entries";
import { changedEntries, entryStamps } from "../../stack/entry-stamps";
import type { StoredNode } from "../../stack/read";
import { refuseDuringRotation } from "../../stack/stack-cluster";
import type { StackCluster } from "../../stack/stack-cluster";
import { mapLimited } from "../../support/concurrency";
import { InputError, messageOf, TalosStackError } from "../../support/errors";
import { isHost, splitHostPort } from "../../support/hosts";
import { tryParseJson } from "../../support/json";
import { routeTo } from "../../talos/node";
import type { SecretsBundle, StoredSecrets } from "../../talos/pki/secrets-bundle";
import { refuseLockedStack, settleAdvice } from "../../tools/pulumi/locks";
import { unwrapSecrets, wrapSecret } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import { secretsOfConfig } from "../../tools/talosctl/configs";
import { NodeClient } from "../../tools/talosctl/node-client";
import { describePresence } from "../../tools/talosctl/probe";
import { differingSecrets, withOneEncryptionKey } from "../../tools/talosctl/secrets-file";
import type { ClusterKeys } from "../../tools/talosctl/secrets-file";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { backUpStack, replaceState } from "./stack-backup";
import type { StackPlace } from "../../tools/pulumi/project";

export interface CheckedSecrets {
  readonly bundle: SecretsBundle;
  /** The paths at which they differ from the stack's. */
  readonly changed: readonly string[];
  /** The control plane that was seen to have them. */
  readonly witness: string;
  readonly warnings: readonly string[];
}

export function requireBundle({ bundle, clusterName }: StackCluster): SecretsBundle {
  if (bundle) return bundle;
  throw new InputError(`The secrets of ${clusterName} are not in this stack: its program gets them from elsewhere.`);
}

/** Accepts only what this cluster's running control planes hold. It changes nothing. */
export async function checkNewSecrets(
  talosctl: Talosctl,
  cluster: StackCluster,
  keys: ClusterKeys,
  place: StackPlace,
  named: readonly string[] = [],
): Promise<CheckedSecrets> {
  const current = requireBundle(cluster);
  refuseDuringRotation(cluster);
  // A stack that was made anew for a running cluster has secrets that no node ever took, and knows no node.
  const isUnused = cluster.entries !== undefined && cluster.nodes.length === 0 && !cluster.entries.bootstrap;
  const listed: readonly StoredNode[] = isUnused ? nodesToAsk(place, named) : cluster.nodes;
  if (!isUnused && named.length > 0)
    throw new InputError(
      `Stack ${place.stack} knows its nodes, and only those can confirm new secrets. Leave --node out.`,
    );
  const nodes = await mapLimited(listed, 16, async ({ role, route }) => {
    const client = new NodeClient(talosctl, route, keys.credentials);
    return { role, client, presence: await client.presence() };
  });
  const describe = (list: typeof nodes) =>
    list.map(({ client, presence }) => `${client.label}: ${describePresence(presence)}`);
  const controlPlanes = nodes.filter(({ role }) => role === "controlplane");
  const witnesses = controlPlanes.filter(({ presence }) => presence.state === "ours").map(({ client }) => client);
  if (witnesses.length === 0) {
    const isForeign = controlPlanes.some(({ presence }) => presence.state === "foreign");
    const lead = isForeign
      ? "These secrets do not belong to the cluster"
      : "No control plane could confirm these secrets";
    const reasons = describe(controlPlanes).map((line) => `  ${line.replace("this cluster's CA", "the file's CA")}`);
    throw new (isForeign ? InputError : TalosStackError)([`${lead}, so nothing was changed.`, ...reasons].join("\n"));
  }

  const held = await Promise.all(
    witnesses.map(async (node) => secretsOfConfig(talosctl, (await node.configs()).running)),
  );
  const bundle = held[0]!;
  const [stale, unequal] = [
    differingSecrets(keys.bundle ?? bundle, bundle),
    held.flatMap((other) => differingSecrets(other, bundle)),
  ];
  if (stale.length > 0) {
    throw new InputError(
      `The file differs from what ${witnesses[0]!.label} runs with in ${stale.join(", ")}, so nothing was changed. ` +
        "Give a talosconfig instead, and the secrets are read from the node.",
    );
  }
  if (unequal.length > 0) {
    throw new TalosStackError(
      `The control planes differ in ${[...new Set(unequal)].join(", ")}, so nothing was changed. Finish the rotation first.`,
    );
  }
  if (!isUnused && bundle.cluster.id !== current.cluster.id) {
    throw new InputError(
      `${witnesses[0]!.label} now belongs to another cluster than this stack's, so nothing was changed. ` +
        "To manage that cluster, use create-talos-stack adopt.",
    );
  }
  const others = nodes.filter(({ presence }) => presence.state !== "ours");
  const warnings = describe(others).map(
    (line) => `${line.replace("this cluster's CA", "the new CA")}. If the rotation missed it, no up can reach it.`,
  );
  const usable = withOneEncryptionKey(bundle);
  return { bundle: usable, changed: differingSecrets(current, usable), witness: witnesses[0]!.label, warnings };
}

function nodesToAsk(place: StackPlace, named: readonly string[]): StoredNode[] {
  const invalid = named.find((text) => !isHost(splitHostPort(text).host));
  if (invalid !== undefined) throw new InputError(`--node ${invalid} is not an IP address or a DNS name.`);
  if (named.length > 0) return named.map((text) => ({ role: "controlplane", route: routeTo(text) }));
  const nodes = planNodes(loadSpec(place)).filter(({ address }) => !isStandIn(address));
  if (nodes.some(({ role }) => role === "controlplane")) return nodes;
  throw new InputError(
    "The control planes' addresses are from-code, and the stack has recorded none, so no node can confirm these secrets. " +
      "Nothing was changed. Name a control plane with --node ADDRESS.",
  );
}

/** Backs the state up, then swaps the bundle in it. Gives the backup's path. `resources` are decrypted. */
export async function storeSecrets(
  place: StackPlace,
  cluster: StackCluster,
  resources: readonly StateResource[],
  bundle: SecretsBundle,
): Promise<string> {
  await refuseLockedStack(place);
  const backup = await backUpStack(place, "before-secrets-import");
  const { state } = backup;
  if (
    state.deployment?.pending_operations?.length ||
    changedEntries(entryStamps({ version: 3, deployment: { resources: [...resources] } }), entryStamps(state)).length >
      0
  ) {
    throw new TalosStackError(
      `Stack ${place.stack} is being updated, or an update never finished, so nothing was changed. Let it end. ${settleAdvice(place.stack)}`,
    );
  }
  const next = withBundle(resources, requireBundle(cluster), bundle);
  await replaceState(place, { ...state, deployment: { ...state.deployment, resources: next } }).catch(
    (error: unknown) => {
      throw new TalosStackError(`${messageOf(error)}\nThe state from before this attempt is in ${backup.path}.`, {
        cause: error,
      });
    },
  );
  return backup.path;
}

/**
 * Reads a decrypted input or output as the stored secrets, if it holds this bundle. It may be data, or the JSON that a
 * Command printed.
 */
export function secretsIn(stored: unknown, { certs }: SecretsBundle): StoredSecrets | undefined {
  const value = unwrapSecrets(stored);
  const secrets = (typeof value === "string" ? tryParseJson(value) : value) as StoredSecrets | undefined;
  return secrets?.generatedAt && secrets.bundle?.certs.os.crt === certs.os.crt ? secrets : undefined;
}

/** Wherever the old bundle is kept, so that not even a replaced Stash goes back to it. `entries` are decrypted. */
export function withBundle(
  entries: readonly StateResource[],
  old: SecretsBundle,
  bundle: SecretsBundle,
  retired?: StoredSecrets["retired"],
): StateResource[] {
  const swapped = (stored: unknown): unknown => {
    const secrets = secretsIn(stored, old);
    if (!secrets) return undefined;
    const next = { ...secrets, bundle, rotation: undefined, retired: retired ?? secrets.retired };
    return wrapSecret(typeof unwrapSecrets(stored) === "string" ? JSON.stringify(next) : next);
  };
  return entries.map((entry) => {
    const swap = (side: "inputs" | "outputs") =>
      entry[side] &&
      Object.fromEntries(Object.entries(entry[side]).map(([key, stored]) => [key, swapped(stored) ?? stored]));
    const outputs = swap("outputs");
    // A record finds its cluster by the bundle's id.
    const record = recordOf(entry);
    if (outputs && record?.cluster === clusterKey(old.cluster.id))
      outputs.stdout = JSON.stringify({ ...record, cluster: clusterKey(bundle.cluster.id) });
    return { ...entry, inputs: swap("inputs"), outputs };
  });
}
