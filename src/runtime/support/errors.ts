export const ExitCode = { done: 0, failed: 1, badInput: 2, finding: 3 } as const;

/** The failures that a caller may act on. Messages are for people, and no code reads them. */
export type ErrorCode =
  | "no-cluster"
  | "nothing-changed"
  | "wrong-machine"
  | "undone"
  // From talosctl
  | "unreachable"
  | "node-busy"
  | "node-not-ready"
  | "needs-reboot"
  | "etcd-has-data"
  | "not-control-plane"
  | "not-in-maintenance-mode"
  | "no-such-resource"
  | "no-install-disk"
  | "disk-full"
  | "cannot-sync"
  // From pulumi
  | "no-such-stack"
  | "stack-exists"
  | "wrong-passphrase"
  | "no-passphrase"
  | "backend-failed"
  | "damaged-state"
  | "null-secrets"
  | "undecryptable"
  | "stack-locked"
  | "cut-off"
  // From helm
  | "no-such-release";

export interface FailureOptions {
  /** Node prints it with an uncaught error. A parser's error quotes its input, so leave it out if that is secret. */
  readonly cause?: unknown;
  readonly code?: ErrorCode;
}

/** A failure whose message is written for the operator: what, where, and what to do next. */
export class TalosStackError extends Error {
  readonly exitCode: number = ExitCode.failed;
  readonly code?: ErrorCode;

  constructor(message: string, options?: FailureOptions) {
    super(message, options);
    this.code = options?.code;
  }
}

/** The operator's input or tools are at fault, and nothing was changed. */
export class InputError extends TalosStackError {
  override readonly exitCode: number = ExitCode.badInput;
}

export interface Problem {
  readonly file?: string;
  readonly line?: number;
  readonly message: string;
  readonly fix: string;
}

/** Every problem of an input at once, so that one edit can mend them all. */
export class ProblemsError extends InputError {
  constructor(
    readonly problems: readonly Problem[],
    options?: FailureOptions,
  ) {
    const count = problems.length === 1 ? "1 problem" : `${problems.length} problems`;
    super([`Found ${count}:`, ...problems.map(formatProblem)].join("\n"), options);
  }
}

function formatProblem({ file, line, message, fix }: Problem): string {
  const place = file === undefined ? "" : `${file}${line === undefined ? "" : `:${line}`}: `;
  return `  ${place}${message.replaceAll("\n", "\n    ")}\n    Fix: ${fix}`;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as ENOENT. */
export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** Node's own error for a full disk names no path, and no way out. Any other error is given back as it is. */
export function explainFullDisk(error: unknown, path: string): unknown {
  const isFull = ["ENOSPC", "EDQUOT", "EFBIG"].includes(codeOf(error) ?? "");
  if (!isFull) return error;
  return new TalosStackError(`There is no room on the disk for ${path}. Free some space, and run this again.`, {
    cause: error,
    code: "disk-full",
  });
}

/** Whether this failure, or one that led to it, has the code. */
export function hasCode(error: unknown, code: ErrorCode): boolean {
  return error instanceof TalosStackError && (error.code === code || hasCode(error.cause, code));
}

/** The first code whose pattern fits what another program said. Only the module that runs the program calls this. */
export function codeByWording(said: string, wordings: Partial<Record<ErrorCode, RegExp>>): ErrorCode | undefined {
  return (Object.keys(wordings) as ErrorCode[]).find((code) => wordings[code]!.test(said));
}

/** A copy of an error and its causes that is safe to print: messages and stacks are masked, and other fields dropped. */
export function maskedCause(error: unknown, mask: (text: string) => string): Error {
  if (!(error instanceof Error)) return new Error(mask(String(error)));
  const copy = new TalosStackError(mask(error.message), {
    ...(error.cause !== undefined && { cause: maskedCause(error.cause, mask) }),
    code: error instanceof TalosStackError ? error.code : undefined,
  });
  return Object.assign(copy, { stack: mask(error.stack ?? "") });
}

/** Prints a failure without its stack trace and gives the exit code for it. */
export function reportError(error: unknown, edit = (message: string) => message): number {
  process.stderr.write(`error: ${edit(messageOf(error))}\n`);
  return error instanceof TalosStackError ? error.exitCode : ExitCode.failed;
}
