// Parses each of our commands that the manual shows with the real command line, whose actions do nothing here.
import { type Command, CommanderError } from "commander";
import { beforeAll, expect, it } from "vitest";
import { loadPrograms, withDescendants } from "./programs";
import { commandsIn, commandsInManual, isPlaceholder, type ShownCommand } from "./shown-commands";

/** The generator takes any word that is no command for a new folder, so the manual's folders have to be known. */
const EXAMPLE_FOLDER = /^(lab|local)$|\//;
const LACKS_VALUE = ["commander.missingArgument", "commander.optionMissingArgument"];

let programs: Command[];

beforeAll(async () => {
  programs = Object.values(await loadPrograms());
  for (const command of programs.flatMap(withDescendants))
    command.action(() => {}).configureOutput({ writeOut() {}, writeErr() {} });
}, 60_000);

function faultOf({ program: name, args, isInline }: ShownCommand): string | undefined {
  const program = programs.find((one) => one.name() === name)!;
  if (isPlaceholder(args[0] ?? "") && program.registeredArguments.length === 0) return undefined;
  // Commander would report a missing flag first, and never come to a wrong one.
  const excused = isInline ? withDescendants(program).flatMap(({ options }) => options.filter((o) => o.mandatory)) : [];
  excused.forEach((option) => option.makeOptionMandatory(false));
  try {
    const [first = "DIR"] = program.parse(args, { from: "user" }).args;
    const isKnown = program.commands.some((command) => command.name() === first) || EXAMPLE_FOLDER.test(first);
    return isKnown || isPlaceholder(first) ? undefined : `${first} is neither a command nor an example's folder`;
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    return error.exitCode === 0 || (isInline && LACKS_VALUE.includes(error.code)) ? undefined : error.message;
  } finally {
    excused.forEach((option) => option.makeOptionMandatory());
  }
}

it.each(["create-talos-stack", "talos-stack"])("%s accepts every command that the manual shows", (program) => {
  const commands = commandsInManual(program);
  expect(commands.length).toBeGreaterThan(20);
  const faults = commands.map((command) => ({ label: command.label, fault: faultOf(command) }));
  expect(faults.filter(({ fault }) => fault)).toEqual([]);
});

it.each([
  ["Run `talos-stack diff\n--stak prod`.", "unknown option '--stak'"],
  ["Run `talos-stack bundle create --nothing`.", "unknown option '--nothing'"],
  ["Run `talos-stack secrets imprt`.", "too many arguments"],
  ["Run `create-talos-stack upgrade`.", "neither a command"],
  ["```sh\ncd lab && A=b npx --no-install talos-stack backup \\\n  --all # a comment\n```", "unknown option '--all'"],
  ['```sh\necho "$(npx --no-install talos-stack rotate-ca --only etcd)"\n```', "'etcd' is invalid"],
  ["```console\n$ create-talos-stack --dry-run migrate\n```", "put --dry-run after the command"],
  ["```sh\nnpx --no-install talos-stack render > cp-1.yaml\n```", "missing required argument"],
])("finds the fault in %j", (markdown, fault) => {
  expect(commandsIn(markdown).map(faultOf)).toEqual([expect.stringContaining(fault)]);
});
