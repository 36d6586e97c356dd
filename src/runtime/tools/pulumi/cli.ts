import { setTimeout as sleep } from "node:timers/promises";
import { codeByWording, hasCode, InputError, messageOf, TalosStackError } from "../../support/errors";
import { isRecord, tryParseJson } from "../../support/json";
import { findOnPath, isExecutable, runProgram } from "../../support/process";
import type { RunOptions } from "../../support/process";
import { projectDirectory, withoutProject } from "../../support/project";
import { compareVersions } from "../../support/versions";
import { OLDEST_PULUMI } from "../../talos/support-matrix";
import { FIRST_PULUMI_WITHOUT_NULLS, hasLostSecrets, hasNullSecret } from "./null-secrets";
import type { StackState } from "./state";

const INSTALL = "See https://www.pulumi.com/docs/install/.";
const TIMEOUT_MS = 600_000;
const WORDINGS = {
  "no-such-stack": /no stack named/,
  "stack-exists": /stack .*already exists/i,
  "wrong-passphrase": /incorrect passphrase/,
  "no-passphrase": /passphrase must be set/,
  undecryptable: /message authentication failed|illegal base64|bad value/,
  "stack-locked": /the stack is currently locked|Another update is currently in progress/,
  // How a bucket's errors are printed. They follow "failed to load checkpoint", and say nothing of its content.
  "backend-failed": /\(code=\w+\)/,
  "damaged-state": /checkpoint|integrity|end of JSON|unexpected EOF|invalid character/,
  "cut-off": /EOF/,
};

export function pulumiPath(): string {
  const path = findOnPath("pulumi");
  if (!path || !isExecutable(path)) throw new InputError(`The Pulumi CLI was not found on PATH. ${INSTALL}`);
  return path;
}

/**
 * Gives stdout, or throws with what Pulumi said on stderr. By default it runs beside Pulumi.yaml, from where a relative
 * backend counts: a program and its Commands run in the folder of `main`.
 */
export async function runPulumi(args: readonly string[], options: RunOptions = {}): Promise<string> {
  const env = { ...process.env, PULUMI_SKIP_UPDATE_CHECK: "true", ...options.env };
  const result = await runProgram(pulumiPath(), ["--non-interactive", ...args], {
    timeoutMs: TIMEOUT_MS,
    ...options,
    cwd: options.cwd ?? projectDirectory(),
    env,
  });
  if (result.code === 0) return result.stdout;
  const command = args.slice(0, 2).filter((word) => !word.startsWith("-"));
  const reason = result.timedOut ? "it did not finish in time" : result.stderr.trim().replace(/^error: /, "");
  throw new TalosStackError(`pulumi ${command.join(" ")} failed: ${reason}`, {
    code: codeByWording(result.stderr, WORDINGS),
  });
}

function tooOldPulumi(version: string): InputError {
  return new InputError(
    `The Pulumi CLI is ${version}. Cluster secrets are kept in a Stash, which needs ${OLDEST_PULUMI} or later. ${INSTALL}`,
  );
}

/** The CLI's version, which must be one with a dependable Stash. */
export async function checkPulumiVersion(): Promise<string> {
  const version = (await runPulumi(["version"])).trim();
  if (isOlder(version, OLDEST_PULUMI)) throw tooOldPulumi(version);
  return version;
}

const isOlder = (version: string, than: string) => compareVersions(version.replace(/[-+].*/, ""), than) < 0;

/** The name of `stack`, or of the selected one, with its organization and project where the backend has them. */
export async function fullStackName(cwd: string, stack?: string): Promise<string> {
  const named = stack === undefined ? [] : [`--stack=${stack}`];
  return (await runPulumi(["stack", "--show-name", "--fully-qualify-stack-names", ...named], { cwd })).trim();
}

/** With its organization, if it has one: the bare name would mean the default organization's stack. */
export async function selectedStack(cwd: string): Promise<string> {
  try {
    return withoutProject(await fullStackName(cwd));
  } catch (error) {
    if (error instanceof InputError) throw error;
    throw new InputError(`${(error as Error).message}\nName a stack with --stack, or run pulumi stack select.`, {
      cause: error,
    });
  }
}

export interface ExportOptions {
  readonly cwd?: string;
  /** Needs the stack's key. Without it, secrets stay ciphertext. */
  readonly showSecrets?: boolean;
  readonly env?: NodeJS.ProcessEnv;
}

/** Works during an update too, since an export ignores the stack's lock. */
export async function exportStack(stack: string, options: ExportOptions = {}): Promise<StackState> {
  const state = await readExport(stack, options);
  if (options.showSecrets && hasNullSecret(state)) await refuseNulls(state);
  return state;
}

async function refuseNulls(state: StackState): Promise<void> {
  const version = await checkPulumiVersion();
  if (isOlder(version, FIRST_PULUMI_WITHOUT_NULLS)) {
    throw new InputError(
      `Pulumi ${version} gave null for a secret, as it does when it cannot decrypt one. Nothing was done with it. ` +
        `Check the passphrase or key. Pulumi ${FIRST_PULUMI_WITHOUT_NULLS} and later say what is wrong.`,
      { code: "null-secrets" },
    );
  }
  if (hasLostSecrets(state)) throw lostSecrets();
}

export function lostSecrets(): InputError {
  return new InputError(
    `The state's secrets are null, as a Pulumi before ${FIRST_PULUMI_WITHOUT_NULLS} leaves those that it cannot decrypt. ` +
      "Nothing was done with them. Restore a backup from before that with talos-stack restore.",
    { code: "null-secrets" },
  );
}

async function readExport(stack: string, { cwd, showSecrets, env }: ExportOptions): Promise<StackState> {
  const args = ["stack", "export", `--stack=${stack}`, ...(showSecrets ? ["--show-secrets"] : [])];
  for (let attempt = 1; ; attempt++) {
    try {
      const state = tryParseJson(await runPulumi(args, { cwd, env }));
      if (isRecord(state) && "deployment" in state) return state as unknown as StackState;
      throw new TalosStackError("pulumi stack export did not print a stack's state.");
    } catch (error) {
      // The engine may be writing the checkpoint at this very moment.
      const mayPass = (["damaged-state", "backend-failed", "cut-off"] as const).some((code) => hasCode(error, code));
      if (attempt === 8 || !mayPass) throw error;
      await sleep(attempt * 100);
    }
  }
}

/** Through a pipe, since the state holds plaintext. Pulumi encrypts it under the provider that the state names. */
export async function importStack(stack: string, state: StackState, cwd?: string): Promise<void> {
  if (hasLostSecrets(state)) throw lostSecrets();
  await runPulumi(["stack", "import", `--stack=${stack}`], { cwd, stdin: JSON.stringify(state) });
}

/** Pulumi Cloud tells none of this. */
export interface Lock {
  readonly pid?: number;
  readonly username?: string;
  readonly hostname?: string;
  readonly timestamp?: string;
}

/** The locks that Pulumi listed in a `stack-locked` failure. There is at least one. */
export function lockHoldersIn(failure: unknown): Lock[] {
  const locks = [...messageOf(failure).matchAll(/: created by (.*)@(\S*) \(pid (\d+)\) at (\S+)/g)].map(
    ([, username, hostname, pid, timestamp]) => ({ username, hostname, pid: Number(pid), timestamp }),
  );
  return locks.length > 0 ? locks : [{}];
}
