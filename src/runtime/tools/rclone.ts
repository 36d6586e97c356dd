// The one place that starts the operator's rclone, which finds its own remotes and credentials.
import { InputError, messageOf, TalosStackError } from "../support/errors";
import { tryParseJson } from "../support/json";
import { environmentForTools, requireTool, runProgram } from "../support/process";
import { formatDuration } from "../support/wait";
import { Masker } from "../talos/mask";

const INSTALL = "See https://rclone.org/install/";
/** By default rclone asks for its config's password, and tries a dead server for many minutes. */
const FLAGS = ["--ask-password=false", "--contimeout=15s", "--timeout=60s", "--retries=2", "--low-level-retries=3"];
const LIST_TIMEOUT_MS = 45_000;
const DIRECTORY_NOT_FOUND = 3;
const CREDENTIAL_VARIABLE = /^(RCLONE|AWS|AZURE|B2)_.*(KEY|SECRET|PASS|PASSWORD|TOKEN|SAS_URL|CREDENTIALS)$/;

export const rclonePath = (): string => requireTool("rclone", "TALOS_STACK_RCLONE", INSTALL);

async function run(args: readonly string[], timeoutMs: number, stdin?: string): Promise<string | undefined> {
  const path = rclonePath();
  const env = environmentForTools();
  const { code, stdout, stderr, timedOut } = await runProgram(path, [...FLAGS, ...args], {
    env,
    timeoutMs,
    stdin,
  }).catch((error: unknown) => {
    throw new InputError(`${path} cannot be started (${messageOf(error)}). ${INSTALL}`, { cause: error });
  });
  if (code === 0) return stdout;
  if (code === DIRECTORY_NOT_FOUND && args[0] === "lsjson") return undefined;
  const masker = new Masker();
  for (const [name, value] of Object.entries(env)) if (value && CREDENTIAL_VARIABLE.test(name)) masker.add(value);
  const said = masker
    .mask(stderr)
    .trim()
    .split("\n")
    .at(-1)!
    .replace(/^[\d/]+ [\d:]+ (\w+ ?: )?/, "");
  const reason = timedOut ? `no answer within ${formatDuration(timeoutMs)}` : said.slice(0, 1000);
  throw new TalosStackError(`rclone ${args[0]} failed: ${reason || `it ended with ${code ?? "a signal"}`}`);
}

export async function rcloneVersion(): Promise<string> {
  const version = /^rclone (v\S+)/.exec((await run(["version"], LIST_TIMEOUT_MS)) ?? "")?.[1];
  if (!version) throw new InputError(`${rclonePath()} is not rclone. ${INSTALL}`);
  return version;
}

/** A path below a remote or a folder. `remote:` and `remote:/` are not the same place. */
export const below = (folder: string, path: string): string =>
  /[:/]$/.test(folder) ? folder + path : `${folder}/${path}`;

/** The size of each file, by its path in the folder. A folder that does not exist is empty. */
export async function listFiles(folder: string, depth = 1): Promise<Map<string, number>> {
  const flags = ["--files-only", "--no-modtime", "--no-mimetype", "--recursive", `--max-depth=${depth}`];
  const files = tryParseJson((await run(["lsjson", ...flags, "--", folder], LIST_TIMEOUT_MS)) ?? "[]");
  if (!Array.isArray(files)) throw new TalosStackError(`rclone lsjson did not list ${folder}.`);
  return new Map((files as { Path: string; Size: number }[]).map(({ Path, Size }) => [Path, Size]));
}

/** rclone holds each copy against its size and, where the remote has one, its checksum. */
export async function copyFiles(from: string, to: string, names: readonly string[], timeoutMs: number): Promise<void> {
  // By default it first tries to make the bucket, which a key for one bucket may not, and which would hide a misspelt name.
  const flags = ["--files-from-raw=-", "--no-traverse", "--s3-no-check-bucket"];
  await run(["copy", ...flags, "--", from, to], timeoutMs, names.join("\n"));
}

export async function deleteFiles(folder: string, names: readonly string[]): Promise<void> {
  for (const name of names) await run(["deletefile", "--", below(folder, name)], LIST_TIMEOUT_MS);
}
