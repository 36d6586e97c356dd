// A program on the bench's network that uses the workloads until SIGTERM, and then prints its counts.
// Its arguments are a kubeconfig, and the journal of the records that it has sent and that were acknowledged.
import { appendFileSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import YAML from "yaml";
import { GREETING, NAMESPACE, PORTS, readyAddresses } from "./manifests";

export interface Counts {
  requests: number;
  failures: number;
  /** The longest that a successful request took. */
  slowestMs: number;
  records: number;
  /** The store has one replica, so it takes no record while its node is down. */
  unacknowledged: number;
}

const TIMEOUT_MS = 10_000;
const [kubeconfigFile, journal] = process.argv.slice(2) as [string, string];
const counts: Counts = { requests: 0, failures: 0, slowestMs: 0, records: 0, unacknowledged: 0 };
const log = (message: string) => console.error(`${new Date().toISOString()} ${message}`);

let stopped = false;
process.on("SIGTERM", () => (stopped = true));

/** One attempt, which is never repeated. */
function get(url: string, agent: https.Agent | false = false): Promise<string> {
  return new Promise((resolve, reject) => {
    (agent ? https : http)
      .get(url, { agent, signal: AbortSignal.timeout(TIMEOUT_MS) }, (response) =>
        text(response).then(
          (body) => (response.statusCode === 200 ? resolve(body) : reject(new Error(`status ${response.statusCode}`))),
          reject,
        ),
      )
      .on("error", reject);
  });
}

const { clusters, users } = YAML.parse(readFileSync(kubeconfigFile, "utf8"));
const [{ cluster }, { user }] = [clusters[0], users[0]];
const apiAgent = new https.Agent({
  keepAlive: true,
  ca: Buffer.from(cluster["certificate-authority-data"], "base64"),
  cert: Buffer.from(user["client-certificate-data"], "base64"),
  key: Buffer.from(user["client-key-data"], "base64"),
});

let replicas = { web: [] as string[], store: [] as string[] };

async function findReplicas(): Promise<void> {
  const { items } = JSON.parse(await get(`${cluster.server}/api/v1/namespaces/${NAMESPACE}/pods`, apiAgent));
  const found = { web: readyAddresses(items, "web"), store: readyAddresses(items, "store") };
  if (JSON.stringify(found) !== JSON.stringify(replicas)) log(`ready: ${JSON.stringify(found)}`);
  replicas = found;
}

/** Like kube-proxy, it keeps the last known replicas while the API is away. */
async function followReplicas(): Promise<void> {
  while (!stopped) {
    await sleep(1000);
    await findReplicas().catch((error) => log(`the API is away: ${error}`));
  }
}

async function expectAnswer(app: keyof typeof PORTS, turn: number, path: string, expected: string): Promise<void> {
  const address = replicas[app][turn % replicas[app].length];
  if (!address) throw new Error("no replica is Ready");
  const answer = await get(`http://${address}:${PORTS[app]}${path}`).catch(String);
  if (answer !== expected) throw new Error(`${address}: ${answer}`);
}

async function request(): Promise<void> {
  const started = performance.now();
  try {
    await expectAnswer("web", counts.requests++, "/", GREETING);
    counts.slowestMs = Math.max(counts.slowestMs, Math.round(performance.now() - started));
  } catch (error) {
    counts.failures++;
    log(`a request failed: ${error}`);
  }
}

let lastRecord = readFileSync(journal, "utf8").match(/^sent /gm)?.length ?? 0;

async function appendRecord(): Promise<void> {
  const record = String(++lastRecord);
  appendFileSync(journal, `sent ${record}\n`);
  try {
    await expectAnswer("store", 0, `/cgi-bin/append?${record}`, record);
    appendFileSync(journal, `acknowledged ${record}\n`);
    counts.records++;
  } catch {
    counts.unacknowledged++;
  }
}

/** Keeps to the clock, so that a slow answer does not spare the cluster the next request. */
async function every(milliseconds: number, work: () => Promise<void>): Promise<void> {
  const started = [];
  for (let due = performance.now(); !stopped; due += milliseconds) {
    started.push(work());
    await sleep(Math.max(0, due + milliseconds - performance.now()));
  }
  await Promise.all(started);
}

async function main(): Promise<void> {
  await findReplicas();
  await Promise.all([followReplicas(), every(100, request), every(1000, appendRecord)]);
  console.log(JSON.stringify(counts));
}

void main();
