import { createHmac } from "node:crypto";
import { sha256, stableJson } from "../../support/json";
import { DAY_MS, issueCertificate } from "./certificate";
import type { KeyPair, LeafOptions } from "./certificate";
import { issueKubernetesAdmin, issueTalosAdmin, kubeconfigText } from "./credentials";
import type { ClientCredentials } from "./credentials";
import type { SecretsBundle } from "./secrets-bundle";

/** The value of a cluster's credentials Stash. A stored format. */
export interface StoredCredentials {
  readonly version: 1;
  readonly clusterName: string;
  readonly endpoint: string;
  /** Not a whole talosconfig, whose endpoints follow the control planes while the certificate stays. */
  readonly talos: ClientCredentials;
  readonly kubeconfig: string;
}

const LIFETIME_MS = 365 * DAY_MS;
const RENEWAL_WINDOW_MS = 60 * DAY_MS;
const UNTIL = " valid until ";

/** From the CAs alone, so it works with every node down and after the old ones have expired. */
export function issueCredentials({ certs }: SecretsBundle, clusterName: string, endpoint: string): StoredCredentials {
  const kubeconfig = kubeconfigText(clusterName, endpoint, issueKubernetesAdmin(certs.k8s, LIFETIME_MS));
  return { version: 1, clusterName, endpoint, talos: issueTalosAdmin(certs.os, LIFETIME_MS), kubeconfig };
}

/** The Stash's replacement trigger: whom the credentials are for, and until when. It stays until either calls for new ones. */
export function renewalTrigger(
  bundle: SecretsBundle,
  clusterName: string,
  endpoint: string,
  last: unknown,
  now = Date.now(),
): string {
  const subject = subjectOf(bundle, clusterName, endpoint);
  const [lastSubject, lastDay = ""] = typeof last === "string" ? last.split(UNTIL) : [];
  const keep = lastSubject === subject && Date.parse(lastDay) - now > RENEWAL_WINDOW_MS;
  return subject + UNTIL + (keep ? lastDay : nextExpiry(Date.parse(lastDay), now));
}

function subjectOf({ certs }: SecretsBundle, clusterName: string, endpoint: string): string {
  return sha256(stableJson([certs.os.crt, certs.k8s.crt, clusterName, endpoint])).slice(0, 16);
}

/** The trigger for credentials that another tool has issued, under which they stay until they are due. */
export function triggerUntil(bundle: SecretsBundle, clusterName: string, endpoint: string, expiry: Date): string {
  return subjectOf(bundle, clusterName, endpoint) + UNTIL + expiry.toISOString().slice(0, 10);
}

export function isDueForRenewal(expiry: Date, now = Date.now()): boolean {
  return Date.parse(expiry.toISOString().slice(0, 10)) - now <= RENEWAL_WINDOW_MS;
}

/** Counted from the last expiry where there is one, so that a preview and an update on another day agree. */
function nextExpiry(last: number, now: number): string {
  const period = LIFETIME_MS - RENEWAL_WINDOW_MS;
  const latest = now + LIFETIME_MS;
  const expiry = Number.isNaN(last) ? latest : last + Math.floor((latest - last) / period) * period;
  return new Date(expiry).toISOString().slice(0, 10);
}

/**
 * What the Stash is offered. Credentials that are due are derived from the CAs' keys and the trigger, because
 * `pulumi up --plan` holds an update to the bytes of its preview, in the Stash and in all that reads it.
 */
export async function offeredCredentials(
  bundle: SecretsBundle,
  clusterName: string,
  endpoint: string,
  lastTrigger: unknown,
  now = Date.now(),
): Promise<StoredCredentials> {
  const trigger = renewalTrigger(bundle, clusterName, endpoint, lastTrigger, now);
  if (trigger === lastTrigger) return issueCredentials(bundle, clusterName, endpoint);
  const { p256 } = await import("@noble/curves/nist.js");
  const expiry = Date.parse(trigger.split(UNTIL)[1]!);
  const derive = (authority: KeyPair, subject: Pick<LeafOptions, "organization" | "commonName">) => ({
    ca: authority.crt,
    ...issueCertificate(authority, {
      ...subject,
      notBefore: new Date(expiry - LIFETIME_MS - DAY_MS),
      notAfter: new Date(expiry),
      seed: createHmac("sha384", authority.key).update(`talos-stack admin credentials ${trigger}`).digest(),
      signP256: (body, secretKey) => p256.sign(body, secretKey, { format: "der" }),
    }),
  });
  const talos = derive(bundle.certs.os, { organization: "os:admin" });
  const kubernetes = derive(bundle.certs.k8s, { organization: "system:masters", commonName: "admin" });
  return { version: 1, clusterName, endpoint, talos, kubeconfig: kubeconfigText(clusterName, endpoint, kubernetes) };
}
