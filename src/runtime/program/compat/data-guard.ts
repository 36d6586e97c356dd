// An apply without `onDestroy.reset` stores no delete, and `deletedWith` skips one. So it is the program that asks
// about a machine's data, while it can still keep Pulumi from every delete.
import * as pulumi from "@pulumi/pulumi";
import type { ApplyRequest } from "../../formats/compat/requests";
import { appliesOfLeftMachines, resourcesThatGo } from "../../stack/deletes/left-machines";
import type { Part } from "../../stack/plan/migrated-parts";
import { requestOf } from "../../stack/read";
import { maskedCause, messageOf, TalosStackError } from "../../support/errors";
import { StepLog } from "../../support/step-log";
import { Masker } from "../../talos/mask";
import { describeUrn } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import { Talosctl } from "../../tools/talosctl/talosctl";
import { openState } from "../open-state";
import { guardedState, programTalosctl, qualifiedStack } from "../program";
import { registeredId } from "../sdk-internals";

const MOST_NAMED = 5;

/** Once the program has ended, for the applies that it has dropped. */
export function guardDroppedMachines(declared: readonly Part[]): Promise<void> {
  return guard(declared, (successor) => successor === undefined, false);
}

/** Before the applies of `due` go to their new addresses, after which the stack no longer knows the former machines. */
export function guardReplacedMachines(declared: readonly Part[], due: readonly Part[]): Promise<void> {
  return guard(declared, (successor) => due.some((part) => part === successor), true);
}

async function guard(declared: readonly Part[], isMeant: (successor?: Part) => boolean, areReplaced: boolean) {
  const resources = await guardedState();
  const entries = appliesOfLeftMachines(resources, declared).flatMap(({ entry, successor }) =>
    isMeant(successor) ? entry : [],
  );
  const needed = new Set(entries.flatMap(({ dependencies = [] }) => dependencies));
  const isOverdue = (urn: string) => !areReplaced || needed.has(urn);
  const going = entries.length > 0 ? await resourcesThatGo(resources, registeredId, isOverdue) : [];
  if (going.length === 0) return;

  const [{ requireNoDataLeft }, state, { binary }] = await Promise.all([
    import("../../steps/compat/left-data.js"),
    openState(),
    programTalosctl(),
  ]);
  const stack = qualifiedStack();
  const stored = entries.map((entry) => ({ ...requestOf<ApplyRequest>(entry, state), stack }));
  const masker = new Masker().addData(stored);
  const print = (line: string) => void pulumi.log.info(line, undefined, undefined, true);
  const talosctl = new Talosctl(binary, masker);
  const log = (talosctl.log = new StepLog({ stack, mask: masker.mask, print }));
  const outcome = describeOutcome(going, needed);
  try {
    for (const ca of new Set(stored.map(({ credentials }) => credentials.ca))) {
      // A program that drops every node of a cluster destroys it.
      if (!declared.some(({ request }) => (request?.credentials.ca ?? ca) === ca)) continue;
      const requests = stored.filter(({ credentials }) => credentials.ca === ca);
      await requireNoDataLeft({ talosctl, log }, { requests, areReplaced, outcome });
    }
  } catch (error) {
    throw new TalosStackError(masker.mask(messageOf(error)), { cause: maskedCause(error, masker.mask) });
  }
}

/** What the applies depended on comes first, as the likeliest to be their machines. */
function describeOutcome(going: readonly StateResource[], needed: ReadonlySet<string>): string {
  const urns = going.map(({ urn }) => urn).sort((a, b) => Number(needed.has(b)) - Number(needed.has(a)));
  const more = urns.length > MOST_NAMED ? ` and ${urns.length - MOST_NAMED} more` : "";
  return (
    `The update stopped before its deletes, since a machine may go with ${urns.slice(0, MOST_NAMED).map(describeUrn).join(", ")}${more}. ` +
    "If the machine stays, change its apply in an update that deletes and replaces nothing else."
  );
}
