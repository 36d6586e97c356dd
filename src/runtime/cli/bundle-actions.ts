import { existsSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { extractFiles, verifyBundle } from "../features/airgap/bundle";
import type { Bundle } from "../features/airgap/bundle";
import type { SpecAirgap } from "../spec/airgap/schema";
import { InputError, ProblemsError } from "../support/errors";
import { MIB } from "../support/files";
import { withPrivateDirectory } from "../support/private-files";
import { makeIgnoredDirectory, projectDirectory } from "../support/project";
import { parseVersion, withV } from "../support/versions";
import { printJson } from "./program";
import { specStackOf } from "./stack-option";
import type { StackOptions } from "./stack-option";
import { stopSignal } from "./stop-signal";
import type { TlsOptions } from "./tls-option";

interface BundleCreateFlags extends StackOptions {
  readonly mirror?: string[];
  readonly insecure?: boolean;
  readonly chart?: string[];
  readonly kubernetesVersion?: string[];
  readonly dryRun?: boolean;
  readonly json?: boolean;
}

interface ReadFlags extends StackOptions {
  readonly sha256?: string;
}

const progress = (line: string) => void process.stderr.write(`${line}\n`);

export async function createBundleFile(file: string | undefined, flags: BundleCreateFlags): Promise<void> {
  const [{ collect, createBundle }, { parseMirrors }, { loadSpec }, { unlockPatches }, { Talosctl }] =
    await Promise.all([
      import("../features/airgap/create.js"),
      import("../features/airgap/pull-images.js"),
      import("../spec/load.js"),
      import("../spec/unlock.js"),
      import("../tools/talosctl/talosctl.js"),
    ]);
  const mirrors = parseMirrors(flags.mirror ?? []);
  const vague = flags.kubernetesVersion?.find((version) => parseVersion(version)?.patch === undefined);
  if (vague !== undefined)
    throw new InputError(`--kubernetes-version ${vague} is not a full version, such as v1.34.3.`);
  const project = projectDirectory();
  const spec = await unlockPatches(loadSpec({ stack: await specStackOf(flags) }));
  const options = {
    project,
    talosctl: await Talosctl.open(project),
    charts: flags.chart?.map((path) => resolve(path)),
    kubernetesVersions: flags.kubernetesVersion?.map(withV),
  };
  if (flags.dryRun) {
    const { images, files } = await withPrivateDirectory((directory) => collect(spec, options, directory));
    if (flags.json) return printJson({ images, files: [...files.keys()] });
    return void process.stdout.write(`${[...images, ...files.keys()].join("\n")}\n`);
  }
  const output = file ? resolve(file) : resolve(project, spec.airgap?.bundle ?? "site.bundle.tar");
  const { insecure } = flags;
  const bundle = await createBundle(spec, { ...options, output, mirrors, insecure, progress, signal: stopSignal() });
  report(bundle, "is written", flags.json);
  if (spec.airgap?.sha256) progress("The spec pins another bundle. Set airgap.sha256 to this digest.");
}

export async function verify(file: string | undefined, flags: ReadFlags & { json?: boolean }): Promise<void> {
  const { path, pin } = await chosenBundle(file, flags);
  report(await verifyBundle(path, pin), "is intact", flags.json);
}

export async function extract(file: string | undefined, flags: ReadFlags & { to: string }): Promise<void> {
  const { to } = flags;
  if (existsSync(to) && (!statSync(to).isDirectory() || readdirSync(to).length > 0)) {
    throw new InputError(`${to} is not an empty folder. Name a new one with --to.`);
  }
  const { path, pin } = await chosenBundle(file, flags);
  const bundle = await verifyBundle(path, pin);
  const wanted = bundle.manifest.files.map((entry) => entry.path).filter((name) => !name.startsWith("images/"));
  await extractFiles(bundle, to, (name) => wanted.includes(name));
  process.stdout.write(wanted.map((name) => `${join(to, name)}\n`).join(""));
  if (wanted.length === 0) progress("The bundle holds only images, which bundle serve offers.");
}

export async function serve(
  file: string | undefined,
  flags: ReadFlags & TlsOptions & { listen?: string; workDir?: string },
): Promise<void> {
  const [{ serveBundle }, { parseListen }, { readTlsOptions }, { Talosctl }] = await Promise.all([
    import("../features/airgap/serve.js"),
    import("../support/listen.js"),
    import("./tls-option.js"),
    import("../tools/talosctl/talosctl.js"),
  ]);
  const { path, pin } = await chosenBundle(file, flags);
  const tls = readTlsOptions(flags)?.paths;
  const address = parseListen(flags.listen ?? listenOf(await airgapOf(flags, "--listen"), tls !== undefined));
  const storage = resolve(flags.workDir ?? makeIgnoredDirectory(join(projectDirectory(), ".talos-stack")));
  mkdirSync(storage, { recursive: true });
  const onReady = (url: string, { manifest }: Bundle) => {
    progress(
      `Serving ${manifest.images.length} images. Nodes pull from here at every install and upgrade. Ctrl-C ends it.`,
    );
    process.stdout.write(`${url}\n`);
  };
  const talosctl = (await Talosctl.open()).binary;
  await serveBundle(path, { talosctl, address, pin, tls, storage, onReady, progress, signal: stopSignal() });
}

function listenOf({ registry }: SpecAirgap, hasTls: boolean): string {
  const { protocol, hostname, port } = new URL(registry);
  if (hasTls === (protocol === "https:")) return `${hostname}:${port || (hasTls ? 443 : 80)}`;
  throw new InputError(`airgap.registry is ${registry}, so ${hasTls ? "leave out" : "pass"} --cert and --key.`);
}

/** A named file needs no project, so that a bundle can be checked wherever it is on its way. */
async function chosenBundle(file: string | undefined, flags: ReadFlags): Promise<{ path: string; pin?: string }> {
  if (file !== undefined) return { path: file, pin: flags.sha256?.trim() };
  const airgap = await airgapOf(flags, "the bundle's file");
  return { path: resolve(projectDirectory(), airgap.bundle), pin: flags.sha256?.trim() ?? airgap.sha256 };
}

async function airgapOf(flags: StackOptions, otherwise: string): Promise<SpecAirgap> {
  const { readSpec, specFilesIn } = await import("../spec/load.js");
  const read = specFilesIn(projectDirectory()).length > 0 ? readSpec({ stack: await specStackOf(flags) }) : undefined;
  if (read?.valid.airgap) return read.valid.airgap;
  if (read?.problems.length) throw new ProblemsError(read.problems);
  throw new InputError(`There is no spec with airgap here. Pass ${otherwise}.`);
}

function report({ path, digest, manifest }: Bundle, state: string, json: boolean | undefined): void {
  const { files, ...contents } = manifest;
  const size = files.reduce((total, file) => total + file.size, 0);
  const binaries = files.map((file) => file.path).filter((name) => name.startsWith("bin/"));
  if (json) return printJson({ path, sha256: digest, size, ...contents, binaries });
  const counts = `images: ${contents.images.length}, charts: ${contents.charts.length}, binaries: ${binaries.length}`;
  process.stdout.write(
    `${path} ${state}: Talos ${contents.talosVersion}, ${counts}, ${Math.ceil(size / MIB)} MiB\nsha256: ${digest}\n`,
  );
}
