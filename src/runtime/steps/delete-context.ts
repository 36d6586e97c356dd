import { clusterKey } from "../formats/cluster/records";
import { machineKey } from "../formats/compat/requests";
import type { MachineRequest } from "../formats/compat/requests";
import type { Request } from "../formats/request";
import { findRoster } from "../formats/roster";
import type { Roster, RosterQuery, StateFacts } from "../formats/roster";
import { exportFacts } from "../stack/deletes/state-facts";
import { messageOf, TalosStackError } from "../support/errors";

function queryOf(request: Request): RosterQuery {
  const { stack, clusterId = "" } = request;
  if (request.operation !== "machine-reset") return { stack, key: clusterKey(clusterId) };
  const { credentials, node } = request as MachineRequest;
  return { stack, key: machineKey(credentials.ca, node) };
}

export const rosterOf = (request: Request): Roster | undefined => findRoster(queryOf(request));

/**
 * The state from before the update. Without a running program only deletes have changed the state, so an export is good
 * enough.
 */
export async function factsBefore(request: Request, roster: Roster | undefined, subject: string): Promise<StateFacts> {
  try {
    return roster?.before ?? (await exportFacts(queryOf(request)));
  } catch (error) {
    throw new TalosStackError(`${subject} was left as it is: the stack's state cannot be read. ${messageOf(error)}`, {
      cause: error,
    });
  }
}
