// What a stack's state becomes at the end of a rotation. All entries here are decrypted.
import { parse } from "yaml";
import { withEditedRequest } from "../../stack/edited-request";
import type { StackCluster } from "../../stack/stack-cluster";
import { fromBase64 } from "../../talos/pki/certificate";
import type { SecretsBundle } from "../../talos/pki/secrets-bundle";
import { issueCredentials, renewalTrigger } from "../../talos/pki/stored-credentials";
import type { StoredCredentials } from "../../talos/pki/stored-credentials";
import { unwrapSecrets } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import { requireBundle, withBundle } from "../backup/import-secrets";

/**
 * A `TalosCluster`'s entries and the stack's outputs become what an update would make of them, so that none is owed
 * and a stored delete can reach its node. Other resources that hold a key are the program's to update.
 */
export function rotatedState(
  resources: readonly StateResource[],
  cluster: StackCluster,
  bundle: SecretsBundle,
): StateResource[] {
  const old = requireBundle(cluster);
  const swapped = withBundle(resources, old, bundle);
  const { component, credentials } = cluster.entries ?? {};
  if (!component || !credentials) return swapped;
  const stored = unwrapSecrets(credentials.outputs?.output) as StoredCredentials;
  const { clusterName, endpoint } = stored;
  const [before, after] = [keysOf(old, stored), keysOf(bundle, issueCredentials(bundle, clusterName, endpoint))];
  const rotated = (json: string) => before.reduce((text, key, index) => replaceKey(text, key, after[index]!), json);
  return swapped.map((entry) => {
    if (entry.parent !== component.urn && entry.type !== "pulumi:pulumi:Stack") return entry;
    const text = rotated(JSON.stringify(withEditedRequest(entry, rotated)));
    const replacementTrigger = renewalTrigger(bundle, clusterName, endpoint, undefined);
    return { ...(JSON.parse(text) as StateResource), ...(entry.urn === credentials.urn && { replacementTrigger }) };
  });
}

function keysOf({ certs }: SecretsBundle, { talos, kubeconfig }: StoredCredentials): string[] {
  const { user } = (parse(kubeconfig) as { users: [{ user: Record<string, string> }] }).users[0];
  const admin = { crt: user["client-certificate-data"]!, key: user["client-key-data"]! };
  return [certs.os, certs.k8s, talos, admin].flatMap(({ crt, key }) => [crt, key]);
}

/** Both as base64, and as the lines of PEM that newer configs have, however deeply they are indented and escaped. */
function replaceKey(json: string, old: string, next: string): string {
  const linesOf = (key: string) => fromBase64(key).trim().split("\n");
  const pem = new RegExp(
    linesOf(old)
      .map((line) => line.replace(/[^\w ]/g, "\\$&"))
      .join(String.raw`(\\+n *)`),
    "g",
  );
  return json.replaceAll(old, next).replace(pem, (_, lineBreak: string) => linesOf(next).join(lineBreak));
}
