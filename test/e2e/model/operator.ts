import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { ALLOW_QUORUM_LOSS } from "../../../src/runtime/formats/compat/overrides";
import { MachineConfig, type SimulatedNode, type Simulator, startSimulator } from "../../simulator";
import { StateServer } from "../../state-server";
import { clusterProject, type Project, Workspace } from "../../support";
import { compatProject, editCompatCluster } from "../../support/compat-project";
import { anyTalosctl } from "../../toolchain";
import { WrongLeases } from "./leases";
import type { Move } from "./moves";
import { startQuickly } from "./quick-start";

export type Api = "TalosCluster" | "compatible API";
type Nodes = Record<string, { role: string; address: string; hostname?: string }>;

/** Calls that change something. One of them fails, loses its answer, or is where the run is stopped. */
const CALLS = ["ApplyConfiguration", "Reboot", "Upgrade", "LifecycleUpgrade", "EtcdLeaveCluster", "Reset"];
/** The removals of failed updates add up. */
const MOST_REMOVALS = 100;
const SIZES = { controlplane: { fewest: 2, most: 4 }, worker: { fewest: 0, most: 2 } };
/** A step waits for a machine that is gone until its timeout, so the machine comes back after this long. */
const PATIENCE_MS = 4000;

/** Edits one cluster at random, and after every run of the engine checks that no wanted machine was harmed. */
export class CarelessOperator {
  private nodes: Nodes = {};
  /** A changed `env` reboots every node, which takes long, so most patches change `sysctls`. */
  private readonly patch: { env?: Record<string, string>; sysctls?: Record<string, string> } = {};
  private patchLevel = 0;
  private serial = 10;
  private isFinished = true;
  /** The machines that were taken out of the program, as opposed to being replaced. */
  private readonly removed = new Set<string>();
  private readonly story: string[] = [];

  private constructor(
    private readonly api: Api,
    private readonly sim: Simulator,
    private readonly server: StateServer,
    private readonly project: Project,
  ) {}

  static async start(api: Api): Promise<CarelessOperator> {
    const talosVersion = `v1.${anyTalosctl().minor}.0`;
    const sim = await startSimulator({ controlPlanes: 3, workers: 1, talosVersion });
    const stateServer = await StateServer.start();
    const workspace = new Workspace({ stateServer });
    const project = await (api === "TalosCluster"
      ? clusterProject(workspace, sim, { onRemove: "reset", timeouts: { node: "1m", health: "1m" } })
      : compatProject(workspace, sim));
    if (api !== "TalosCluster")
      project.write({ "talos-stack.json": JSON.stringify({ version: 1, maxRemovals: MOST_REMOVALS }) });
    startQuickly(project);
    const operator = new CarelessOperator(api, sim, stateServer, project);
    operator.edit(({ nodes }) => (operator.nodes = nodes));
    await project.up();
    await sim.settled();
    return operator;
  }

  stop() {
    return Promise.all([this.project.workspace.remove(), this.sim.stop(), this.server.stop()]);
  }

  async play(move: Move): Promise<void> {
    this.story.push(JSON.stringify(move));
    if (move.mishap && move.isFollowed) await this.followLeases(move);
    const before = structuredClone(this.nodes);
    const wasFinished = this.isFinished;
    const edit = await this.change(move);
    const after = structuredClone(this.nodes);
    const isPlain = move.run === "up" || move.run === "continue-on-error";
    // When a create fails under --continue-on-error, Pulumi deletes the old apply although the skipped Bootstrap still
    // depends on it, and its state then needs `pulumi state repair`.
    const breaksState = this.api === "compatible API" && edit === "rename" && move.run === "continue-on-error";
    const leases = move.isFollowed || breaksState ? undefined : await this.disturb(move, before, wasFinished);
    const { code, output } = await this.run(this.argumentsOf(move, before), move, leases);
    if (isPlain && move.fault === "none" && !leases) expect(code, this.tell(output)).toBe(0);
    this.isFinished = isPlain && code === 0;
    if (this.isFinished || move.then === "next edit") return;

    // A machine that has been replaced, or half upgraded, cannot be had back by an edit alone.
    if (move.then === "revert" && wasFinished && ["add", "remove", "rename"].includes(edit)) {
      if (edit === "add") this.removed.add(this.machineAt(Object.values(after).at(-1)!.address).name);
      this.declare(before);
      await this.run(["up", "--yes", "--skip-preview"]);
      this.declare(after);
    }
    await this.finish();
  }

  /** One plain up must bring the machines to what is declared, whatever came before. */
  async expectConverged(): Promise<void> {
    await this.finish();
    const listed = this.declaredMachines();
    expect(
      listed.filter((node) => !node.persistentConfig).map(({ name }) => name),
      this.tell(),
    ).toEqual([]);
    await this.sim.settled(listed);
    const names = (nodes: SimulatedNode[]) => nodes.map(({ name }) => name).sort();
    const members = this.sim.etcd.members.map(({ node }) => node);
    expect(names(members), this.tell()).toEqual(names(listed.filter((node) => node.isControlPlane)));
    for (const node of listed) {
      expect(node.config.machine, this.tell()).toMatchObject(this.patch);
      // The old API's applies do not say which Talos a node runs.
      if (this.api === "TalosCluster")
        expect(node.version, this.tell()).toBe(`v1.${anyTalosctl().minor}.${this.patchLevel}`);
    }
    this.story.splice(0, this.story.length - 12);
  }

  async expectCleanPreview(): Promise<void> {
    expect(await this.project.preview(), this.tell()).toEqual([]);
  }

  /** Strikes the machine that the edit is about, if it is about one. */
  private async disturb({ mishap, pick }: Move, before: Nodes, wasFinished: boolean) {
    const addresses = [before, this.nodes].map((nodes) => Object.values(nodes).map(({ address }) => address));
    const all = [...new Set(addresses.flat())];
    const edited = all.filter((address) => !addresses.every((side) => side.includes(address)));
    const subject = this.machineAt(edited[0] ?? all[pick % all.length]);
    // Nothing tells one blank machine from another, or from one that the stack has not met yet.
    const peers = all.map((address) => this.machineAt(address)).filter((peer) => peer !== subject && peer.config);
    if (mishap === "stranger inherits" && !(subject.config && wasFinished)) mishap = "swap";
    if (!mishap) return undefined;
    const leases = await WrongLeases.cause(this.sim, mishap, subject, peers[pick % peers.length]);
    this.story.push(`  ${mishap}: ${leases.machines.join(", ")}`);
    return leases;
  }

  /** New addresses for the same machines are no reason to erase, remove or install any of them. */
  private async followLeases(move: Move): Promise<void> {
    await this.finish();
    const machines = Object.entries(this.nodes).map(([name, node]) => [name, this.machineAt(node.address)] as const);
    await this.disturb(move, this.nodes, true);
    this.declare(Object.fromEntries(machines.map(([name, { address }]) => [name, { ...this.nodes[name], address }])));
    this.isFinished = false;
    await this.finish();
  }

  private async finish(): Promise<void> {
    if (this.isFinished) return;
    const { code, output } = await this.run(["up", "--yes", "--skip-preview"]);
    expect(code, this.tell(output)).toBe(0);
    this.isFinished = true;
  }

  /** Gives the edit that was made, which is another where the one asked for does not fit. */
  private async change({ edit, role, pick }: Move): Promise<Move["edit"]> {
    const nodes = { ...this.nodes };
    const peers = Object.keys(nodes).filter((name) => nodes[name].role === role);
    const name = peers[pick % peers.length];
    // The old API has no upgrade in its applies, and a new address there abandons the old machine.
    if (this.api === "compatible API") edit = ({ upgrade: "patch", readdress: "rename" } as const)[edit] ?? edit;
    if (edit === "add" && peers.length >= SIZES[role].most) edit = "remove";
    else if (edit === "remove" && peers.length <= SIZES[role].fewest) edit = "add";
    else if (!name && (edit === "rename" || edit === "readdress")) edit = "add";

    if (edit === "add" || edit === "readdress") {
      const fresh = await this.sim.addNode(`${role === "worker" ? "w" : "cp"}-${++this.serial}`);
      nodes[edit === "add" ? fresh.name : name] = { role, address: fresh.address, hostname: fresh.name };
    } else if (edit === "upgrade") this.patchLevel++;
    else if (edit === "patch") this.patch[pick % 3 === 0 ? "env" : "sysctls"] = { GREETING: `hello-${++this.serial}` };
    else {
      if (edit === "rename") nodes[`renamed-${++this.serial}`] = { hostname: name, ...nodes[name] };
      else this.removed.add(this.machineAt(nodes[name].address).name);
      delete nodes[name];
    }
    this.declare(nodes);
    return edit;
  }

  private declare(nodes: Nodes): void {
    this.nodes = nodes;
    this.edit((spec) => {
      spec.nodes = nodes;
      spec.talosVersion = `v1.${anyTalosctl().minor}.${this.patchLevel}`;
      spec.patches = { all: Object.keys(this.patch).length > 0 ? [{ machine: this.patch }] : [] };
      spec.rollout = { allowQuorumLoss: this.allowsQuorumLoss, maxRemovals: MOST_REMOVALS };
    });
  }

  /** Two members cannot spare one, and the operator has to say that this is meant. */
  private get allowsQuorumLoss(): boolean {
    return Object.values(this.nodes).filter(({ role }) => role === "controlplane").length === 2;
  }

  private edit(change: (spec) => void): void {
    if (this.api === "TalosCluster") this.project.editSpec(change);
    else editCompatCluster(this.project, change);
  }

  private argumentsOf({ run, pick }: Move, before: Nodes): string[] {
    const quietly = ["--yes", "--skip-preview"];
    if (run === "destroy --run-program") return ["destroy", "--run-program", "--exclude-protected", ...quietly];
    if (!run.startsWith("target")) return ["up", ...quietly, ...(run === "up" ? [] : ["--continue-on-error"])];
    const changed = (from: Nodes, to: Nodes) =>
      Object.keys(from).filter((name) => from[name].address !== to[name]?.address);
    const edited = [
      ...(run === "target new" ? [] : changed(before, this.nodes)),
      ...(run === "target old" ? [] : changed(this.nodes, before)),
    ];
    const all = Object.keys(this.nodes);
    const urnOf = (name: string) => (this.api === "TalosCluster" ? `**::cluster-node-${name}` : `**::${name}-talos-*`);
    const targets = edited.length > 0 ? edited : [all[pick % all.length]];
    return ["up", ...quietly, ...targets.flatMap((name) => ["--target", urnOf(name)])];
  }

  private async run(args: string[], move: Partial<Move> = {}, leases?: WrongLeases) {
    const { fault = "none", skipCalls = 0, staleExports = true } = move;
    const { sim, project } = this;
    const journal = sim.journal.fromNow();
    if (this.api === "compatible API") project.workspace.env[ALLOW_QUORUM_LOSS] = this.allowsQuorumLoss ? "1" : "0";
    this.server.staleExports = staleExports;
    const running = project.startPulumi(args);
    let [seen, wasStopped] = [0, false];
    const at = { method: CALLS, times: 1, where: () => seen++ >= skipCalls };
    if (fault === "refused") sim.hooks.fail(at);
    if (fault === "answer lost") sim.hooks.fail({ ...at, when: "after" }, "injected fault", "UNAVAILABLE");
    // A terminal sends Ctrl-C to the whole process group.
    const stop = () => (fault === "killed" ? running.kill() : process.kill(-running.pid, "SIGINT"));
    if (fault === "killed" || fault === "ctrl-c")
      sim.hooks.on({ ...at, when: "after" }, () => ((wasStopped = true), stop()));
    let harmedElsewhere: string[] = [];
    if (leases) {
      const hasWaited = running.printed(/Command .*(creating|updating|deleting)/).then(() => sleep(PATIENCE_MS));
      await Promise.race([running.done, hasWaited.catch(() => {})]);
      harmedElsewhere = journal.harmed().filter((name) => leases.machines.includes(name));
      await leases.undo();
    }
    const result = await running.done;
    sim.hooks.clear();
    if (wasStopped) await project.pulumi(["cancel", "--yes"]);

    this.story.push(`  pulumi ${args.join(" ")}: ${result.code}: ${journal.changes().join(", ")}`);
    const wanted = this.declaredMachines().map(({ name }) => name);
    const taken = journal.of("reset", "etcd-leave", "etcd-remove", "node-deleted");
    const harmed = taken.filter(({ node, of }) => wanted.includes((of as string) ?? node));
    const story = this.tell(result.output);
    expect(harmed, story).toEqual([]);
    expect(harmedElsewhere, story).toEqual([]);
    expect(
      journal.harmed().filter((name) => name.startsWith("stranger")),
      story,
    ).toEqual([]);
    // Each node's hostname is the name of its machine. The old API's configs name none.
    const misdirected = journal
      .of("apply")
      .filter(({ node, config }) => (new MachineConfig(config).hostname ?? node) !== node);
    expect(
      misdirected.map(({ node }) => node),
      story,
    ).toEqual([]);
    expect(
      journal.nodes("reset").filter((name) => !this.removed.has(name)),
      story,
    ).toEqual([]);
    expect([journal.count("bootstrap"), sim.etcdClusters.length, journal.count("ca-changed")], story).toEqual([
      0, 1, 0,
    ]);
    expect(journal.maxControlPlanesDown(), story).toBeLessThanOrEqual(1);
    return result;
  }

  private machineAt(address: string): SimulatedNode {
    return this.sim.machineAt(address)!;
  }

  private declaredMachines(): SimulatedNode[] {
    return Object.values(this.nodes).map(({ address }) => this.machineAt(address));
  }

  private tell(output = ""): string {
    return [...this.story, output].join("\n");
  }
}
