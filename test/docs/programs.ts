import type { Command } from "commander";
import { vi } from "vitest";

/** The two command lines, as their entry points build them. Call it once in a test file. */
export async function loadPrograms(): Promise<{ generator: Command; runtime: Command }> {
  const programs: Command[] = [];
  vi.doMock("../../src/runtime/cli/program", async (original) => ({
    ...(await original<object>()),
    runCli: (program: Command) => programs.push(program),
  }));
  await import("../../src/cli/main");
  await import("../../src/runtime/cli/main");
  return { generator: programs[0]!, runtime: programs[1]! };
}

export const withDescendants = (command: Command): Command[] => [command, ...command.commands.flatMap(withDescendants)];
