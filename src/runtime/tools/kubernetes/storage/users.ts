// The pods that write to storage which the cluster's own nodes serve.
import { NotYet } from "../../../support/wait";
import type { KubernetesApi } from "../api";
import { idOf } from "../budgets";
import { mustLeave, podPath } from "../eviction";
import { isReady, listNodes, listPodsIn } from "../nodes";
import type { Pod } from "../nodes";
import { claimOf, claimsOf, lingeringClaims, listVolumes } from "./volumes";

/** Longhorn's, and Ceph's, to which Rook gives its namespace as a prefix. */
const SERVED_BY_NODES = /^driver\.longhorn\.io$|\.csi\.ceph\.com$/;
/** As long as a kubelet of Talos gives all its pods at a shutdown. */
const GRACE_SECONDS = 30;

/** Stops such pods while their storage still runs, over as many attempts as it takes. */
export class StorageUsers {
  private stopping?: readonly Pod[];

  /** Throws `NotYet` until they are gone and their volumes are detached. */
  async attemptStop(api: KubernetesApi): Promise<void> {
    this.stopping ??= await findUsers(api);
    const uids = new Set(this.stopping.map(({ metadata }) => metadata.uid));
    const left = (await podsBeside(api, this.stopping.map(idOf))).filter(({ metadata }) => uids.has(metadata.uid));
    // Not an eviction, which a disruption budget would refuse while no Node takes pods.
    for (const pod of left.filter(({ metadata }) => !metadata.deletionTimestamp))
      await api.send("DELETE", `${podPath(pod)}?gracePeriodSeconds=${GRACE_SECONDS}`);
    if (left.length > 0) throw new NotYet(`${idOf(left[0]!)} is stopping`);

    const claims = this.stopping.flatMap(claimsOf);
    for (const nodeName of new Set(this.stopping.map(({ spec }) => spec!.nodeName!))) {
      const attached = (await lingeringClaims(api, nodeName)).find((claim) => claims.includes(claim));
      if (attached) throw new NotYet(`${attached} is still attached`);
    }
  }
}

/** A pod without a controller is left to its kubelet, since nothing would make it again. */
async function findUsers(api: KubernetesApi): Promise<Pod[]> {
  const [volumes, nodes] = await Promise.all([listVolumes(api), listNodes(api)]);
  const claims = volumes
    .filter(({ spec }) => spec.claimRef && SERVED_BY_NODES.test(spec.csi?.driver ?? ""))
    .map(claimOf);
  const leaving = nodes
    .filter((node) => isReady(node) && node.spec?.unschedulable)
    .map(({ metadata }) => metadata.name);
  return (await podsBeside(api, claims)).filter(
    (pod) =>
      mustLeave(pod) &&
      pod.metadata.ownerReferences?.length &&
      leaving.includes(pod.spec?.nodeName ?? "") &&
      claimsOf(pod).some((claim) => claims.includes(claim)),
  );
}

/** All pods in the namespaces of these objects, which are given as `NAMESPACE/NAME`. */
async function podsBeside(api: KubernetesApi, ids: readonly string[]): Promise<Pod[]> {
  const namespaces = new Set(ids.map((id) => id.split("/")[0]!));
  return (await Promise.all([...namespaces].map((namespace) => listPodsIn(api, namespace)))).flat();
}
