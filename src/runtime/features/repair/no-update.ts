import { InputError } from "../../support/errors";
import { workDirectory } from "../../support/project";
import { RunReport } from "../../support/run-report";
import { exportStack } from "../../tools/pulumi/cli";
import { refuseLockedStack } from "../../tools/pulumi/locks";
import { COMMAND_TYPE, resourcesOf } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import type { StackPlace } from "../../tools/pulumi/project";

/** The plain records of the Commands, which change with whatever an update does to a node or a release. */
function recordsIn(resources: readonly StateResource[]): string {
  const commands = resources.filter(({ type }) => type === COMMAND_TYPE);
  const records = commands.map(
    ({ urn, outputs }) => `${urn} ${typeof outputs?.stdout === "string" ? outputs.stdout : ""}`,
  );
  return records.sort().join("\n");
}

/**
 * Gives a check that no update runs, and that none has run since `resources` were read. Pulumi has no command that
 * takes a stack's lock, so it is repeated before each turn.
 */
export function updateGuard(place: StackPlace, resources: readonly StateResource[]): () => Promise<void> {
  const { stack, directory } = place;
  const planned = recordsIn(resources);
  return async () => {
    const [state] = await Promise.all([
      exportStack(stack, { cwd: directory }),
      refuseLockedStack(place, "nothing more was done"),
    ]);
    const report = new RunReport(workDirectory(stack, directory));
    if (report.isOpen()) {
      throw new InputError(
        `An update of stack ${stack} is running, so nothing more was done. If it has ended, delete ${report.path}.`,
      );
    }
    if (recordsIn(resourcesOf(state)) !== planned)
      throw new InputError(`Stack ${stack} was updated in the meantime, so nothing more was done.`);
  };
}
