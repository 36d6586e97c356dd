// Deploys the workloads, and measures what their client sees while something is done to the cluster.
import { appendFileSync, createWriteStream, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { succeeds } from "../../support/run";
import { announce } from "../../toolchain/tools";
import { type BenchMachine, eventually } from "../bench";
import type { Operator } from "../operator";
import type { Counts } from "./client";
import { MANIFESTS, NAMESPACE, readyAddresses, VOLUME_PATH } from "./manifests";

const CLIENT = ["--import", pathToFileURL(require.resolve("tsx")).href, path.join(__dirname, "client.ts")];

export class Load {
  private readonly journal: string;

  constructor(
    private readonly operator: Operator,
    private readonly volumeMachine: BenchMachine,
  ) {
    this.journal = operator.bench.path("logs", "records.log");
    appendFileSync(this.journal, "");
  }

  async deploy(): Promise<void> {
    const file = this.operator.bench.path("workloads.json");
    writeFileSync(file, JSON.stringify({ apiVersion: "v1", kind: "List", items: MANIFESTS }));
    await this.operator.kubectl("apply", "--validate=false", "--filename", file);
    await this.replicasAreReady();
  }

  /** The client runs from before `work` until every replica is back and the store has taken a further record. */
  async during(title: string, work: () => Promise<unknown>) {
    const { bench, workspace } = this.operator;
    const echo = createWriteStream(bench.path("logs", "client.log"), { flags: "a" });
    echo.write(`# ${title}\n`);
    const started = Date.now();
    const client = workspace.start(process.execPath, [...CLIENT, bench.path("kubeconfig"), this.journal], { echo });
    try {
      await client.until(this.nextRecord());
      await work();
      await this.replicasAreReady();
      await client.until(this.nextRecord());
    } finally {
      process.kill(client.pid, "SIGTERM");
      await client.done.finally(() => echo.end());
    }
    const seconds = Math.round((Date.now() - started) / 1000);
    const counts: Counts = JSON.parse((await succeeds(client.done)).stdout);
    const result = { step: title, ...counts, lost: (await this.lostRecords()).length, seconds };
    announce(JSON.stringify(result));
    appendFileSync(bench.path("logs", "counts.jsonl"), `${JSON.stringify(result)}\n`);
    return result;
  }

  /** Those acknowledged in any step so far that are not on the node's disk. */
  async lostRecords(): Promise<string[]> {
    const stored = await this.operator.talosctl(this.volumeMachine, "read", `${VOLUME_PATH}/records`);
    const kept = new Set(stored.split("\n"));
    return this.acknowledged().filter((record) => !kept.has(record));
  }

  private acknowledged(): string[] {
    return readFileSync(this.journal, "utf8").match(/(?<=^acknowledged )\d+$/gm) ?? [];
  }

  private nextRecord(): Promise<unknown> {
    const before = this.acknowledged().length;
    return eventually("the store to take a record", async () => this.acknowledged().length > before, 600, 0.5);
  }

  private replicasAreReady(): Promise<unknown> {
    return eventually("every replica to be Ready", async () => {
      const { items } = JSON.parse(await this.operator.kubectl("get", `--raw=/api/v1/namespaces/${NAMESPACE}/pods`));
      return readyAddresses(items, "web").length === 2 && readyAddresses(items, "store").length === 1;
    });
  }
}
