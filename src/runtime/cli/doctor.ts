import type { Command } from "commander";
import { ExitCode } from "../support/errors";
import { printJson } from "./program";
import { stackOption } from "./stack-option";
import type { StackOptions } from "./stack-option";

export function addDoctorCommand(program: Command): void {
  program
    .command("doctor")
    .description(
      "check talosctl, the Pulumi CLI, and helm, sops and rclone where the project needs them; exits 2 if one cannot be used",
    )
    .addOption(stackOption())
    .option("--json", "print the result as JSON")
    .action(async (options: StackOptions & { json?: boolean }) => {
      const { diagnose } = await import("./diagnose.js");
      const tools = await diagnose(options.stack);
      const ok = tools.every(({ error }) => error === undefined);
      if (!ok) process.exitCode = ExitCode.badInput;
      for (const { warnings, error } of tools) {
        for (const warning of warnings) process.stderr.write(`warning: ${warning}\n`);
        if (error) process.stderr.write(`error: ${error}\n`);
      }
      if (options.json)
        return printJson({
          ok,
          ...Object.fromEntries(tools.map(({ name, facts, ...rest }) => [name, { ...facts, ...rest }])),
        });
      for (const { name, facts, error } of tools) {
        const lines = Object.entries(facts).map(([key, value]) => `  ${key.padEnd(13)} ${value}\n`);
        process.stdout.write(`${name}: ${error ? "cannot be used" : "ok"}\n${lines.join("")}`);
      }
    });
}
