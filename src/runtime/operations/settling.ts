// Waits until Talos has acted on a change and all that it runs is well. It learns from the node what restarts, so a
// change that restarts nothing costs no pause.
import { TalosStackError } from "../support/errors";
import { NotYet, WaitTimeout } from "../support/wait";
import type { MachineConfig } from "../talos/machine-config";
import type { Role } from "../talos/node";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { Cluster } from "./cluster";
import { describeAilment, readVitals } from "./vitals";
import type { Ailment, Run, Vitals } from "./vitals";

export class Unwell extends TalosStackError {
  constructor(
    message: string,
    readonly ailment: Ailment,
  ) {
    super(message);
  }
}

export interface Settling {
  readonly role: Role;
  readonly config?: MachineConfig;
  /** From just before the change. */
  readonly before?: Vitals;
  /** Talos counts versions anew at each boot. */
  readonly hasRebooted?: boolean;
  readonly isExcused?: (ailment: Ailment) => boolean;
}

export interface Settled extends Vitals {
  readonly hasBooted: boolean;
}

const isSameAilment = (a: Ailment, b: Ailment) => a.kind === b.kind && a.name === b.name;

/** A new pod counts its crashes anew. */
const goesOn = (then: Ailment, now: Ailment) => isSameAilment(then, now) && (now.restarts ?? 0) >= (then.restarts ?? 0);

/**
 * Whether the node had this ailment before the change. What was only starting then, or had missed a health check, is
 * worse if it has failed now. Without `before` nothing was changed, so every ailment is old.
 */
export function isOld(ailment: Ailment, before: Vitals | undefined): boolean {
  return (
    before?.ailments.some((then) => isSameAilment(then, ailment) && (then.isFailing || !ailment.isFailing)) ?? true
  );
}

/** Other services may fail for a while as they wait for something, such as an extension for its network. */
const lastingMs = ({ kind, name }: Ailment) => (kind === "volume" || name === "kubelet" ? 30_000 : 120_000);
/** One crash is not enough, since a pod may crash once for a cause that has been mended since. */
const CRASHES = 2;
/** Without a valid serving certificate the kubelet shows Talos no pods, and then Kubernetes has to tell. */
const SHOWN_AGAIN_MS = 60_000;

/** Gives the last look, whose ailments were all excused. Throws `Unwell` as soon as a failure is certain. */
export async function waitUntilSettled(cluster: Cluster, node: NodeClient, settling: Settling): Promise<Settled> {
  const { role, config, before, isExcused = () => false } = settling;
  const patience = (ms: number) => Math.min(ms, cluster.options.timeouts.health / 10);
  let lastSign = Date.now();
  /** The first ailment, as it was when it began to fail with nothing before it to blame. */
  let suspect: (Ailment & { readonly since: number }) | undefined;
  let last: Ailment | undefined;
  const unwell = async (ailment: Ailment) =>
    new Unwell(`On ${node.label}, ${await describeAilment(node, ailment)}`, ailment);

  const look = async () => {
    last = undefined;
    const [vitals, stage] = await Promise.all([
      readVitals(node, role, config, settling.hasRebooted ? undefined : before),
      // The next gate waits for the stage, and need not ask if it is right already.
      node.stage().catch(() => undefined),
    ]);
    const ailments = vitals.ailments.filter((one) => !isExcused(one));
    // An old ailment must not hide what the change has broken.
    const ailment = (last = ailments.find((one) => !isOld(one, before)) ?? ailments[0]);
    if (ailment || [...vitals.runs.values()].every(({ started }) => started)) lastSign = Date.now();
    const awaited = awaitedRestart(vitals, settling, Date.now() - lastSign < patience(SHOWN_AGAIN_MS));
    // A busy node misses health checks now and then, which must not hide a new API server that keeps crashing.
    const failing = ailments.find((one) => one.isFailing && !isOld(one, before));
    if (failing && failing.name !== awaited && isBrokenApiServer(failing, vitals, settling))
      throw await unwell(failing);
    // What still fails from before a restart says nothing of the change.
    if (!ailment || awaited === ailment.name || (suspect && !goesOn(suspect, ailment))) suspect = undefined;
    if (awaited && (!ailment || awaited === ailment.name || isOld(ailment, before)))
      throw new NotYet(`its ${awaited} has yet to restart`);
    // Until its first health check a kubelet that is about to crash has no ailment.
    if (before?.isKubeletUp && !vitals.isKubeletUp && vitals.ailments.length === 0)
      throw new NotYet("its kubelet is not healthy yet");
    if (!ailment) return { ...vitals, hasBooted: stage === "running" };
    if (ailment.isFailing) {
      suspect ??= { ...ailment, since: Date.now() };
      const isCertain =
        ailment.kind === "pod"
          ? ailment.restarts! >= suspect.restarts! + CRASHES
          : Date.now() - suspect.since >= patience(lastingMs(ailment));
      if (isCertain) throw await unwell(ailment);
    }
    throw new NotYet(ailment.text);
  };
  try {
    return await cluster.wait(`${node.label} to be healthy`, "health", look, node);
  } catch (error) {
    throw error instanceof WaitTimeout && last ? new Unwell(error.message, last) : error;
  }
}

/**
 * For a node that had settled, since a failure can show later. Talos has no status of the static pods for a while after
 * its kubelet has restarted, and a change that begins then cannot tell the old pod from the new one.
 */
export async function requireStillWell(cluster: Cluster, node: NodeClient, settling: Settling): Promise<void> {
  // The caller is waiting anyway, and looks again if this look fails.
  const vitals = await readVitals(node, settling.role, settling.config).catch(() => undefined);
  if (vitals?.ailments.some((one) => one.isFailing && !settling.isExcused?.(one)))
    await waitUntilSettled(cluster, node, settling);
}

/**
 * Whether the change has replaced the API server's pod, and that has crashed often enough. All its crashes count, since
 * we cannot wait for more. After a few minutes without an API server the kubelet can no longer authorize Talos, which
 * then shows no news of the pods.
 */
function isBrokenApiServer({ name, restarts = 0 }: Ailment, { runs }: Vitals, { before, hasRebooted }: Settling) {
  const isReplaced = !hasRebooted && runs.get(name)?.wanted !== before?.runs.get(name)?.wanted;
  return name === "kube-apiserver" && isReplaced && restarts > CRASHES;
}

function awaitedRestart(
  { runs }: Vitals,
  { before, hasRebooted }: Settling,
  awaitsStatus: boolean,
): string | undefined {
  const isAwaited = ([name, now]: [string, Run]) => {
    const then = before?.runs.get(name);
    if (then?.started === undefined) return false;
    return now.started === undefined
      ? awaitsStatus && name !== "kubelet"
      : !hasRebooted && now.wanted !== then.wanted && now.started === then.started;
  };
  return [...runs].find(isAwaited)?.[0];
}
