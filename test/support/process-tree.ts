import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";

const onLinux = process.platform === "linux";

function readProc(pid: number | string, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "latin1");
  } catch {
    return "";
  }
}

/**
 * A process that was started detached, and all that it started. Pulumi gives each plugin its own process group,
 * so on Linux they are found by their session, which also holds orphans, and elsewhere by descent.
 * `strangers` keeps those of other sessions between calls, since none of them can join this one.
 */
export function processesOf(root: number, strangers = new Set<string>()): number[] {
  if (onLinux) {
    const sessionOf = (pid: string) => Number(readProc(pid, "stat").split(") ").at(-1)!.split(" ")[3]);
    const running = new Set(readdirSync("/proc").filter((pid) => /^\d+$/.test(pid)));
    // The id of one that has ended may be given out again.
    for (const pid of strangers) if (!running.has(pid)) strangers.delete(pid);
    for (const pid of running) if (!strangers.has(pid) && sessionOf(pid) !== root) strangers.add(pid);
    return [...running].filter((pid) => !strangers.has(pid)).map(Number);
  }
  const table = execFileSync("ps", ["-A", "-o", "pid=,ppid="], { encoding: "utf8" }).trim().split("\n");
  const pairs = table.map((row) => row.trim().split(/\s+/).map(Number));
  const below = (parent: number): number[] => [
    parent,
    ...pairs.flatMap(([pid, ppid]) => (ppid === parent ? below(pid!) : [])),
  ];
  return below(root);
}

function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // It has ended by itself.
  }
}

/** As a power cut would: all are frozen first, so that none sees another die or starts one more. */
export function killTree(root: number): void {
  const frozen = new Set<number>();
  for (let fresh = processesOf(root); fresh.length > 0; fresh = processesOf(root).filter((pid) => !frozen.has(pid))) {
    for (const pid of fresh) {
      signal(pid, "SIGSTOP");
      frozen.add(pid);
    }
  }
  for (const pid of frozen) signal(pid, "SIGKILL");
}

/** The arguments and the environment of each process of a tree, as other users of the machine could see them. */
export function sampleTree(root: number, strangers?: Set<string>): string[] {
  const pids = processesOf(root, strangers);
  if (onLinux)
    return pids.map((pid) => `${readProc(pid, "cmdline")}\n${readProc(pid, "environ")}`.replaceAll("\0", " "));
  try {
    return execFileSync("ps", ["-Eww", "-o", "command=", "-p", pids.join(",")], { encoding: "utf8" }).split("\n");
  } catch {
    return [];
  }
}
