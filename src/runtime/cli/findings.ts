import type { Drift } from "../features/inspect/drift";
import type { OwedWork } from "../features/inspect/owed";
import { isForRepair } from "../features/inspect/owed-kinds";
import { ownCommand } from "../support/own-command";
import { aimed } from "./aim";

export function repairCommand(stack: string, cluster?: string): string {
  return ownCommand("repair", "--stack", stack, ...(cluster ? ["--cluster", cluster] : []));
}

export function describeUnknown({ unknown }: Pick<OwedWork, "unknown">): string[] {
  return unknown.map(({ subject, what, reason }) => `${subject}: unknown, as ${what} could not be read: ${reason}`);
}

export function describeHandedOver({ handedOver }: Pick<Drift, "handedOver">): string[] {
  return handedOver.map(({ subject, text }) => `${subject} ${text}.`);
}

export function describeFindings(findings: OwedWork): string[] {
  return [...findings.owed.map(({ subject, text }) => aimed(`${subject} ${text}`)), ...describeUnknown(findings)];
}

export function needsRepair({ owed, strays }: Pick<Drift, "owed" | "strays">): boolean {
  return (
    !owed.some(({ kind }) => kind === "rotation") && (owed.some(isForRepair) || strays.some(({ isDead }) => isDead))
  );
}
