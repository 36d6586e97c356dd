import type { ClusterRequest } from "../formats/cluster/request-types";
import { ALLOW_QUORUM_LOSS, compatOverrides } from "../formats/compat/overrides";
import { Connection, migratedPolicyOf, policyOf } from "../operations/connection";
import { migratedGatesOf } from "../spec/probe-checks";
import { specSchema } from "../spec/schema";
import { readGates } from "../stack/read";
import { chooseCluster } from "../stack/stack-cluster";
import type { StackCluster } from "../stack/stack-cluster";
import { StepLog } from "../support/step-log";
import { loadSettings } from "../talos/settings";
import { exportStack } from "../tools/pulumi/cli";
import { resourcesOf } from "../tools/pulumi/state";
import type { StateResource } from "../tools/pulumi/state";
import { Talosctl } from "../tools/talosctl/talosctl";
import { explainKeyFailure } from "./backup/stack-backup";
import type { StackPlace } from "../tools/pulumi/project";

/** The stack's entries with their secrets in plain text. */
export async function decryptedResources({ stack, directory }: StackPlace): Promise<StateResource[]> {
  const state = await exportStack(stack, { cwd: directory, showSecrets: true }).catch((error: unknown) => {
    throw explainKeyFailure(error, stack);
  });
  return resourcesOf(state);
}

/** A stack's cluster, and a talosctl that masks its secrets. */
export async function openCluster(place: StackPlace, name: string | undefined) {
  const [talosctl, resources] = await Promise.all([Talosctl.open(place.directory), decryptedResources(place)]);
  const cluster = chooseCluster(resources, { stack: place.stack, cluster: name });
  talosctl.masker.addData([cluster.bundle, cluster.retired]);
  return { talosctl, resources, cluster };
}

/** A command's way to the nodes, under the timeouts and gates of the last update, or else the defaults. */
export function connectTo(
  talosctl: Talosctl,
  cluster: StackCluster,
  { stack, directory: project }: StackPlace,
  { timeouts, cluster: name }: { timeouts?: ClusterRequest["timeouts"]; cluster?: string } = {},
): Connection {
  const { entries, bundle, credentials } = cluster;
  const log = new StepLog({ stack, cluster: name, project, clusterId: bundle?.cluster.id, mask: talosctl.masker.mask });
  talosctl.log = log;
  const last = entries && readGates(entries);
  return new Connection({ talosctl, log }, credentials, {
    stack,
    ...policyOf({ ...last, timeouts: timeouts ?? last?.timeouts ?? specSchema.shape.timeouts.parse({}) }),
    ...(!entries && { ...migratedPolicyOf(migratedGatesOf(loadSettings(project))) }),
    ...(!entries && { ...compatOverrides(), quorumAdvice: `To go on all the same, set ${ALLOW_QUORUM_LOSS}=1.` }),
  });
}
