// What a stack's state becomes at the end of a rotation. All entries here are decrypted.
import { parse } from "yaml";
import type { NodeRequest, RenderRequest } from "../../formats/cluster/request-types";
import { digestOf } from "../../formats/cluster/requests";
import { isRuntimeCommand, stashOf } from "../../stack/cluster-entries";
import { withEditedRequest } from "../../stack/edited-request";
import { requestOf } from "../../stack/read";
import type { StackCluster } from "../../stack/stack-cluster";
import { fromBase64 } from "../../talos/pki/certificate";
import type { RetiredKeys, SecretsBundle } from "../../talos/pki/secrets-bundle";
import { issueCredentials, renewalTrigger } from "../../talos/pki/stored-credentials";
import type { StoredCredentials } from "../../talos/pki/stored-credentials";
import { nameOfUrn, unwrapSecrets } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import { requireBundle, secretsIn, withBundle } from "../backup/import-secrets";

type Swap = readonly [old: string, next: string];

/**
 * A `TalosCluster`'s entries and the stack's outputs become what an update would make of them, so that none is owed
 * and a stored delete can reach its node. A migrated program's stored configs get all but the two CAs, which its plan
 * knows to pass over. Other resources that hold a key are the program's to update.
 */
export function rotatedState(
  resources: readonly StateResource[],
  cluster: StackCluster,
  bundle: SecretsBundle,
  retired?: readonly RetiredKeys[],
): StateResource[] {
  const old = requireBundle(cluster);
  const swapped = withBundle(resources, old, bundle, retired);
  const others = paired(otherKeysOf(old), otherKeysOf(bundle));
  const { component, credentials } = cluster.entries ?? {};
  // The retired keys beside the bundle must stay as they are.
  const holdsBundle = ({ outputs = {} }: StateResource) => Object.values(outputs).some((one) => secretsIn(one, bundle));
  if (!component || !credentials)
    return swapped.map((entry) => (isRuntimeCommand(entry) && !holdsBundle(entry) ? edited(entry, others) : entry));
  const stored = unwrapSecrets(credentials.outputs?.output) as StoredCredentials;
  const { clusterName, endpoint } = stored;
  const swaps = [
    ...paired(keysOf(old, stored), keysOf(bundle, issueCredentials(bundle, clusterName, endpoint))),
    ...others,
    ...digestsOf(resources, cluster, bundle),
  ];
  const replacementTrigger = renewalTrigger(bundle, clusterName, endpoint, undefined);
  return swapped.map((entry) => {
    if (holdsBundle(entry) || (entry.parent !== component.urn && entry.type !== "pulumi:pulumi:Stack")) return entry;
    return { ...edited(entry, swaps), ...(entry.urn === credentials.urn && { replacementTrigger }) };
  });
}

function edited(entry: StateResource, swaps: readonly Swap[]): StateResource {
  const rotated = (json: string) => swaps.reduce(replaceKey, json);
  return JSON.parse(rotated(JSON.stringify(withEditedRequest(entry, rotated)))) as StateResource;
}

function paired(before: readonly (string | undefined)[], after: readonly (string | undefined)[]): Swap[] {
  return before.flatMap((old, index): Swap[] =>
    old && after[index] && old !== after[index] ? [[old, after[index]]] : [],
  );
}

function keysOf({ certs }: SecretsBundle, { talos, kubeconfig }: StoredCredentials): string[] {
  const { user } = (parse(kubeconfig) as { users: [{ user: Record<string, string> }] }).users[0];
  const admin = { crt: user["client-certificate-data"]!, key: user["client-key-data"]! };
  return [certs.os, certs.k8s, talos, admin].flatMap(({ crt, key }) => [crt, key]);
}

function otherKeysOf({ certs, cluster, secrets, trustdinfo }: SecretsBundle): (string | undefined)[] {
  return [
    ...[certs.etcd, certs.k8saggregator].flatMap(({ crt, key }) => [crt, key]),
    ...[certs.k8sserviceaccount.key, cluster.secret, trustdinfo.token],
    ...[secrets.bootstraptoken, secrets.secretboxencryptionsecret],
  ];
}

/**
 * The old and new digest of each node, since the cluster's secret is the key of that hash. A digest that an unfinished
 * update left outdated matches neither, and so stays outdated.
 */
function digestsOf(resources: readonly StateResource[], cluster: StackCluster, next: SecretsBundle): Swap[] {
  const { component, nodes } = cluster.entries!;
  const stash = stashOf(resources, component!.urn, "config");
  const render = resources.find(
    (entry) =>
      isRuntimeCommand(entry) && entry.parent === stash?.parent && nameOfUrn(entry.urn) === nameOfUrn(stash!.urn),
  );
  if (!render) return [];
  const { settings } = requestOf<RenderRequest>(render);
  const requests = nodes.map(({ resource }) => requestOf<NodeRequest>(resource));
  const digests = (bundle: SecretsBundle) => requests.map((request) => digestOf(bundle, settings, request));
  return paired(digests(requireBundle(cluster)), digests(next));
}

/** Both as base64, and as the lines of PEM that newer configs have, however deeply they are indented and escaped. */
function replaceKey(json: string, [old, next]: Swap): string {
  const replaced = json.replaceAll(old, next);
  const linesOf = (key: string) => fromBase64(key).trim().split("\n");
  if (!linesOf(old)[0]!.startsWith("-----BEGIN")) return replaced;
  const pem = new RegExp(
    linesOf(old)
      .map((line) => line.replace(/[^\w ]/g, "\\$&"))
      .join(String.raw`(\\+n *)`),
    "g",
  );
  return replaced.replace(pem, (_, lineBreak: string) => linesOf(next).join(lineBreak));
}
