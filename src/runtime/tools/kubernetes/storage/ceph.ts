// By Rook's CephStatus in pkg/apis/ceph.rook.io/v1, whose `details` are Ceph's own health checks.
import { idOf, isRooksHold, listBudgets } from "../budgets";
import type { Pod } from "../nodes";
import type { StorageSystem } from "./system";

interface CephCluster {
  readonly metadata: { readonly name: string; readonly namespace: string };
  readonly spec?: { readonly external?: { readonly enable?: boolean } };
  readonly status?: {
    readonly ceph?: {
      readonly health?: string;
      readonly details?: Record<string, { readonly message?: string }>;
      readonly lastChecked?: string;
    };
  };
}

/**
 * The checks which say that data or a quorum has fewer copies than it should. Rook reports `error` when it could not
 * ask Ceph. Others, such as a crash report, a clock skew or misplaced objects, cost no redundancy.
 */
const ABOUT_REDUNDANCY =
  /^(error|PG_(DEGRADED|AVAILABILITY|DAMAGED|RECOVERY_FULL)|OBJECT_UNFOUND|OSD_(\w+_)?DOWN|MON_DOWN|FS_DEGRADED)$/;

export const ceph: StorageSystem = {
  group: "ceph.rook.io",

  async shortfalls({ api, list }, lastReturn) {
    const clusters = (await list<CephCluster>("cephclusters")).filter(({ spec }) => !spec?.external?.enable);
    const holds = clusters.length > 0 ? (await listBudgets(api)).filter(isRooksHold) : [];
    return clusters.flatMap((cluster) => {
      const { health, details = {}, lastChecked = "" } = cluster.status?.ceph ?? {};
      const name = `the CephCluster ${idOf(cluster)}`;
      if (!health) return `${name} has not reported its health`;
      const checks = Object.entries(details).filter(([check]) => ABOUT_REDUNDANCY.test(check));
      if (checks.length > 0) return checks.map(([check, { message }]) => `${name} has ${check}: ${message}`);
      if (holds.some(({ metadata }) => metadata.namespace === cluster.metadata.namespace))
        return `${name} is not clean yet, so Rook allows no other drain`;
      // Rook asks once a minute, and a reboot can fit between two reports.
      return Date.parse(lastChecked) < lastReturn ? `${name} has not reported since the last Node became Ready` : [];
    });
  },

  async holdings({ api }) {
    const osds = await api.list<Pod>(`/api/v1/pods?labelSelector=${encodeURIComponent("app=rook-ceph-osd")}`);
    return [...new Set(osds.map(({ metadata }) => metadata.namespace))].map((namespace) => ({
      what: `the last OSDs of the Ceph cluster in ${namespace}`,
      nodes: osds.flatMap(({ metadata, spec }) => (metadata.namespace === namespace && spec?.nodeName) || []),
    }));
  },
};
