// A named pipe has a path and keeps nothing, so another program can read or write a secret that never is in a file.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { codeOf } from "./errors";

const { O_RDONLY, O_WRONLY, O_NONBLOCK } = fs.constants;
/** Each read uses a pipe up, and helm reads its kubeconfig once for each object of a chart. */
const SPARE_PIPES = 8;
const LONGEST_PAUSE_MS = 25;

/** Node cannot make one itself. */
async function makePipes(paths: readonly string[]): Promise<void> {
  const env = { PATH: `/usr/bin:/bin:${process.env.PATH ?? ""}` };
  await promisify(execFile)("mkfifo", ["-m", "600", ...paths], { env });
}

/** Opening one end waits for the other, so this holds a reading end meanwhile. */
function openBlocking(path: string, ...ends: number[]): number[] {
  const helper = fs.openSync(path, O_RDONLY | O_NONBLOCK);
  try {
    return ends.map((end) => fs.openSync(path, end));
  } finally {
    fs.closeSync(helper);
  }
}

/** The writing end, if a program is waiting to read. */
function openForReader(path: string): number | undefined {
  let probe: number;
  try {
    probe = fs.openSync(path, O_WRONLY | O_NONBLOCK);
  } catch (error) {
    if (codeOf(error) !== "ENXIO") throw error;
    // A program that wants to write to the path then fails, where it would wait for ever.
    openBlocking(path);
    return undefined;
  }
  try {
    return openBlocking(path, O_WRONLY)[0];
  } finally {
    fs.closeSync(probe);
  }
}

/**
 * While `work` runs, whoever opens one of the paths reads all of its content, any number of times, one after another.
 * `directory` is a private one. `work` must end when its signal aborts.
 */
export async function servingFiles<T>(
  directory: string,
  contents: readonly (string | Uint8Array)[],
  work: (paths: string[], failed: AbortSignal) => Promise<T>,
): Promise<T> {
  const newPaths = (length: number) => Array.from({ length }, () => join(directory, randomUUID()));
  const [paths, spares] = [newPaths(contents.length), newPaths(SPARE_PIPES)];
  await makePipes([...paths, ...spares]);
  const ended = new AbortController();

  const serve = async (path: string, content: string | Uint8Array) => {
    for (let pause = 1; !ended.signal.aborted;) {
      const descriptor = openForReader(path);
      if (descriptor === undefined) {
        await sleep(pause, undefined, { signal: ended.signal }).catch(() => {});
        pause = Math.min(pause * 1.2, LONGEST_PAUSE_MS);
        continue;
      }
      pause = 1;
      try {
        while (spares.length === 0) {
          const more = newPaths(SPARE_PIPES);
          await makePipes(more);
          spares.push(...more);
        }
        // The next reader gets a pipe of its own, so this one sees the end of the content.
        fs.renameSync(spares.pop()!, path);
        await promisify(fs.writeFile)(descriptor, content);
      } catch (error) {
        // A reader need not read to the end.
        if (codeOf(error) !== "EPIPE") throw error;
      } finally {
        fs.closeSync(descriptor);
      }
    }
  };
  const failed = new AbortController();
  const serving = paths.map((path, index) => serve(path, contents[index]!).catch((error) => failed.abort(error)));
  try {
    const result = await work(paths, failed.signal);
    failed.signal.throwIfAborted();
    return result;
  } finally {
    ended.abort();
    await Promise.all(serving);
  }
}

/**
 * Gives `read` what a program writes to `path`. The stream ends when `write` has, which must end when its signal
 * aborts.
 */
export async function receivingFile(
  path: string,
  write: (unwanted: AbortSignal) => Promise<unknown>,
  read: (content: Readable) => Promise<void>,
): Promise<void> {
  await makePipes([path]);
  // Our own writing end keeps the stream open until the program has opened its own.
  const [writer, reader] = openBlocking(path, O_WRONLY, O_RDONLY) as [number, number];
  const content = fs.createReadStream(path, { fd: reader });
  const unwanted = new AbortController();
  const results = await Promise.allSettled([
    read(content).finally(() => {
      unwanted.abort();
      content.destroy();
    }),
    write(unwanted.signal).finally(() => fs.closeSync(writer)),
  ]);
  for (const result of results) if (result.status === "rejected") throw result.reason;
}
