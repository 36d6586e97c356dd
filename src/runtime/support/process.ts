import { spawn } from "node:child_process";
import { closeSync, existsSync, statSync } from "node:fs";
import { constants, getPriority, setPriority } from "node:os";
import { delimiter, resolve } from "node:path";
import { InputError } from "./errors";
import { servingFiles } from "./named-pipes";
import { hasSharedMemory, openNamelessFile, withPrivateDirectory } from "./private-files";

/** An argument that reaches the program as a path to read, but is in no file, after an optional prefix such as `@`. */
export interface FileArgument {
  readonly content: string | Uint8Array;
  readonly prefix?: string;
}
export type Argument = string | FileArgument;

export interface RunOptions {
  readonly cwd?: string;
  readonly env?: NodeJS.ProcessEnv;
  /** Variables that get such a path to this content. */
  readonly envFiles?: Readonly<Record<string, string>>;
  /**
   * The program is known to open each such path once, so it gets descriptors, which are quicker than named pipes. It
   * gets pipes all the same where the files behind those descriptors would be on a disk.
   */
  readonly opensFilesOnce?: boolean;
  /** Kills the program. */
  readonly signal?: AbortSignal;
  readonly stdin?: string | Uint8Array;
  readonly timeoutMs?: number;
  /** Hands the terminal to the program instead of collecting its output. */
  readonly interactive?: boolean;
  /** Gives it a lower priority than this process has. */
  readonly inBackground?: boolean;
}

export interface RunResult {
  /** Null when a signal ended the program. */
  readonly code: number | null;
  readonly stdout: string;
  readonly stderr: string;
  readonly timedOut: boolean;
}

/** Runs a program without a shell. Rejects only when it cannot be started. */
export async function runProgram(
  path: string,
  args: readonly Argument[],
  options: RunOptions = {},
): Promise<RunResult> {
  const variables = Object.entries(options.envFiles ?? {});
  const contents = [
    ...args.flatMap((argument) => (typeof argument === "string" ? [] : [argument.content])),
    ...variables.map(([, content]) => content),
  ];
  const run = (paths: readonly string[], descriptors: number[], signal = options.signal) => {
    let next = 0;
    const argv = args.map((argument) =>
      typeof argument === "string" ? argument : (argument.prefix ?? "") + paths[next++]!,
    );
    const env = { ...(options.env ?? process.env) };
    for (const [name] of variables) env[name] = paths[next++];
    return start(path, argv, descriptors, { ...options, env, signal });
  };
  if (contents.length > 0 && !(options.opensFilesOnce && hasSharedMemory())) {
    return withPrivateDirectory((directory) =>
      servingFiles(directory, contents, (paths, failed) =>
        run(paths, [], options.signal ? AbortSignal.any([options.signal, failed]) : failed),
      ),
    );
  }
  const descriptors: number[] = [];
  try {
    return await run(
      contents.map((content) => `/dev/fd/${descriptors.push(openNamelessFile(content)) + 2}`),
      descriptors,
    );
  } finally {
    descriptors.forEach((descriptor) => closeSync(descriptor));
  }
}

function start(path: string, argv: string[], descriptors: number[], options: RunOptions): Promise<RunResult> {
  return new Promise((done, fail) => {
    const stream = options.interactive ? "inherit" : "pipe";
    const { cwd, env, timeoutMs } = options;
    const child = spawn(path, argv, { cwd, env, stdio: [stream, stream, stream, ...descriptors] });
    if (options.inBackground && child.pid) lowerPriority(child.pid);
    const stdout: Buffer[] = [];
    const stderr: Buffer[] = [];
    child.stdout?.on("data", (chunk: Buffer) => stdout.push(chunk));
    child.stderr?.on("data", (chunk: Buffer) => stderr.push(chunk));
    // A program that exits before it has read its input reports that through its exit code.
    child.stdin?.on("error", () => {}).end(options.stdin);

    let timedOut = false;
    // SIGKILL, because talosctl answers SIGTERM with exit code 0 while it waits.
    const stop = () => (timedOut = child.kill("SIGKILL"));
    const timer = timeoutMs === undefined ? undefined : setTimeout(stop, timeoutMs);
    options.signal?.addEventListener("abort", () => child.kill("SIGKILL"));
    if (options.signal?.aborted) child.kill("SIGKILL");
    child.on("error", (error) => {
      clearTimeout(timer);
      fail(error);
    });
    child.on("close", (code) => {
      clearTimeout(timer);
      done({ code, stdout: Buffer.concat(stdout).toString(), stderr: Buffer.concat(stderr).toString(), timedOut });
    });
  });
}

function lowerPriority(pid: number): void {
  try {
    setPriority(pid, Math.min(getPriority() + 10, constants.priority.PRIORITY_LOW));
  } catch {
    // It has ended already.
  }
}

/** The first executable file of this name on PATH, else the first that is not executable. */
export function findOnPath(name: string, searchPath = process.env.PATH ?? ""): string | undefined {
  const files = searchPath
    .split(delimiter)
    .filter(Boolean)
    .map((directory) => resolve(directory, name))
    .filter((path) => modeOfFile(path) !== undefined);
  return files.find(isExecutable) ?? files[0];
}

/** The path of one of the operator's programs: the one that `variable` names, or else the one on PATH. */
export function requireTool(name: string, variable: string, install: string): string {
  const chosen = process.env[variable];
  const path = chosen ? resolve(chosen) : findOnPath(name);
  if (!path) throw new InputError(`${name} was not found on PATH. ${install}, or set ${variable} to its path.`);
  if (!existsSync(path)) throw new InputError(`${name} was not found at ${path}. Correct or unset ${variable}.`);
  if (!isExecutable(path)) throw new InputError(`${path} is not executable. Run chmod +x on it.`);
  return path;
}

export function isExecutable(path: string): boolean {
  return ((modeOfFile(path) ?? 0) & 0o111) !== 0;
}

function modeOfFile(path: string): number | undefined {
  try {
    const stats = statSync(path);
    return stats.isFile() ? stats.mode : undefined;
  } catch {
    return undefined;
  }
}

/** The environment without Pulumi's passphrase and tokens, or ours, which other tools have no use for. */
export function environmentForTools(): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(PULUMI_|TALOS_STACK_)/.test(name)));
}
