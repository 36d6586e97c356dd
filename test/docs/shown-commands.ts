// The commands that the manual shows, in shell blocks and in inline code.
import { blocksOf, pages, readPage, withoutBlocks } from "./manual";

export interface ShownCommand {
  readonly program: string;
  readonly args: readonly string[];
  /** A sentence may name a command or a flag without the values that it needs. */
  readonly isInline: boolean;
}

const PROGRAMS = ["create-talos-stack", "talos-stack", "talosctl", "pulumi", "kubectl", "helm"];
/** What may stand before the program's name. */
const LAUNCHER = /^(\w+=.*|sudo|npx|pnpm|yarn|bun|if|then|do|!)$/;
const SUBSTITUTION = /\$\(([^()]*)\)/g;
/** A comment, a redirection, an operator or a word. */
const TOKEN = /#.*|\d?[<>]+&? *\S+|[|&;]+|(?:"[^"]*"|'[^']*'|[^\s|&;<>"'])+/g;

/** The words of each command on a line of shell. */
function splitLine(line: string): string[][] {
  const commands: string[][] = [[]];
  for (const token of line.replace(SUBSTITUTION, "VALUE").match(TOKEN) ?? []) {
    if (/^[|&;]/.test(token)) commands.push([]);
    else if (!/^(#|\d?[<>])/.test(token)) commands.at(-1)!.push(token.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));
  }
  return [...commands, ...[...line.matchAll(SUBSTITUTION)].flatMap(([, inner]) => splitLine(inner!))];
}

function commandsAmong(words: readonly string[], isInline: boolean): ShownCommand[] {
  const at = words.findIndex((word) => PROGRAMS.includes(word));
  if (at < 0 || (at > 0 && !LAUNCHER.test(words[0]!))) return [];
  const [program, ...args] = words.slice(at) as [string, ...string[]];
  // By itself, the name stands for the program or the package.
  if (isInline && args.length === 0) return [];
  const isPassedOn = program === "talos-stack" && args[0] === "talosctl" && args.includes("--");
  const passedOn = isPassedOn ? [{ program: "talosctl", args: args.slice(args.indexOf("--") + 1), isInline }] : [];
  return [{ program, args, isInline }, ...passedOn];
}

export function commandsIn(markdown: string): ShownCommand[] {
  const linesOf = (language: string) =>
    blocksOf(markdown, language).flatMap((block) => block.replaceAll("\\\n", " ").split("\n"));
  const typed = [...linesOf("sh"), ...linesOf("console").flatMap((line) => /^ *\$ (.*)/.exec(line)?.[1] ?? [])];
  // In a table, a pipe is escaped.
  const spans = [...withoutBlocks(markdown).matchAll(/`([^`]+)`/g)].map(([, span]) => span!.replaceAll("\\|", "|"));
  return [
    ...typed.flatMap(splitLine).flatMap((words) => commandsAmong(words, false)),
    ...spans.flatMap(splitLine).flatMap((words) => commandsAmong(words, true)),
  ];
}

/** Each has a label that says where it stands. */
export const commandsInManual = (program: string) =>
  pages().flatMap((page) =>
    commandsIn(readPage(page))
      .filter((command) => command.program === program)
      .map((command) => ({ ...command, label: `${page}: ${program} ${command.args.join(" ")}` })),
  );

/** As in `talosctl ARGS...` or `create-talos-stack [DIR]`. */
export const isPlaceholder = (word: string) => /^\[?[A-Z]+(\.\.\.)?\]?$|^…$/.test(word);
