// A stored format: every snapshot that was ever taken depends on these two derivations.
import { hkdfSync } from "node:crypto";
import { fromBase64 } from "../../talos/pki/certificate";

/**
 * Both derivations start from the key of etcd's CA. Workers do not hold that key, and whoever does can read etcd
 * anyway. It is in each control plane's config and in the stack's encrypted state, where it stays even after
 * `rotate-secrets` retires it.
 */
function derive(etcdKey: string, purpose: string, length: number): Buffer {
  const der = Buffer.from(fromBase64(etcdKey).replace(/-----[^-]+-----|\s/g, ""), "base64");
  return Buffer.from(hkdfSync("sha256", der, "talos-stack", purpose, length));
}

/** The age identity that snapshots are encrypted to when the project names no recipient. */
export async function clusterIdentity(etcdKey: string): Promise<string> {
  const { bech32 } = await import("@scure/base");
  return bech32.encodeFromBytes("AGE-SECRET-KEY-", derive(etcdKey, "snapshot identity v1", 32)).toUpperCase();
}

/** Tells which cluster a snapshot is from, and nothing else. */
export function clusterMark(etcdKey: string): string {
  return derive(etcdKey, "snapshot mark v1", 16).toString("hex");
}
