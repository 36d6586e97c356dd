// `upgrade-k8s` writes every object of the bootstrap manifests, and cannot be told to leave one out.
import { mapLimited } from "../../support/concurrency";
import { isRecord, mapOf } from "../../support/json";
import { entryOf, findObject } from "../../tools/kubernetes/inventory";
import type { ManifestObject } from "../../tools/kubernetes/inventory";
import { howToConfirm } from "../change";
import type { Permissions } from "../change";
import { firstAnswer } from "../cluster";
import type { Cluster } from "../cluster";
import { answerOrRefuse } from "./answer";

const OVERWRITE_PHRASE = "overwrite manifests";

const MOST_NAMED = 8;

/** By field manager. Labels prove nothing, since a manifest that `helm template` made has Helm's too. */
const OWNERS = new Map([
  ["helm", "Helm"],
  ["helm-controller", "Flux"],
  ["kustomize-controller", "Flux"],
  ["argocd-controller", "Argo CD"],
  ["argocd-application-controller", "Argo CD"],
]);

/** Says which objects another tool has changed since Talos made them, and what to do. Undefined if there is none. */
export async function takenOverObjects(
  cluster: Cluster,
  plan: Omit<Permissions, "allow">,
): Promise<string | undefined> {
  if (cluster.options.withoutKubernetes || plan.confirmed(OVERWRITE_PHRASE)) return undefined;
  const goOn = `To have Talos's version written, ${howToConfirm(plan, OVERWRITE_PHRASE)}.`;
  const question = { what: "the objects of the manifests", timeout: "health", refusal: goOn } as const;
  const names = await answerOrRefuse(cluster, question, async () => {
    const api = await cluster.kubernetes();
    const manifests = await firstAnswer(cluster.controlPlanes, (node) =>
      node.get<ManifestObject[] | null>("manifests"),
    );
    const found = await mapLimited(
      manifests.flatMap(({ spec }) => spec ?? []),
      8,
      async (wanted) => {
        const entry = entryOf(wanted);
        const live = (await findObject(api, entry))?.object;
        const owner = live?.metadata?.managedFields?.flatMap(({ manager = "" }) => OWNERS.get(manager) ?? [])[0];
        return owner && wouldChange(wanted, live) ? `${entry.kind}/${entry.name} (${owner})` : [];
      },
    );
    return found.flat().sort();
  });
  if (names.length === 0) return undefined;
  const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
  return (
    `upgrade-k8s would overwrite what another tool manages: ${names.slice(0, MOST_NAMED).join(", ")}${more}. ` +
    `Take their manifests out of the config in an update of its own, which deletes nothing. ${goOn}`
  );
}

/** Labels and annotations are left out, since each tool adds its own. */
export function wouldChange(wanted: ManifestObject, live: ManifestObject): boolean {
  const { apiVersion, metadata, status, stringData, ...content } = wanted;
  const encoded = Object.entries(mapOf(stringData)).map(
    ([key, text]) => [key, Buffer.from(String(text)).toString("base64")] as const,
  );
  return !holds(live, content) || !holds(live.data, Object.fromEntries(encoded));
}

/** Kubernetes adds defaults to what it is given, and leaves out empty values. */
function holds(live: unknown, wanted: unknown): boolean {
  if (isRecord(wanted)) return Object.entries(wanted).every(([key, value]) => holds(mapOf(live)[key], value));
  if (Array.isArray(wanted)) {
    const items: unknown[] = Array.isArray(live) ? live : [];
    return items.length === wanted.length && wanted.every((item, index) => holds(items[index], item));
  }
  const textOf = (value: unknown) => (typeof value === "number" ? String(value) : value);
  return wanted === null || (live === undefined ? !wanted : textOf(live) === textOf(wanted));
}
