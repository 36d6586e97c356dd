// How a node is, by Talos's own account. Kubernetes is not asked, since its API may be what has broken.
import { hasCode } from "../support/errors";
import { stableJson } from "../support/json";
import type { MachineConfig } from "../talos/machine-config";
import type { Role } from "../talos/node";
import type { NodeClient, TalosResource } from "../tools/talosctl/node-client";
import { failingServices, listServices } from "./node-trouble";

/** Something on a node that does not work, or not yet. */
export interface Ailment {
  readonly kind: "service" | "pod" | "volume";
  readonly name: string;
  /** With its last error, where Talos gives one. Masked. */
  readonly text: string;
  /** It has failed, and is not merely starting. */
  readonly isFailing: boolean;
  /** How often a pod has crashed, and the logs of its last two runs, of which the kubelet keeps at least one. */
  readonly restarts?: number;
  readonly logs?: readonly string[];
}

/** What Talos wants to run, and what runs. A new `wanted` with the same `started` is a restart that is still to come. */
export interface Run {
  readonly wanted: string;
  /** Undefined where Talos does not show it. */
  readonly started?: string;
}

export interface Vitals {
  /** Causes come before their effects. */
  readonly ailments: readonly Ailment[];
  /** The kubelet, and each static pod of the control plane. */
  readonly runs: ReadonlyMap<string, Run>;
  readonly isKubeletUp: boolean;
  /** The Node that its kubelet registers. Absent where that takes another question. */
  readonly nodeName?: string;
}

interface PodStatus {
  readonly conditions?: readonly { readonly type: string; readonly status: string }[];
  readonly containerStatuses?: readonly {
    readonly containerID?: string;
    readonly restartCount?: number;
    readonly state?: { readonly waiting?: { readonly reason?: string; readonly message?: string } };
    readonly lastState?: { readonly terminated?: { readonly containerID?: string } };
  }[];
}

const COMPONENTS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const VOLUME_PREFIXES = { UserVolumeConfig: "u-", RawVolumeConfig: "r-", SwapVolumeConfig: "s-" };

/** By component, the annotations in which Talos counts the versions of a pod's config, files and secrets. */
export async function wantedPodVersions(node: NodeClient): Promise<Map<string, Record<string, string>>> {
  const pods = await node.get<{ metadata?: { annotations?: Record<string, string> } }>("staticpods");
  const versionsOf = ({ spec }: (typeof pods)[number]) =>
    Object.entries(spec.metadata?.annotations ?? {}).filter(([key]) => /^talos\.dev\/.*-version$/.test(key));
  const own = pods.filter(({ metadata }) => COMPONENTS.includes(metadata.id));
  return new Map(own.map((pod) => [pod.metadata.id, Object.fromEntries(versionsOf(pod))]));
}

async function readKubelet(node: NodeClient, earlier: Run | undefined) {
  const readStart = async () => {
    // Talos makes this resource anew at each start of the service.
    const service = (await node.get("services")).find(({ metadata }) => metadata.id === "kubelet");
    return service && stableJson(service.metadata);
  };
  const [[resource], start] = await Promise.all([
    node.get<{ args?: string[] | null; expectedNodename?: string }>("kubeletspecs"),
    earlier?.started ?? readStart(),
  ]);
  const wanted = String(resource?.metadata.version);
  const isToRestart = earlier?.started !== undefined && earlier.wanted !== wanted;
  const { args, expectedNodename } = resource?.spec ?? {};
  // A kubelet that is to register no Node gets no kubeconfig.
  const registers = args?.some((argument) => argument.startsWith("--kubeconfig="));
  return {
    run: { wanted, started: isToRestart ? await readStart() : start },
    nodeName: (registers && expectedNodename) || undefined,
    isToRestart,
  };
}

/**
 * One look, which throws when it cannot tell. The volumes that `config` declares must be there. With an `earlier` look,
 * it asks when the kubelet started only if Talos has wanted another since.
 */
export async function readVitals(
  node: NodeClient,
  role: Role,
  config?: MachineConfig,
  earlier?: Vitals,
): Promise<Vitals> {
  const isControlPlane = role === "controlplane";
  const ask = (...args: string[]) => node.run(args, { secretOutput: true });
  const reading = readKubelet(node, earlier?.runs.get("kubelet"));
  // A list from just before the kubelet's restart would pass for the health of the new one, so it is read again.
  const table = Promise.all([listServices(ask), reading]).then(([listed, { isToRestart }]) =>
    isToRestart ? listServices(ask) : listed,
  );
  const [services, kubelet, volumes, wanted, statuses] = await Promise.all([
    failingServices(ask, table),
    reading,
    config && declaredVolumes(config).length === 0 ? [] : volumesOf(node),
    isControlPlane ? wantedPodVersions(node) : new Map<string, never>(),
    isControlPlane ? node.get<PodStatus>("staticpodstatus") : [],
  ]);
  const statusOf = (name: string) => statuses.find(({ metadata }) => metadata.id.startsWith(`kube-system/${name}-`));
  const runs = new Map<string, Run>([
    ["kubelet", kubelet.run],
    ...[...wanted].map(([name, versions]): [string, Run] => [
      name,
      // A new pod inherits the start time of the old one.
      { wanted: stableJson(versions), started: statusOf(name)?.spec.containerStatuses?.[0]?.containerID },
    ]),
  ]);
  const ailments = [
    ...volumeAilments(volumes, config),
    ...services.map(({ id, finding, isCrashing }): Ailment => ({
      kind: "service",
      name: id,
      text: finding,
      isFailing: isCrashing,
    })),
    ...COMPONENTS.flatMap((name) => (wanted.has(name) && podAilment(name, statusOf(name))) || []),
  ];
  const { mask } = node.talosctl.masker;
  return {
    ailments: ailments.map((ailment) => ({ ...ailment, text: mask(ailment.text) })),
    runs,
    isKubeletUp: (await table).some(
      ({ id, state, health }) => id === "kubelet" && state === "Running" && health === "OK",
    ),
    nodeName: kubelet.nodeName,
  };
}

type Volume = TalosResource<{ readonly phase?: string; readonly errorMessage?: string }>;

/** Talos has shown its volumes since 1.8. */
export function volumesOf<Spec = Volume["spec"]>(node: NodeClient): Promise<TalosResource<Spec>[]> {
  return node.get<Spec>("volumestatus").catch((error: unknown) => {
    if (hasCode(error, "no-such-resource")) return [];
    throw error;
  });
}

function declaredVolumes(config: MachineConfig): string[] {
  return Object.entries(VOLUME_PREFIXES).flatMap(([kind, prefix]) =>
    config.documentsOf("dataVolumes").flatMap(([, one]) => (one.kind === kind ? `${prefix}${String(one.name)}` : [])),
  );
}

function volumeAilments(volumes: readonly Volume[], config?: MachineConfig): Ailment[] {
  const shown = volumes
    .map(({ metadata }) => metadata.id)
    .filter((id) => Object.values(VOLUME_PREFIXES).some((prefix) => id.startsWith(prefix)));
  // One that the config has dropped may still be closing.
  return (config ? declaredVolumes(config) : shown).flatMap((name) => {
    const { phase = "not there yet", errorMessage } = volumes.find(({ metadata }) => metadata.id === name)?.spec ?? {};
    const text = `volume ${name} is ${phase}${errorMessage ? `: ${errorMessage}` : ""}`;
    return phase === "ready" ? [] : { kind: "volume", name, text, isFailing: phase === "failed" };
  });
}

function podAilment(name: string, status: TalosResource<PodStatus> | undefined): Ailment | undefined {
  const { conditions = [], containerStatuses: [container] = [] } = status?.spec ?? {};
  if (!status || conditions.some(({ type, status }) => type === "Ready" && status === "True")) return undefined;
  const { restartCount: restarts = 0, containerID, state, lastState } = container ?? {};
  const logOf = (id: string) =>
    `/var/log/containers/${status.metadata.id.split("/")[1]}_kube-system_${name}-${id.replace(/^.*\/\//, "")}.log`;
  const logs = [lastState?.terminated?.containerID, containerID].flatMap((id) => (id ? logOf(id) : []));
  const text =
    restarts > 0
      ? `${name} keeps crashing`
      : `${name} is not Ready${state?.waiting?.message ? `: ${state.waiting.message}` : ""}`;
  return { kind: "pod", name, text, isFailing: restarts > 0, restarts, logs };
}

/** With the line of a crashed pod's log that most likely says why. */
export async function describeAilment(node: NodeClient, { text, logs = [] }: Ailment): Promise<string> {
  const contents = logs.map((log) => node.run(["read", log], { secretOutput: true }).catch(() => ""));
  // The later run may have only just started.
  const content = (await Promise.all(contents)).find(Boolean) ?? "";
  const lines = node.talosctl.masker.mask(content).trim().split("\n");
  const line = lines.findLast((one) => /error|fail|invalid|unknown/i.test(one)) ?? lines.at(-1)!;
  // The container runtime starts each line with the time and the stream.
  return line ? `${text}: ${line.replace(/^\S+ std(out|err) \w /, "").slice(0, 1000)}` : text;
}
