// Pulumi's Kubernetes provider takes a kubeconfig with another CA or server for another cluster, unless it already has a
// `clusterIdentifier`. Pulumi then replaces all that the provider made, which deletes Namespaces and volume claims.
import { InputError } from "../support/errors";
import type { SecretsBundle } from "../talos/pki/secrets-bundle";
import { nameOfUrn, unwrapSecrets } from "../tools/pulumi/state";
import type { StateResource } from "../tools/pulumi/state";

const TYPE = "pulumi:providers:kubernetes";

export const PIN_PROVIDER =
  "First give the provider a clusterIdentifier, such as the cluster's name, and run pulumi up with no other edit.";

/**
 * The names of the providers in use that would be replaced if `text` changed in their kubeconfigs. `valuesOf` gives a
 * provider's arguments, decrypted.
 */
export function providersTiedTo(
  text: string,
  resources: readonly StateResource[],
  valuesOf: (provider: StateResource) => unknown,
): string[] {
  const isTied = (provider: StateResource) => {
    const { kubeconfig, clusterIdentifier } = (valuesOf(provider) ?? {}) as Record<string, unknown>;
    const isIgnored = (provider.ignoreChanges as string[] | undefined)?.includes("kubeconfig");
    return typeof kubeconfig === "string" && kubeconfig.includes(text) && !clusterIdentifier && !isIgnored;
  };
  const isUsed = ({ urn }: StateResource) => resources.some(({ provider }) => provider?.startsWith(`${urn}::`));
  return resources
    .filter((resource) => resource.type === TYPE && isTied(resource) && isUsed(resource))
    .map(({ urn }) => nameOfUrn(urn));
}

export const describeReplacement = (provider: string, cause: string): string =>
  `${cause} would make Pulumi replace the Kubernetes provider ${provider}, and delete every object that it has made.`;

/** For a rotation of the Kubernetes CA. `resources` are decrypted. */
export function requirePinnedProviders(resources: readonly StateResource[], { certs }: SecretsBundle): void {
  const tied = providersTiedTo(certs.k8s.crt, resources, ({ inputs }) => unwrapSecrets(inputs));
  if (tied.length === 0) return;
  const lines = tied.map((name) => describeReplacement(name, "A new Kubernetes CA"));
  throw new InputError([...lines, `Nothing was changed. ${PIN_PROVIDER}`].join("\n"));
}
