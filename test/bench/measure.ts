import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { processesOf } from "../support/process-tree";
import type { Running } from "../support/run";

/** One figure beside what it is held against. It holds when `ratio` is at most `limit`. */
export interface Row {
  name: string;
  measured: string;
  baseline: string;
  ratio: number;
  limit: number;
}

export async function secondsOf(work: () => unknown): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

/** The median seconds of each task. They take turns after a round of warm-up, so that noise hits all alike. */
export async function sideBySide(tasks: (() => unknown)[], rounds = 5): Promise<number[]> {
  const times = tasks.map((): number[] => []);
  for (let round = 0; round <= rounds; round++) {
    for (const [index, task] of tasks.entries()) times[index].push(await secondsOf(task));
  }
  return times.map((all) => all.slice(1).sort((a, b) => a - b)[Math.floor(rounds / 2)]);
}

/** The limit of a row that only shows what the same job costs without our code. */
export const FLOOR = Infinity;

export function row(name: string, measured: number, baseline: number, limit: number, unit = "s"): Row {
  const shown = (value: number) => `${value.toFixed(value < 100 ? 2 : 0)} ${unit}`;
  return { name, measured: shown(measured), baseline: shown(baseline), ratio: measured / baseline, limit };
}

/** The most memory that any one of a program's processes held, sampled five times a second. */
export async function peakMegabytes({ pid, done }: Running): Promise<number> {
  let peak = 0;
  const ended = done.then(() => true);
  while (!(await Promise.race([ended, sleep(200)]))) {
    const { stdout } = await promisify(execFile)("ps", ["-A", "-o", "pid=,rss="]);
    const own = processesOf(pid);
    for (const [id, kilobytes] of stdout.split("\n").map((line) => line.trim().split(/\s+/).map(Number))) {
      if (own.includes(id)) peak = Math.max(peak, kilobytes);
    }
  }
  return (peak * 1024) / 1e6;
}
