// A machine joins with the config in its user data before the cluster sends it one, so that must not lag behind the spec.
import { InputError } from "../support/errors";
import { withV } from "../support/versions";
import { perRun } from "./sdk-internals";

type VersionSource = "spec" | "getConfiguration";

/** By the Talos CA. Either side may come first. */
const noted = perRun(() => new Map<string, Record<VersionSource, string[]>>());

/** Throws if `machine.getConfiguration` renders another Kubernetes version than the `TalosCluster` of its secrets has. */
export function noteKubernetesVersion(ca: string, source: VersionSource, version: string): void {
  const versions = noted().get(ca) ?? { spec: [], getConfiguration: [] };
  noted().set(ca, versions);
  versions[source].push(withV(version));
  const [wanted] = versions.spec;
  const other = wanted && versions.getConfiguration.find((rendered) => rendered !== wanted);
  if (!other) return;
  throw new InputError(
    `machine.getConfiguration renders Kubernetes ${other}, and the TalosCluster with the same secrets has ${wanted}, ` +
      "so a new machine would boot with the wrong version. Pass it kubernetesVersion: spec.kubernetesVersion, " +
      "and give each resource that takes the config ignoreChanges for that input.",
  );
}
