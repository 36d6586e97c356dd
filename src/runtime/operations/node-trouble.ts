import { parseDuration } from "../support/wait";
import { MachineConfig } from "../talos/machine-config";
import { isShuttingDown } from "../talos/node";
import { describeLinks, linksForVips, missingLinks } from "../talos/vip-links";
import type { Link } from "../talos/vip-links";
import type { NodeClient } from "../tools/talosctl/node-client";
import { parseResources } from "../tools/talosctl/node-client";

/** What a node says is wrong with it. Masked. */
export interface Trouble {
  /** One line each. */
  readonly findings: readonly string[];
  /** The events and the last log lines of its failing services. */
  readonly evidence: readonly string[];
}

interface MachineStatus {
  readonly stage?: string;
  readonly status?: { readonly unmetConditions?: readonly { name: string; reason: string }[] | null };
}

/** The output of a talosctl command, or nothing when the node cannot tell. */
type Ask = (...args: string[]) => Promise<string>;

const HANDSHAKE_PATIENCE_MS = 5_000;
/** A node in trouble is often a slow one. */
const CALL_PATIENCE_MS = 20_000;
/** Talos starts a crashed service again after five seconds. */
const CRASH_LOOP_MS = 30_000;
const LOG_LINES = 30;
const LONGEST_FINDING = 1000;
/** Services are reported one by one, and no Node is Ready before a CNI is installed. */
const UNINFORMATIVE_CONDITIONS = ["services", "nodeReady"];

/** Only reads, and never fails: an old Talos lacks some of these resources, and a sick node drops calls. */
export async function askForTrouble(node: NodeClient): Promise<Trouble> {
  const presence = await node.presence(undefined, HANDSHAKE_PATIENCE_MS);
  if (presence.state !== "ours" && presence.state !== "maintenance") return { findings: [], evidence: [] };
  const options = { timeoutMs: CALL_PATIENCE_MS, secretOutput: true };
  const ask: Ask = (...args) =>
    (presence.state === "ours" ? node.run(args, options) : node.runInsecure(args, undefined, options)).catch(() => "");
  const [machine, vip, services] = await Promise.all([
    machineFindings(ask),
    presence.state === "ours" ? vipFindings(ask) : [],
    presence.state === "ours" ? failingServices(ask) : [],
  ]);
  const { mask } = node.talosctl.masker;
  const findings = [...machine, ...vip, ...services.map(({ finding }) => finding)];
  return {
    // Masked first, since half a secret would no longer be recognised.
    findings: findings.map((finding) => mask(finding).replace(/\s+/g, " ").slice(0, LONGEST_FINDING)),
    evidence: services.map(({ evidence }) => mask(evidence)),
  };
}

async function get<Spec>(ask: Ask, ...what: string[]) {
  return parseResources<Spec>(await ask("get", ...what, "--output", "json"));
}

async function machineFindings(ask: Ask): Promise<string[]> {
  const [machine] = await get<MachineStatus>(ask, "machinestatus");
  if (!machine) return [];
  const { stage = "unknown", status } = machine.spec;
  const unmet = (status?.unmetConditions ?? [])
    .filter(({ name }) => !UNINFORMATIVE_CONDITIONS.includes(name))
    .map(({ name, reason }) => `${name}: ${reason}`);
  if (stage === "running") return unmet;
  if (isShuttingDown(stage)) return [`its stage is ${stage}; if it stays there, power-cycle it`];
  const [installs, volumes] = await Promise.all([
    get<{ phase?: string; error?: string }>(ask, "unattendedinstallstatus"),
    get<{ errorMessage?: string }>(ask, "volumestatus"),
  ]);
  return [
    `its stage is ${stage}`,
    ...installs
      .filter(({ spec }) => spec.phase !== "installed")
      .map(({ spec }) => `its install is ${spec.phase ?? "pending"}${spec.error ? `: ${spec.error}` : ""}`),
    ...volumes.flatMap(({ metadata, spec }) =>
      spec.errorMessage ? `volume ${metadata.id}: ${spec.errorMessage}` : [],
    ),
    ...unmet,
  ];
}

/** Talos waits for a VIP's link to appear, and shows no error. */
async function vipFindings(ask: Ask): Promise<string[]> {
  const [config] = await get<unknown>(ask, "machineconfig", "v1alpha1");
  const needed = typeof config?.spec === "string" ? linksForVips(new MachineConfig(config.spec)) : [];
  const found = needed.length > 0 ? await get<Omit<Link, "name">>(ask, "links") : [];
  const links = found.map(({ metadata, spec }) => ({ ...spec, name: metadata.id }));
  const missing = links.length > 0 ? missingLinks(needed, links) : [];
  return missing.map((link) => `it has no link ${link} for the VIP. Its links are: ${describeLinks(links)}`);
}

export async function listServices(ask: Ask) {
  const rows = (await ask("service")).matchAll(/^\S*\s+(\S+)\s+([A-Z][a-z]+)\s+(OK|Fail|\?)\s/gm);
  return [...rows].map(([, id, state, health]) => ({ id: id!, state: state!, health: health! }));
}

/** Those that are not up, or not yet. */
export async function failingServices(ask: Ask, services = listServices(ask)) {
  const suspects = (await services).filter(({ state, health }) =>
    state === "Running" ? health !== "OK" : state !== "Finished" && state !== "Skipped",
  );
  const reports = await Promise.all(suspects.map(({ id, state, health }) => examine(ask, id, state, health)));
  return reports.filter((report) => report !== undefined);
}

async function examine(ask: Ask, id: string, state: string, health: string) {
  const status = await ask("service", id);
  const newestFirst = [...status.matchAll(/\[[A-Z][a-z]+\]: (.*) \((\S+) ago\)\s*$/gm)];
  // One that crashes and restarts is Running for a moment, and its error is then the event before.
  const isRecent = (age: string) => state !== "Running" || (parseDuration(age) ?? 0) < CRASH_LOOP_MS;
  const error = newestFirst
    .slice(0, 2)
    .find(([, message, age]) => /error|fail|exited/i.test(message!) && isRecent(age!))?.[1];
  // Some services have no health check.
  if (state === "Running" && health === "?" && !error) return undefined;
  const log = error ? (await ask("logs", id, "--tail", `${LOG_LINES}`)).trim() : "";
  // From 1.12 Talos quotes the log in the error itself.
  const lastLine = error?.includes("(last log ") ? "" : log.slice(log.lastIndexOf("\n") + 1).replace(/^\S+: /, "");
  const condition = state !== "Running" ? `is ${state}` : health === "Fail" ? "is unhealthy" : "keeps restarting";
  const reason = error ?? newestFirst[0]?.[1];
  return {
    id,
    isCrashing: state === "Failed" || /going to restart/.test(error ?? ""),
    finding: `service ${id} ${condition}${reason ? `: ${reason}` : ""}${lastLine && `. Its log ends with: ${lastLine}`}`,
    evidence: `${status.trim()}\n${log}`,
  };
}
