// Someone at a terminal on the bench's network, with the product, talosctl and kubectl.
import { createWriteStream, existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import YAML from "yaml";
import { writeRuntime } from "../support/checkout";
import { Project } from "../support/project";
import { type Running, type RunOptions, type RunResult, succeeds } from "../support/run";
import { Workspace } from "../support/workspace";
import { anyTalosctl } from "../toolchain/talosctl-versions";
import { toolPath } from "../toolchain/tools";
import { type Bench, type BenchMachine, eventually } from "./bench";
import { ETCD_HEALTH_PORT, HOST, REGISTRY_PORT } from "./host/site";

/** Only npm runs outside the bench's network. */
export class BenchWorkspace extends Workspace {
  constructor(private readonly bench: Bench) {
    super();
  }

  override start(program: string, args: string[], options?: RunOptions): Running {
    return program === "npm"
      ? super.start(program, args, options)
      : super.start(...this.bench.inside(program, args), options);
  }
}

export const EMULATED_TIMEOUTS = { node: "15m", health: "15m" };

export const document = (kind: string, more: object) => ({ apiVersion: "v1alpha1", kind, ...more });

/** What a config needs on the bench: its registry, and no pod whose image it lacks. */
export function benchPatches(contract: string) {
  const mirror = `http://${HOST}:${REGISTRY_PORT}`;
  const etcd = { extraArgs: { "listen-metrics-urls": `http://0.0.0.0:${ETCD_HEALTH_PORT}` } };
  if (contract !== "v1.14") {
    return {
      all: [{ machine: { registries: { mirrors: { "*": { endpoints: [mirror], skipFallback: true } } } } }],
      controlplane: [{ cluster: { etcd, coreDNS: { disabled: true }, proxy: { disabled: true } } }],
    };
  }
  return {
    all: [document("RegistryMirrorConfig", { name: "*", endpoints: [{ url: mirror }], skipFallback: true })],
    controlplane: [
      { cluster: { etcd } },
      ...["KubeCoreDNSConfig", "KubeProxyConfig"].map((kind) => document(kind, { enabled: false })),
    ],
  };
}

export class Operator {
  readonly workspace: Workspace;
  /** The project named lab, once a step has made it. */
  readonly project: Project;

  private constructor(readonly bench: Bench) {
    this.workspace = new BenchWorkspace(bench);
    // The backend is the bench's, so that it is kept with it.
    mkdirSync(bench.path("backend"), { recursive: true });
    this.workspace.env.PULUMI_BACKEND_URL = pathToFileURL(bench.path("backend")).href;
    this.project = new Project(this.workspace, bench.path("lab"));
  }

  /** On a kept bench, the project gets the runtime as it is compiled now. */
  static async at(bench: Bench): Promise<Operator> {
    const operator = new Operator(bench);
    if (existsSync(operator.project.directory)) {
      await writeRuntime(operator.project.directory);
      await succeeds(operator.project.pulumi(["stack", "select", "dev"]));
    }
    return operator;
  }

  /** A project from the packed package, with a real install. */
  async generate(flags: string[]): Promise<void> {
    const made = await this.workspace.generateFromTarball("lab", [...flags, "--cni=none", "--no-install", "--no-git"]);
    renameSync(made.directory, this.project.directory);
    await this.install();
    const { contract } = YAML.parse(this.project.read("cluster.yaml"));
    for (const [folder, documents] of Object.entries(benchPatches(contract))) {
      this.project.write({
        [`patches/${folder}/bench.yaml`]: documents.map((each) => YAML.stringify(each)).join("---\n"),
      });
    }
    this.project.editSpec((spec) => (spec.timeouts = EMULATED_TIMEOUTS));
  }

  async install(): Promise<void> {
    await succeeds(this.project.run("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund"]));
    await succeeds(this.project.pulumi(["stack", "select", "dev"]));
  }

  /** Runs a command with its output in the bench's logs as it comes. */
  private logged(run: (options: RunOptions) => Promise<RunResult>): Promise<RunResult> {
    const echo = createWriteStream(this.bench.path("logs", "pulumi.log"), { flags: "a" });
    return run({ echo }).finally(() => echo.end());
  }

  tryUp(project = this.project): Promise<RunResult> {
    return this.logged((options) => project.pulumi(["up", "--yes", "--skip-preview"], options));
  }

  /** It throws unless the up succeeds. */
  up(project = this.project): Promise<RunResult> {
    return succeeds(this.tryUp(project));
  }

  /** The project's own command, which must succeed. */
  talosStack(...args: string[]): Promise<RunResult> {
    return succeeds(this.logged((options) => this.project.talosStack(args, options)));
  }

  /** What `talosctl` and `kubectl` use from now on. The default is the project's outputs. */
  async useCredentials(credentials?: { talosconfig?: string; kubeconfig?: string }): Promise<void> {
    const given = credentials ?? (await this.project.outputs());
    for (const name of ["talosconfig", "kubeconfig"]) {
      if (given[name]) writeFileSync(this.bench.path(name), given[name], { mode: 0o600 });
    }
  }

  tryTalosctl({ address }: BenchMachine, args: string[], options?: RunOptions): Promise<RunResult> {
    const target = [`--talosconfig=${this.bench.path("talosconfig")}`, "-e", address, "-n", address];
    return this.workspace.run(anyTalosctl().path, [...args, ...target], options);
  }

  async talosctl(machine: BenchMachine, ...args: string[]): Promise<string> {
    return (await succeeds(this.tryTalosctl(machine, args))).stdout.trim();
  }

  async kubectl(...args: string[]): Promise<string> {
    const kubeconfig = this.bench.path("kubeconfig");
    if (!existsSync(kubeconfig)) throw new Error("No step has saved a kubeconfig yet.");
    const always = [`--kubeconfig=${kubeconfig}`, "--request-timeout=30s"];
    return (await succeeds(this.workspace.run(toolPath("kubectl"), [...always, ...args]))).stdout.trim();
  }

  async inMaintenance(...machines: BenchMachine[]): Promise<void> {
    for (const machine of machines) {
      await eventually(`${machine.address} in maintenance mode`, async () =>
        (await this.talosctl(machine, "get", "machinestatus", "--insecure")).includes("maintenance"),
      );
    }
  }

  async boot(...machines: BenchMachine[]): Promise<void> {
    for (const machine of machines) await machine.powerOn();
    await this.inMaintenance(...machines);
  }

  bootId(machine: BenchMachine): Promise<string> {
    return this.talosctl(machine, "read", "/proc/sys/kernel/random/boot_id");
  }

  /** Changes when the machine reboots or takes a config, even an equal one. */
  async history(machine: BenchMachine): Promise<string> {
    const config = await this.talosctl(machine, "get", "machineconfig", "-o", "jsonpath={.metadata.version}");
    return `boot ${await this.bootId(machine)}, config versions ${config.split(/\s+/).join(" ")}`;
  }

  /** The Kubernetes Nodes by name. */
  async nodes() {
    const { items } = JSON.parse(await this.kubectl("get", "nodes", "-o", "json"));
    return Object.fromEntries(
      items.map(({ metadata, spec, status }) => [
        metadata.name,
        {
          ready: status.conditions.some(({ type, status }) => type === "Ready" && status === "True"),
          cordoned: Boolean(spec.unschedulable),
          labels: metadata.labels,
          ...status.nodeInfo,
        },
      ]),
    );
  }

  /** Waits until there are exactly these Nodes, Ready and not cordoned. */
  readyNodes(...names: string[]) {
    return eventually(`the Nodes ${names.join(", ")} to be Ready`, async () => {
      const nodes = await this.nodes();
      const ready = names.every((name) => nodes[name]?.ready && !nodes[name].cordoned);
      if (ready && Object.keys(nodes).length === names.length) return nodes;
      throw new Error(JSON.stringify(nodes, ["ready", "cordoned", ...Object.keys(nodes)]));
    });
  }

  /** For Nodes whose names Talos chooses. */
  async countReadyNodes(count: number): Promise<void> {
    const ready = async () => Object.values(await this.nodes()).filter((node) => node.ready).length;
    await eventually(`${count} Ready Nodes`, async () => (await ready()) === count);
  }

  /** The hostnames of etcd's voting members, as this machine sees them. */
  async voters(machine: BenchMachine): Promise<string[]> {
    const rows = (await this.talosctl(machine, "etcd", "members")).split("\n").map((line) => line.trim().split(/\s+/));
    return rows.flatMap((columns) => (columns.at(-1) === "false" ? [columns[2]!] : [])).sort();
  }
}
