import { spawn } from "node:child_process";
import { killTree, sampleTree } from "./process-tree";

export interface RunOptions {
  cwd?: string;
  env?: NodeJS.ProcessEnv;
  stdin?: string | Buffer;
  /** Collects the arguments and environments of the program and all that it starts. */
  samples?: Set<string>;
  /** Gets a copy of its output as it comes. */
  echo?: NodeJS.WritableStream;
}

export interface RunResult {
  /** Null when it was killed. */
  code: number | null;
  stdout: string;
  stderr: string;
  /** Both streams, in the order of their arrival. */
  output: string;
  command: string;
}

export interface Running {
  done: Promise<RunResult>;
  pid: number;
  /** What it has printed so far. */
  output(): string;
  /** Waits for `event`, and throws if the program ends first. */
  until<T>(event: Promise<T>): Promise<T>;
  /** Waits until its output matches, and throws if the program ends first. */
  printed(pattern: RegExp): Promise<void>;
  /** SIGKILL for it and everything that it started. */
  kill(): Promise<RunResult>;
}

const unfinished = new Set<number>();
process.on("exit", () => unfinished.forEach(killTree));
// Programs are detached, so they would outlive an interrupted run and go on calling addresses that other tests take.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
  process.once(signal, () => {
    unfinished.forEach(killTree);
    if (process.listenerCount(signal) === 0) process.kill(process.pid, signal);
  });
}

/** Always asynchronous: simulated nodes answer from this process, so a blocking call would starve them. */
export function start(program: string, args: string[], { cwd, env, stdin, samples, echo }: RunOptions = {}): Running {
  const child = spawn(program, args, { cwd, env, detached: true });
  const pid = child.pid ?? 0;
  const text = { stdout: "", stderr: "", output: "" };
  const watchers: (() => void)[] = [];
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (data) => {
      text[name] += data;
      text.output += data;
      echo?.write(data);
      watchers.forEach((watcher) => watcher());
    });
  }
  child.stdin.on("error", () => {}).end(stdin);
  if (pid) unfinished.add(pid);
  const strangers = new Set<string>();
  const sampler =
    samples && pid ? setInterval(() => sampleTree(pid, strangers).forEach((line) => samples.add(line)), 20) : undefined;
  const done = new Promise<RunResult>((resolve, reject) => {
    child.on("error", reject).on("close", (code) => resolve({ code, ...text, command: [program, ...args].join(" ") }));
  }).finally(() => {
    clearInterval(sampler);
    unfinished.delete(pid);
  });
  const kill = () => {
    if (unfinished.has(pid)) killTree(pid);
    return done;
  };
  const until = <T>(event: Promise<T>) => {
    const tooSoon = ({ command, output }: RunResult) =>
      Promise.reject(new Error(`${command} ended too soon:\n${output}`));
    return Promise.race([event, done.then(tooSoon)]);
  };
  const printed = (pattern: RegExp) =>
    until(
      new Promise<void>((resolve) => {
        const check = () => pattern.test(text.output) && resolve();
        watchers.push(check);
        check();
      }),
    );
  return { done, pid, output: () => text.output, until, printed, kill };
}

/** Never throws for an exit code. */
export const run = (program: string, args: string[], options?: RunOptions) => start(program, args, options).done;

/** Throws, with all output, unless the program exits 0. */
export async function succeeds(running: Promise<RunResult>): Promise<RunResult> {
  const result = await running;
  if (result.code !== 0) throw new Error(`${result.command} ended with ${result.code}:\n${result.output}`);
  return result;
}
