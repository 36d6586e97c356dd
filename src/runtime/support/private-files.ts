import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { explainFullDisk } from "./errors";

const SHARED_MEMORY = "/dev/shm";

/** macOS has none. */
export function hasSharedMemory(): boolean {
  try {
    fs.accessSync(SHARED_MEMORY, fs.constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/**
 * Opens a file in shared memory that has no name by the time it has content, so that not even a kill leaves it behind.
 * A child reads it as /dev/fd/N, which does not work with Node's own pipes because they are sockets.
 */
export function openNamelessFile(content: string | Uint8Array): number {
  const path = join(SHARED_MEMORY, `talos-stack-${randomBytes(12).toString("hex")}`);
  const descriptor = fs.openSync(path, "wx+", 0o600);
  fs.unlinkSync(path);
  const bytes = typeof content === "string" ? Buffer.from(content) : content;
  // Positional writes leave the offset at 0, which macOS shares with the child.
  try {
    for (let written = 0; written < bytes.length;) {
      written += fs.writeSync(descriptor, bytes, written, bytes.length - written, written);
    }
    return descriptor;
  } catch (error) {
    fs.closeSync(descriptor);
    throw explainFullDisk(error, path);
  }
}

const TMPFS = 0x01021994;

/** A folder that is in memory for certain, where the system has one. */
export function memoryStorage(): string | undefined {
  return [SHARED_MEMORY, process.env.XDG_RUNTIME_DIR].find(
    (path) => path && fs.existsSync(path) && fs.statfsSync(path).type === TMPFS,
  );
}

/** For what a program can only write to a path: a 0700 folder, in memory where possible, removed afterwards. */
export async function withPrivateDirectory<T>(
  work: (directory: string) => Promise<T>,
  storage = hasSharedMemory() ? SHARED_MEMORY : tmpdir(),
): Promise<T> {
  removeAbandonedDirectories(storage);
  const directory = fs.mkdtempSync(join(storage, `talos-stack-${process.pid}-`));
  try {
    return await work(directory);
  } catch (error) {
    throw explainFullDisk(error, directory);
  } finally {
    fs.rmSync(directory, { recursive: true, force: true });
  }
}

/** Pulumi kills a Command outright, so the next run tidies up for it. */
function removeAbandonedDirectories(storage: string): void {
  for (const name of fs.readdirSync(storage)) {
    const owner = /^talos-stack-(\d+)-/.exec(name)?.[1];
    if (!owner || isRunning(Number(owner))) continue;
    const path = join(storage, name);
    if (fs.lstatSync(path, { throwIfNoEntry: false })?.uid !== process.getuid?.()) continue;
    fs.rmSync(path, { recursive: true, force: true });
  }
}

export function isRunning(pid: number): boolean {
  try {
    // In a container whose first process reaps no orphans, a killed process stays listed for good.
    const stat = fs.existsSync(`/proc/${pid}/stat`) ? fs.readFileSync(`/proc/${pid}/stat`, "latin1") : "";
    return !/\) Z \d+ /.test(stat) && process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}
