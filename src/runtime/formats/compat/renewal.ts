import { createHmac } from "node:crypto";
import { DAY_MS, expiryOf, issueCertificate } from "../../talos/pki/certificate";
import type { ClientCredentials } from "../../talos/pki/credentials";
import type { StoredSecrets } from "../../talos/pki/secrets-bundle";

/** The value of a `machine.Secrets`. A migration adds the client certificate that the old provider had issued. */
export interface CompatSecrets extends StoredSecrets {
  readonly client?: ClientCredentials;
  /** The configs that the old provider had rendered with comments. */
  readonly commentedConfigs?: readonly string[];
}

const RENEWAL_MS = 30 * DAY_MS;
const LIFETIME_MS = 365 * DAY_MS;

/** A migration's proof sets this, to compare the stack with itself and not with what is due since. */
export const HOLD_RENEWAL = "TALOS_STACK_HOLD_RENEWAL";

export const renewalIsHeld = (): boolean => process.env[HOLD_RENEWAL] === "1";

/** The proof of a conversion may have to hold a `TalosCluster`'s credentials alone, and sets it to `cluster` then. */
export const renewalIsHeldForCluster = (): boolean => renewalIsHeld() || process.env[HOLD_RENEWAL] === "cluster";

export function isDue(expiry: Date, marginMs = RENEWAL_MS, now = Date.now()): boolean {
  return expiry.getTime() - marginMs <= now;
}

/**
 * The admin certificate for today. A Stash cannot change, so each year's is derived from the CA's key and its date:
 * every run on every machine arrives at the same bytes, until a month before they expire.
 */
export function currentClient(secrets: CompatSecrets, now = Date.now(), hold = renewalIsHeld()): ClientCredentials {
  const authority = secrets.bundle.certs.os;
  const carried = secrets.client?.ca === authority.crt ? secrets.client : undefined;
  if (carried && (hold || !isDue(expiryOf(carried.crt), RENEWAL_MS, now))) return carried;
  const first = carried ? expiryOf(carried.crt).getTime() - RENEWAL_MS : Date.parse(secrets.generatedAt);
  const period = LIFETIME_MS - RENEWAL_MS;
  const start = first + Math.max(0, Math.floor((now - first) / period)) * period;
  const pair = issueCertificate(authority, {
    organization: "os:admin",
    notBefore: new Date(start - DAY_MS),
    notAfter: new Date(start + LIFETIME_MS),
    seed: createHmac("sha384", authority.key).update(`talos-stack client certificate ${start}`).digest(),
  });
  return { ca: authority.crt, ...pair };
}

const declared = new Map<string, CompatSecrets>();

export function rememberSecrets(secrets: CompatSecrets): void {
  declared.set(secrets.bundle.certs.os.crt, secrets);
}

export function commentedConfigsOf(talosCa: string): readonly string[] | undefined {
  return declared.get(talosCa)?.commentedConfigs;
}

/** Lets the program's reading functions reach the nodes even while an expired certificate is held. */
export function usableClient(credentials: ClientCredentials): ClientCredentials {
  const secrets = declared.get(credentials.ca);
  return secrets?.client?.crt === credentials.crt ? currentClient(secrets, Date.now(), false) : credentials;
}
