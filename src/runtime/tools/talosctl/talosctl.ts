import { codeByWording, TalosStackError } from "../../support/errors";
import { environmentForTools, runProgram } from "../../support/process";
import type { Argument, RunOptions } from "../../support/process";
import type { StepLog } from "../../support/step-log";
import { formatDuration } from "../../support/wait";
import { Masker, withholdQuotedConfig } from "../../talos/mask";
import { attemptOf } from "./attempts";
import { findTalosctl } from "./binary";
import type { TalosctlBinary } from "./binary";

export interface CallOptions extends Pick<RunOptions, "cwd" | "timeoutMs" | "signal"> {
  /** The node whose log gets the output. */
  readonly node?: string;
  /** Keeps stdout out of the log, for configs and credentials. */
  readonly secretOutput?: boolean;
}

export interface CallResult {
  readonly code: number | null;
  /** Not masked: this is the data that was asked for. */
  readonly stdout: string;
  /** Masked. */
  readonly stderr: string;
  readonly timedOut: boolean;
}

const WORDINGS = {
  // By gRPC's code, since a node that cannot reach a registry also says "connection refused".
  unreachable: /code = (Unavailable|DeadlineExceeded|Canceled)/,
  "node-busy": /already in progress/,
  "node-not-ready": /not available yet|not in sync yet/,
  "needs-reboot": /can't be applied in immediate mode/,
  "etcd-has-data": /data directory is not empty/,
  "not-control-plane": /only available on control plane/,
  "not-in-maintenance-mode": /not implemented in maintenance mode/,
  "no-such-resource": /resource "[^"]*" is not registered/,
  "no-install-disk": /install disk does not exist|no disks matched/,
  "disk-full": /no space left on device/,
  "cannot-sync": /failed to fsync/,
};

export class TalosctlError extends TalosStackError {
  constructor(
    command: string,
    /** talosctl's own words, masked. */
    readonly detail: string,
    code = codeByWording(detail, WORDINGS),
  ) {
    super(`talosctl ${command} failed: ${detail}`, { code });
  }

  /** The call may or may not have reached the node, as opposed to an answer that says no. */
  get isConnectionFailure(): boolean {
    return this.code === "unreachable";
  }

  /** The call has not reached the node. */
  get neverConnected(): boolean {
    return this.isConnectionFailure && /Error while dialing|authentication handshake failed/.test(this.detail);
  }
}

const DEFAULT_TIMEOUT_MS = 120_000;

/**
 * The frequent commands, which open each of their files once in talosctl 1.12 to 1.14. Others may not: the talosconfig
 * is read anew for each client, and `upgrade` makes a second one for a node before 1.13.
 */
const OPEN_FILES_ONCE = "apply-config etcd gen get kubeconfig list machineconfig read service validate version".split(
  " ",
);

/** The one place where talosctl is handed secrets, and where what it says is masked. */
export class Talosctl {
  log?: StepLog;

  constructor(
    readonly binary: TalosctlBinary,
    readonly masker = new Masker(),
    private readonly isInBackground = false,
  ) {}

  /** The same, for work that should take only the processor time that is left over. */
  inBackground(): Talosctl {
    return new Talosctl(this.binary, this.masker, true);
  }

  /** The operator's talosctl, checked against the project's pin. */
  static async open(project = process.cwd(), masker = new Masker()): Promise<Talosctl> {
    const { loadSettings } = await import("../../talos/settings.js");
    return new Talosctl(await findTalosctl(loadSettings(project).talosctl), masker);
  }

  /** Gives stdout, or throws a `TalosctlError`. */
  async run(args: readonly Argument[], options: CallOptions = {}): Promise<string> {
    const { code, stdout, stderr, timedOut } = await this.call(args, options);
    if (code === 0) return stdout;
    const detail = tidy(stderr) || `it ended with ${code ?? "a signal"}`;
    throw new TalosctlError(commandOf(args), detail, timedOut ? "unreachable" : undefined);
  }

  /** For the operator's own command: it has the terminal, and nothing it prints is masked. Gives its exit code. */
  async passThrough(args: readonly string[], talosconfig: string): Promise<number | null> {
    // Through the environment, since not every subcommand takes the flag.
    const options = { env: environmentForTools(), envFiles: { TALOSCONFIG: talosconfig }, interactive: true };
    return (await runProgram(this.binary.path, args, options)).code;
  }

  async call(args: readonly Argument[], options: CallOptions = {}): Promise<CallResult> {
    const { cwd, node, secretOutput, signal } = options;
    const timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    const result = await runProgram(this.binary.path, args, {
      cwd,
      timeoutMs,
      signal,
      opensFilesOnce: OPEN_FILES_ONCE.some((command) => command === args[0]),
      // Most of a short call is its start, in which Go would collect garbage again and again, and wake idle threads.
      env: { GOGC: "400", GOMAXPROCS: "1", ...environmentForTools() },
      inBackground: this.isInBackground,
    });
    const timeout = result.timedOut ? `\nno answer within ${formatDuration(timeoutMs)}` : "";
    const stderr = this.masker.mask(withholdQuotedConfig(result.stderr)) + timeout;
    if (node !== undefined) {
      const stdout = secretOutput ? "" : this.masker.mask(withholdQuotedConfig(result.stdout));
      this.log?.output(node, `talosctl ${commandOf(args)}: exit ${result.code}\n${stdout}${stderr}`.trimEnd());
      const attempt = attemptOf(node, args, { code: result.code, stderr });
      if (attempt) this.log?.attempted(attempt);
    }
    return { code: result.code, stdout: result.stdout, stderr, timedOut: result.timedOut };
  }
}

function commandOf(args: readonly Argument[]): string {
  const end = args.findIndex((argument) => typeof argument !== "string" || argument.startsWith("-"));
  return (args.slice(0, end < 0 ? undefined : end) as string[]).join(" ");
}

function tidy(stderr: string): string {
  const lines = stderr.split("\n").filter((line) => line.trim() && !/^(WARNING:|generating PKI)/.test(line));
  return lines
    .slice(-30)
    .join("\n")
    .replace(/1 error occurred:\s+\* /, "");
}
