import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { pathToFileURL } from "node:url";
import type { StateServer } from "../state-server/state-server";
import { installPlugins } from "../toolchain/plugins";
import { anyTalosctl, type TestedTalosctl } from "../toolchain/talosctl-versions";
import { pathWith } from "../toolchain/tools";
import type { Bucket } from "./bucket";
import { CHECKOUT, GENERATOR, linkModules, writeFiles, writeRuntime } from "./checkout";
import { filesBelow, findLeaks, type Haystacks } from "./leaks";
import { Project } from "./project";
import { type Running, type RunOptions, type RunResult, start, succeeds } from "./run";

export interface WorkspaceOptions {
  /** The one on PATH. The default is the newest. */
  talosctl?: TestedTalosctl;
  /** Samples the arguments and environments of everything that runs, for `leaks`. */
  watchProcesses?: boolean;
  /** Holds the stacks and encrypts their secrets, in place of the file backend and its passphrase. */
  stateServer?: StateServer;
  /** Holds the stacks in place of the file backend. */
  bucket?: Bucket;
}

/** The caller's own Pulumi, cloud, Talos and npm settings must not reach a test. */
const INHERITED_SETTINGS =
  /^(PULUMI_|AWS_|VAULT_|TALOS(?!_STACK_SCRATCH$)|VITEST|NODE_ENV$|FORCE_COLOR$|npm_(?!config_)|npm_config_local_prefix$)/;

/** An operator's machine: a temporary folder outside the checkout, with its own Pulumi home and file backend. */
export class Workspace {
  readonly root = realpathSync(mkdtempSync(path.join(tmpdir(), "talos-stack-test-")));
  /** What every program gets. Tests may change it. */
  readonly env: NodeJS.ProcessEnv;
  readonly samples = new Set<string>();
  private readonly results = new Set<RunResult>();
  private readonly started: Running[] = [];

  constructor(private readonly options: WorkspaceOptions = {}) {
    for (const name of ["backend", "tmp"]) mkdirSync(this.path(name));
    installPlugins(this.path("pulumi-home"));
    this.env = {
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !INHERITED_SETTINGS.test(name))),
      PATH: [path.dirname((options.talosctl ?? anyTalosctl()).path), pathWith("pulumi")].join(path.delimiter),
      TMPDIR: this.path("tmp"),
      TALOSCONFIG: this.path("tmp", "talosconfig"),
      KUBECONFIG: this.path("tmp", "kubeconfig"),
      KUBECACHEDIR: this.path("tmp", "kube-cache"),
      NO_COLOR: "1",
      NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ""} --require ${JSON.stringify(path.join(__dirname, "loopback-only.cjs"))}`,
      PULUMI_HOME: this.path("pulumi-home"),
      ...(options.stateServer?.env ?? {
        PULUMI_BACKEND_URL: pathToFileURL(this.path("backend")).href,
        PULUMI_CONFIG_PASSPHRASE: "for tests only",
      }),
      ...options.bucket?.env,
      PULUMI_SKIP_UPDATE_CHECK: "true",
      PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
    };
  }

  path(...names: string[]): string {
    return path.join(this.root, ...names);
  }

  /** `options.env` adds to the workspace's environment. */
  start(program: string, args: string[], options: RunOptions = {}): Running {
    const samples = this.options.watchProcesses ? this.samples : undefined;
    const running = start(program, args, { cwd: this.root, samples, ...options, env: { ...this.env, ...options.env } });
    running.done.then(
      (result) => this.results.add(result),
      () => {},
    );
    this.started.push(running);
    return running;
  }

  run(program: string, args: string[], options?: RunOptions): Promise<RunResult> {
    return this.start(program, args, options).done;
  }

  /** Runs the compiled `create-talos-stack`. */
  generator(args: string[], options?: RunOptions): Promise<RunResult> {
    return this.run(process.execPath, [GENERATOR, ...args], options);
  }

  /** A project of the given files, with the runtime and linked packages, and a stack named dev. */
  async project(name: string, files: Record<string, string>): Promise<Project> {
    const directory = this.path(name);
    const compilerOptions = { target: "es2022", module: "commonjs", moduleResolution: "node", noCheck: true };
    writeFiles(directory, {
      "Pulumi.yaml": `name: ${name}\nruntime: nodejs\n`,
      "package.json": JSON.stringify({ name, private: true }),
      "tsconfig.json": JSON.stringify({ compilerOptions: { ...compilerOptions, esModuleInterop: true } }),
      ...files,
    });
    await writeRuntime(directory);
    linkModules(directory);
    return new Project(this, directory).initStack();
  }

  /** A project from the real generator, with linked packages instead of an install, and a stack named dev. */
  async generate(name: string, flags: string[] = []): Promise<Project> {
    await succeeds(this.generator([name, "--yes", "--no-install", "--no-git", ...flags]));
    linkModules(this.path(name));
    return new Project(this, this.path(name)).initStack();
  }

  /** The tarball of the compiled checkout. */
  async pack(): Promise<string> {
    const args = ["pack", "--ignore-scripts", "--silent", "--pack-destination", this.root];
    const { stdout } = await succeeds(this.run("npm", args, { cwd: CHECKOUT }));
    return this.path(stdout.trim().split("\n").at(-1)!);
  }

  /** As a user gets it: from the packed package, with a real install. Slow. */
  async generateFromTarball(name: string, flags: string[] = []): Promise<Project> {
    const installed = this.path("generator", "node_modules", ".bin", "create-talos-stack");
    const env = { npm_config_prefer_offline: "true" };
    await succeeds(this.run("npm", ["install", "--prefix", this.path("generator"), await this.pack()], { env }));
    await succeeds(this.run(installed, [name, "--yes", "--package-manager", "npm", ...flags], { env }));
    return new Project(this, this.path(name)).initStack();
  }

  /** Takes a command that was asked to print secrets out of the leak search. Its stderr stays in. */
  expectSecrets(result: RunResult): RunResult {
    this.results.delete(result);
    this.results.add({ ...result, stdout: "", output: result.stderr });
    return result;
  }

  /** Where these secrets show: in any output so far, any file (state and logs too), or any sampled process. */
  leaks(secrets: string[]): string[] {
    const outputs = [...this.results].map(({ command, stdout, stderr }, index) => [
      `the output of ${command} (run ${index + 1})`,
      `${stdout}\n${stderr}`,
    ]);
    const processes = [...this.samples].map((sample, index) => [`process ${index}: ${sample.slice(0, 60)}`, sample]);
    const files = {
      ...filesBelow(this.root),
      ...sharedMemoryFiles(),
      ...(this.options.stateServer ?? this.options.bucket)?.stored(),
    };
    return findLeaks(secrets, { ...Object.fromEntries([...outputs, ...processes]), ...files });
  }

  async remove(): Promise<void> {
    await Promise.allSettled(this.started.map((running) => running.kill()));
    rmSync(this.root, { recursive: true, force: true });
  }
}

/** The runtime's private files live here on Linux. Other programs' files come and go, and may be unreadable. */
function sharedMemoryFiles(): Haystacks {
  const names = existsSync("/dev/shm") ? readdirSync("/dev/shm").filter((name) => name.includes("talos")) : [];
  const read = (file: string, below: (file: string) => Haystacks): Haystacks => {
    try {
      return below(file);
    } catch {
      return {};
    }
  };
  const files = names.map((name) => path.join("/dev/shm", name));
  const asFile = (file: string) => ({ [file]: readFileSync(file) });
  return Object.assign({}, ...files.flatMap((file) => [read(file, asFile), read(file, filesBelow)]));
}
