import type { Command, Option } from "commander";
import { withDescendants } from "../programs";
import { code, codeList, plain, table } from "./markdown";

const nameOf = (command: Command): string =>
  command.parent ? `${nameOf(command.parent)} ${command.name()}` : command.name();

/** Without those that only group others, such as `talos-stack bundle`. */
const runnable = (program: Command) =>
  withDescendants(program).filter((command) => command.commands.length === 0 || command.registeredArguments.length > 0);

const flagsOf = (command: Command) => command.options.filter((option) => !option.hidden);

function meaningOf({ description, defaultValue, negate, mandatory }: Option): string {
  const hasDefault = !negate && ["string", "number"].includes(typeof defaultValue);
  return plain(description) + (hasDefault ? ` (default: ${defaultValue})` : mandatory ? " (required)" : "");
}

const entryOf = (option: Option) => `- ${code(option.flags)}: ${meaningOf(option)}`;

function usageOf(command: Command): string {
  const words = command.registeredArguments.map((argument) => {
    const name = argument.name().toUpperCase() + (argument.variadic ? "..." : "");
    return argument.required ? name : `[${name}]`;
  });
  return [command.parent ? nameOf(command).replace(/^\S+ /, "") : command.name(), ...words].join(" ");
}

/** A flag that most of its commands share is explained once. */
function sharedFlags(commands: Command[]): Map<string, Option> {
  const options = commands.flatMap(flagsOf);
  const isShared = (option: Option) => {
    const namesakes = options.filter(({ long }) => long === option.long);
    const uses = namesakes.filter((other) => entryOf(other) === entryOf(option)).length;
    return uses > 1 && uses > namesakes.length / 2;
  };
  return new Map(options.filter(isShared).map((option) => [option.long!, option]));
}

function programSection(program: Command, introduction: string, commands = runnable(program)): string[] {
  const shared = sharedFlags(commands);
  const isShared = (option: Option) =>
    shared.has(option.long!) && entryOf(shared.get(option.long!)!) === entryOf(option);
  const describe = (command: Command) => {
    const common = flagsOf(command).filter(isShared);
    const own = flagsOf(command).filter((option) => !isShared(option));
    const flags = common.length > 0 ? ` Takes ${codeList(common.map(({ long }) => long!))}.` : "";
    const description = plain(command.description()).replace(/^./, (first) => first.toUpperCase());
    return [`- **${code(usageOf(command))}**: ${description}.${flags}`, ...own.map((option) => `  ${entryOf(option)}`)];
  };
  return [
    `## ${program.name()}`,
    introduction,
    commands.flatMap(describe).join("\n"),
    table(
      ["Shared flag", "Meaning"],
      [...shared.values()].map((option) => [code(option.flags), meaningOf(option)]),
    ),
  ];
}

export function commandsPage(generator: Command, runtime: Command): string[] {
  const inBoth = runtime.commands.filter((own) => generator.commands.some((other) => other.name() === own.name()));
  return [
    "# Commands",
    "Results go to stdout and progress to stderr. Without a terminal nothing prompts. The exit code is 0 for success, " +
      "1 for a failure, 2 for bad input or an unusable tool, and 3 for a finding, such as drift.",
    ...programSection(generator, "[Creating a project](generator.md) says how to run it."),
    ...programSection(
      runtime,
      "In a project, run `npx --no-install talos-stack`, or your package manager's equivalent. Keep `--no-install`: " +
        "the name is not ours on npm, and npx would otherwise fetch whatever has it. " +
        `It also has the generator's ${codeList(inBoth.map((command) => command.name()))}.`,
      runnable(runtime).filter((command) => !inBoth.includes(command)),
    ),
  ];
}
