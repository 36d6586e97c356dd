import { confirm } from "../../runtime/cli/confirm";
import { InputError } from "../../runtime/support/errors";
import { printWarnings } from "../print";
import type { Journal } from "./journal";
import { planUndo, undo } from "./undo";

interface RecoveryOptions {
  readonly dryRun?: boolean;
  readonly codeOnly?: boolean;
  readonly install: boolean;
  readonly yes?: boolean;
}

/** A run that was killed is taken back, so that this one starts from a state that is known. False if there was none. */
export async function recoverInterrupted(journal: Journal, options: RecoveryOptions): Promise<boolean> {
  const runs = journal.active().filter(({ status }) => status !== "done");
  if (runs.length === 0) return false;
  const [what, command] = runs[0]!.kind ? ["conversion", "convert"] : ["migration", "migrate"];
  const found = `A ${what} or rollback from ${runs[0]!.id} was interrupted.`;
  const touchedState = runs.some(({ stacks }) => stacks.some(({ imported }) => imported));
  if (options.dryRun || (options.codeOnly && touchedState)) {
    throw new InputError(
      `${found} Run create-talos-stack ${command} to start it again, or create-talos-stack rollback.`,
    );
  }
  const plan = await planUndo(journal, runs);
  const updated = plan.stacks.find(({ since }) => since.length > 0);
  if (updated) {
    printWarnings([
      `${found} Stack ${updated.stack} has been updated since, so it is kept. Check it with pulumi preview.`,
    ]);
    runs.forEach((run) => journal.save({ ...run, status: "done" }));
    return true;
  }
  if (plan.stacks.length > 0) await confirm(`${found} Take it back and start again?`, options.yes);
  printWarnings([`${found} Taking it back first.`]);
  const wasInstalled = runs.some(({ installed, oldPackage }) => installed && oldPackage);
  printWarnings(await undo(journal, plan, options.install && wasInstalled));
  return true;
}
