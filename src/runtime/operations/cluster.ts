import { hasCode, messageOf } from "../support/errors";
import type { StepLog } from "../support/step-log";
import { NotYet, waitFor } from "../support/wait";
import type { RolloutRules } from "../talos/rollout-rules";
import { KubernetesApi } from "../tools/kubernetes/api";
import type { Probe } from "../tools/kubernetes/probes";
import type { NodeClient } from "../tools/talosctl/node-client";
import { TalosctlError } from "../tools/talosctl/talosctl";
import { explainedWait } from "./explained-wait";

/** In milliseconds. */
export interface WaitLimits {
  readonly node: number;
  readonly health: number;
  readonly drain: number;
  readonly upgrade: number;
}

export interface ClusterOptions extends RolloutRules {
  readonly log: StepLog;
  readonly stack: string;
  /** Every control plane that is known, whether it is up or not. */
  readonly controlPlanes: readonly NodeClient[];
  readonly timeouts: WaitLimits;
  readonly probes?: readonly Probe[];
  readonly allowQuorumLoss?: boolean;
  /** How long a changed node must stay healthy before a rollout goes on. */
  readonly soakMs?: number;
  /** How long storage may take to get its redundancy back. */
  readonly storageMs?: number;
  /** How to go on without a quorum, for callers that have no spec. */
  readonly quorumAdvice?: string;
  /** Nothing is drained or looked up: the cluster has no Kubernetes, or the operator has said to go on without it. */
  readonly withoutKubernetes?: boolean;
  /** How to go on when the Kubernetes API is out of reach. */
  readonly kubernetesAdvice?: string;
}

/** What an operation on one node needs from the rest of the cluster. */
export class Cluster {
  readonly log: StepLog;
  readonly controlPlanes: readonly NodeClient[];
  private api?: Promise<KubernetesApi>;

  constructor(readonly options: ClusterOptions) {
    this.log = options.log;
    this.controlPlanes = options.controlPlanes;
  }

  /**
   * Repeats an attempt within one of the timeouts. A failed talosctl call counts as "not yet". When it lasts, the node
   * that it is `about` is asked why, or else every control plane. A wait with a limit of its own asks only `about`.
   */
  wait<T>(what: string, timeout: keyof WaitLimits | number, attempt: () => Promise<T>, about?: NodeClient): Promise<T> {
    const timeoutMs = typeof timeout === "number" ? timeout : this.options.timeouts[timeout];
    const nodes = about ? [about] : typeof timeout === "number" ? [] : this.controlPlanes;
    let isShown = false;
    return explainedWait({ what, timeoutMs, log: this.log, nodes }, () =>
      attempt().catch((error: unknown) => {
        if (!isShown) this.log.status(inBrief(what));
        isShown = true;
        throw error instanceof TalosctlError ? new NotYet(error.detail, { cause: error }) : error;
      }),
    );
  }

  /** For storage, whose rebuild can take hours. It tells how far that has come. */
  waitLong(what: string, attempt: () => Promise<void>): Promise<void> {
    const onProgress = (message: string) => (this.log.status(inBrief(what)), this.log.progress(message));
    const timeoutMs = this.options.storageMs ?? STORAGE_TIMEOUT_MS;
    return waitFor({ what, timeoutMs, onProgress, longestPauseMs: 10_000, repeatMs: 60_000 }, attempt);
  }

  /** A copy, which asks for its own kubeconfig. */
  with(options: Partial<ClusterOptions>): Cluster {
    return new Cluster({ ...this.options, ...options });
  }

  controlPlanesBut(node: NodeClient): NodeClient[] {
    return this.controlPlanes.filter(({ route }) => route.address !== node.route.address);
  }

  /** Throws `NotYet` while no control plane hands out a kubeconfig. */
  kubernetes(): Promise<KubernetesApi> {
    return (this.api ??= firstAnswer(this.controlPlanes, (node) => node.kubeconfig())
      .then((kubeconfig) => KubernetesApi.fromKubeconfig(kubeconfig))
      .catch((error: unknown) => {
        this.forgetKubeconfig();
        throw error;
      }));
  }

  /** A control plane's new config may have another endpoint. */
  forgetKubeconfig(): void {
    this.api = undefined;
  }
}

const STORAGE_TIMEOUT_MS = 2 * 3_600_000;

/** `w-1 (10.0.0.21) to come back from its reboot` becomes `waits to come back from its reboot`. */
function inBrief(what: string): string {
  const own = /^\S+ \(\S+\) (to .*)/.exec(what)?.[1];
  return own ? `waits ${own}` : `waits for ${what.replace(/^the | \(\S+\)/g, "")}`;
}

/** Asks one node after another. Throws `NotYet` with every reason when none answers. */
export async function firstAnswer<T>(nodes: readonly NodeClient[], ask: (node: NodeClient) => Promise<T>): Promise<T> {
  const reasons: string[] = [];
  for (const node of nodes) {
    try {
      return await ask(node);
    } catch (error) {
      // This machine's own trouble, which no other node cures.
      if (hasCode(error, "disk-full") && !(error instanceof TalosctlError)) throw error;
      reasons.push(`${node.label}: ${error instanceof TalosctlError ? error.detail : messageOf(error)}`);
    }
  }
  throw new NotYet(reasons.join("; ") || "no control plane is known");
}
