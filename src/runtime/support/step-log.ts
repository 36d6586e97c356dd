import { AsyncLocalStorage } from "node:async_hooks";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "./errors";
import { makeDirectory } from "./files";
import { sha256 } from "./json";
import { aimCommands } from "./own-command";
import { progressLine } from "./progress-line";
import { workDirectory } from "./project";
import { RunReport } from "./run-report";
import type { ReportEntry } from "./run-report";

export type LogOutcome = "success" | "warning" | "failure";

export interface StepLogOptions {
  readonly stack: string;
  /** Only its hash is recorded. */
  readonly clusterId?: string;
  /** Its name, where the stack has several. */
  readonly cluster?: string;
  readonly project?: string;
  readonly mask?: (text: string) => string;
  /** Where progress goes; stderr unless given. */
  readonly print?: (line: string) => void;
  /** Pulumi runs this step: progress is cut to fit its display, and the running program hears the outcomes. */
  readonly inCommand?: boolean;
}

/** A request that changes something. Whether it did is known only when its step has checked. */
export interface Attempt {
  readonly subject: string;
  /** A noun, such as "a reboot". */
  readonly request: string;
  readonly outcome: string;
}

/** One JSON line a step, and each node's masked output, in a folder of the stack's own. Nothing is sent anywhere. */
export class StepLog {
  readonly workDirectory: string;
  readonly directory: string;
  /** What this process has reported. */
  readonly entries: ReportEntry[] = [];
  readonly report?: RunReport;
  private readonly attempts = new AsyncLocalStorage<Attempt[]>();
  private readonly turns = new AsyncLocalStorage<string>();
  private warnings = 0;

  constructor(private readonly options: StepLogOptions) {
    this.workDirectory = workDirectory(options.stack, options.project);
    this.directory = join(this.workDirectory, "logs");
    this.report = options.inCommand ? new RunReport(this.workDirectory) : undefined;
    makeDirectory(this.directory);
  }

  async step<T>(phase: string, node: string | undefined, work: () => Promise<T>): Promise<T> {
    const started = Date.now();
    const warningsBefore = this.warnings;
    const record = (outcome: LogOutcome, error?: string) => {
      const { clusterId } = this.options;
      const cluster = clusterId === undefined ? null : sha256(clusterId).slice(0, 16);
      const time = new Date(started).toISOString();
      const line = { version: 1, time, phase, node: node ?? null, durationMs: Date.now() - started, outcome, cluster };
      this.append("steps.jsonl", `${JSON.stringify({ ...line, error })}\n`);
    };
    const attempts: Attempt[] = [];
    try {
      const result = await this.attempts.run(attempts, work);
      record(this.warnings > warningsBefore ? "warning" : "success");
      attempts.forEach(({ subject, outcome }) => this.did(subject, outcome));
      if (node !== undefined) this.tell("checked", node, phase);
      return result;
    } catch (error) {
      record("failure", this.mask(messageOf(error)));
      attempts.forEach(({ subject, request }) => this.did(subject, `was sent ${request}`));
      if (node !== undefined) this.tell("failed", node, `failed at ${phase}`);
      throw error;
    }
  }

  readonly progress = (message: string): void => {
    const text = this.mask(message);
    this.print(text, this.options.inCommand ? progressLine(text) : text);
  };

  /** Each status within `work` starts with `whose`, such as `2/6 w-1`. */
  inTurn<T>(whose: string, work: () => Promise<T>): Promise<T> {
    return this.turns.run(whose, work);
  }

  /** For the program to show, in the few columns that Pulumi's table leaves it. */
  status(text: string): void {
    const line = [this.turns.getStore(), text].filter(Boolean).join(": ");
    this.report?.add({ kind: "status", subject: "", text: this.mask(line) });
  }

  /** At Ctrl-C Pulumi kills the step and the program, and shows only what the step has printed by then. */
  standing(text: string | undefined): void {
    if (text && this.options.inCommand) this.print(this.mask(text), this.mask(text));
  }

  /** Also marks the running step's outcome. It is printed whole, since a destroy has no program to repeat it. */
  warn(text: string): void {
    const message = aimCommands(text, this.options);
    this.warnings++;
    this.tell("warning", "", message);
    this.print(this.mask(`warning: ${message}`));
  }

  /** It counts as done once the step around it succeeds. */
  attempted(attempt: Attempt): void {
    const ofStep = this.attempts.getStore();
    if (ofStep) ofStep.push(attempt);
    else this.did(attempt.subject, `was sent ${attempt.request}`);
  }

  /** For the ending of an up, such as `did("w-2", "removed")`. talosctl's calls report themselves. */
  did(subject: string, outcome: string): void {
    this.tell("did", subject, outcome);
  }

  /** Tells the program of `destroy --run-program` that its run is no up. */
  destroying(subject: string): void {
    this.tell("destroyed", subject, "");
  }

  output(node: string, text: string): void {
    this.append(`${node.replace(/[^\w.-]/g, "_")}.log`, `${new Date().toISOString()} ${this.mask(text)}\n`);
  }

  private tell(kind: ReportEntry["kind"], subject: string, text: string): void {
    // The program looks a checked subject up by its name, and never prints it.
    const entry = { kind, subject: kind === "checked" ? subject : this.mask(subject), text: this.mask(text) };
    this.entries.push(entry);
    this.report?.add(entry);
  }

  private print(text: string, shown = text): void {
    this.append("progress.log", `${new Date().toISOString()} ${text}\n`);
    (this.options.print ?? ((line) => process.stderr.write(`${line}\n`)))(shown);
  }

  private mask(text: string): string {
    return this.options.mask?.(text) ?? text;
  }

  private append(file: string, text: string): void {
    try {
      appendFileSync(join(this.directory, file), text, { mode: 0o600 });
    } catch {
      // A full disk must not stop a step halfway through a node.
    }
  }
}
