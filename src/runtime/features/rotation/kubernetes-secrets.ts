// What a rotation, and a recovery from before one, has to do to the Secrets in Kubernetes.
import { createPublicKey, verify } from "node:crypto";
import type { Cluster } from "../../operations/cluster";
import { mapLimited } from "../../support/concurrency";
import { NotYet } from "../../support/wait";
import { fromBase64, privateKeyPem } from "../../talos/pki/certificate";
import type { SecretsBundle } from "../../talos/pki/secrets-bundle";
import type { KubernetesApi } from "../../tools/kubernetes/api";

interface Secret {
  readonly metadata: { readonly namespace: string; readonly name: string };
  readonly type?: string;
  readonly data?: Readonly<Record<string, string>>;
}

/** A Secret may have a megabyte, and a page has to arrive within one call's time. */
const PAGE = 50;
const AT_ONCE = 4;
const TOKEN_TYPE = "kubernetes.io/service-account-token";

const pathOf = (name: string) => `/api/v1/namespaces/${name.replace("/", "/secrets/")}`;

function ask<T>(cluster: Cluster, what: string, call: (api: KubernetesApi) => Promise<T>): Promise<T> {
  return cluster.wait(what, "health", async () => call(await cluster.kubernetes()));
}

/** As `NAMESPACE/NAME`. It fails while the API server cannot decrypt any one of them. */
export function secretNames(cluster: Cluster, counts: (secret: Secret) => boolean = () => true): Promise<string[]> {
  return ask(cluster, "the list of all Secrets", async (api) => {
    const names: string[] = [];
    let next = "";
    do {
      const page = await api.send<{ items?: Secret[]; metadata?: { continue?: string } }>(
        "GET",
        `/api/v1/secrets?limit=${PAGE}${next && `&continue=${encodeURIComponent(next)}`}`,
      );
      if (!Array.isArray(page?.items)) throw new NotYet("GET /api/v1/secrets gave no list");
      names.push(...page.items.filter(counts).map(({ metadata }) => `${metadata.namespace}/${metadata.name}`));
      next = page.metadata?.continue ?? "";
    } while (next);
    return names;
  });
}

async function patchEach(cluster: Cluster, names: readonly string[], patch: object): Promise<void> {
  await mapLimited(names, AT_ONCE, (name) =>
    ask(cluster, `the Secret ${name} to be written`, (api) => api.send("PATCH", pathOf(name), patch)),
  );
}

/** An empty patch changes nothing, and yet the API server stores anew what another than its first key has encrypted. */
export async function rewriteSecrets(cluster: Cluster): Promise<void> {
  const names = await secretNames(cluster);
  await cluster.log.step("rewrite", undefined, () => patchEach(cluster, names, {}));
  cluster.log.progress(`All Secrets are encrypted with the new key (${names.length})`);
}

/** The Secrets that hold a service account's token which this bundle's key has not signed. */
export function foreignTokens(cluster: Cluster, { certs }: SecretsBundle): Promise<string[]> {
  const key = { key: createPublicKey(privateKeyPem(certs.k8sserviceaccount.key)), dsaEncoding: "ieee-p1363" } as const;
  return secretNames(cluster, ({ type, data }) => {
    if (type !== TOKEN_TYPE || !data?.token) return false;
    const [header, claims, signature = ""] = fromBase64(data.token).split(".");
    return !verify("sha256", Buffer.from(`${header}.${claims}`), key, Buffer.from(signature, "base64url"));
  });
}

/** Such a token never expires, so nothing renews it. The controller manager fills in one that is missing. */
export async function reissueTokens(cluster: Cluster, bundle: SecretsBundle): Promise<string[]> {
  const names = await foreignTokens(cluster, bundle);
  await patchEach(cluster, names, { data: { token: null } });
  return names;
}

const bootstrapSecretOf = (token: string) => `bootstrap-token-${token.split(".")[0]}`;

/** Talos creates the same from its config, but a kubelet may need it before that. */
export async function addBootstrapToken(cluster: Cluster, token: string): Promise<void> {
  const [id, secret] = token.split(".");
  const values = {
    "token-id": id!,
    "token-secret": secret!,
    "usage-bootstrap-authentication": "true",
    "auth-extra-groups": "system:bootstrappers:nodes",
  };
  await ask(cluster, "the new bootstrap token", async (api) => {
    if (await api.send("GET", pathOf(`kube-system/${bootstrapSecretOf(token)}`))) return;
    await api.send("POST", "/api/v1/namespaces/kube-system/secrets", {
      metadata: { name: bootstrapSecretOf(token) },
      type: "bootstrap.kubernetes.io/token",
      stringData: values,
    });
  });
}

/** Talos never deletes one, and it is valid for as long as its Secret is there. */
export async function removeBootstrapToken(cluster: Cluster, token: string): Promise<void> {
  const path = pathOf(`kube-system/${bootstrapSecretOf(token)}`);
  await ask(cluster, "the old bootstrap token to be deleted", (api) => api.send("DELETE", path));
}
