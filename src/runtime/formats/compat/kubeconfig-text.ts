import { parse } from "yaml";
import { TalosStackError } from "../../support/errors";
import { expiryOf } from "../../talos/pki/certificate";
import type { KubernetesClientConfiguration } from "./shapes";

/** What a Kubeconfig's Stash holds. It is plain, so that a program can tell what is due before it registers. */
export interface KubeconfigStatus {
  readonly version: 1;
  readonly renewals: number;
  readonly expires: string;
}

export const DEFAULT_RENEWAL = "720h";

export function kubeconfigStatusOf(
  { clientCertificate }: KubernetesClientConfiguration,
  renewals: number,
): KubeconfigStatus {
  return { version: 1, renewals, expires: expiryOf(clientCertificate).toISOString() };
}

/** A Command's stdout loses its last line end, so the kubeconfig travels inside JSON. */
export const kubeconfigOutput = (kubeconfig: string): string => JSON.stringify({ version: 1, kubeconfig });
export const kubeconfigIn = (stdout: string): string => (JSON.parse(stdout) as { kubeconfig: string }).kubeconfig;

interface KubeconfigDocument {
  clusters?: { name: string; cluster: Record<string, string> }[];
  users?: { user: Record<string, string> }[];
}

/** Talos writes one cluster and one user. */
export function readKubeconfig(text: string): { clusterName: string; client: KubernetesClientConfiguration } {
  try {
    const { clusters, users } = parse(text, { schema: "failsafe", logLevel: "error" }) as KubeconfigDocument;
    const [{ name, cluster }, { user }] = [clusters![0]!, users![0]!];
    const client = {
      caCertificate: cluster["certificate-authority-data"]!,
      clientCertificate: user["client-certificate-data"]!,
      clientKey: user["client-key-data"]!,
      host: cluster.server!,
    };
    return { clusterName: name, client };
  } catch {
    // The parser's own message would quote the key.
    throw new TalosStackError("The kubeconfig does not hold a cluster and a user.");
  }
}
