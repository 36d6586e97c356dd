import { X509Certificate } from "node:crypto";
import { textsIn } from "../../support/json";
import { fromBase64 } from "../../talos/pki/certificate";
import { readKubeconfig } from "./kubeconfig-text";

/**
 * A kubeconfig somewhere in `values` that differs from `fresh` only in its key and certificate, and has at least half as
 * long left. Otherwise `fresh`. Talos issues a new one at each call, so whatever takes it would change in every preview.
 */
export function earlierKubeconfig(fresh: string, values: unknown, now = Date.now()): string {
  const own = partsOf(fresh);
  const candidates = [...new Set(textsIn(values))].flatMap((text) => {
    try {
      return text.includes(own.ca) ? [partsOf(text)] : [];
    } catch {
      // A machine config has the CA too.
      return [];
    }
  });
  const usable = candidates.filter(
    ({ rest, subject, ends }) => rest === own.rest && subject === own.subject && ends - now >= (own.ends - now) / 2,
  );
  return usable.toSorted((a, b) => b.ends - a.ends || a.text.localeCompare(b.text))[0]?.text ?? fresh;
}

function partsOf(text: string) {
  const { caCertificate: ca, clientCertificate, clientKey } = readKubeconfig(text).client;
  const { subject, validTo } = new X509Certificate(fromBase64(clientCertificate));
  const rest = text.replace(clientCertificate, "").replace(clientKey, "");
  return { text, ca, subject, ends: Date.parse(validTo), rest };
}
