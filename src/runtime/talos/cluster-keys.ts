// The keys and tokens that make a node part of one cluster, read so that both layouts compare as equal.
import { mapOf, recordsOf, textsOf } from "../support/json";
import type { MachineConfig } from "./machine-config";
import { isAt, isDocumentKey } from "./setting-places";
import type { SettingName } from "./setting-table";

/** A field holds base64 of PEM, and a document the PEM itself. */
export const asBase64 = (text: string): string =>
  text.trimStart().startsWith("-----") ? Buffer.from(text).toString("base64") : text;

/** The issuing CA first. A worker's document has only the list of those that it accepts. */
export function kubernetesCasOf(config: MachineConfig): string[] {
  const accepted = config.list("kubernetesAcceptedCas").map((ca) => (typeof ca === "string" ? ca : mapOf(ca).crt));
  return textsOf([config.get("kubernetesCa"), ...accepted]).map(asBase64);
}

/** Whether a dotted path is that of the Talos CA, the Kubernetes CA, or one of `more`. */
export function isAuthorityPath(dotted: string, ...more: SettingName[]): boolean {
  const path = dotted.split(".");
  // That list is all that a worker's document has of the CA.
  const accepted = isDocumentKey(path[0]!) ? (["kubernetesAcceptedCas"] as const) : [];
  return isAt(path, "talosCa", "talosCaKey", "kubernetesCa", "kubernetesCaKey", ...accepted, ...more);
}

/** Kubernetes stores the provider and the key's name with each value, and reads it only with the same three. */
export interface EncryptionKey {
  readonly provider: string;
  readonly name: string;
  /** None for a KMS, which keeps the key itself. */
  readonly secret?: string;
}

/** The keys that open Secrets in etcd. The first is the one that they are written with, unless `identity` comes before it. */
export function encryptionKeysOf(config: MachineConfig): EncryptionKey[] {
  if (!config.hasDocument("secretsEncryption")) {
    return [
      { provider: "secretbox", name: "key2", secret: config.textOf("secretboxKey") },
      { provider: "aescbc", name: "key1", secret: config.textOf("aescbcKey") },
    ].filter(({ secret }) => secret);
  }
  const entries = recordsOf(config.map("secretsEncryption").resources);
  const covering = ["secrets", "*.", "*.*"]
    .map((name) => entries.filter(({ resources }) => textsOf(resources).includes(name)))
    .find((found) => found.length > 0);
  return (covering ?? [])
    .flatMap(({ providers }) => recordsOf(providers).flatMap((one) => Object.entries(one)))
    .flatMap(([provider, body]) =>
      (provider === "kms" ? [mapOf(body)] : recordsOf(mapOf(body).keys)).map(keyOf(provider)),
    );
}

const keyOf =
  (provider: string) =>
  ({ name, secret }: Record<string, unknown>): EncryptionKey => ({
    provider,
    name: String(name),
    secret: typeof secret === "string" ? secret : undefined,
  });

export const isSameKey = (a: EncryptionKey, b: EncryptionKey): boolean =>
  a.provider === b.provider && a.name === b.name && a.secret === b.secret;

export interface ClusterKey {
  /** As a message names it. */
  readonly name: string;
  readonly settings: readonly SettingName[];
  /** What a config holds of it. A config that has all of these, and perhaps more, has kept it. */
  readonly read: (config: MachineConfig) => string[];
}

const plain = (name: string, ...settings: SettingName[]): ClusterKey => ({
  name,
  settings,
  read: (config) => settings.flatMap((setting) => config.texts(setting).filter(Boolean).map(asBase64)),
});

export const SECRETS_KEY = "the encryption key of Secrets";

export const CLUSTER_KEYS: readonly ClusterKey[] = [
  plain("the Talos CA", "talosCa", "talosCaKey"),
  plain("the machine token", "machineToken"),
  {
    name: "the Kubernetes CA",
    settings: ["kubernetesCa", "kubernetesCaKey", "kubernetesAcceptedCas"],
    read: (config) =>
      config.get("kubernetesCa") ? plain("", "kubernetesCa", "kubernetesCaKey").read(config) : kubernetesCasOf(config),
  },
  plain("the etcd CA", "etcdCa", "etcdCaKey"),
  plain("the aggregator CA", "aggregatorCa", "aggregatorCaKey"),
  plain("the bootstrap token", "bootstrapToken"),
  plain("the service account key", "serviceAccountKey"),
  {
    name: SECRETS_KEY,
    settings: ["secretsEncryption", "secretboxKey", "aescbcKey"],
    read: (config) => encryptionKeysOf(config).map((key) => JSON.stringify(key)),
  },
  plain("the cluster id", "clusterId"),
  plain("the cluster secret", "clusterSecret"),
];
