import { bootstrapRecord } from "../../formats/cluster/records";
import type { BootstrapRequest } from "../../formats/cluster/request-types";
import { waitForEtcdMember } from "../../operations/etcd";
import { settleFoundedCluster } from "../../operations/follow-up";
import { readIdentity } from "../../operations/gates/recorded-machine";
import { waitForBoot } from "../../operations/health";
import { warnAboutVersion } from "../../operations/join";
import { mapLimited } from "../../support/concurrency";
import { identitiesDiffer } from "../../talos/machine-identity";
import type { MachineIdentity } from "../../talos/machine-identity";
import type { NodeRoute } from "../../talos/node";
import { DAY_MS } from "../../talos/pki/certificate";
import { issueKubernetesAdmin } from "../../talos/pki/credentials";
import { KubernetesApi } from "../../tools/kubernetes/api";
import type { Handler } from "../handler";
import { bootstrapFromSpec, ClusterAccess } from "./access";

/** Founds the cluster and waits for its API server, but not for Ready nodes, which need a CNI. */
export const handleBootstrap: Handler<BootstrapRequest> = async (request, context) => {
  const { log } = context;
  const access = new ClusterAccess(request, context);
  const cluster = access.cluster(request.controlPlanes);
  const ownVersions = new Map(Object.entries(request.ownVersions ?? {}));
  const { nodes } = access.entries();
  const identities: Record<string, MachineIdentity> = {};
  const verify = (routes: readonly NodeRoute[], inEtcd: boolean) =>
    mapLimited(routes, 8, (route) =>
      log.step("verify", route.name, async () => {
        const node = access.client(route);
        const version = ownVersions.get(route.name) ?? request.talosVersion;
        await warnAboutVersion(cluster, node, version);
        await (inEtcd ? waitForEtcdMember : waitForBoot)(cluster, node);
        const record = nodes.find(({ resource, record }) => !resource.delete && record.name === route.name)?.record;
        const identity = await readIdentity(cluster, node);
        // Another machine may have got this address since the first config. Its identity is not recorded, so that the
        // node's next step finds the mismatch.
        if (record && !identitiesDiffer(record.identity, identity)) identities[record.nonce] = identity;
      }),
    );

  await log.step("bootstrap", undefined, () => bootstrapFromSpec(access, request.controlPlanes));
  await verify(request.controlPlanes, true);
  const api = new KubernetesApi(request.endpoint, issueKubernetesAdmin(request.kubernetesCa, DAY_MS));
  await log.step("verify", undefined, () =>
    cluster.wait(`the Kubernetes API at ${request.endpoint}`, "health", () => api.requireReady()),
  );
  // Last, since a worker's API opens only once a control plane has signed its certificate.
  await verify(request.workers, false);
  await settleFoundedCluster(
    cluster,
    request.workers.map((route) => access.client(route)),
  );
  return bootstrapRecord(request.clusterId, identities);
};
