import { createHash, X509Certificate } from "node:crypto";
import { connect } from "node:tls";
import { splitHostPort } from "../../support/hosts";
import { fromBase64 } from "../../talos/pki/certificate";

export type Presence =
  | { readonly state: "maintenance"; readonly fingerprint: string }
  | { readonly state: "ours" | "foreign" }
  /** `silent`: nothing listens or answers. `broken`: something does, but no handshake succeeds. */
  | { readonly state: "silent" | "broken"; readonly reason: string };

const TALOS_API_PORT = 50000;
const MAINTENANCE_NAME = "maintenance-service.talos.dev";

/**
 * Tells from a bare TLS handshake who answers at an endpoint. talosctl's errors cannot: maintenance mode and
 * another cluster's node read alike. Nothing is sent, and every later call verifies the node for itself.
 */
export function probe(
  endpoint: string,
  ca: string,
  timeoutMs = 10_000,
  onCertificate?: (leaf: X509Certificate) => void,
): Promise<Presence> {
  const { host, port = TALOS_API_PORT } = splitHostPort(endpoint);
  return new Promise((resolve) => {
    let connected = false;
    const socket = connect({
      host,
      port,
      ALPNProtocols: ["h2", "http/1.1"],
      rejectUnauthorized: false,
      // Without a list of its own, Node would first parse all the public roots.
      ca: [],
      timeout: timeoutMs,
    });
    const finish = (presence: Presence) => {
      resolve(presence);
      socket.destroy();
    };
    const fail = (reason: string) =>
      finish(
        connected ? { state: "broken", reason: `the TLS handshake failed (${reason})` } : { state: "silent", reason },
      );
    socket.once("connect", () => (connected = true));
    socket.once("timeout", () => fail(`no answer from ${host} port ${port}`));
    socket.on("error", (error: NodeJS.ErrnoException) => fail(error.message.trim() || `${error.code} at ${host}`));
    socket.once("secureConnect", () => {
      const leaf = socket.getPeerX509Certificate();
      if (leaf) onCertificate?.(leaf);
      if (leaf) finish(classify(leaf, ca));
      else fail("no certificate");
    });
  });
}

function classify(leaf: X509Certificate, ca: string): Presence {
  // Two, during a rotation.
  const authorities = fromBase64(ca).match(/-----BEGIN [^]*?-----END CERTIFICATE-----/g) ?? [];
  if (authorities.some((pem) => leaf.verify(new X509Certificate(pem).publicKey))) return { state: "ours" };
  if (!leaf.subject?.split("\n").includes(`CN=${MAINTENANCE_NAME}`)) return { state: "foreign" };
  const publicKey = leaf.publicKey.export({ type: "spki", format: "der" });
  return { state: "maintenance", fingerprint: createHash("sha256").update(publicKey).digest("base64") };
}

export function describePresence(presence: Presence): string {
  if ("reason" in presence) return presence.reason;
  return {
    maintenance: "it is in maintenance mode",
    ours: "it has this cluster's certificate",
    foreign: "its certificate is not from this cluster's CA",
  }[presence.state];
}
