// An apply without `onDestroy.reset` stores no delete, and `deletedWith` skips one. So it is the program that asks
// about a machine's data, while it can still keep Pulumi from every delete.
import * as pulumi from "@pulumi/pulumi";
import { siblingUrn } from "../../formats/compat/old-urns";
import type { ApplyRequest } from "../../formats/compat/requests";
import { machinesThatMayGo, mayBeMachine } from "../../stack/deletes/left-machines";
import type { LeftApply } from "../../stack/deletes/left-machines";
import type { Part } from "../../stack/plan/migrated-parts";
import { requestOf } from "../../stack/read";
import { maskedCause, messageOf, TalosStackError } from "../../support/errors";
import { StepLog } from "../../support/step-log";
import { Masker } from "../../talos/mask";
import { describeUrn } from "../../tools/pulumi/state";
import { Talosctl } from "../../tools/talosctl/talosctl";
import { openState } from "../open-state";
import { guardedState, programTalosctl, qualifiedStack } from "../program";
import { registeredId } from "../sdk-internals";

const MOST_NAMED = 5;
const WAY_ON = "If the machine stays, first take its apply out of the program in an update that deletes nothing else.";

/** Once the program has ended, for the applies that it has dropped. */
export async function guardDroppedMachines(left: readonly LeftApply[]): Promise<void> {
  const resources = await guardedState();
  const dropped = left.filter(({ successor }) => !successor);
  const going = dropped.length > 0 ? await machinesThatMayGo(resources, registeredId) : [];
  if (going.length === 0) return;
  // What the applies depended on is named first, as the likeliest to be their machines.
  const own = new Set(dropped.flatMap(({ entry }) => [entry.urn, siblingUrn(entry.urn, "arguments")]));
  const needed = new Set(resources.flatMap(({ urn, dependencies = [] }) => (own.has(urn) ? dependencies : [])));
  const urns = [...new Set(going.map(({ urn }) => urn))].sort((a, b) => Number(needed.has(b)) - Number(needed.has(a)));
  const more = urns.length > MOST_NAMED ? ` and ${urns.length - MOST_NAMED} more` : "";
  const named = urns.slice(0, MOST_NAMED).map(describeUrn).join(", ") + more;
  await guard(dropped, `The update stopped before its deletes, since a machine may go with ${named}. ${WAY_ON}`);
}

/**
 * Before the applies of `due` go to their new addresses, after which the stack no longer knows the former machines.
 * What the program is going to drop is not known by then.
 */
export async function guardReplacedMachines(left: readonly LeftApply[], due: readonly Part[]): Promise<void> {
  const replaced = left.filter(({ successor }) => successor && due.includes(successor));
  if (replaced.length === 0 || !(await guardedState()).some(mayBeMachine)) return;
  await guard(
    replaced,
    `Its apply has not gone to the new machine, since Pulumi may then delete the former one. ${WAY_ON}`,
  );
}

async function guard(applies: readonly LeftApply[], outcome: string): Promise<void> {
  const [{ requireNoDataLeft }, state, { binary }] = await Promise.all([
    import("../../steps/compat/left-data.js"),
    openState(),
    programTalosctl(),
  ]);
  const stack = qualifiedStack();
  const machines = applies.map(({ entry, successor }) => ({
    request: { ...requestOf<ApplyRequest>(entry, state), stack },
    successor: successor?.request,
  }));
  const masker = new Masker().addData(machines);
  const print = (line: string) => void pulumi.log.info(line, undefined, undefined, true);
  const talosctl = new Talosctl(binary, masker);
  const log = (talosctl.log = new StepLog({ stack, mask: masker.mask, print }));
  try {
    for (const ca of new Set(machines.map(({ request }) => request.credentials.ca))) {
      const own = machines.filter(({ request }) => request.credentials.ca === ca);
      await requireNoDataLeft({ talosctl, log }, own, outcome);
    }
  } catch (error) {
    throw new TalosStackError(masker.mask(messageOf(error)), { cause: maskedCause(error, masker.mask) });
  }
}
