import { Command, CommanderError } from "commander";
import { ExitCode, reportError } from "../support/errors";
import { aimed } from "./aim";

/** A command line whose usage errors are thrown, so that `runCli` alone decides the exit code. */
export function createProgram(name: string, description: string): Command {
  return new Command(name).description(description).exitOverride().showSuggestionAfterError().enablePositionalOptions();
}

/** A command reports a finding by setting `process.exitCode`, and a failure by throwing. */
export async function runCli(program: Command): Promise<void> {
  // `talos-stack render cp-1 | head` closes the pipe early, which is no failure.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") process.exitCode = reportError(error);
  });
  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? ExitCode.done : ExitCode.badInput;
    else process.exitCode = reportError(error, aimed);
  }
}

export function printJson(value: unknown): void {
  process.stdout.write(`${JSON.stringify(value, null, 2)}\n`);
}

export function printTable(rows: readonly (readonly string[])[]): void {
  const widths = (rows[0] ?? []).map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  const lines = rows.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  "));
  process.stdout.write(lines.map((line) => `${line.trimEnd()}\n`).join(""));
}

/** The parser of a flag that may be given several times. */
export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}
