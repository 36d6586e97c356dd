// By CloudNativePG's ClusterStatus in api/v1.
import { idOf } from "../budgets";
import type { StorageSystem } from "./system";

interface Database {
  readonly metadata: { readonly name: string; readonly namespace: string; annotations?: Record<string, string> };
  readonly spec?: { readonly instances?: number };
  readonly status?: { readonly readyInstances?: number; currentPrimary?: string; targetPrimary?: string };
}

export const cloudNativePg: StorageSystem = {
  group: "postgresql.cnpg.io",

  async shortfalls({ list }) {
    return (await list<Database>("clusters")).flatMap((database) => {
      const { instances = 1 } = database.spec ?? {};
      const { readyInstances = 0, currentPrimary, targetPrimary } = database.status ?? {};
      // Neither has any redundancy to get back.
      if (instances < 2 || database.metadata.annotations?.["cnpg.io/hibernation"] === "on") return [];
      const name = `the CloudNativePG cluster ${idOf(database)}`;
      if (readyInstances < instances) return `${name} has ${readyInstances} of ${instances} instances ready`;
      return targetPrimary && targetPrimary !== currentPrimary ? `${name} is changing its primary` : [];
    });
  },

  // Each instance has a claim of its own, which counts as any other.
  holdings: () => Promise.resolve([]),
};
