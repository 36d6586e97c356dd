import type { KeyPair } from "./certificate";
import type { Rotation } from "./rotation";

/** What `talosctl gen secrets` writes. */
export interface SecretsBundle {
  readonly cluster: { readonly id: string; readonly secret: string };
  readonly secrets: {
    readonly bootstraptoken: string;
    readonly secretboxencryptionsecret?: string;
    readonly aescbcencryptionsecret?: string;
  };
  readonly trustdinfo: { readonly token: string };
  readonly certs: {
    readonly etcd: KeyPair;
    readonly k8s: KeyPair;
    readonly k8saggregator: KeyPair;
    readonly k8sserviceaccount: { readonly key: string };
    readonly os: KeyPair;
  };
}

/** The value of a secrets Stash. A stored format. */
export interface StoredSecrets {
  readonly version: 1;
  readonly bundle: SecretsBundle;
  readonly generatedAt: string;
  readonly talosctlVersion: string;
  readonly rotation?: Rotation;
  /** One for each finished `rotate-secrets`, the oldest first. */
  readonly retired?: readonly RetiredKeys[];
}

/** What `recover` needs of an earlier bundle. A stored format. */
export interface RetiredKeys {
  /** The snapshots of its time are marked with it, and encrypted to it unless the project names recipients. */
  readonly etcdPrivateKey: string;
  readonly encryptionSecret?: string;
  readonly bootstrapToken: string;
}

export function retiredKeysOf({ certs, secrets }: SecretsBundle): RetiredKeys {
  return {
    etcdPrivateKey: certs.etcd.key,
    encryptionSecret: secrets.secretboxencryptionsecret,
    bootstrapToken: secrets.bootstraptoken,
  };
}
