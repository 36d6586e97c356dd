// For a TalosCluster that takes a machine.Secrets. It keeps a copy in its own Stash, where every command looks for it.
import * as pulumi from "@pulumi/pulumi";
import { Secrets } from "../../machine/secrets";
import { InputError } from "../../support/errors";
import { stableJson } from "../../support/json";
import type { SecretsBundle, StoredSecrets } from "../../talos/pki/secrets-bundle";
import { noteKubernetesVersion } from "../boot-versions";
import { orStopProgram, storedValue } from "../program";
import { valueOf } from "../sdk-internals";

export function readGivenSecrets(
  secrets: unknown,
  kubernetesVersion: string,
): pulumi.Output<StoredSecrets> | undefined {
  if (secrets === undefined) return undefined;
  if (!Secrets.isInstance(secrets))
    throw new pulumi.RunError(
      "secrets must be a machine.Secrets itself, and not its machineSecrets or another Output.",
    );
  const stored = pulumi.secret(
    secrets.output.apply(async (value: StoredSecrets & Record<string, unknown>): Promise<StoredSecrets> => {
      const { client, commentedConfigs, ...rest } = await storedValue(value, "the secrets");
      return rest;
    }),
  );
  void orStopProgram(
    valueOf(stored).then(
      (known) => known && noteKubernetesVersion(known.bundle.certs.os.crt, "spec", kubernetesVersion),
    ),
  );
  return stored;
}

/** The cluster's own bundle, once it is seen to be the given one. Otherwise new machines would get keys that no node has. */
export function sameAsGiven(
  name: string,
  own: pulumi.Output<SecretsBundle>,
  given: pulumi.Output<StoredSecrets>,
): pulumi.Output<SecretsBundle> {
  const check = async (bundle: SecretsBundle) => {
    if (stableJson((await valueOf(given))?.bundle ?? null) === stableJson(bundle)) return bundle;
    throw new InputError(
      `TalosCluster ${name} is given a machine.Secrets that differs from the cluster's own secrets, so nothing was done. ` +
        "A cluster keeps its first secrets. Give it the same resource as before, with an alias if you renamed it. " +
        'If the cluster made its secrets itself, run talos-stack export, and create the machine.Secrets with { import: "secrets.yaml" }.',
    );
  };
  return own.apply((bundle) => orStopProgram(check(bundle)));
}
