// Edits of a running node's config that Talos accepts and the cluster does not survive. Both APIs use these checks.
import { isConfirmed, unlessAllConfirmed, unlessConfirmed } from "../../spec/confirm";
import { describeClosedPort } from "../../spec/rendered/firewall";
import type { Problem } from "../../support/errors";
import { breakingPhrase } from "../../talos/change-classes";
import { encryptionKeysOf, isSameKey } from "../../talos/cluster-keys";
import { clusterNetworkOf, cniOf, runs, tokenIssuersOf } from "../../talos/components";
import { closedPorts } from "../../talos/firewall";
import type { Peer } from "../../talos/firewall";
import { tagOf } from "../../talos/image-names";
import { vipsOf } from "../../talos/links";
import type { MachineConfig } from "../../talos/machine-config";
import { dropsEtcd35, pinnedEtcdObstacle } from "../../talos/upgrade-paths";
import { ephemeralFillsDisk, volumeRefusals, volumesOnSystemDisk } from "../../talos/volume-changes";
import { describeReplacement, PIN_PROVIDER, providersTiedTo } from "../kubernetes-providers";
import type { ConfigEdit } from "./config-edit";
import { layoutProblems } from "./contract-checks";
import type { PlanInput } from "./input";
import type { PlanFindings } from "./plan";

export interface EditContext {
  readonly confirm: readonly string[] | undefined;
  /** Where `confirm` is. */
  readonly place: string;
  /** How to have one node installed anew with its new config. */
  readonly reinstall: string;
  readonly mask: (text: string) => string;
  /** Before the bootstrap there are volumes, but no pods. */
  readonly isRunning: boolean;
  /** The rest of the stack, which may use the cluster's kubeconfig. */
  readonly stack?: Pick<PlanInput, "resources" | "state">;
  /**
   * Gives the nodes of the named node's cluster, to check its firewall against. Only a migrated program passes it,
   * because a spec has its own firewall check.
   */
  readonly peersOf?: (name: string) => readonly Peer[];
}

/** Settings that running pods and Services depend on, each with the harm that a change does. */
const NETWORK = {
  podSubnets: "Nodes and pods keep their addresses from the old range",
  serviceSubnets: "Services keep their addresses from the old range, DNS too",
  dnsDomain: "Running pods and issued certificates keep the old names",
};

/** What Talos deploys unless it is turned off, and what that does to a cluster which has had something else. */
const NETWORKING = {
  "kube-proxy": {
    isOn: (config: MachineConfig) => runs(config, "kube-proxy"),
    harm: "It would route Services beside whatever does that now.",
  },
  flannel: {
    isOn: (config: MachineConfig) => cniOf(config) === "flannel",
    harm: "It would be a second CNI beside the one that the pods use now.",
  },
};

/** `edits` are by node name. Nodes with the same finding share it. */
export function checkEdits(edits: ReadonlyMap<string, ConfigEdit>, context: EditContext): PlanFindings {
  const distinct = context.isRunning ? [...new Set(edits.values())] : [];
  const ofCluster = distinct.flatMap((edit) => [
    ...networkProblems(edit, context),
    ...startedNetworking(edit, context),
    ...lostKeys(edit, context),
    ...replacedProviders(edit, context),
    ...skippedEtcd(edit),
  ]);
  const closed = [...edits].flatMap(([name, edit]) => newlyClosed(name, edit, context.peersOf?.(name)));
  return {
    problems: [
      ...(context.isRunning ? layoutProblems(edits) : []),
      ...breakingProblems(edits, context),
      ...volumeProblems(edits, context),
      ...closed.flatMap(({ phrase, ...problem }) =>
        phrase ? unlessConfirmed(context.confirm, { ...problem, phrase }, context.place) : [],
      ),
      ...new Map(ofCluster.map((problem) => [problem.message, problem])).values(),
    ],
    warnings: [
      ...new Set([...distinct.flatMap(endpointWarnings), ...distinct.flatMap(roomWarnings)]),
      ...closed.flatMap(({ phrase, message, fix }) => (phrase ? [] : `${message} ${fix}`)),
    ].map(context.mask),
  };
}

function breakingProblems(edits: ReadonlyMap<string, ConfigEdit>, { confirm, place, reinstall }: EditContext) {
  const nodesByReason = new Map<string, string[]>();
  for (const [name, { changes }] of edits) {
    const reasons = new Set(changes.filter(({ effect }) => effect === "breaks").map(({ reason }) => reason));
    if (reasons.size === 0 || isConfirmed(confirm, breakingPhrase(name))) continue;
    const reason = [...reasons].join(" and ");
    nodesByReason.set(reason, [...(nodesByReason.get(reason) ?? []), name]);
  }
  return [...nodesByReason].flatMap(([reason, names]) => {
    const message = `The new config of ${names.join(", ")} ${reason}. Talos would accept it, and then fail to boot.`;
    const fix = /keys/.test(reason)
      ? "Change keys in two updates. First add the new key in a free slot and let the node reboot, and then remove the old key."
      : `A volume is encrypted only when it is created, so go one node at a time: ${reinstall}.`;
    return unlessAllConfirmed(confirm, names.map(breakingPhrase), { message, fix }, place);
  });
}

/** No phrase helps, since Talos itself refuses these. */
function volumeProblems(edits: ReadonlyMap<string, ConfigEdit>, { reinstall, mask }: EditContext): Problem[] {
  const nodesByRefusal = new Map<string, string[]>();
  for (const [name, { before, after }] of edits)
    for (const refusal of volumeRefusals(before, after))
      nodesByRefusal.set(refusal, [...(nodesByRefusal.get(refusal) ?? []), name]);
  return [...nodesByRefusal].map(([refusal, names]) => ({
    message: `The new config of ${names.join(", ")} ${mask(refusal)}. Talos refuses that on a node that is installed.`,
    fix: `Give this patch only to nodes that are yet to be installed, and go one node at a time: ${reinstall}.`,
  }));
}

/** An older key may go, which is how a rotation ends. The one that Secrets are written with must stay. */
function lostKeys({ before, after }: ConfigEdit, { confirm, place, mask }: EditContext): Problem[] {
  const [used] = encryptionKeysOf(before);
  if (!used || after.role !== "controlplane" || encryptionKeysOf(after).some((key) => isSameKey(key, used))) return [];
  const name = `${used.provider} key ${mask(used.name)}`;
  const message = `The Secrets in etcd are encrypted with the ${name}, and the new config removes or changes that key. Kubernetes could then read no Secret.`;
  const fix =
    "Keep that key, with its provider and its name. To change keys, put the new one before it, run pulumi up, " +
    "rewrite every Secret, and only then remove the old one.";
  return unlessConfirmed(confirm, { phrase: `drop ${name}`, message, fix }, place);
}

function replacedProviders({ before, after }: ConfigEdit, { confirm, place, stack }: EditContext): Problem[] {
  const was = endpointIn(before);
  if (!stack || !was || was === endpointIn(after)) return [];
  return providersTiedTo(was, stack.resources, ({ urn }) => stack.state.get(urn)).flatMap((name) => {
    const message = describeReplacement(name, "The new endpoint");
    return unlessConfirmed(confirm, { phrase: `replace provider ${name}`, message, fix: PIN_PROVIDER }, place);
  });
}

function newlyClosed(name: string, { before, after }: ConfigEdit, peers?: readonly Peer[]) {
  const [was, is] = [before, after].map((config) => (peers ? closedPorts(config, peers, { self: name }) : []));
  return is!
    .filter((port) => !was!.some((old) => old.port === port.port && old.shutOut.join() === port.shutOut.join()))
    .map(describeClosedPort)
    .map((problem) => ({ ...problem, message: `${name}: ${problem.message}` }));
}

/**
 * An upgrade runs before the new config is applied, so a pinned etcd image blocks it even if this edit removes the pin.
 */
function skippedEtcd({ before, after }: ConfigEdit): Problem[] {
  const [from = "", to = ""] = [before, after].map(({ installerImage = "" }) => tagOf(installerImage));
  const obstacle = dropsEtcd35(from, to) && pinnedEtcdObstacle(before, to);
  return obstacle ? [{ message: obstacle.message, fix: obstacle.fix }] : [];
}

/** A limit for EPHEMERAL comes too late for a node that is installed. */
function roomWarnings({ before, after }: ConfigEdit): string[] {
  const added = volumesOnSystemDisk(after).some(({ key }) => !(key in before.tree));
  if (!added || !ephemeralFillsDisk(before) || ephemeralFillsDisk(after)) return [];
  return [
    "This edit adds a volume to the system disk, but EPHEMERAL has taken all of that disk's space. Talos never shrinks a " +
      "partition, so the volume appears only on nodes that are installed anew.",
  ];
}

function networkProblems({ before, after }: ConfigEdit, { confirm, place, mask }: EditContext): Problem[] {
  return Object.entries(NETWORK).flatMap(([key, harm]) => {
    const valueIn = (config: MachineConfig) => clusterNetworkOf(config, key as keyof typeof NETWORK).join(" ");
    const [was, is] = [valueIn(before), valueIn(after)];
    if (was === is) return [];
    const message = `${key} changes from ${mask(was)} to ${mask(is)} in a running cluster. ${harm}.`;
    const fix = `Keep ${key} as it was, or build a new cluster.`;
    return unlessConfirmed(confirm, { phrase: `${key} ${mask(is)}`, message, fix }, place);
  });
}

function startedNetworking({ before, after }: ConfigEdit, { confirm, place }: EditContext): Problem[] {
  if (after.role !== "controlplane") return [];
  return Object.entries(NETWORKING).flatMap(([name, { isOn, harm }]) => {
    if (isOn(before) || !isOn(after)) return [];
    const message = `This edit starts ${name} in a running cluster. ${harm}`;
    const fix = `Put back the value of cni, or the patch, that kept ${name} off. You need not change either to hand a CNI over to Flux or Argo CD.`;
    return unlessConfirmed(confirm, { phrase: `start ${name}`, message, fix }, place);
  });
}

function endpointWarnings({ before, after }: ConfigEdit): string[] {
  if (after.role !== "controlplane") return [];
  const [was, is] = [before, after].map(endpointIn);
  const [issuer = ""] = tokenIssuersOf(before);
  const losesTokens = !tokenIssuersOf(after).includes(issuer);
  const restart =
    "After the update, restart every pod that uses the Kubernetes API, beginning with the CNI and CoreDNS";
  if (was !== is) {
    return [
      losesTokens
        ? `The endpoint changes from ${was} to ${is}. It is the issuer of service account tokens, so those that pods hold ` +
          `become invalid. Make sure that the new endpoint answers first. ${restart}, and hand out the new kubeconfig.`
        : `The endpoint changes from ${was} to ${is}. Make sure that the new endpoint answers first, and hand out the new kubeconfig.`,
    ];
  }
  if (losesTokens)
    return [`The API server stops accepting the service account tokens of ${issuer}, which pods hold. ${restart}.`];
  const addressesIn = (config: MachineConfig) => vipsOf(config).map(({ address }) => address);
  const kept = addressesIn(after);
  return addressesIn(before)
    .filter((vip) => !kept.includes(vip))
    .map(
      (vip) =>
        `The VIP ${vip} goes away, and the endpoint stays ${is}. Make sure that the endpoint still leads to the control ` +
        "planes. If you change it instead, service account tokens become invalid and their pods need a restart.",
    );
}

export function endpointIn(config: MachineConfig): string | undefined {
  return config.textOf("endpoint");
}
