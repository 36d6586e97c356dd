import { isEntry } from "../../formats/compat/entries";
import { appliedNodes, machineRecord, recordedNodes } from "../../formats/compat/records";
import type { MachineBootstrapRequest } from "../../formats/compat/requests";
import { bootstrapOnce, isBootstrapped } from "../../operations/bootstrap";
import type { Cluster } from "../../operations/cluster";
import { TalosStackError } from "../../support/errors";
import { NotYet, WaitTimeout } from "../../support/wait";
import { exportStack } from "../../tools/pulumi/cli";
import { resourcesOf } from "../../tools/pulumi/state";
import type { Handler } from "../handler";
import { MachineAccess } from "./access";
import { labelWaitingNodes } from "./labels";

export const handleMachineBootstrap: Handler<MachineBootstrapRequest> = (request, context) =>
  context.log.step("bootstrap", request.name, async () => {
    const access = new MachineAccess(request, context);
    const record = machineRecord(request, { role: "controlplane" });
    if (request.imported) return record;
    // This reads an export and not the update log, because with deleteBeforeReplace this very update has deleted the
    // earlier Bootstrap.
    const resources = resourcesOf(await exportStack(request.stack));
    const { ca } = request.credentials;
    // A Bootstrap that is being replaced counts too, since its entry is the only record that the cluster exists.
    const earlierBootstraps = recordedNodes(
      resources.filter((entry) => isEntry(entry, "bootstrap")),
      ca,
    );
    const applied = appliedNodes(resources, ca).filter(({ role }) => role === "controlplane");
    const cluster = access.cluster([...applied, ...request.earlier, ...earlierBootstraps, access.node.route]);
    if (earlierBootstraps.length === 0 && request.earlier.length === 0) await bootstrapOnce(cluster, access.node);
    else
      await requireBootstrapped(
        cluster,
        earlierBootstraps.map(({ urn }) => urn),
      );
    await labelWaitingNodes(access);
    return record;
  });

/**
 * If the stack has bootstrapped before, control planes without etcd data do not prove that there is no cluster, because
 * the stack may not know all of them.
 */
async function requireBootstrapped(cluster: Cluster, earlierBootstraps: readonly string[]): Promise<void> {
  try {
    await cluster.wait("a control plane of the cluster that this stack bootstrapped", "node", async () => {
      if (!(await isBootstrapped(cluster.controlPlanes))) throw new NotYet("none of those known has etcd data");
    });
  } catch (error) {
    if (!(error instanceof WaitTimeout)) throw error;
    throw new TalosStackError(
      `${error.message}\nA second bootstrap could split the cluster, so none was sent. If every control plane was ` +
        "rebuilt and you want a new, empty cluster, set deleteBeforeReplace: true on the Bootstrap, or take the " +
        `earlier one out of the state with pulumi state delete:\n${earlierBootstraps.join("\n")}`,
      { cause: error },
    );
  }
}
