import { liveEntries } from "../formats/compat/entries";
import { kubeconfigIn, readKubeconfig } from "../formats/compat/kubeconfig-text";
import { currentClient } from "../formats/compat/renewal";
import type { CompatSecrets } from "../formats/compat/renewal";
import type { ApplyRequest, MachineRequest } from "../formats/compat/requests";
import type { ClientCredentials } from "../talos/pki/credentials";
import type { StoredSecrets } from "../talos/pki/secrets-bundle";
import { unwrapSecrets } from "../tools/pulumi/state";
import type { StateResource } from "../tools/pulumi/state";
import { requestsOfKind } from "./read";

/** One cluster of a program on the compatible API. */
export interface CompatCluster {
  /** Absent when the program gets its secrets from elsewhere. */
  readonly secretsUrn?: string;
  readonly secrets?: StoredSecrets;
  readonly credentials: ClientCredentials;
  readonly clusterName?: string;
  readonly kubeconfig?: string;
}

/** Reads an export with `--show-secrets`. Resources belong together when they share a CA. */
export function readCompatClusters(resources: readonly StateResource[]): CompatCluster[] {
  const requests = <R = MachineRequest>(kind: "apply" | "bootstrap" | "fetch") => requestsOfKind<R>(resources, kind);
  const [applies, fetches] = [requests<ApplyRequest>("apply"), requests("fetch")];
  const found = new Map<string, Pick<CompatCluster, "secretsUrn" | "secrets" | "credentials">>();
  // An apply's credentials are renewed, and the others' are not, so later ones win.
  for (const { request } of [...requests("bootstrap"), ...fetches, ...applies]) {
    found.set(request.credentials.ca, { credentials: request.credentials });
  }
  for (const { urn, outputs } of liveEntries(resources, "secrets")) {
    const secrets = unwrapSecrets(outputs?.output) as CompatSecrets | undefined;
    if (!secrets?.bundle) continue;
    found.set(secrets.bundle.certs.os.crt, { secretsUrn: urn, secrets, credentials: currentClient(secrets) });
  }
  return [...found].flatMap(([ca, access]) => {
    const ours = ({ request }: { request: MachineRequest }) => request.credentials.ca === ca;
    const fetched = fetches.find(ours)?.entry.outputs?.stdout;
    // A Bootstrap keeps its first request for ever, even after the cluster has been given a new CA.
    if (!access.secrets && !fetched && !applies.some(ours) && found.size > 1) return [];
    const kubeconfig = fetched ? kubeconfigIn(unwrapSecrets(fetched) as string) : undefined;
    const named = /^\s*clusterName: ["']?(.*?)["']?$/m.exec(applies.find(ours)?.request.config ?? "")?.[1];
    const clusterName = kubeconfig ? readKubeconfig(kubeconfig).clusterName : named;
    return [{ ...access, clusterName, kubeconfig }];
  });
}
