// Makes a plan without running the program. It reads the files, and takes the values that the program sets in code from
// the state.
import { basename } from "node:path";
import type { ReleaseRequest } from "../../formats/cluster/releases";
import type { PlannedHarm } from "../../formats/plan-file";
import { findSpecFile, loadSpec } from "../../spec/load";
import type { SpecLocation } from "../../spec/load";
import type { NodePlan } from "../../spec/node-plan";
import { idOf, planRelease } from "../../spec/releases/release-plan";
import type { ReleasePlan } from "../../spec/releases/release-plan";
import type { Spec } from "../../spec/schema";
import { unlockPatches } from "../../spec/unlock";
import { InputError } from "../../support/errors";
import { unwrapSecrets } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { withValuesFromCode } from "../desired";
import { withMachines } from "../machines/as-passed";
import type { MachineSource } from "../machines/as-passed";
import { storedMachines } from "../machines/stored";
import { requestOf } from "../read";
import { chooseCluster, clustersIn, refuseDuringRotation } from "../stack-cluster";
import type { StackCluster } from "../stack-cluster";
import { planChanges } from "./cluster";
import type { PlanResult } from "./cluster";
import { releaseEntries } from "./due";
import { harmsOfCluster } from "./harms";
import { sharedSpecWarnings } from "./shared-spec";

export interface PlanSource extends SpecLocation {
  readonly stack: string;
  readonly directory: string;
  readonly cluster?: string;
}

export interface FilesPlan extends PlanResult {
  readonly harms: readonly PlannedHarm[];
  readonly spec: Spec;
  readonly nodes: readonly NodePlan[];
  readonly cluster?: StackCluster;
}

/** `resources` are those of an export with `--show-secrets`. */
export async function planFromFiles(
  talosctl: Talosctl,
  resources: readonly StateResource[],
  source: PlanSource,
  loaded?: Spec,
  readMachines: MachineSource = (platform) => storedMachines(platform, resources),
): Promise<FilesPlan> {
  const { stack, directory } = source;
  const cluster = clustersIn(resources).length > 0 ? chooseCluster(resources, source) : undefined;
  if (cluster) refuseDuringRotation(cluster);
  if (cluster && !cluster.entries)
    throw new InputError(
      "A migrated program has no spec file to plan from. pulumi preview prints its plan. " +
        "To move it to a spec and a TalosCluster, run: create-talos-stack convert --prepare",
    );
  const written = loaded ?? (await unlockPatches(loadSpec(source)));
  const file = basename(findSpecFile(source));
  const machines = withMachines(written, readMachines, file);
  const { spec, nodes } = withValuesFromCode(machines.spec, cluster, resources);
  if (machines.problems.length > 0)
    return { problems: machines.problems, warnings: [], harms: [], spec, nodes, cluster };
  const entries = cluster?.entries ?? { nodes: [] };
  const live = resources.filter((resource) => !resource.delete);
  const state = new Map(live.map(({ urn, outputs }) => [urn, unwrapSecrets(outputs ?? {}) as Record<string, unknown>]));
  const deployed = [...releaseEntries(resources, entries).values()].map(
    (entry) => requestOf<ReleaseRequest>(entry, state).release,
  );
  const result = await planChanges({
    ...{ stack, file, spec, nodes, resources, entries, state, talosctl },
    bundle: cluster?.bundle,
    releases: spec.releases.map((release) => withValuesOfProgram(planRelease(release, directory), deployed)),
    unknown: [],
  });
  const shared = source.file ? [] : sharedSpecWarnings(stack, file, directory);
  const harms = result.plan ? harmsOfCluster(result.plan, spec) : [];
  return { ...result, harms, spec, nodes, cluster, warnings: [...shared, ...machines.warnings, ...result.warnings] };
}

/**
 * Adds the Helm values that the program set in code at the last update. They are recognised by their source, which is a
 * place in the spec and not a file.
 */
function withValuesOfProgram(release: ReleasePlan, deployed: readonly ReleasePlan[]): ReleasePlan {
  const last = deployed.find((other) => idOf(other) === idOf(release));
  const fromCode = last?.values?.filter(({ source }) => /^releases\.\d+\.values\.\d+$/.test(source)) ?? [];
  return fromCode.length > 0 ? { ...release, values: [...(release.values ?? []), ...fromCode] } : release;
}
