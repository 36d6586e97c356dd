// Records what the real talosctl and the simulated cluster answer, and plays it back with one read failing. A replay
// starts no program and sleeps nowhere, so every read of an operation can fail in turn for the price of one run.
import { writeFile } from "node:fs/promises";
import { vi } from "vitest";
import { sha256 } from "../../../src/runtime/support/json";
import { KubernetesApi } from "../../../src/runtime/tools/kubernetes/api";
import { NodeClient } from "../../../src/runtime/tools/talosctl/node-client";
import { Talosctl } from "../../../src/runtime/tools/talosctl/talosctl";
import type { Simulator } from "../../simulator";
import { writeSnapshot } from "../../simulator/etcd/snapshot-file";
import { pace } from "./pace";

export interface Read {
  readonly key: string;
  /** How many acts came before it. */
  readonly phase: number;
}

export interface Fault extends Read {
  readonly forGood: boolean;
}

export interface Run {
  readonly acts: string[];
  readonly reads: Read[];
  error?: Error;
}

interface Call<T> {
  readonly key: string;
  /** What it does to the cluster, in words that do not depend on the node through which it is done. */
  readonly act?: string;
  readonly send: () => Promise<T>;
  /** Only a read has one. */
  readonly failure?: (forGood: boolean) => T;
}

const NODE_ACTS = ["reboot", "reset", "upgrade", "bootstrap", "apply-config"];
const UNAVAILABLE = { code: 1, stdout: "", stderr: "rpc error: code = Unavailable desc = lost", timedOut: false };

export class Tape {
  /** The last answer to each call, for each number of acts before it. */
  private readonly answers = [new Map<string, unknown>()];
  private readonly members: Map<string, string>;
  private clean?: Run;

  constructor(private readonly sim: Simulator) {
    this.members = new Map(sim.etcd?.members.map(({ id, node }) => [id, node.name]));
  }

  /** Runs against the cluster, and lets every act through. */
  async record(operation: () => Promise<unknown>): Promise<Run> {
    return (this.clean = await this.run(operation, async (call, { acts }) => {
      if (call.act && !acts.includes(call.act)) this.answers[acts.push(call.act)] = new Map();
      const answers = this.answers[acts.length]!;
      const answer = await call.send();
      answers.set(call.act ?? call.key, answer);
      return answer;
    }));
  }

  /** Sends no act: one that was not recorded ends the run. Until a recording, a new read goes to the cluster. */
  async play(operation: () => Promise<unknown>, fault?: Fault): Promise<Run> {
    let [phase, failed] = [0, false];
    pace.hurried = true;
    const answer = async (call: Call<unknown>, { acts }: Run) => {
      if (call.act) {
        if (!acts.includes(call.act)) acts.push(call.act);
        const recorded = (this.clean?.acts.indexOf(call.act) ?? -1) + 1;
        if (recorded === 0) throw new Error(`stopped at ${call.act}`);
        phase = Math.max(phase, recorded);
        return this.answers[recorded]!.get(call.act);
      }
      if (call.key === fault?.key && phase >= fault.phase && (fault.forGood || !failed)) {
        failed = true;
        return call.failure!(fault.forGood);
      }
      const known = this.answers.slice(0, phase + 1).findLast((answers) => answers.has(call.key));
      if (known) return known.get(call.key);
      if (this.clean && call.failure) return call.failure(false);
      if (this.clean) throw new Error(`${call.key} is not on the tape`);
      const fresh = await call.send();
      this.answers[0]!.set(call.key, fresh);
      return fresh;
    };
    return this.run(operation, answer).finally(() => (pace.hurried = false));
  }

  private async run(operation: () => Promise<unknown>, answer: (call: Call<unknown>, run: Run) => Promise<unknown>) {
    const run: Run = { acts: [], reads: [] };
    const pending: Promise<unknown>[] = [];
    const spies = this.intercept((call) => {
      const read = { key: call.key, phase: run.acts.length };
      const isNew = !run.reads.some(({ key, phase }) => key === read.key && phase === read.phase);
      if (call.failure && !call.act && isNew) run.reads.push(read);
      pending.push(answer(call, run));
      return pending.at(-1) as never;
    });
    await operation().catch((error: Error) => (run.error = error));
    // Calls that ran beside the one that failed go on for a moment, and must not reach the cluster.
    for (let count = -1; count < pending.length; await new Promise(setImmediate)) {
      count = pending.length;
      await Promise.allSettled(pending);
    }
    spies.forEach((spy) => spy.mockRestore());
    return run;
  }

  private intercept(handle: <T>(call: Call<T>) => Promise<T>) {
    const { call: talosctl } = Talosctl.prototype;
    const { call: kubernetes } = KubernetesApi.prototype;
    const { presence } = NodeClient.prototype;
    const describe = (args) => this.describe(args);
    return [
      vi.spyOn(Talosctl.prototype, "call").mockImplementation(async function (this: Talosctl, args, options) {
        const { key, act, online } = describe(args);
        const send = () => talosctl.call(this, args, options);
        // A snapshot comes through a pipe that only the runtime reads, so a replay sends one of its own.
        let wasSent = false;
        const result = await handle({
          ...{ key, act, send: () => ((wasSent = true), send()) },
          failure: online ? () => UNAVAILABLE as never : undefined,
        });
        if (act === "snapshot" && !wasSent && result !== UNAVAILABLE)
          await writeFile(`${args[2] as string}.part`, writeSnapshot({}));
        return result;
      }),
      vi.spyOn(NodeClient.prototype, "presence").mockImplementation(function (this: NodeClient, ...args) {
        const failure = () => ({ state: "silent", reason: "lost" }) as const;
        return handle({ key: `handshake ${this.route.address}`, send: () => presence.apply(this, args), failure });
      }),
      vi.spyOn(KubernetesApi.prototype, "call").mockImplementation(function (this: KubernetesApi, method, path, body) {
        // For good, it is what a proxy with no API server behind it says.
        const failure = (forGood: boolean) => ({ status: forGood ? 404 : 500, message: "lost" });
        return handle({
          key: `${method} ${path}`,
          act: kubernetesAct(method, path, body),
          send: () => kubernetes.call(this, method, path, body),
          failure: method === "GET" ? failure : undefined,
        }) as never;
      }),
    ];
  }

  private describe(args): { key: string; act?: string; online: boolean } {
    const words = args
      .filter((_, index) => args[index - 1] !== "--talosconfig")
      .map((word) => (typeof word === "string" ? word : sha256(word.content).slice(0, 8)));
    const address = words[words.indexOf("--nodes") + 1];
    const node = this.sim.nodes.find((candidate) => candidate.address === address)?.name;
    const etcdActs = {
      snapshot: "snapshot",
      leave: `leave ${node}`,
      "remove-member": `leave ${this.members.get(words[2])}`,
    };
    const act =
      words[0] === "etcd" ? etcdActs[words[1]] : NODE_ACTS.includes(words[0]) ? `${words[0]} ${node}` : undefined;
    return { key: words.join(" "), act, online: words.includes("--nodes") };
  }
}

function kubernetesAct(method: string, path: string, body): string | undefined {
  const [, node] = /^\/api\/v1\/nodes\/([^/?]+)/.exec(path) ?? [];
  if (path.endsWith("/eviction")) return `evict ${body.metadata.name.replace(/^app-/, "")}`;
  if (node && method === "DELETE") return `delete ${node}`;
  const cordoned = body?.spec?.unschedulable;
  return node && cordoned !== undefined ? `${cordoned ? "cordon" : "uncordon"} ${node}` : undefined;
}
