// By longhorn-manager's types in k8s/pkg/apis/longhorn/v1beta2, and its IsAvailableHealthyReplica.
import type { StorageSystem } from "./system";

interface LonghornVolume {
  readonly metadata: { readonly name: string };
  readonly status?: {
    readonly state?: string;
    readonly robustness?: string;
    readonly kubernetesStatus?: { readonly namespace?: string; readonly pvcName?: string };
  };
}

interface Replica {
  readonly metadata: { readonly deletionTimestamp?: string };
  readonly spec: {
    readonly volumeName: string;
    readonly nodeID?: string;
    readonly healthyAt?: string;
    readonly failedAt?: string;
  };
}

function nameOf({ metadata, status }: LonghornVolume): string {
  const { namespace, pvcName } = status?.kubernetesStatus ?? {};
  return `the Longhorn volume ${pvcName ? `of the claim ${namespace}/${pvcName}` : metadata.name}`;
}

/** `healthyAt` is cleared before a rebuild, so a replica that is still being filled does not count. */
const isHealthy = ({ metadata, spec }: Replica) => !!spec.healthyAt && !spec.failedAt && !metadata.deletionTimestamp;

export const longhorn: StorageSystem = {
  group: "longhorn.io",

  async shortfalls({ list }) {
    return (await list<LonghornVolume>("volumes")).flatMap((volume) => {
      const { state, robustness = "unknown" } = volume.status ?? {};
      // A detached volume has no engine to judge it, and so is always unknown.
      const isWhole = robustness === "healthy" || (robustness === "unknown" && state !== "attached");
      return isWhole ? [] : `${nameOf(volume)} is ${robustness}`;
    });
  },

  async holdings({ list }) {
    const [volumes, replicas] = await Promise.all([list<LonghornVolume>("volumes"), list<Replica>("replicas")]);
    const holders = new Map(volumes.map(({ metadata }) => [metadata.name, [] as string[]]));
    for (const { spec } of replicas.filter(isHealthy)) holders.get(spec.volumeName)?.push(spec.nodeID ?? "");
    return volumes.map((volume) => ({
      what: `the last healthy replica of ${nameOf(volume)}`,
      nodes: holders.get(volume.metadata.name)!,
    }));
  },
};
