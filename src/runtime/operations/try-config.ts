// In try mode Talos runs a config without storing it, and goes back to the one before when a timer ends. Any apply in
// another mode stops that timer. A second try restarts it, and would go back to the first, so a try is sent only once.
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, TalosStackError } from "../support/errors";
import { formatDuration, NotYet, WaitTimeout } from "../support/wait";
import { MachineConfig } from "../talos/machine-config";
import type { NodeClient } from "../tools/talosctl/node-client";
import { TalosctlError } from "../tools/talosctl/talosctl";
import type { Cluster } from "./cluster";

const LONGEST_TRY_MS = 120_000;
/** Talos changes links after it has answered, so the first answers may still come over the old ones. */
const STEADY_MS = 10_000;
/** The answer is lost if the address that it would come from has gone. */
const ANSWER_PATIENCE_MS = 15_000;

export interface Trial {
  readonly config: string;
  /** Where the node answers once it runs that config. */
  readonly after: NodeClient;
  /** Runs during the trial. If it throws, the config is not confirmed. */
  readonly check?: () => Promise<void>;
  readonly longestMs?: number;
  readonly moveAdvice: string;
}

/**
 * Returns while the node runs the config on trial and has stayed in reach: the caller confirms it with an apply.
 * False when the node says that the config needs a reboot. Throws once Talos has undone it.
 */
export async function tryConfig(cluster: Cluster, node: NodeClient, trial: Trial): Promise<boolean> {
  const { config, after, longestMs = LONGEST_TRY_MS } = trial;
  const tryMs = Math.min(longestMs, Math.ceil(cluster.options.timeouts.node / 2));
  const tried = new MachineConfig(config);
  const runsIt = async (client: NodeClient) =>
    new MachineConfig((await client.configs()).running).changesTo(tried).length === 0;
  const bootId = await cluster.wait(`the boot id of ${node.label}`, "node", () => node.bootId(), node);
  // etcd has to answer during the trial only if it did before, since the change may be meant to mend it.
  const hadEtcd = tried.role === "controlplane" && (await node.etcdMembers().catch(() => undefined)) !== undefined;

  let sentAt = 0;
  const isTaken = await cluster.wait(`${node.label} to try its config`, "node", async () => {
    sentAt = Date.now();
    try {
      const flags = ["--mode=try", `--timeout=${tryMs}ms`, "--file", { content: config }];
      await node.run(["apply-config", ...flags], { timeoutMs: ANSWER_PATIENCE_MS });
    } catch (error) {
      if (!(error instanceof TalosctlError) || error.neverConnected || error.code === "node-busy") throw error;
      if (error.code === "needs-reboot") return false;
      if (!error.isConnectionFailure)
        throw new TalosStackError(`${node.label} refused its config: ${error.detail}`, { cause: error });
    }
    return true;
  });
  if (!isTaken) return false;
  cluster.log.progress(
    `${node.label} tries its new config, and undoes it in ${formatDuration(tryMs)} if it is cut off`,
  );

  const requireInReach = async () => {
    if ((await after.bootId()) !== bootId) throw new NotYet("another machine answers there, or it has rebooted");
    if (hadEtcd) await after.etcdMembers();
  };
  try {
    await cluster.wait(`${after.label} to answer`, Math.max(1, sentAt + tryMs * 0.75 - Date.now()), async () => {
      await requireInReach();
      await sleep(Math.min(STEADY_MS, tryMs / 12));
      await requireInReach();
      if (!(await runsIt(after))) throw new NotYet("it does not run the new config");
    });
    return true;
  } catch (error) {
    if (!(error instanceof WaitTimeout)) throw error;
    const isUndone = async () => {
      if (await runsIt(node)) throw new NotYet("it still runs the new one");
    };
    const outcome = await cluster.wait(`${node.label} to go back to its former config`, "node", isUndone).then(
      () => "Talos has undone it, and the node runs its former config.",
      (reason: unknown) => `It was never stored, so a power cycle undoes it. ${messageOf(reason)}`,
    );
    throw new TalosStackError(
      `The new network config cut ${node.label} off. ${outcome}\n${error.message}\n` +
        `Correct the patch, and run pulumi up again. To move the node, ${trial.moveAdvice}.`,
      { cause: error },
    );
  }
}

/**
 * Talos shows its stored config only once it has stored one in this boot. Without that, a run after a kill would take
 * a config on trial for a confirmed one. Storing the running config changes nothing, so it is left out of the report.
 */
export async function showStoredConfig(cluster: Cluster, node: NodeClient, running: string): Promise<void> {
  const store = () => node.run(["apply-config", "--mode=staged", "--file", { content: running }], { node: undefined });
  await cluster.wait(`${node.label} to store its config`, "node", store, node);
}
