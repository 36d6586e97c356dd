// Reads Helm's own records through the Kubernetes API, so that `diff` needs neither helm nor a key for the values.
import { gunzipSync } from "node:zlib";
import type { ReleaseRecord } from "../../formats/cluster/releases";
import type { AppliedRelease } from "../../stack/read";
import { tryParseJson } from "../../support/json";
import type { KubernetesApi } from "../../tools/kubernetes/api";
import { releaseOwners } from "../../tools/kubernetes/gitops";
import { INSTALLED_ONCE, managedBy } from "../helm/hand-over";

interface HelmSecret {
  readonly metadata: { readonly labels: { readonly status: string; readonly version: string } };
  readonly data: { readonly release: string };
}

/** `repair` cannot write its revision into the stack's state, so the revision itself says what it holds. */
export const repairDescription = ({ digest }: ReleaseRecord): string => `talos-stack repair ${digest.slice(0, 16)}`;

/** A release that the stack no longer judges, in the JSON of `diff` and `repair`. */
export interface HandedOver {
  readonly subject: string;
  readonly text: string;
}

/** Gives the function that says why a release is not the stack's to judge, if it is not. It throws when it cannot tell. */
export function handOverCheck(api: KubernetesApi): (applied: AppliedRelease) => Promise<string | undefined> {
  let owners: Promise<Map<string, string>> | undefined;
  return async ({ request, record }) => {
    if (request.release.mode === "once") return INSTALLED_ONCE;
    const owner = (await (owners ??= releaseOwners(api))).get(record.release);
    return owner && managedBy(owner);
  };
}

/** How a release differs from what the stack last applied, or undefined. Throws when it cannot tell. */
export async function releaseDrift(api: KubernetesApi, applied: AppliedRelease): Promise<string | undefined> {
  const { name, namespace } = applied.request.release;
  const selector = encodeURIComponent(`owner=helm,name=${name}`);
  const path = `/api/v1/namespaces/${namespace}/secrets?labelSelector=${selector}`;
  const { items = [] } = (await api.send<{ items: HelmSecret[] }>("GET", path)) ?? {};
  const history = new Map(items.map((secret) => [Number(secret.metadata.labels.version), secret]));
  const last = Math.max(...history.keys());
  const status = history.get(last)?.metadata.labels.status ?? "uninstalled";
  if (status === "uninstalled") return "is not installed";
  if (status !== "deployed") return `is ${status} at revision ${last}`;
  if (holdsApplied(last, history, applied.record)) return undefined;
  const own = applied.record.leftAlone ? "the last up left it alone" : `it applied revision ${applied.record.revision}`;
  return `is at revision ${last}, which the stack did not make; ${own}`;
}

/** A rollback, such as that of a failed up, is a new revision with the content of an earlier one. */
function holdsApplied(revision: number, history: ReadonlyMap<number, HelmSecret>, record: ReleaseRecord): boolean {
  if (revision === record.revision) return true;
  const secret = history.get(revision);
  const description = secret ? descriptionOf(secret) : "";
  const source = Number(/^Rollback to (\d+)$/.exec(description)?.[1]);
  return description === repairDescription(record) || (source < revision && holdsApplied(source, history, record));
}

function descriptionOf({ data }: HelmSecret): string {
  // Kubernetes and Helm each add a layer of base64.
  const packed = Buffer.from(Buffer.from(data.release, "base64").toString(), "base64");
  // Not the parser's own error, which would quote the values.
  const release = tryParseJson(gunzipSync(packed).toString()) as { info?: { description?: string } } | undefined;
  return release?.info?.description ?? "";
}
