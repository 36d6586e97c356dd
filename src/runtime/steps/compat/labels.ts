// A worker's first config is not waited for, and may come before there is a Kubernetes to label its Node in.
// Nothing could wait for that without holding up the Bootstrap, so what fails here stays owed, with a warning.
import { liveEntries } from "../../formats/compat/entries";
import { parseMachineRecord, recordedNodes } from "../../formats/compat/records";
import { isBootstrapped } from "../../operations/bootstrap";
import { settleLabels } from "../../operations/node-labels";
import { stateSoFar } from "../../stack/running-update";
import { mapLimited } from "../../support/concurrency";
import { messageOf } from "../../support/errors";
import type { NodeRoute } from "../../talos/node";
import type { NodeClient } from "../../tools/talosctl/node-client";
import type { MachineAccess } from "./access";

/** A new worker has to install and register first. */
const PATIENCE_MS = 600_000;

/** Gives whether the labels are set. Before the bootstrap they are left to it. */
export async function labelNewNode(access: MachineAccess): Promise<boolean> {
  const controlPlanes = access.controlPlanes();
  const isRunning = await isBootstrapped(access.clients(controlPlanes)).catch(() => false);
  return isRunning && label(access, controlPlanes, access.node);
}

/** After the bootstrap, for the workers that got their configs before it. */
export async function labelWaitingNodes(access: MachineAccess): Promise<void> {
  const { request } = access;
  const entries = liveEntries(stateSoFar(request), "apply").filter(
    ({ outputs }) => parseMachineRecord(outputs?.stdout)?.owesLabels,
  );
  const workers = access.clients(recordedNodes(entries, request.credentials.ca));
  await mapLimited(workers, 8, (node) => label(access, [access.node.route], node));
}

async function label(access: MachineAccess, controlPlanes: readonly NodeRoute[], node: NodeClient): Promise<boolean> {
  const { timeouts, withoutKubernetes, log } = access.cluster().options;
  const health = Math.min(timeouts.health, PATIENCE_MS);
  const reason = withoutKubernetes
    ? "this update does without the Kubernetes API."
    : await settleLabels(access.cluster(controlPlanes, { timeouts: { ...timeouts, health } }), node).then(
        () => undefined,
        messageOf,
      );
  if (reason) log.warn(`${node.label} has its config, and its labels and taints are still owed: ${reason}`);
  return !reason;
}
