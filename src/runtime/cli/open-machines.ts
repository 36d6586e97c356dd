import { confirmedIdentities, recordIdentities } from "../features/machines";
import { connectTo, openCluster } from "../features/open-cluster";
import { updateGuard } from "../features/repair/no-update";
import type { StackCluster } from "../stack/stack-cluster";
import { placeOf } from "./backup";
import type { MachineOptions } from "./machine-options";

/** For a command that changes nodes. The machines that `--confirm` vouches for are recorded first. */
export async function openMachines(options: MachineOptions) {
  const place = await placeOf(options);
  // Locks, charts, bundles and snapshots are found from where a Command would run.
  process.chdir(place.directory);
  const opened = await openCluster(place, options.cluster);
  const { talosctl } = opened;
  const controlPlanes = opened.cluster.nodes.filter(({ role }) => role === "controlplane").map(({ route }) => route);
  const gates = connectTo(talosctl, opened.cluster, place, { cluster: options.cluster }).cluster(controlPlanes);
  const identities = await confirmedIdentities(talosctl, gates, opened.cluster, options.confirm ?? []);
  const nodes = opened.cluster.nodes.map((node) => ({
    ...node,
    identity: identities.get(node.urn ?? "") ?? node.identity,
  }));
  const cluster: StackCluster = { ...opened.cluster, nodes };
  let { resources } = opened;
  if (identities.size > 0 && !options.dryRun) {
    await updateGuard(place, resources)();
    resources = await recordIdentities(place, identities);
  }
  return { place, talosctl, cluster, resources, gates, requireNoUpdate: updateGuard(place, resources) };
}
