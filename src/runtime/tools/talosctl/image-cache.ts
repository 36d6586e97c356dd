// `talosctl image cache-create` and `cache-serve` run for long and handle no secret, so their output is followed live.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { TalosStackError } from "../../support/errors";
import { environmentForTools } from "../../support/process";
import type { TalosctlBinary } from "./binary";

/** talosctl itself tries again for half an hour, even when the registry says that there is no such image. */
const MOST_ATTEMPTS = 4;
const FINAL_ANSWER = /MANIFEST_UNKNOWN|NAME_UNKNOWN|UNAUTHORIZED|DENIED|404 Not Found|no child with platform/;

interface CacheRun {
  /** Its working folder, and where its temporary files go. */
  readonly directory: string;
  readonly signal: AbortSignal;
  readonly onLine: (line: string) => void;
}

/** Ends when talosctl has. Being stopped through the signal is no failure. */
async function follow({ path }: TalosctlBinary, args: readonly string[], { directory, signal, onLine }: CacheRun) {
  signal.throwIfAborted();
  const env = { ...environmentForTools(), TMPDIR: directory };
  const child = spawn(path, ["image", ...args], { cwd: directory, env, stdio: ["ignore", "ignore", "pipe"] });
  const stop = () => child.kill("SIGKILL");
  signal.addEventListener("abort", stop);
  let last = "";
  createInterface(child.stderr).on("line", (line) => onLine((last = line || last)));
  const [code] = (await once(child, "close")) as [number | null];
  signal.removeEventListener("abort", stop);
  if (code !== 0 && !signal.aborted) throw new TalosStackError(`talosctl image ${args[0]} failed: ${last}`);
}

export interface CacheOptions extends Omit<CacheRun, "onLine"> {
  readonly images: readonly string[];
  readonly platforms: readonly string[];
  readonly insecure?: boolean;
  readonly progress: (message: string) => void;
}

/** Pulls images into a new cache of the flat layout, and gives its path. */
export async function createImageCache(binary: TalosctlBinary, options: CacheOptions): Promise<string> {
  const { directory, progress } = options;
  const cache = join(directory, "cache");
  const givenUp = new AbortController();
  const signal = AbortSignal.any([options.signal, givenUp.signal]);
  const pull = { line: "", image: "", attempts: 0, error: "" };
  const onLine = (line: string) => {
    const image = /^fetching image "(.*)"/.exec(line)?.[1];
    if (image && line === pull.line) pull.attempts++;
    else if (image) {
      Object.assign(pull, { line, image, attempts: 1, error: "" });
      progress(line);
    }
    pull.error = /retrying error: (.*)/.exec(line)?.[1] ?? pull.error;
    if (pull.attempts <= MOST_ATTEMPTS && !FINAL_ANSWER.test(pull.error)) return;
    givenUp.abort(new TalosStackError(`The image ${pull.image} could not be pulled: ${pull.error}`));
  };
  const flags = [
    ...["--layout=flat", `--image-cache-path=${cache}`, `--insecure=${options.insecure ?? false}`],
    ...options.platforms.map((platform) => `--platform=${platform}`),
    ...options.images.map((image) => `--images=${image}`),
  ];
  await follow(binary, ["cache-create", ...flags], { directory, signal, onLine });
  signal.throwIfAborted();
  return cache;
}

export interface ServeOptions extends CacheRun {
  readonly cache: string;
  readonly address: string;
  readonly tls?: { readonly cert: string; readonly key: string };
}

export function serveImageCache(binary: TalosctlBinary, { cache, address, tls, ...run }: ServeOptions): Promise<void> {
  const flags = tls ? [`--tls-cert-file=${tls.cert}`, `--tls-key-file=${tls.key}`] : [];
  return follow(binary, ["cache-serve", `--image-cache-path=${cache}`, `--address=${address}`, ...flags], run);
}
