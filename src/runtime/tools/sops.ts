// The one place that starts the operator's sops, which finds its own keys: age, PGP, a KMS or Vault.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isMap, parseAllDocuments } from "yaml";
import { InputError, messageOf } from "../support/errors";
import { isRecord, tryParseJson } from "../support/json";
import { withPrivateDirectory } from "../support/private-files";
import { environmentForTools, requireTool, runProgram } from "../support/process";
import type { Argument } from "../support/process";
import { shellWord } from "../support/shell";
import { valuesIn } from "../talos/credential-places";

const INSTALL = "See https://github.com/getsops/sops/releases";
/** Long enough for someone to touch a hardware key. */
const TIMEOUT_MS = 120_000;

/** By its content, whatever the file is called. */
export function isSopsText(text: string): boolean {
  if (!text.includes("sops") || !text.includes("ENC[")) return false;
  const documents = parseAllDocuments(text, { logLevel: "silent", prettyErrors: false });
  return documents.some(({ contents }) => isMap(contents) && contents.hasIn(["sops", "mac"]));
}

const sopsPath = () => requireTool("sops", "TALOS_STACK_SOPS", INSTALL);

interface SopsEnvironment {
  readonly env?: NodeJS.ProcessEnv;
  readonly cwd?: string;
}

function run(path: string, args: readonly Argument[], timeoutMs: number, { env, cwd }: SopsEnvironment = {}) {
  return runProgram(path, args, { env: { ...environmentForTools(), ...env }, timeoutMs, cwd }).catch(
    (error: unknown) => {
      throw new InputError(`${path} cannot be started (${messageOf(error)}). ${INSTALL}`, { cause: error });
    },
  );
}

/** The operator's sops, at $TALOS_STACK_SOPS or on PATH. */
export async function findSops(): Promise<{ path: string; version: string }> {
  const path = sopsPath();
  // Without the flag, sops asks GitHub for its newest release.
  const { stdout } = await run(path, ["--version", "--disable-version-check"], 60_000);
  const version = /^sops (\d+\.\d+\.\d+)/.exec(stdout)?.[1];
  if (!version) throw new InputError(`${path} does not answer like sops 3.8 or later. ${INSTALL}`);
  return { path, version: `v${version}` };
}

/** sops takes a file whose ending it does not know, such as .tpl, for binary, and keeps it whole under `data`. */
function typeOf(text: string, name: string): string {
  const json = tryParseJson(text);
  if (!isRecord(json)) return "yaml";
  return Object.keys(json).sort().join() === "data,sops" && !/\.json$/i.test(name) ? "binary" : "json";
}

/** The plain text of a YAML or JSON file that SOPS encrypted. It never reaches the disk. `label` names the file. */
export async function decryptSops(text: string, label: string): Promise<string> {
  const type = typeOf(text, label);
  const args = ["--decrypt", `--input-type=${type}`, `--output-type=${type}`, { content: text }];
  const { code, stdout, stderr, timedOut } = await run(sopsPath(), args, TIMEOUT_MS);
  if (code === 0) return stdout;
  const said = timedOut
    ? "It did not finish within 2m."
    : stderr
        .trim()
        .replace(/\n\s*\n/g, "\n")
        .slice(0, 2000);
  throw new InputError(
    `sops could not decrypt ${label}. ${said}\n` +
      "Give sops a key of this file, as with SOPS_AGE_KEY_FILE, and change the file only through sops.",
  );
}

/**
 * The same file with other content, under the same keys and rules, which only an edit keeps. sops puts the plain text
 * into a file for that, so `storage` must be in memory.
 */
export function replaceInSops(text: string, label: string, content: string, storage: string): Promise<string> {
  const type = typeOf(text, label);
  return withPrivateDirectory(async (directory) => {
    const [sealed, plain] = [join(directory, "sealed"), join(directory, "plain")];
    writeFileSync(sealed, text, { mode: 0o600 });
    writeFileSync(plain, content, { mode: 0o600 });
    const editor = `cp ${shellWord(plain)}`;
    const env = { EDITOR: editor, SOPS_EDITOR: editor, TMPDIR: directory };
    const { code } = await run(sopsPath(), [`--input-type=${type}`, `--output-type=${type}`, sealed], TIMEOUT_MS, {
      env,
    });
    if (code === 0) return readFileSync(sealed, "utf8");
    // What it says may quote the content.
    throw new InputError(
      `sops could not encrypt ${label} again (${code ?? "no answer"}). Change it by hand, with sops edit.`,
    );
  }, storage);
}

/**
 * Encrypts YAML by the first rule of a .sops.yaml that fits one of the paths in `aliases` and covers every value.
 * A rule for Kubernetes Secrets, which encrypts only `data`, would leave a patch readable. With `isWhole`, the text is one value.
 */
export async function encryptSops(
  text: string,
  { config, cwd, aliases, isWhole }: { config: string; cwd: string; aliases: readonly string[]; isWhole: boolean },
): Promise<string> {
  const type = isWhole ? "binary" : "yaml";
  const isCovered = (encrypted: string) =>
    parseAllDocuments(encrypted, { logLevel: "silent" })
      .flatMap(valuesIn)
      .every(({ path, text: value, node }) => path[0] === "sops" || !node.value || value.startsWith("ENC["));
  let said = "Its rules encrypt only some keys.";
  for (const more of [[], ["--encrypted-regex=.*"]]) {
    for (const alias of aliases) {
      const flags = [`--config=${config}`, "--encrypt", `--filename-override=${alias}`, ...more];
      const args = [...flags, `--input-type=${type}`, `--output-type=${type}`, { content: text }];
      const { code, stdout, stderr } = await run(sopsPath(), args, TIMEOUT_MS, { cwd });
      if (code === 0 && isCovered(stdout)) return stdout;
      if (code !== 0) said = stderr.trim().slice(0, 500);
    }
  }
  throw new InputError(
    `sops could not encrypt a patch with ${config}, so nothing was written. ${said}\n` +
      `Give it a rule whose path_regex fits ${aliases[0]}. It needs sops 3.9 or later.`,
  );
}
