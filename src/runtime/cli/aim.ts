// A run of the CLI is about one stack, and so is every command that it prints.
import { aimCommands } from "../support/own-command";

let subject: Parameters<typeof aimCommands>[1] | undefined;

export function aimAt(chosen: NonNullable<typeof subject>): void {
  subject = chosen;
}

export const aimed = (text: string): string => (subject ? aimCommands(text, subject) : text);
