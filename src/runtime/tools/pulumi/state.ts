import { isRecord } from "../../support/json";

export const STASH_TYPE = "pulumi:index:Stash";
export const COMMAND_TYPE = "command:local:Command";

/** One entry of `pulumi stack export`. */
export interface StateResource {
  urn: string;
  type: string;
  id?: string;
  custom?: boolean;
  parent?: string;
  provider?: string;
  protect?: boolean;
  /** The old half of a replacement, waiting for its delete. */
  delete?: boolean;
  /** Pulumi does not run this entry's delete when it deletes that resource too. */
  deletedWith?: string;
  inputs?: Record<string, unknown>;
  outputs?: Record<string, unknown>;
  dependencies?: string[];
  replacementTrigger?: unknown;
  [field: string]: unknown;
}

export interface StackState {
  version: number;
  features?: string[];
  deployment: { resources?: StateResource[]; pending_operations?: unknown[]; [field: string]: unknown } | null;
}

export interface SecretEnvelope {
  plaintext?: string;
  ciphertext?: string;
}

/** What encrypts a state's secrets: `passphrase`, `cloud` for a key in a KMS, or Pulumi Cloud's own `service`. */
export interface SecretsProvider {
  readonly type: string;
  readonly state?: Readonly<Record<string, unknown>>;
}

const SIGNATURE_KEY = "4dabf18193072939515e22adb298388d";
const SECRET_SIGNATURE = "1b47061264138c4ac30d75fd1eb44270";

export function resourcesOf(state: StackState): StateResource[] {
  return state.deployment?.resources ?? [];
}

export function providerOf(state: StackState | undefined): SecretsProvider | undefined {
  const provider = state?.deployment?.secrets_providers as SecretsProvider | undefined;
  return provider?.type ? provider : undefined;
}

export function withProvider(state: StackState, provider: SecretsProvider | undefined): StackState {
  return { ...state, deployment: { ...state.deployment, secrets_providers: provider } };
}

/** A resource's own name. It may hold `::` itself. */
export function nameOfUrn(urn: string): string {
  return /^(?:.*?::){3}(.*)$/s.exec(urn)?.[1] ?? "";
}

/** A resource's own type and name, without those of its parents. */
export function describeUrn(urn: string): string {
  return `${urn.split("::")[2]?.split("$").at(-1)} ${nameOfUrn(urn)}`;
}

export function isSecretEnvelope(value: unknown): value is SecretEnvelope {
  return isRecord(value) && value[SIGNATURE_KEY] === SECRET_SIGNATURE;
}

/** The envelope that `pulumi stack import` encrypts. */
export function wrapSecret(value: unknown): Record<string, string> {
  return { [SIGNATURE_KEY]: SECRET_SIGNATURE, plaintext: JSON.stringify(value) };
}

/** A copy with each outermost envelope replaced. */
export function mapSecrets<T>(value: T, change: (envelope: SecretEnvelope) => unknown): T {
  if (isSecretEnvelope(value)) return change(value) as T;
  if (Array.isArray(value)) return value.map((item: unknown) => mapSecrets(item, change)) as T;
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapSecrets(item, change)])) as T;
}

export function secretsIn(value: unknown): SecretEnvelope[] {
  if (isSecretEnvelope(value)) return [value];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(secretsIn) : [];
}

/** Opens the envelopes of an export with `--show-secrets`, at any depth. */
export function unwrapSecrets(value: unknown): unknown {
  if (isSecretEnvelope(value))
    return value.plaintext === undefined ? undefined : unwrapSecrets(JSON.parse(value.plaintext));
  if (Array.isArray(value)) return value.map(unwrapSecrets);
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, unwrapSecrets(item)]));
}
