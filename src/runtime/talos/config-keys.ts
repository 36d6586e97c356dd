// The edits that take a config from one secrets bundle to the next, apart from the CAs of config-authorities.ts.
// Each gives a stage from any other, so a config is at a stage when that edit changes nothing.
import { createPublicKey } from "node:crypto";
import { mapOf, recordsOf, stableJson } from "../support/json";
import { asBase64, encryptionKeysOf } from "./cluster-keys";
import { Stage } from "./config-authorities";
import { withValues } from "./config-edits";
import type { ConfigValue } from "./config-edits";
import type { MachineConfig } from "./machine-config";
import { fromBase64, privateKeyPem, toBase64 } from "./pki/certificate";
import type { SecretsBundle } from "./pki/secrets-bundle";
import { placesOf } from "./setting-places";
import type { SettingName } from "./setting-table";

export interface KeyChange {
  readonly old: SecretsBundle;
  readonly next: SecretsBundle;
}

/** Talos gives this name to the key of the older layout, and of the document that it generates. */
const KEY_NAME = "key2";

const documentPlace = (name: SettingName) => placesOf(name)[0]!;
const fieldPlace = (name: SettingName) => placesOf(name).at(-1)!;
const wholeDocument = (name: SettingName) => documentPlace(name).slice(0, 1);
const wholeField = (name: SettingName) => fieldPlace(name).slice(0, -1);
const ifAny = <T>(list: T[]) => (list.length > 0 ? list : undefined);

/**
 * Only documents hold two keys at once, and Talos 1.14 reads them under any contract. So a config of the older layout
 * has them in between, and ends with its fields again.
 */
const endsInFields = (config: MachineConfig) => !config.hasDocument("kubernetesCa");

export function withTokens(config: MachineConfig, { next }: KeyChange): MachineConfig {
  return withValues(config, [
    [fieldPlace("machineToken"), next.trustdinfo.token],
    [fieldPlace("bootstrapToken"), next.secrets.bootstraptoken],
  ]);
}

/** A cluster can do without one. */
export function withClusterSecret(config: MachineConfig, { next }: KeyChange): MachineConfig {
  const place = placesOf("clusterSecret").find((path) => config.at(path));
  return place ? withValues(config, [[place, next.cluster.secret]]) : config;
}

/** Talos has no list of accepted CAs for etcd. It issues from the first certificate here, and has etcd trust them all. */
export function withEtcdCa(config: MachineConfig, { old, next }: KeyChange, stage: Stage): MachineConfig {
  const trusted = inOrder(old.certs.etcd, next.certs.etcd, stage);
  return withValues(config, [
    [fieldPlace("etcdCa"), toBase64(trusted.map(({ crt }) => `${fromBase64(crt).trim()}\n`).join(""))],
    [fieldPlace("etcdCaKey"), trusted[0]!.key],
  ]);
}

/** The one that signs or encrypts, and then the one that is only accepted. */
function inOrder<T>(old: T, next: T, stage: Stage): T[] {
  return stage === Stage.retired ? [next] : stage === Stage.issues ? [next, old] : [old, next];
}

/** The service account key, the aggregator CA and the encryption key, which one restart of the API server takes up. */
export function withApiServerKeys(config: MachineConfig, change: KeyChange, stage: Stage): MachineConfig {
  const asFields = stage === Stage.retired && endsInFields(config);
  const edited = withValues(config, [
    ...aggregatorValues(config, change, stage, asFields),
    ...serviceAccountValues(config, change, stage, asFields),
  ]);
  const [old, next] = [change.old, change.next].map(({ secrets }) => secrets.secretboxencryptionsecret);
  return old && next && old !== next ? withEncryptionKeys(edited, inOrder(old, next, stage), [old, next]) : edited;
}

function aggregatorValues(config: MachineConfig, change: KeyChange, stage: Stage, asFields: boolean): ConfigValue[] {
  const [old, next] = [change.old.certs.k8saggregator, change.next.certs.k8saggregator];
  const [issuing, ...accepted] = inOrder(old, next, stage);
  const { crt, key } = issuing!;
  if (asFields) {
    return [
      [wholeDocument("aggregatorCa"), undefined],
      [wholeField("aggregatorCa"), { crt, key }],
    ];
  }
  const others = config.texts("aggregatorAcceptedCas").filter((pem) => ![old.crt, next.crt].includes(asBase64(pem)));
  return [
    [wholeField("aggregatorCa"), undefined],
    [documentPlace("aggregatorCa"), fromBase64(crt)],
    [documentPlace("aggregatorCaKey"), fromBase64(key)],
    [documentPlace("aggregatorAcceptedCas"), ifAny([...others, ...accepted.map((one) => fromBase64(one.crt))])],
  ];
}

const publicHalfOf = (key: string) =>
  createPublicKey(privateKeyPem(key)).export({ type: "spki", format: "pem" }).toString();

function serviceAccountValues(
  config: MachineConfig,
  change: KeyChange,
  stage: Stage,
  asFields: boolean,
): ConfigValue[] {
  const [old, next] = [change.old.certs.k8sserviceaccount.key, change.next.certs.k8sserviceaccount.key];
  const [issuing, ...accepted] = inOrder(old, next, stage);
  if (asFields) {
    return [
      [wholeDocument("serviceAccountKey"), undefined],
      [fieldPlace("serviceAccountKey"), issuing],
    ];
  }
  const place = [...documentPlace("acceptedTokens"), "publicKeys"];
  const ours = [old, next].map(publicHalfOf);
  const others = [config.at(place) ?? []].flat().filter((pem) => !ours.includes(pem as string));
  return [
    [wholeField("serviceAccountKey"), undefined],
    [documentPlace("serviceAccountKey"), fromBase64(issuing!)],
    [documentPlace("tokenIssuer"), config.textOf("tokenIssuer") ?? config.textOf("endpoint")],
    [place, ifAny([...others, ...accepted.map(publicHalfOf)])],
  ];
}

/**
 * Puts `secrets` in the place of the secretbox keys among `known`. The first encrypts. They all have one name, which
 * Kubernetes stores with each value: it tries every provider that has that name, and secretbox tells a wrong key.
 */
export function withEncryptionKeys(
  config: MachineConfig,
  secrets: readonly string[],
  known: readonly string[],
): MachineConfig {
  const providerOf = (secret: string, provider = "secretbox", name = KEY_NAME) => ({
    [provider]: { keys: [{ name, secret }] },
  });
  const keys = encryptionKeysOf(config);
  if (secrets.length === 1 && endsInFields(config)) {
    return withValues(config, [
      [wholeDocument("secretsEncryption"), undefined],
      [fieldPlace("secretboxKey"), secrets[0]],
      [fieldPlace("aescbcKey"), keys.find(({ provider }) => provider === "aescbc")?.secret],
    ]);
  }
  const ofFields = [...keys.map(({ secret, provider, name }) => providerOf(secret!, provider, name)), { identity: {} }];
  const entries = config.hasDocument("secretsEncryption")
    ? recordsOf(config.map("secretsEncryption").resources)
    : [{ resources: ["secrets"], providers: ofFields }];
  const isOurs = (provider: unknown) => known.some((secret) => stableJson(provider) === stableJson(providerOf(secret)));
  const resources = entries.map((entry) => {
    const providers = recordsOf(mapOf(entry).providers);
    const first = providers.findIndex(isOurs);
    const own = secrets.map((secret) => providerOf(secret));
    return { ...entry, providers: providers.flatMap((one, index) => (index === first ? own : isOurs(one) ? [] : one)) };
  });
  return withValues(config, [
    [fieldPlace("secretboxKey"), undefined],
    [fieldPlace("aescbcKey"), undefined],
    [[...documentPlace("secretsEncryption"), "resources"], resources],
  ]);
}

/** Whether Secrets are written with the bundle's key, under the name that Talos gives it. */
export function encryptsWith(config: MachineConfig, { secrets }: SecretsBundle): boolean {
  const [first] = encryptionKeysOf(config);
  return (
    first?.provider === "secretbox" && first.name === KEY_NAME && first.secret === secrets.secretboxencryptionsecret
  );
}

/** Two keys of one name, as only a rotation or a recovery leaves them. */
export function isBetweenKeys(config: MachineConfig): boolean {
  return (
    encryptionKeysOf(config).filter(({ provider, name }) => provider === "secretbox" && name === KEY_NAME).length > 1
  );
}
