// How the steps of one run, each a process of its own, tell the program that outlives them what they did.
import { appendFileSync, existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { writeFileAtomic } from "./files";
import { tryParseJson } from "./json";
import { isRunning } from "./private-files";

export interface ReportEntry {
  /**
   * `checked`: a step about the subject ended, whether or not it had anything to do.
   * `destroyed`: the subject goes with its whole cluster.
   * `status`: a few words on what is under way.
   */
  readonly kind: "did" | "failed" | "checked" | "destroyed" | "owed" | "warning" | "status";
  readonly subject: string;
  readonly text: string;
}

const VERSION = 1;

export class RunReport {
  readonly path: string;

  /** `directory` is the stack's work directory. */
  constructor(directory: string) {
    this.path = join(directory, "report.jsonl");
  }

  /** Drops whatever a killed run left. */
  open(): void {
    writeFileAtomic(this.path, `${JSON.stringify({ version: VERSION, pid: process.pid })}\n`, 0o600);
  }

  close(): void {
    rmSync(this.path, { force: true });
  }

  /** Without a program, as in a destroy, nobody would read it. */
  add(entry: ReportEntry): void {
    try {
      if (existsSync(this.path)) appendFileSync(this.path, `${JSON.stringify(entry)}\n`);
    } catch {
      // A full disk must not stop a step halfway through a node.
    }
  }

  /** Whether the program that opened it still runs. */
  isOpen(): boolean {
    return this.lines() !== undefined;
  }

  read(): ReportEntry[] {
    return (this.lines() ?? []).flatMap((line) => (tryParseJson(line) as ReportEntry | undefined) ?? []);
  }

  /** A line that is still being written is left out. */
  private lines(): string[] | undefined {
    try {
      const [first, ...lines] = readFileSync(this.path, "utf8").split("\n");
      const { version, pid } = JSON.parse(first!) as { version: number; pid: number };
      return version === VERSION && isRunning(pid) ? lines.slice(0, -1) : undefined;
    } catch {
      return undefined;
    }
  }
}

/** One indented line for each set of subjects that have the same to tell. */
export function groupedLines(entries: readonly ReportEntry[], separator = ", "): string[] {
  const texts = new Map<string, Set<string>>();
  for (const { subject, text } of entries) texts.set(subject, (texts.get(subject) ?? new Set<string>()).add(text));
  const subjects = new Map<string, string[]>();
  for (const [subject, own] of texts) {
    const line = [...own].join(separator);
    subjects.set(line, [...(subjects.get(line) ?? []), subject]);
  }
  const byName = new Intl.Collator("en", { numeric: true });
  return [...subjects].map(([line, names]) => `  ${names.sort((a, b) => byName.compare(a, b)).join(", ")}: ${line}`);
}
