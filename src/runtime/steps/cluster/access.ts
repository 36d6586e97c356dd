import type { ClusterGates, ClusterRequest } from "../../formats/cluster/request-types";
import { bootstrapOnce, bootstrapTargetOf } from "../../operations/bootstrap";
import { Connection, policyOf } from "../../operations/connection";
import { isGone } from "../../operations/gates/liveness";
import type { Session } from "../../operations/session";
import { controlPlanesIn, findCluster } from "../../stack/cluster-entries";
import type { ClusterEntries } from "../../stack/cluster-entries";
import { standInsOf, stateSoFar } from "../../stack/running-update";
import type { NodeRoute } from "../../talos/node";
import { DAY_MS } from "../../talos/pki/certificate";
import { issueTalosAdmin } from "../../talos/pki/credentials";
import type { NodeClient } from "../../tools/talosctl/node-client";

/** Turns a request into clients for its nodes. */
export class ClusterAccess extends Connection {
  constructor(
    private readonly request: ClusterRequest,
    session: Session,
    /** The addresses that this update skips. A record only says whether the last update skipped its node. */
    private readonly skipped: readonly string[] = [],
    gates: ClusterGates = request,
  ) {
    super(session, issueTalosAdmin(request.ca, 7 * DAY_MS), { stack: request.stack, ...policyOf(gates) });
  }

  override client(route: NodeRoute): NodeClient {
    return super.client(this.asOfNow(route));
  }

  asOfNow<R extends NodeRoute>(route: R): R {
    return { ...route, skipped: this.skipped.includes(route.address) };
  }

  /** The state as of now, with the steps that this update has finished. */
  entries(): ClusterEntries {
    const [entries, standIns] = [
      findCluster(stateSoFar(this.request), this.request.clusterId),
      standInsOf(this.request),
    ];
    const nodes = entries.nodes.map(({ resource, record }) => ({
      resource,
      record: { ...record, ...standIns.get(record.nonce) },
    }));
    return { ...entries, nodes };
  }
}

/**
 * Bootstraps one of the spec's control planes. An earlier, failed up may have founded etcd on one that has since been
 * dropped from the spec, so those that still answer are asked too.
 */
export async function bootstrapFromSpec(access: ClusterAccess, listed: readonly NodeRoute[]): Promise<void> {
  const recorded = controlPlanesIn(access.entries());
  const dropped = recorded.filter((route) => !listed.some(({ address }) => address === route.address));
  const gone = await Promise.all(dropped.map((route) => isGone(access.cluster(), access.client(route))));
  const running = dropped.filter((_, index) => !gone[index]);
  await bootstrapOnce(access.cluster([...listed, ...running]), bootstrapTargetOf(access.cluster(listed)));
}
