// The last screen of an up. Pulumi shows a Command's stderr only in passing, but it keeps what the program logs.
import { writeSync } from "node:fs";
import * as pulumi from "@pulumi/pulumi";
import { refuseUpDuringRepair } from "../features/repair/lock";
import { outcomeLines } from "../operations/rollout-report";
import { workDirectory } from "../support/project";
import { groupedLines, RunReport } from "../support/run-report";
import type { ReportEntry } from "../support/run-report";
import type { StateResource } from "../tools/pulumi/state";
import type { Talosctl } from "../tools/talosctl/talosctl";
import { stillOwed, unrecordedConfigs } from "./owed";
import { afterLastStep, isMocked, whenEngineIsGone } from "./sdk-internals";

const RELAY_EVERY_MS = 200;

class Ending {
  private readonly report = new RunReport(workDirectory(pulumi.getStack()));
  private readonly relayed = new Set<string>();
  private readonly timer: NodeJS.Timeout;
  private isClosed = false;
  private status?: string;

  constructor(
    private readonly resources: readonly StateResource[],
    private readonly openTalosctl: () => Promise<Talosctl>,
  ) {
    // The report is opened before the check, so that if an update and a repair start together, at least one sees the
    // other.
    this.report.open();
    try {
      refuseUpDuringRepair(pulumi.getStack());
    } catch (error) {
      this.report.close();
      throw error;
    }
    // Warnings are relayed as they come, since after a failure or a Ctrl-C Pulumi does not wait for the program.
    this.timer = setInterval(() => void this.relay(), RELAY_EVERY_MS).unref();
    process.once("exit", this.endEarly);
    afterLastStep(() => this.end());
    whenEngineIsGone(() => this.close());
  }

  private async relay(): Promise<void> {
    const entries = this.report.read();
    const status = entries.findLast(({ kind }) => kind === "status")?.text;
    // The status goes in the stack's row as an ephemeral message, because a Command's own row has no room for it.
    if (status !== undefined && status !== this.status)
      void pulumi.log.info((this.status = status), undefined, undefined, true);
    await Promise.all(this.newWarnings(entries).map((text) => pulumi.log.warn(text)));
  }

  private newWarnings(entries: readonly ReportEntry[]): string[] {
    const warnings = entries.filter(({ kind }) => kind === "warning");
    return warnings.flatMap(({ text }) => (this.relayed.has(text) ? [] : (this.relayed.add(text), text)));
  }

  private close(): ReportEntry[] {
    // A second call must not remove the file, which may belong to a later run by then.
    if (this.isClosed) return [];
    this.isClosed = true;
    clearInterval(this.timer);
    process.off("exit", this.endEarly);
    const entries = this.report.read();
    this.report.close();
    return entries;
  }

  private async end(): Promise<void> {
    const entries = this.close();
    for (const warning of this.newWarnings(entries)) await pulumi.log.warn(warning);
    const done = describeDone(entries);
    if (done) await pulumi.log.info(done);
    await warnOfOwed(await stillOwed(entries, this.resources, this.openTalosctl));
  }

  /** The program failed, or some resource did. */
  private readonly endEarly = (): void => {
    const entries = this.close();
    const isTold = entries.some(({ kind }) => kind === "failed");
    const outcomes = isTold ? [] : outcomeLines(entries);
    const lines = [
      ...this.newWarnings(entries).map((text) => `warning: ${text}`),
      ...(outcomes.length > 0 ? ["What this update had done when the program stopped:", ...outcomes] : []),
    ];
    try {
      if (lines.length > 0) writeSync(2, `${lines.join("\n")}\n`);
    } catch {
      // Pulumi has gone already. The logs have it all.
    }
  };
}

async function warnOfOwed(owed: readonly ReportEntry[]): Promise<void> {
  if (owed.length > 0) await pulumi.log.warn(["Still to do:", ...groupedLines(owed, " ")].join("\n"));
}

function describeDone(entries: readonly ReportEntry[]): string | undefined {
  const lines = outcomeLines(entries);
  if (lines.length > 0) return ["What this update did:", ...lines].join("\n");
  return entries.some(({ kind }) => kind === "checked") ? "No node or release had to be changed." : undefined;
}

/** Starts to listen to this run's steps, before the first of them. A preview runs none. */
export function openEnding(resources: readonly StateResource[], openTalosctl: () => Promise<Talosctl>): void {
  if (isMocked()) return;
  if (pulumi.runtime.isDryRun()) void warnOfOwed(unrecordedConfigs(resources));
  else new Ending(resources, openTalosctl);
}
