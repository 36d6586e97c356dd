import type { Cluster } from "./cluster";

const PUBLISHED = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";

/**
 * Aggregated API servers, such as metrics-server, trust the CAs in this ConfigMap. The API servers only add to it, so
 * a retired CA would stay there until it expires. Once it is deleted, they write it anew with the CAs that they have.
 */
export async function republishAuthorities(cluster: Cluster): Promise<void> {
  if (cluster.options.withoutKubernetes) return;
  await cluster.wait("the list of published CAs to be renewed", "health", async () =>
    (await cluster.kubernetes()).send("DELETE", PUBLISHED),
  );
}
