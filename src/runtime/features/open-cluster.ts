import type { ClusterRequest } from "../formats/cluster/request-types";
import { Connection, waitLimitsOf } from "../operations/connection";
import { specSchema } from "../spec/schema";
import { chooseCluster } from "../stack/stack-cluster";
import type { StackCluster } from "../stack/stack-cluster";
import { StepLog } from "../support/step-log";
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
  talosctl.masker.addData(cluster.bundle);
  return { talosctl, resources, cluster };
}

/** A command's way to the nodes, under a `TalosCluster`'s timeouts and gates, or else the defaults. */
export function connectTo(
  talosctl: Talosctl,
  cluster: StackCluster,
  place: StackPlace,
  settings: Partial<Pick<ClusterRequest, "timeouts" | "probes" | "allowQuorumLoss">> = {},
): Connection {
  const { stack, directory: project } = place;
  const { timeouts = specSchema.shape.timeouts.parse({}), probes, allowQuorumLoss } = settings;
  const log = new StepLog({ stack, project, clusterId: cluster.bundle?.cluster.id, mask: talosctl.masker.mask });
  talosctl.log = log;
  return new Connection({ talosctl, log }, cluster.credentials, {
    stack,
    timeouts: waitLimitsOf(timeouts),
    probes,
    allowQuorumLoss,
  });
}
