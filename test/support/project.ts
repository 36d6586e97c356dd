import { cpSync, readFileSync, rmSync, statSync } from "node:fs";
import path from "node:path";
import YAML from "yaml";
import { toolPath } from "../toolchain/tools";
import { writeFiles } from "./checkout";
import { type Running, type RunOptions, type RunResult, succeeds } from "./run";
import type { Workspace } from "./workspace";

/** Node 20 parses extra CAs at every start, which triples its cost. Only installs leave the machine and need them. */
const onLoopback = (options: RunOptions = {}) => ({
  ...options,
  env: { NODE_EXTRA_CA_CERTS: undefined, ...options.env },
});

/** A Pulumi project in a workspace. Its commands act on the selected stack. */
export class Project {
  constructor(
    readonly workspace: Workspace,
    readonly directory: string,
  ) {}

  path(...names: string[]): string {
    return path.join(this.directory, ...names);
  }

  read(name: string): string {
    return readFileSync(this.path(name), "utf8");
  }

  write(files: Record<string, string | Buffer>): void {
    writeFiles(this.directory, files);
  }

  /** Changes cluster.yaml as plain data. Comments are lost. */
  editSpec(edit: (spec: ReturnType<typeof YAML.parse>) => void): void {
    const spec = YAML.parse(this.read("cluster.yaml"));
    edit(spec);
    this.write({ "cluster.yaml": YAML.stringify(spec) });
  }

  run(program: string, args: string[], options?: RunOptions): Promise<RunResult> {
    return this.workspace.run(program, args, { cwd: this.directory, ...options });
  }

  /** The project's own command. */
  talosStack(args: string[], options?: RunOptions): Promise<RunResult> {
    return this.startTalosStack(args, options).done;
  }

  startTalosStack(args: string[], options?: RunOptions): Running {
    const program = this.path("node_modules", ".bin", "talos-stack");
    return this.workspace.start(program, args, { cwd: this.directory, ...onLoopback(options) });
  }

  pulumi(args: string[], options?: RunOptions): Promise<RunResult> {
    return this.run(toolPath("pulumi"), args, onLoopback(options));
  }

  async initStack(name = "dev"): Promise<this> {
    await succeeds(this.pulumi(["stack", "init", name]));
    return this;
  }

  startPulumi(args: string[]): Running {
    return this.workspace.start(toolPath("pulumi"), args, onLoopback({ cwd: this.directory }));
  }

  /** It skips the preview, which would double the time. */
  startUp(...flags: string[]): Running {
    return this.startPulumi(["up", "--yes", "--skip-preview", ...flags]);
  }

  tryUp(...flags: string[]): Promise<RunResult> {
    return this.startUp(...flags).done;
  }

  /** Throws unless it succeeds, or if a full up says that it left something out. */
  async up(...flags: string[]): Promise<RunResult> {
    const result = await succeeds(this.tryUp(...flags));
    const isFull = !flags.some((flag) => /^--(target|exclude)/.test(flag));
    if (isFull && result.output.includes("was left out of this update. Run pulumi up without --target or"))
      throw new Error(result.output);
    return result;
  }

  tryDestroy(...flags: string[]): Promise<RunResult> {
    return this.pulumi(["destroy", "--yes", "--skip-preview", ...flags]);
  }

  /** What an up would change, as sorted lines such as `update lab-cp-1`. Throws if the preview fails. */
  async preview(...flags: string[]): Promise<string[]> {
    const { steps = [] } = JSON.parse((await succeeds(this.pulumi(["preview", "--json", ...flags]))).stdout);
    return (steps as { op: string; urn: string }[])
      .filter(({ op }) => op !== "same")
      .map(({ op, urn }) => `${op} ${urn.split("::").at(-1)}`)
      .sort();
  }

  /** The stack's outputs, with secrets in plain text. The leak search leaves this output out. */
  outputs() {
    return this.askedFor(["stack", "output", "--json", "--show-secrets"]);
  }

  /** The whole export; the resources are in `deployment.resources`. */
  exportState({ showSecrets = false } = {}) {
    return this.askedFor(["stack", "export", ...(showSecrets ? ["--show-secrets"] : [])]);
  }

  /** Removes the lock that a killed run leaves, as its operator would. */
  async unlock(): Promise<void> {
    // The file backend writes in place, so a kill can leave the checkpoint empty beside its copy.
    const checkpoint = this.workspace.path("backend", ".pulumi/stacks/lab/dev.json");
    if (statSync(checkpoint, { throwIfNoEntry: false })?.size === 0) cpSync(`${checkpoint}.bak`, checkpoint);
    await succeeds(this.pulumi(["cancel", "--yes"]));
  }

  /** Another checkout of the same project, on the same backend. */
  async copyTo(name: string, stack = "dev"): Promise<Project> {
    const copy = new Project(this.workspace, this.workspace.path(name));
    rmSync(copy.directory, { recursive: true, force: true });
    cpSync(this.directory, copy.directory, { recursive: true, verbatimSymlinks: true });
    await succeeds(copy.pulumi(["stack", "select", stack]));
    return copy;
  }

  private async askedFor(args: string[]) {
    return JSON.parse(this.workspace.expectSecrets(await succeeds(this.pulumi(args))).stdout);
  }
}
