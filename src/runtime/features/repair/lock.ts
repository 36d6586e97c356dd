import { join } from "node:path";
import { TalosStackError } from "../../support/errors";
import { isLocked, withLock } from "../../support/lock";
import { workDirectory } from "../../support/project";

/** A killed run's lock lapses within this time. */
const PATIENCE_MS = 30_000;

const lockOf = (stack: string) => join(workDirectory(stack), "repair");

export function withRepairLock<T>(stack: string, work: () => Promise<T>): Promise<T> {
  return withLock(lockOf(stack), PATIENCE_MS, work);
}

/** An update and a repair could each take a control plane down, unaware of the other. */
export function refuseUpDuringRepair(stack: string): void {
  if (!isLocked(lockOf(stack))) return;
  throw new TalosStackError(
    `talos-stack repair is at work on stack ${stack}, or talos-stack reboot is, so nothing was done. Wait for it to end, or 20 seconds if it was killed.`,
  );
}
