import { messageOf } from "../../support/errors";
import { environmentForTools, runProgram } from "../../support/process";
import { projectDirectory } from "../../support/project";
import { NotYet } from "../../support/wait";
import type { KubernetesApi } from "./api";

/** Names exactly one of a workload, a resource, a command and a URL. */
export interface Probe {
  readonly deployment?: string;
  readonly daemonSet?: string;
  readonly statefulSet?: string;
  /** As GROUP/VERSION/KIND, or v1/KIND. */
  readonly resource?: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly labels?: Readonly<Record<string, string>>;
  readonly expr?: string;
  readonly command?: readonly string[];
  readonly url?: string;
  readonly status?: number;
  readonly timeout?: string;
}

/** Each is asked for only by a probe that needs it. */
export interface ProbeAccess {
  readonly api: () => Promise<KubernetesApi>;
  /** One that lasts for `PROBE_CREDENTIALS_MS`. */
  readonly kubeconfig: () => Promise<string>;
  readonly mask: (text: string) => string;
  /** The node whose turn it is. */
  readonly node?: string;
}

interface Workload {
  readonly metadata: { readonly generation?: number };
  readonly spec?: {
    readonly replicas?: number;
    readonly updateStrategy?: { readonly type?: string; readonly rollingUpdate?: { readonly partition?: number } };
  };
  readonly status?: Record<string, number | undefined>;
}

/** A script may leave a copy of its kubeconfig behind. */
export const PROBE_CREDENTIALS_MS = 3_600_000;
const COMMAND_TIMEOUT_MS = 10 * 60_000;

export function describeProbe(probe: Probe): string {
  const { deployment, daemonSet, statefulSet, resource, namespace, name, command, url } = probe;
  if (deployment) return `Deployment ${deployment}`;
  if (daemonSet) return `DaemonSet ${daemonSet}`;
  if (statefulSet) return `StatefulSet ${statefulSet}`;
  if (resource) return `${resource.split("/").at(-1)} ${[namespace, name].filter(Boolean).join("/")}`.trim();
  return command ? `the command ${command[0]}` : url!;
}

export const needsKubernetes = ({ url, command }: Probe): boolean => !url && !command;

/** Throws `NotYet` unless the probe passes now. */
export async function checkProbe(access: ProbeAccess, probe: Probe): Promise<void> {
  if (probe.url) return checkUrl(probe.url, probe.status);
  if (probe.command) return checkCommand(access, probe.command);
  if (probe.resource) return (await import("./resource-probe.js")).checkResources(await access.api(), probe);
  return checkWorkload(await access.api(), probe);
}

/** One look at each. Gives why it is red, or undefined for one that passes. */
export function lookAtProbes(access: ProbeAccess, probes: readonly Probe[]): Promise<(string | undefined)[]> {
  return Promise.all(probes.map((probe) => checkProbe(access, probe).then(() => undefined, messageOf)));
}

async function checkWorkload(api: KubernetesApi, { deployment, daemonSet, statefulSet }: Probe): Promise<void> {
  const [namespace, name] = (deployment ?? daemonSet ?? statefulSet)!.split("/");
  const plural = deployment ? "deployments" : daemonSet ? "daemonsets" : "statefulsets";
  const workload = await api.send<Workload>("GET", `/apis/apps/v1/namespaces/${namespace}/${plural}/${name}`);
  if (!workload) throw new NotYet("it does not exist");
  const { metadata, spec: { replicas = 1, updateStrategy } = {}, status = {} } = workload;
  if ((status.observedGeneration ?? 0) < (metadata.generation ?? 0))
    throw new NotYet("its controller has not seen it yet");
  const [wanted = 0, updated = 0, available = 0] = daemonSet
    ? [status.desiredNumberScheduled, status.updatedNumberScheduled, status.numberAvailable]
    : [replicas, status.updatedReplicas, status.availableReplicas];
  // These strategies leave pods at their old revision on purpose.
  const heldBack = updateStrategy?.type === "OnDelete" ? wanted : (updateStrategy?.rollingUpdate?.partition ?? 0);
  if (Math.min(updated + heldBack, available) < wanted)
    throw new NotYet(`of ${wanted} pods, ${updated} are up to date and ${available} available`);
}

async function checkCommand({ kubeconfig, mask, node = "" }: ProbeAccess, [program, ...args]: readonly string[]) {
  const options = {
    cwd: projectDirectory(),
    env: { ...environmentForTools(), TALOS_STACK_NODE: node },
    envFiles: { KUBECONFIG: await kubeconfig() },
    timeoutMs: COMMAND_TIMEOUT_MS,
  };
  const { code, stdout, stderr, timedOut } = await runProgram(program!, args, options).catch((error: unknown) => {
    throw new NotYet(`it cannot be started: ${messageOf(error)}`, { cause: error });
  });
  if (code === 0) return;
  const lastLine = mask(stderr.trim() || stdout.trim()).replace(/^[^]*\n/, "");
  const ending = timedOut ? "it did not end" : `it ended with ${code ?? "a signal"}`;
  throw new NotYet(`${ending}${lastLine && `: ${lastLine.slice(0, 300)}`}`);
}

async function checkUrl(url: string, expected: number | undefined): Promise<void> {
  const response = await fetch(url, { redirect: "manual", signal: AbortSignal.timeout(10_000) }).catch(
    (error: Error) => {
      throw new NotYet(messageOf(error.cause ?? error), { cause: error });
    },
  );
  await response.body?.cancel();
  if (expected === undefined ? !response.ok : response.status !== expected)
    throw new NotYet(`it answers ${response.status}`);
}
