import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { basename } from "node:path";

export interface ProcessFacts {
  readonly pid: number;
  readonly parent: number;
  /** Tells it from an earlier process with the same pid. */
  readonly started: string;
  readonly args: readonly string[];
}

/** A version manager may put a wrapper or two between a program and its language host. */
const MOST_WRAPPERS = 4;

/** The `pulumi` process that started this program. It is all that the preview and the update of one `pulumi up` share. */
export function findPulumiProcess(): ProcessFacts {
  const host = factsOf(process.ppid);
  const parentOfHost = factsOf(host.parent);
  try {
    for (let ancestor = parentOfHost, steps = 0; steps < MOST_WRAPPERS; ancestor = factsOf(ancestor.parent), steps++)
      if (basename(ancestor.args[0] ?? "") === "pulumi") return ancestor;
  } catch {
    // The first process has no parent, and another user's may be hidden.
  }
  // Under another name, it is still the parent of the language host.
  return parentOfHost;
}

/** Slim Linux images have no `ps`, and macOS has no /proc. */
function factsOf(pid: number): ProcessFacts {
  if (process.platform === "linux") {
    const read = (name: string) => readFileSync(`/proc/${pid}/${name}`, "utf8");
    const fields = read("stat")
      .replace(/^.*\) /s, "")
      .split(" ");
    return { pid, parent: Number(fields[1]), started: fields[19]!, args: read("cmdline").split("\0") };
  }
  const options = { encoding: "utf8", env: { ...process.env, LC_ALL: "C" } } as const;
  const line = execFileSync("/bin/ps", ["-ww", "-o", "ppid=,lstart=,args=", "-p", String(pid)], options);
  const [parent, ...words] = line.trim().split(/\s+/);
  return { pid, parent: Number(parent), started: words.slice(0, 5).join(" "), args: words.slice(5) };
}

/** The value of `--flag VALUE` or `--flag=VALUE`. */
export function flagValue(args: readonly string[], flag: string): string | undefined {
  const index = args.findLastIndex((arg) => arg === flag || arg.startsWith(`${flag}=`));
  if (index < 0) return undefined;
  return args[index] === flag ? args[index + 1] : args[index]!.slice(flag.length + 1);
}
