import { TalosStackError } from "../support/errors";
import { minorOf } from "../support/versions";
import { NotYet } from "../support/wait";
import { breakingPhrase, classifyChanges, withEffect } from "../talos/change-classes";
import type { ClassifiedChange } from "../talos/change-classes";
import { isBetweenKeys } from "../talos/config-keys";
import { isLayoutMove } from "../talos/layouts";
import { listPaths, MachineConfig } from "../talos/machine-config";
import { isNetworkPath } from "../talos/network-changes";
import { comparableConfigs } from "../tools/talosctl/live-configs";
import type { LiveConfigs } from "../tools/talosctl/live-configs";
import type { ApplyMode, NodeClient } from "../tools/talosctl/node-client";
import { TalosctlError } from "../tools/talosctl/talosctl";
import type { ChangePolicy, Wanted } from "./change";
import type { Cluster } from "./cluster";
import { warnAboutInstall, warnAboutUpgrade } from "./owed-warnings";
import { SECRETS_IMPORT_ADVICE } from "./reach";
import { showStoredConfig, tryConfig } from "./try-config";
import type { Trial } from "./try-config";

const FIRST_TO_SHOW_STORED = 10;

/** The way from a node's running config to the wanted one. */
export interface ConfigTransition {
  readonly running: MachineConfig;
  readonly wanted: MachineConfig;
  /** As the node gave them. */
  readonly stored: LiveConfigs;
  /** The one that its next boot would take, where Talos tells. */
  readonly nextBoot?: MachineConfig;
  readonly version: string;
  readonly changes: readonly ClassifiedChange[];
  /** Those that are the reason for a reboot, if there is one. */
  readonly atBoot: readonly ClassifiedChange[];
  /** It changes the network or the layout, and goes in try mode first. */
  readonly isTried: boolean;
}

/** What a node has answered ahead of time. Whatever it has not is asked again, with patience. */
export interface Glance {
  readonly stored?: LiveConfigs;
  readonly version?: string;
}

/** It never fails, so it can run beside other questions. */
export async function glanceAt(node: NodeClient): Promise<Glance> {
  const unknown = () => undefined;
  const [stored, version] = await Promise.all([node.configs().catch(unknown), node.version().catch(unknown)]);
  return { stored, version };
}

/** Undefined when the node has the config already. It only reads. */
export async function compareConfig(
  cluster: Cluster,
  node: NodeClient,
  source: MachineConfig | NonNullable<Wanted["edit"]>,
  { provesLayout, spelling, glance = {} }: { provesLayout: boolean; spelling?: string; glance?: Glance },
): Promise<ConfigTransition | undefined> {
  const stored = glance.stored ?? (await cluster.wait(`the config of ${node.label}`, "node", () => node.configs()));
  const text = source instanceof MachineConfig ? source.text : await source(stored.running);
  if (text === undefined) return undefined;
  const wanted = source instanceof MachineConfig ? source : new MachineConfig(text);
  const live = await comparableConfigs(node.talosctl, stored, wanted, spelling);
  const running = new MachineConfig(live.running);
  const version =
    glance.version ?? (await cluster.wait(`the version of ${node.label}`, "node", () => node.version(), node));
  const runsIt = running.changesTo(wanted).length === 0;
  // It may run the config only on trial, from an update that was killed.
  const mayBeOnTrial = runsIt && minorOf(version) < FIRST_TO_SHOW_STORED;
  const next = mayBeOnTrial ? await readStoredConfig(cluster, node, wanted) : live.nextBoot;
  const parseNext = (text: string) => (text === live.running ? running : new MachineConfig(text));
  const nextBoot = next === undefined ? undefined : parseNext(next);
  // A config staged earlier would otherwise come back at the next boot.
  if (runsIt && !nextBoot?.changesTo(wanted).length) return undefined;

  const changes = classifyChanges(running, wanted, version);
  const needing = withEffect(changes, "reboot");
  const isTried = isLayoutMove(running, wanted) ? provesLayout : changes.some(({ path }) => isNetworkPath(path));
  return {
    running,
    wanted,
    stored,
    nextBoot,
    version,
    changes,
    atBoot: needing.length > 0 ? needing : changes,
    isTried,
  };
}

/** An older Talos keeps that file mounted. */
async function readStoredConfig(cluster: Cluster, node: NodeClient, wanted: MachineConfig): Promise<string> {
  const read = () => node.run(["read", "/system/state/config.yaml"], { secretOutput: true });
  const text = await cluster.wait(`the stored config of ${node.label}`, "node", read, node);
  node.talosctl.masker.addYaml(text);
  return (await comparableConfigs(node.talosctl, { running: text }, wanted)).running;
}

/** Refuses what Talos would accept, and the node or its cluster would not survive. */
export async function refuseUnfitConfig(
  node: NodeClient,
  { running, wanted, nextBoot = running, version, changes }: ConfigTransition,
  { plan, kubernetesMoveAdvice, rotatesKeys }: ChangePolicy,
  mayMoveKubernetes: () => Promise<boolean>,
): Promise<void> {
  if (!rotatesKeys) refuseIdentityChange(node, running, wanted);
  if (kubernetesMove(running, wanted) && !(await mayMoveKubernetes()))
    refuseKubernetesMove(node, running, wanted, kubernetesMoveAdvice);
  const breaking = withEffect(changes, "breaks");
  // A breaking change that is staged already was confirmed when it was staged, and needs no phrase now.
  const isStaged = withEffect(classifyChanges(nextBoot, wanted, version), "breaks").length === 0;
  if (breaking.length > 0 && !isStaged && !plan.confirmed(breakingPhrase(node.route.name)))
    throw breaksNode(node, breaking);
}

/** False when the node says that the change needs a reboot after all. */
export async function applyLive(cluster: Cluster, node: NodeClient, change: ConfigTransition, trial: Trial) {
  if (change.isTried) {
    if (change.stored.nextBoot === undefined) await showStoredConfig(cluster, node, change.stored.running);
    if (!(await tryConfig(cluster, node, trial))) return false;
    await trial.check?.();
  }
  return sendConfig(cluster, trial.after, trial.config, "no-reboot");
}

export async function stageConfig(cluster: Cluster, node: NodeClient, change: ConfigTransition): Promise<void> {
  const { wanted, nextBoot, isTried } = change;
  // It is sent again after a trial of the network, since the trial replaced whatever was staged.
  if (isTried || nextBoot?.changesTo(wanted).length !== 0) await sendConfig(cluster, node, wanted.text, "staged");
}

/** Reads the config back, unless it is only staged, and says what of it has yet to take effect. */
export async function confirmConfig(
  cluster: Cluster,
  node: NodeClient,
  change: ConfigTransition,
  talosVersion: string | undefined,
  staged?: "staged",
): Promise<void> {
  const { wanted, changes, atBoot } = change;
  const breaking = withEffect(changes, "breaks");
  const runsIt = async () => {
    const { running } = await node.configs();
    const left = running === wanted.text ? [] : new MachineConfig(running).changesTo(wanted);
    if (left.length > 0) throw new NotYet(`it differs in ${listPaths(left)}`);
  };
  if (!staged) await cluster.wait(`${node.label} to run its new config`, "node", runsIt, node);
  else if (breaking.length === 0)
    cluster.log.warn(`${node.label} takes its new config at its next boot, because of ${listPaths(atBoot)}.`);
  else
    cluster.log.warn(
      `${node.label} has a staged config that ${reasonsOf(breaking)}. It will not boot with it unless that volume is ` +
        "wiped first: use talosctl reset --system-labels-to-wipe, not a plain reboot.",
    );
  warnAboutInstall(cluster, node, changes, wanted);
  await warnAboutUpgrade(cluster, node, change, talosVersion);
}

/** Before a reboot that is not the apply's own, such as an upgrade's. Talos tells of a staged config from 1.10. */
export async function refuseBreakingBoot(cluster: Cluster, node: NodeClient): Promise<void> {
  const ask = <T>(call: () => Promise<T>) => cluster.wait(`the config of ${node.label}`, "node", call, node);
  const { running, nextBoot = running } = await ask(() => node.configs());
  if (nextBoot === running) return;
  const version = await ask(() => node.version());
  const changes = classifyChanges(new MachineConfig(running), new MachineConfig(nextBoot), version);
  const breaking = withEffect(changes, "breaks");
  if (breaking.length === 0) return;
  throw new TalosStackError(
    `${node.label} has a staged config that ${reasonsOf(breaking)}, and would not come back from a reboot. ` +
      "First wipe that volume with talosctl reset --system-labels-to-wipe, or take the change back.",
  );
}

const reasonsOf = (changes: readonly ClassifiedChange[]) =>
  [...new Set(changes.map(({ reason }) => reason))].join(" and ");

function breaksNode(node: NodeClient, breaking: readonly ClassifiedChange[]): Error {
  return new TalosStackError(
    `The new config of ${node.label} ${reasonsOf(breaking)}. Talos would accept it and then fail to open the volume ` +
      "at the next boot, so nothing was sent. Change keys in two updates: add the new key, then remove the old. To turn encryption on or " +
      "off, reset one node at a time and let it join again with the new config. To only stage the config and wipe " +
      `the volume yourself, add ${JSON.stringify(breakingPhrase(node.route.name))} to confirm.`,
  );
}

/** False when the node says that the change needs a reboot after all, as older versions do for more fields. */
export function sendConfig(cluster: Cluster, node: NodeClient, config: string, mode: ApplyMode): Promise<boolean> {
  return cluster.wait(`${node.label} to take its config`, "node", async () => {
    try {
      await node.apply(config, mode);
      return true;
    } catch (error) {
      if (!(error instanceof TalosctlError) || error.isConnectionFailure || error.code === "node-busy") throw error;
      if (mode === "no-reboot" && error.code === "needs-reboot") return false;
      throw new TalosStackError(`${node.label} refused its config: ${error.detail}`, { cause: error });
    }
  });
}

/**
 * Refuses a change of role or of CA, which Talos would accept and which would cut the node off from its cluster. It
 * also refuses to drop a retired key that an unfinished recovery still needs.
 */
function refuseIdentityChange(node: NodeClient, running: MachineConfig, wanted: MachineConfig): void {
  if (running.role !== wanted.role) {
    throw new TalosStackError(
      `${node.label} is a ${running.role} and cannot become a ${wanted.role} in place, so nothing was sent to it. ` +
        "Check its address. To change a role, remove the node, reset it, and add it again.",
    );
  }
  refuseOtherAuthorities(node, running, wanted);
  if (!isBetweenKeys(running) || isBetweenKeys(wanted)) return;
  throw new TalosStackError(
    `${node.label} still has a retired encryption key, which some Secrets may need, so nothing was sent to it. ` +
      "A recovery has not finished. Run the same talos-stack recover again.",
  );
}

export function refuseOtherAuthorities(node: NodeClient, running: MachineConfig, wanted: MachineConfig): void {
  for (const name of ["Talos", "Kubernetes", "etcd"] as const) {
    const [theirs, ours] = [running.authorities[name], wanted.authorities[name]];
    if (theirs === undefined || ours === undefined || theirs === ours) continue;
    throw new TalosStackError(
      `${node.label} has another ${name} CA than this stack, so nothing was sent. ${SECRETS_IMPORT_ADVICE}`,
    );
  }
}

function kubernetesMove(running: MachineConfig, wanted: MachineConfig): string | undefined {
  const [before, after] = [running.kubernetesVersions, wanted.kubernetesVersions];
  const moved = Object.keys(after).find((component) => component in before && before[component] !== after[component]);
  return moved && `${moved} ${before[moved]}, and the new config has ${after[moved]}`;
}

/**
 * An apply never changes the Kubernetes version, since that would skip the order of an upgrade, or quietly downgrade.
 */
export function refuseKubernetesMove(
  node: NodeClient,
  running: MachineConfig,
  wanted: MachineConfig,
  advice: string,
): void {
  const move = kubernetesMove(running, wanted);
  if (!move) return;
  throw new TalosStackError(
    `${node.label} runs Kubernetes ${move}. An apply never changes the Kubernetes version, so nothing was sent. ` +
      advice,
  );
}
