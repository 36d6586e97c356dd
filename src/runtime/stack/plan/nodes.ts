// The plan's line for each node of a `TalosCluster`.
import type { BootstrapRequest, NodeRequest } from "../../formats/cluster/request-types";
import { nodeDigest, phrasesOfNode, poolGatesOf, skippedControlPlanes } from "../../formats/cluster/requests";
import type { Harm } from "../../formats/harms";
import { applyOf } from "../../operations/decision";
import { isConfirmed } from "../../spec/confirm";
import type { NodePlan } from "../../spec/node-plan";
import { stableJson } from "../../support/json";
import { breakingPhrase } from "../../talos/change-classes";
import { traitsOf } from "../../talos/disks";
import { bindsEtcdToAddress } from "../../talos/network-changes";
import { AUTO_HOSTNAME } from "../../talos/node";
import { requestOf } from "../read";
import { wasBootstrapped } from "../cluster-entries";
import type { ConfigEdit } from "./config-edit";
import { losesMachine } from "./deleted-machines";
import { isUnknownAt } from "./input";
import type { PlanInput } from "./input";
import { attemptAfter, entryOfMachine, hasUnknownMachine } from "./machines";
import type { PlannedDeparture } from "./machines";
import { decideNode, rebootPolicyOf } from "./node";
import { nodeAction } from "./plan";
import type { NodeAction } from "./plan";
import type { Renderings } from "./renderings";
import { STAGED_NOTE, takingBack, WIPE_NOTE } from "./staged";
import { apartFromUpgrade, goesBackIfAhead, hasUnknownImage, upgradeOf } from "./upgrades";

export interface PlannedNode {
  readonly action: NodeAction;
  readonly edit?: ConfigEdit;
  /** Changed keys of its request that the node never hears of. */
  readonly settings?: readonly string[];
}

const TAKEN_OVER =
  "take over: any difference from the spec is applied, which may need a reboot; talos-stack diff lists them";
const UNKNOWN_CONFIG =
  "part of its config is not known until the update runs, so it may be changed, upgraded or rebooted";

const isHalfDestroyed = ({ entries }: PlanInput) => !entries.bootstrap && wasBootstrapped(entries);

export async function planNode(input: PlanInput, renderings: Renderings, node: NodePlan): Promise<PlannedNode> {
  const planned = await planPresentNode(input, renderings, node);
  if (!node.skip) return planned;
  const { install, talos, kubernetes, changes } = planned.action;
  const owed = [
    ...(install ? ["its install"] : []),
    ...(talos ? [`Talos ${talos.to}`] : []),
    ...(kubernetes ? [`Kubernetes ${kubernetes.to}`] : []),
    ...changes.map(({ path }) => path),
  ];
  return { action: nodeAction(node.name, { skipped: { owed } }) };
}

async function planPresentNode(input: PlanInput, renderings: Renderings, node: NodePlan): Promise<PlannedNode> {
  const { entries, spec, bundle, state } = input;
  const entry = entryOfMachine(entries, node, input.nodes);
  // A destroy resets no node while the secrets are protected, but it may have deleted a machine that the program made.
  const wasSpared = isHalfDestroyed(input) && entries.secrets?.protect === true && node.machine === undefined;
  if (!entry && !isAdopted(input, node) && !wasSpared) return { action: await planArrival(input, renderings, node) };

  const { lacks, ...upgrade } = upgradeOf(input, node, entry?.record.name ?? node.name);
  const planned = (what: Partial<NodeAction>) => {
    const reboot = upgrade.talos !== undefined || what.apply === "reboot" || what.reboot === true;
    // Before the bootstrap there are no pods, and on the only node they have nowhere to go.
    const drain = reboot && wasBootstrapped(entries) && (entry ? entries.nodes : input.nodes).length > 1;
    const action = nodeAction(node.name, { ...upgrade, ...what, reboot, drain });
    if (upgrade.talos ?? !goesBackIfAhead(input, node)) return action;
    const note = `if it runs a later Talos, it is drained and taken back to ${node.talosVersion}`;
    return { ...action, may: [...(action.may ?? []), "upgrade" as const], notes: [...action.notes, note] };
  };
  if (!entry || entry.resource.delete) return { action: planned({ may: ["reboot"], notes: [TAKEN_OVER] }) };
  if (hasUnknownConfig(input, node)) {
    const may: Harm[] = [
      entries.bootstrap ? "reboot" : "install",
      ...(hasUnknownImage(input, node) ? ["upgrade" as const] : []),
    ];
    return { action: planned({ may, notes: [UNKNOWN_CONFIG] }) };
  }

  const { record } = entry;
  const last = requestOf<NodeRequest>(entry.resource, state);
  const digest = nodeDigest({ spec, bundle: bundle! }, node);
  const waitsForWipe =
    record.staged === true &&
    !record.skipped &&
    (last.reboot !== "stage" || isConfirmed(last.confirm, breakingPhrase(record.name)));
  const compared = record.digest === digest ? undefined : await renderings.editOf(last, node);
  const edit = waitsForWipe && compared ? takingBack(compared) : compared;
  const changes = apartFromUpgrade(edit?.changes ?? [], upgrade);
  const settings = changedSettings(input, last, node);
  const policy = rebootPolicyOf(spec.rollout.reboot);
  const wanted = { digest, machine: node.machine, attempt: attemptAfter(entries, record) };
  const decision = decideNode(record, wanted, policy);
  const isRenamed = record.name !== node.name;
  const isMoved = record.address !== node.address;
  // Pulumi runs no Command whose request stays.
  const runs =
    edit !== undefined || isRenamed || isMoved || record.skipped || decision.mayInstall || settings.length > 0;
  const takesStaged = decision.takesStaged && runs && !waitsForWipe;
  const apply = applyOf(changes, policy, takesStaged);
  const disk = decision.mayInstall && (await renderings.diskOf(node));
  const notes = [
    isRenamed && `is renamed from ${record.name}, with no drain and no wipe`,
    isRenamed &&
      ![record.hostname, AUTO_HOSTNAME].includes(spec.nodes[node.name]!.hostname ?? node.name) &&
      `becomes a new Kubernetes Node, which is refused if volumes are tied to ${record.hostname}`,
    lacks !== undefined && `is not upgraded by this update; if it does not run ${lacks} yet, run talos-stack repair`,
    record.skipped === true && "is no longer skipped: it gets the changes that it missed, and must then be healthy",
    upgrade.talos !== undefined && node.talosVersion !== spec.talosVersion && "has a talosVersion of its own",
    waitsForWipe && runs && edit === compared && WIPE_NOTE,
    takesStaged && apply === "reboot" && STAGED_NOTE,
    disk !== false &&
      (entries.bootstrap
        ? `gets a machine key and stays as it is; if it has been reset, it is installed, which ERASES ${disk}`
        : isHalfDestroyed(input)
          ? `a destroy stopped halfway: if it still runs, it keeps its data; if it has been reset, it is installed, which ERASES ${disk}`
          : `the first update did not finish: if its install failed, it is installed again, which ERASES ${disk}`),
  ].filter((note) => note !== false);
  const move = isMoved ? { from: record.address, to: node.address } : undefined;
  const may = decision.mayInstall ? ["install" as const] : undefined;
  const moved = isMoved && entries.bootstrap && (edit ?? (await renderings.editOf(last, node))).after;
  const reboot = moved ? bindsEtcdToAddress(moved) : false;
  if (reboot) notes.push("is drained and reboots after its move, so that etcd listens at the new address");
  return { action: planned({ changes, apply, notes, move, may, reboot }), edit, settings };
}

async function planArrival(input: PlanInput, renderings: Renderings, node: NodePlan): Promise<NodeAction> {
  const isDiskUnknown = isUnknownAt(input, `nodes/${node.name}/installDisk`, `pools/${node.pool}/installDisk`);
  const disk = isDiskUnknown ? "a disk that is not known until the update runs" : await renderings.diskOf(node);
  const predecessor = input.entries.nodes.find(({ record }) => record.name === node.name)?.record;
  const { maintenanceAddress } = node;
  const install = { disk, ...(maintenanceAddress && { maintenanceAddress }) };
  if (!predecessor || !hasUnknownMachine(node)) {
    const doubt = isHalfDestroyed(input)
      ? "a destroy stopped halfway"
      : predecessor?.address === node.address && "its machine key has changed";
    return nodeAction(node.name, {
      install,
      notes: doubt ? [`${doubt}, so it is installed only if it is in maintenance mode`] : [],
    });
  }
  const { talos, kubernetes } = upgradeOf(input, node, node.name);
  const isUpgraded = talos !== undefined || hasUnknownImage(input, node);
  const may: Harm[] = [
    "remove",
    ...(isUpgraded ? ["upgrade" as const] : []),
    ...(kubernetes ? ["kubernetes" as const] : []),
  ];
  const notes = [
    "its address or machine is not known until the update runs, and only a new machine is installed",
    `if the machine is new, the old one is removed; if it is the same, it may be ${isUpgraded || kubernetes ? "upgraded, " : ""}changed or rebooted`,
  ];
  return nodeAction(node.name, { install, may, notes });
}

/** `adopt` stores a bootstrap that lists the running nodes, and that depends on none until an up has got through. */
function isAdopted({ entries: { bootstrap, nodes }, state }: PlanInput, { address }: NodePlan): boolean {
  const dependencies = bootstrap?.resource.dependencies ?? [];
  if (!bootstrap || nodes.some(({ resource }) => dependencies.includes(resource.urn))) return false;
  const { controlPlanes, workers } = requestOf<BootstrapRequest>(bootstrap.resource, state);
  return [...controlPlanes, ...workers].some((route) => route.address === address);
}

function hasUnknownConfig(input: PlanInput, { name, role, pool }: NodePlan): boolean {
  const shared = [
    "endpoint",
    "vip",
    "installerImage",
    "extraSANs",
    "vars",
    `pools/${pool}`,
    "patches/all",
    `patches/${role}`,
  ];
  const own = ["address", "endpoint", "installDisk", "installerImage", "labels", "patches", "vars"];
  return isUnknownAt(input, ...shared, ...own.map((key) => `nodes/${name}/${key}`));
}

function changedSettings({ spec, stack, bundle }: PlanInput, last: NodeRequest, node: NodePlan): string[] {
  const timeouts = Object.entries({ storage: undefined, ...spec.timeouts }) as [keyof typeof spec.timeouts, string][];
  const pairs: [string, unknown, unknown][] = [
    ...timeouts.map(([key, value]): [string, unknown, unknown] => [`timeouts.${key}`, last.timeouts[key], value]),
    ["probes", last.probes, spec.probes],
    ["rollout.reboot", last.reboot, spec.rollout.reboot],
    ["rollout.allowQuorumLoss", last.allowQuorumLoss, spec.rollout.allowQuorumLoss],
    ["rollout.ignoreBudgets", last.ignoreBudgets, spec.rollout.ignoreBudgets],
    ["rollout.soak", last.soak, spec.rollout.soak],
    ["rollout.onFailure", last.onFailure, spec.rollout.onFailure],
    ["rollout.rebootMode", last.rebootMode, spec.rollout.rebootMode],
    ["rollout.storageChecks", last.storageChecks, spec.rollout.storageChecks],
    [`the probes or soak of pools.${node.pool}`, last.poolGates, poolGatesOf(spec, node.pool)],
    ["the skipped control planes", last.skipped, skippedControlPlanes(spec)],
    [`nodes.${node.name}.machine`, last.machine, node.machine],
    ["confirm", last.confirm, phrasesOfNode(spec, node.name)],
    [`nodes.${node.name}.pool`, last.pool, node.pool],
    [`nodes.${node.name}.maintenanceAddress`, last.maintenanceAddress, node.maintenanceAddress],
    [`onRemove: ${node.onRemove}`, last.onRemove, node.onRemove],
    [`nodes.${node.name}.fingerprint`, last.fingerprint, node.fingerprint],
    ["installDisk", last.diskTraits, last.diskTraits && traitsOf(node.installDisk)],
    [`nodes.${node.name}.endpoint`, last.route.endpoint, node.route.endpoint],
    ["the stack's name", last.stack.split("/").slice(-1), stack.split("/").slice(-1)],
    ["the Talos CA", last.ca.crt, bundle?.certs.os.crt],
  ];
  return pairs.filter(([, was, is]) => stableJson(was ?? null) !== stableJson(is ?? null)).map(([key]) => key);
}

export function planDeparture(input: PlanInput, { record, replaced, ...effects }: PlannedDeparture): NodeAction {
  const { nodes, spec, entries, state } = input;
  const { resource } = entries.nodes.find((entry) => entry.record === record)!;
  const { onRemove } = resource.delete ? spec : requestOf<NodeRequest>(resource, state);
  const deletesMachine = losesMachine(input, { resource, record }) || undefined;
  // A successor with its hostname takes the Node over, with the pods.
  const drain = !nodes.some(({ name, hostname = name }) => hostname === record.hostname);
  const name = replaced ? `${record.name} at ${record.address}` : record.name;
  // The delete goes by its stored request, and the earliest records do not repeat what that says.
  const wipe = effects.wipe || (onRemove === "reset" && !replaced && !resource.delete);
  // A preview asks no machine, and without a `machine` value a new lease looks like a new machine.
  const successor = resource.delete ? undefined : nodes.find((node) => node.name === record.name);
  const mayHaveMoved = successor && record.machine === undefined && successor.machine === undefined && !deletesMachine;
  const notes = mayHaveMoved
    ? [`if this machine itself now answers at ${successor.address}, it stays and nothing is erased`]
    : [];
  return nodeAction(name, { remove: true, drain, deletesMachine, ...effects, wipe, notes });
}
