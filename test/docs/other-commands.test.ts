// Holds the commands of other programs that the manual shows against those programs' help. Nothing but help is asked for.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { afterAll, describe, expect, it } from "vitest";
import { run } from "../support/run";
import { anyTalosctl, hasTools, type ToolName, toolPath } from "../toolchain";
import { commandsIn, commandsInManual, isPlaceholder, type ShownCommand } from "./shown-commands";

const HAS_SUBCOMMANDS = /\[command\]|^\w[\w ]* Commands.*:$/m;
/** At the start of a line, since a description or an example may mention another command's flag. */
const LISTED_FLAG = /^ {2,6}(?:(-\w), )?(--[\w-]+)/gm;

// One for all calls, since helm's help names it and helps are compared.
const HOME = mkdtempSync(path.join(tmpdir(), "talos-stack-test-"));
afterAll(() => rmSync(HOME, { recursive: true, force: true }));

const answers = new Map<string, Promise<string | undefined>>();

/** Undefined if the program refuses these arguments. */
function answerOf(program: string, args: string[]): Promise<string | undefined> {
  const ask = async () => {
    const file = program === "talosctl" ? anyTalosctl().path : toolPath(program as ToolName);
    // Pulumi lists the flags for saved plans only as experiments.
    const env = { HOME, PULUMI_SKIP_UPDATE_CHECK: "true", PULUMI_EXPERIMENTAL: "true" };
    const { code, output } = await run(file, args, { env });
    return code === 0 ? output : undefined;
  };
  const key = [program, ...args].join(" ");
  if (!answers.has(key)) answers.set(key, ask());
  return answers.get(key)!;
}

async function faultOf({ program, args }: ShownCommand): Promise<string | undefined> {
  const own = args.includes("--") ? args.slice(0, args.indexOf("--")) : args;
  const subcommands: string[] = [];
  let help = (await answerOf(program, ["--help"]))!;
  for (const [index, word] of own.entries()) {
    if (!HAS_SUBCOMMANDS.test(help) || isPlaceholder(word)) break;
    const mayBeValue = /^-[^=]*$/.test(own[index - 1] ?? "") && !new RegExp(`^ +${word} `, "m").test(help);
    if (word.startsWith("-") || mayBeValue) continue;
    // A help leaves out the aliases of its subcommands, so the word is tried. A wrong one gets its parent's help.
    const below = await answerOf(program, [...subcommands, word, "--help"]);
    if (below === undefined || below === help) return `there is no subcommand ${word}`;
    subcommands.push(word);
    help = below;
  }
  const global = program === "kubectl" ? await answerOf(program, ["options"]) : "";
  const listed = [...`${help}${global}`.matchAll(LISTED_FLAG)].flatMap(([, short, long]) => [short, long]);
  const unknown = own.flatMap((word) => /^--[^=]+|^-\w/.exec(word) ?? []).filter((flag) => !listed.includes(flag));
  return unknown.length > 0 ? `there is no flag ${unknown.join(", ")}` : undefined;
}

for (const { program, tool, wrongFlag, wrongSubcommand } of [
  { program: "talosctl", wrongFlag: "talos-stack talosctl -- logs etcd --node A", wrongSubcommand: "talosctl etcd rm" },
  { program: "pulumi", tool: "pulumi", wrongFlag: "pulumi up --node A", wrongSubcommand: "pulumi stack imprt" },
  { program: "kubectl", tool: "kubectl", wrongFlag: "kubectl -n a get --node A", wrongSubcommand: "kubectl gt pods" },
  { program: "helm", tool: "helm", wrongFlag: "helm get values a --node=A", wrongSubcommand: "helm get value a" },
] as const) {
  describe.runIf(!tool || hasTools(tool))(program, () => {
    it("has every subcommand and flag that the manual shows", async () => {
      const commands = commandsInManual(program);
      expect(commands.length).toBeGreaterThan(2);
      const faults = await Promise.all(commands.map(async (one) => ({ label: one.label, fault: await faultOf(one) })));
      expect(faults.filter(({ fault }) => fault)).toEqual([]);
    });

    it("finds a wrong flag and a wrong subcommand", async () => {
      const faultIn = (line: string) => faultOf(commandsIn(`\`${line}\``).at(-1)!);
      expect(await faultIn(wrongFlag)).toBe("there is no flag --node");
      expect(await faultIn(wrongSubcommand)).toMatch(/^there is no subcommand/);
    });
  });
}
