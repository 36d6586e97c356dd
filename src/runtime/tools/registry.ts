import { TalosStackError } from "../support/errors";

const MANIFESTS = [
  "oci.image.index.v1",
  "oci.image.manifest.v1",
  "docker.distribution.manifest.list.v2",
  "docker.distribution.manifest.v2",
];

/** Asks an image's registry without a login. Throws unless that says yes or no. */
export async function isPublished(image: string, timeoutMs: number): Promise<boolean> {
  const [, host, repository, tag, digest] = /^([^/]+)\/([^:@]+)(?::([^@]+))?(?:@(.+))?$/.exec(image) ?? [];
  // As containerd does, it takes a registry on this machine for one without TLS.
  const scheme = /^(localhost|127\.[\d.]+)(:|$)/.test(host ?? "") ? "http" : "https";
  const url = `${scheme}://${host}/v2/${repository}/manifests/${digest ?? tag ?? "latest"}`;
  const signal = AbortSignal.timeout(timeoutMs);
  const accept = MANIFESTS.map((type) => `application/vnd.${type}+json`).join();
  const ask = (headers = {}) => fetch(url, { method: "HEAD", headers: { accept, ...headers }, signal });
  let response = await ask();
  const challenge = (response.headers.get("www-authenticate") ?? "").matchAll(/(\w+)="([^"]*)"/g);
  const { realm, ...query } = Object.fromEntries([...challenge].map(([, key, value]) => [key!, value!]));
  if (response.status === 401 && realm && URL.canParse(realm)) {
    const grant = await fetch(`${realm}?${new URLSearchParams(query).toString()}`, { signal });
    const { token } = (await grant.json()) as { token?: string };
    response = await ask({ authorization: `Bearer ${token}` });
  }
  if (response.ok || response.status === 404) return response.ok;
  throw new TalosStackError(`${host} answers ${response.status}`);
}
