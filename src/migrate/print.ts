import type { StepLog } from "../runtime/support/step-log";

export function printLines(lines: readonly string[], stream: NodeJS.WritableStream = process.stdout): void {
  stream.write(lines.map((line) => `${line}\n`).join(""));
}

export function printWarnings(warnings: readonly string[]): void {
  printLines(
    warnings.map((warning) => `warning: ${warning}`),
    process.stderr,
  );
}

/** A step that concerns the whole project goes into every stack's log. */
export function stepInAll<T>(logs: readonly StepLog[], phase: string, title: string, work: () => T | Promise<T>) {
  logs[0]!.progress(title);
  return logs.reduce<() => Promise<T>>(
    (inner, log) => () => log.step(phase, undefined, inner),
    async () => work(),
  )();
}
