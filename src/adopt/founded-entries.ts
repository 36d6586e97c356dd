// What the entries of a TalosCluster hold once it is founded, for a cluster that another tool has founded.
import { readKubeconfig } from "../runtime/formats/compat/kubeconfig-text";
import { bootstrapRecord, clusterKey, type UpgradeRecord } from "../runtime/formats/cluster/records";
import {
  bootstrapRequest,
  type ClusterFacts,
  COMMAND_SHAPES,
  upgradeRequest,
  upgradeTriggers,
} from "../runtime/formats/cluster/requests";
import { commandInputs, encodeRequest } from "../runtime/formats/request";
import { endpointOf } from "../runtime/spec/node-plan";
import { expiryOf } from "../runtime/talos/pki/certificate";
import type { ClientCredentials } from "../runtime/talos/pki/credentials";
import type { SecretsBundle, StoredSecrets } from "../runtime/talos/pki/secrets-bundle";
import {
  isDueForRenewal,
  issueCredentials,
  type StoredCredentials,
  triggerUntil,
} from "../runtime/talos/pki/stored-credentials";
import { type StateResource, unwrapSecrets, wrapSecret } from "../runtime/tools/pulumi/state";

export type EntryValues = Pick<StateResource, "inputs" | "outputs" | "replacementTrigger">;

/** What the old tool has handed out. Other bytes could replace a Kubernetes provider, and all that it made. */
export interface OldCredentials {
  readonly talos?: ClientCredentials;
  readonly kubeconfig?: string;
  /** For a program that stores none: those that it has passed on, in the order in which they count. */
  readonly passedOn?: readonly string[];
}

/** What other resources and the stack's outputs hold of them. A provider's come first, since a change replaces it. */
export function kubeconfigsIn(resources: readonly StateResource[]): string[] {
  const search = (value: unknown): string[] => {
    if (typeof value !== "string") return Object.values(value ?? {}).flatMap(search);
    return /^apiVersion: v1\nkind: Config\n[^]*client-key-data: /.test(value) ? [value] : [];
  };
  const providers = resources.filter(({ type }) => type.startsWith("pulumi:providers:"));
  const values = [...providers, ...resources].map(({ custom, inputs, outputs }) => (custom ? inputs : outputs));
  return [...new Set(search(unwrapSecrets(values)))];
}

export function commandValues(shape: keyof typeof COMMAND_SHAPES, own: object, stdout: unknown): EntryValues {
  const inputs = { ...commandInputs(COMMAND_SHAPES[shape]), ...own };
  return { inputs, outputs: { ...inputs, stdout, stderr: "" } };
}

export function stashValues(value: unknown): EntryValues {
  const input = wrapSecret(value);
  return { inputs: { input }, outputs: { input, output: input } };
}

/** The old ones as far as they are of these CAs, and new ones for the rest. */
export function carriedCredentials(
  bundle: SecretsBundle,
  clusterName: string,
  endpoint: string,
  { talos, kubeconfig: stored, passedOn = [] }: OldCredentials,
): StoredCredentials {
  const isCurrent = (text: string) => text.includes(`certificate-authority-data: ${bundle.certs.k8s.crt}`);
  const isUnedited = (text: string) => text.includes(`server: ${endpoint}\n`);
  const kubeconfig = [...(stored ? [stored] : []), ...passedOn.filter(isUnedited)].find(isCurrent);
  return {
    ...issueCredentials(bundle, clusterName, endpoint),
    ...(talos?.ca === bundle.certs.os.crt && { talos }),
    ...(kubeconfig && { kubeconfig }),
  };
}

export function renewalNotes(credentials: StoredCredentials): string[] {
  const expiry = expiryOfCredentials(credentials);
  if (!isDueForRenewal(expiry)) return [];
  return [
    `The admin credentials are valid until ${expiry.toISOString().slice(0, 10)}, so the next pulumi up renews them, ` +
      "and the kubeconfig changes. Read its preview for what uses the kubeconfig.",
  ];
}

/** That of the certificate which ends first. */
function expiryOfCredentials({ talos, kubeconfig }: StoredCredentials): Date {
  const certificates = [talos.crt, readKubeconfig(kubeconfig).client.clientCertificate];
  return new Date(Math.min(...certificates.map((crt) => expiryOf(crt).getTime())));
}

export function foundedValues(facts: ClusterFacts, secrets: StoredSecrets, credentials: StoredCredentials) {
  const { stack, spec, nodes, bundle } = facts;
  const { talosVersion, kubernetesVersion, contract } = spec;
  const canaries = nodes.filter((node) => node.talosVersion !== talosVersion);
  const own = canaries.map((node) => [node.name, { talosVersion: node.talosVersion, kubernetesVersion }] as const);
  const upgraded: UpgradeRecord = {
    ...{
      version: 1,
      kind: "upgrade",
      cluster: clusterKey(bundle.cluster.id),
      talosVersion,
      kubernetesVersion,
      contract,
    },
    own: own.length > 0 ? Object.fromEntries(own) : undefined,
  };
  return {
    generate: commandValues(
      "secrets",
      { stdin: encodeRequest({ operation: "secrets", stack, contract }) },
      wrapSecret(JSON.stringify(secrets)),
    ),
    secrets: stashValues(secrets),
    upgrade: commandValues(
      "upgrade",
      { stdin: wrapSecret(encodeRequest(upgradeRequest(facts))), triggers: upgradeTriggers(spec, nodes) },
      JSON.stringify(upgraded),
    ),
    bootstrap: commandValues(
      "bootstrap",
      { stdin: wrapSecret(encodeRequest(bootstrapRequest(facts))) },
      bootstrapRecord(bundle.cluster.id),
    ),
    credentials: {
      ...stashValues({ ...credentials, clusterName: spec.name, endpoint: endpointOf(spec) }),
      replacementTrigger: triggerUntil(bundle, spec.name, endpointOf(spec), expiryOfCredentials(credentials)),
    },
  };
}
