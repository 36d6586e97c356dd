// Real Talos machines under QEMU, in namespaces of their own. docs/real-machines.md describes them.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { tmpdir } from "node:os";
import path from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { CHECKOUT } from "../support/checkout";
import { announce } from "../toolchain/tools";
import { type TalosVersion, talosVersions } from "./build/programs";
import { talosSystem } from "./build/system";
import { addressOf, type Site } from "./host/site";

export interface BenchOptions {
  /** What a blank machine boots. */
  talosVersion?: TalosVersion;
  controlPlane?: Site["controlPlane"];
  leases?: Site["leases"];
}

/** With this folder set, a bench goes on running after its scenario, and the next run of that scenario uses it. */
const KEPT = process.env.REAL_KEEP;

/** The first result that is not false or an error. */
export async function eventually<T>(what: string, check: () => Promise<T | false>, seconds = 600, pause = 3) {
  const deadline = Date.now() + seconds * 1000;
  for (;;) {
    let cause: unknown;
    const result = await check().catch((error) => ((cause = error), false as const));
    if (result !== false) return result;
    if (Date.now() > deadline) throw new Error(`Gave up after ${seconds} s of waiting for ${what}.`, { cause });
    await sleep(pause * 1000);
  }
}

export class Bench {
  private hostEnded?: Promise<unknown>;

  private constructor(
    readonly name: string,
    readonly directory: string,
  ) {}

  static async start(name: string, options: BenchOptions = {}): Promise<Bench> {
    const directory = KEPT ? path.resolve(KEPT, name) : mkdtempSync(path.join(tmpdir(), "talos-bench-"));
    const bench = new Bench(name, directory);
    if (!(await bench.ask("accelerator").catch(() => false))) await bench.startHost(options);
    announce(`bench: ${name} uses ${await bench.ask("accelerator")}, with its logs in ${bench.path("logs")}`);
    return bench;
  }

  private async startHost(options: BenchOptions) {
    const { talosVersion = talosVersions.newer, controlPlane = "outside", leases = "slower" } = options;
    const systems = [];
    const versions = [...new Set([talosVersion, talosVersions.newer])];
    for (const version of versions) systems.push(await talosSystem(version, versions));
    const site: Site = { directory: this.directory, systems, controlPlane, leases, keep: Boolean(KEPT) };
    rmSync(this.path("control"), { force: true });
    mkdirSync(this.path("logs"), { recursive: true });
    const log = openSync(this.path("logs", "host.log"), "a");
    const namespaces = ["--user", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"];
    const main = ["--import", pathToFileURL(require.resolve("tsx")).href, path.join(__dirname, "host", "main.ts")];
    const host = spawn("unshare", [...namespaces, process.execPath, ...main, JSON.stringify(site)], {
      detached: true,
      stdio: [KEPT ? "ignore" : "pipe", log, log],
    });
    if (KEPT) host.unref();
    this.hostEnded = once(host, "exit");
    writeFileSync(this.path("pid"), String(host.pid));
    const ended = () => host.exitCode !== null;
    await eventually("the bench's host", async () => ended() || this.ask("accelerator"), 120, 0.5);
    if (ended()) throw new Error(`The bench did not start:\n${readFileSync(`/proc/self/fd/${log}`, "utf8")}`);
  }

  path(...names: string[]): string {
    return path.join(this.directory, ...names);
  }

  private ask(action: string, ...machines: number[]): Promise<unknown> {
    return new Promise((resolve, reject) => {
      get({ socketPath: this.path("control"), path: ["", action, ...machines].join("/"), agent: false }, (response) =>
        json(response).then(
          (body) => (response.statusCode === 200 ? resolve(body) : reject(new Error(`${body}`))),
          reject,
        ),
      ).on("error", reject);
    });
  }

  /** The same command, but on the machines' network, from which nothing else can be reached. */
  inside(program: string, args: string[]): [string, string[]] {
    const target = readFileSync(this.path("pid"), "utf8");
    return ["nsenter", ["--target", target, "--user", "--net", "--preserve-credentials", "--", program, ...args]];
  }

  /** A machine by the last part of its address: 11 to 15, or 21 to 25. */
  machine(number: number) {
    const consoleFile = this.path("logs", `console-${number}.log`);
    return {
      address: addressOf(number),
      powerOn: () => this.ask("power-on", number),
      /** Cuts the power. */
      powerOff: () => this.ask("power-off", number),
      isOn: () => this.ask("is-on", number) as Promise<boolean>,
      replaceDisks: () => this.ask("replace-disks", number),
      etcdIsHealthy: () => this.ask("etcd-health", number) as Promise<boolean>,
      /** All that it has printed, over every boot. */
      console: () => (existsSync(consoleFile) ? readFileSync(consoleFile, "utf8") : ""),
    };
  }

  /** From their next boots on, each of the two machines is at the other's `address`. */
  swapLeases(first: number, second: number): Promise<unknown> {
    return this.ask("swap-leases", first, second);
  }

  /** Leaves the logs in the checkout. */
  async stop(): Promise<void> {
    if (KEPT) return announce(`bench: still running. End it with: kill -KILL $(cat ${this.path("pid")})`);
    cpSync(this.path("logs"), path.join(CHECKOUT, "test-reports", "real", this.name), { recursive: true });
    await this.ask("stop");
    await this.hostEnded;
  }
}

export type BenchMachine = ReturnType<Bench["machine"]>;
