// Kubernetes's own volumes, whichever driver serves them.
import type { KubernetesApi } from "../api";
import { meets } from "../budgets";
import type { Requirement } from "../budgets";
import { listPods } from "../nodes";
import type { KubernetesNode, Pod } from "../nodes";
import type { Holding } from "./system";

interface Term {
  readonly matchExpressions?: readonly Requirement[];
  readonly matchFields?: readonly Requirement[];
}

interface PersistentVolume {
  readonly metadata: { readonly name: string };
  readonly spec: {
    readonly claimRef?: { readonly namespace: string; readonly name: string };
    readonly csi?: { readonly driver: string };
    readonly hostPath?: object;
    readonly local?: object;
    readonly nodeAffinity?: { readonly required?: { readonly nodeSelectorTerms: readonly Term[] } };
  };
  readonly status?: { readonly phase?: string };
}

interface Attachment {
  readonly spec: { readonly nodeName: string; readonly source: { readonly persistentVolumeName?: string } };
  readonly status?: { readonly attached?: boolean };
}

/** A cloud's volume is tied to a place, and outlives every machine there. */
const PLACE = /(zone|region|location)$/;

export const listVolumes = (api: KubernetesApi) => api.list<PersistentVolume>("/api/v1/persistentvolumes");

export const claimOf = ({ spec: { claimRef } }: PersistentVolume) => `${claimRef?.namespace}/${claimRef?.name}`;

export function claimsOf({ metadata, spec }: Pod): string[] {
  return (spec?.volumes ?? []).flatMap(({ name, persistentVolumeClaim, ephemeral }) => {
    const claim = ephemeral ? `${metadata.name}-${name}` : persistentVolumeClaim?.claimName;
    return claim ? `${metadata.namespace}/${claim}` : [];
  });
}

function admits({ matchExpressions = [], matchFields = [] }: Term, { metadata }: KubernetesNode): boolean {
  return (
    matchExpressions.every((one) => meets(metadata.labels, one)) &&
    matchFields.every((one) => meets({ "metadata.name": metadata.name }, one))
  );
}

/** The bound volumes that are on a node's own disks. Only the pods of `leaving` are asked for a plain `hostPath`. */
export async function localHoldings(
  api: KubernetesApi,
  nodes: readonly KubernetesNode[],
  leaving: readonly string[],
): Promise<Holding[]> {
  const bound = (await listVolumes(api)).filter(({ status }) => status?.phase === "Bound");
  const hasPlainPaths = bound.some(({ spec }) => spec.hostPath && !spec.nodeAffinity);
  const pods = hasPlainPaths ? (await Promise.all(leaving.map((name) => listPods(api, name)))).flat() : [];
  return bound.flatMap((volume) => {
    const { hostPath, local, nodeAffinity } = volume.spec;
    const what = `the volume ${volume.metadata.name} of the claim ${claimOf(volume)}`;
    const terms = nodeAffinity?.required?.nodeSelectorTerms;
    if (!terms) {
      const users = hostPath ? pods.filter((pod) => claimsOf(pod).includes(claimOf(volume))) : [];
      return { what, nodes: users.map(({ spec }) => spec!.nodeName!) };
    }
    const isOfPlace = ({ matchExpressions = [], matchFields }: Term) =>
      !matchFields && matchExpressions.every(({ key }) => PLACE.test(key));
    if (!hostPath && !local && terms.every(isOfPlace)) return [];
    const servers = nodes.filter((node) => terms.some((term) => admits(term, node)));
    return { what, nodes: servers.map(({ metadata }) => metadata.name) };
  });
}

/** The claims that are still attached to a drained Node, apart from those of the pods that a drain leaves there. */
export async function lingeringClaims(api: KubernetesApi, nodeName: string): Promise<string[]> {
  const names = (await api.list<Attachment>("/apis/storage.k8s.io/v1/volumeattachments"))
    .filter(({ spec, status }) => spec.nodeName === nodeName && status?.attached)
    .flatMap(({ spec }) => spec.source.persistentVolumeName ?? []);
  if (names.length === 0) return [];
  const [volumes, pods] = await Promise.all([listVolumes(api), listPods(api, nodeName)]);
  const inUse = pods.flatMap(claimsOf);
  return volumes
    .filter(({ metadata }) => names.includes(metadata.name))
    .map(claimOf)
    .filter((claim) => !inUse.includes(claim));
}
