// Turns what is wanted of a node into acts. It only reads, and throws every refusal that needs no gate.
import { TalosStackError } from "../../support/errors";
import { listPaths } from "../../talos/machine-config";
import { bindsEtcdToAddress } from "../../talos/network-changes";
import { MachineFacts } from "../../tools/talosctl/machine-facts";
import { compareConfig, refuseBreakingBoot, refuseUnfitConfig } from "../apply-config";
import type { ConfigTransition, Glance } from "../apply-config";
import type { Install } from "../change";
import { applyOf } from "../decision";
import { requireFingerprint } from "../first-config";
import { requireNewEndpoint } from "../gates/endpoint";
import { planInstallation } from "../installation";
import { findVacancy, hasDroppedOut, joinsCluster } from "../join";
import { outlastsTrial, refuseOtherSettings } from "../layout-move";
import { planDeparture } from "../remove";
import { requireUpgradeFits } from "../upgrade-fit";
import type { IdentifiedMachine } from "./identify";
import type { Act, Turn } from "./turn";

export async function prepare(turn: Turn, machine: IdentifiedMachine): Promise<Act[]> {
  const { cluster, client, node, wanted, policy } = turn;
  if (machine.state === "kept") return [];
  const validate = () => turn.config && wanted.validate?.(turn.config.text);
  if (machine.state === "maintenance") {
    await validate();
    return [await prepareInstall(turn, machine, wanted.install!)];
  }
  if (wanted.shutdown) return [{ kind: "shutdown" }];
  if (wanted.destroy) return [{ kind: "reset", options: wanted.destroy }];
  if (wanted.removal) return planDeparture(cluster, node, wanted.removal, machine.state, policy.plan);

  const acts = await prepareConfig(turn, machine.state === "ours" ? machine.glance : undefined);
  if (acts.some(({ kind }) => kind !== "apply")) await validate();
  const isNew = wanted.config && node.recorded.length === 0 && !policy.bootstrap;
  const rejoins = isNew && (await turn.usesKubernetes()) && (await hasDroppedOut(cluster, node));
  const relistens = wanted.movesFrom && turn.config && bindsEtcdToAddress(turn.config) && (await turn.isFounded());
  if (!wanted.upgrade && (!(wanted.reboot ?? (rejoins === true || relistens)) || acts.at(-1)?.kind === "reboot"))
    return acts;
  // A staged config matters only if none is sent now, since any new config replaces it.
  if (acts.length === 0) await refuseBreakingBoot(cluster, client);
  if (!wanted.upgrade) return acts.at(-1)?.kind === "stage" ? acts : [...acts, { kind: "reboot" }];
  await requireUpgradeFits(cluster, client, wanted.upgrade.image);
  const { upgrade: target } = wanted;
  return [...acts, ...(target.isPulled ? [] : [{ kind: "pull", target } as const]), { kind: "upgrade", target }];
}

async function prepareConfig(turn: Turn, glance?: Glance): Promise<Act[]> {
  const { cluster, client, wanted, policy } = turn;
  const source = turn.config ?? wanted.edit;
  const hints = { provesLayout: policy.provesLayout, spelling: wanted.spelling, glance };
  const change = source && (await compareConfig(cluster, client, source, hints));
  if (!change) return [];
  if (await outlastsTrial(turn, change)) return prepareConfig(turn);
  await refuseOtherSettings(turn, change);
  // The Kubernetes version may differ before etcd has data, when there is no Kubernetes yet, and in our own edits,
  // which change it in the right order.
  await refuseUnfitConfig(client, change, policy, async () => !wanted.config || !(await turn.isFounded()));
  await requireNewEndpoint(turn, change);
  await turn.followUp.plan(turn, change);
  return configActs(turn, change, applyOf(change.changes, policy) ?? "live");
}

export function configActs(
  { client, node }: Turn,
  change: ConfigTransition,
  how: NonNullable<ReturnType<typeof applyOf>>,
): Act[] {
  if (how === "live") return [{ kind: "apply", change }];
  if (how === "refuse") {
    throw new TalosStackError(
      `${node.client.label} needs a reboot for ${listPaths(change.atBoot)}, and reboots are refused, so nothing was sent to it. ` +
        "Allow the reboot, or have the change staged for the next one.",
    );
  }
  // A staged config is not tried first, except on a node that moves, which has to be at its new address now.
  const isNetworkDue = change.isTried && (how === "reboot" || client !== node.client);
  return [...(isNetworkDue ? [{ kind: "network", change } as const] : []), { kind: how, change }];
}

async function prepareInstall(
  turn: Turn,
  { fingerprint, blank = turn.client }: Extract<IdentifiedMachine, { state: "maintenance" }>,
  install: Install,
): Promise<Act> {
  const { cluster, node, policy } = turn;
  const config = turn.config!;
  const first = { config: config.text, fingerprint, expectedFingerprint: install.fingerprint };
  requireFingerprint(node.client, first);
  const joins = await joinsCluster(cluster, node, config, policy);
  const [installation, uuid] = await Promise.all([
    planInstallation(cluster, blank, config.text, install.diskTraits),
    // For the record alone. Talos makes the id later, with the STATE partition.
    new MachineFacts(blank, "maintenance").uuid().catch(() => undefined),
  ]);
  turn.identity = { uuid };
  const vacancy = joins ? await findVacancy(cluster, node, config, install.departing) : undefined;
  return { kind: "install", blank, first: { ...first, installation }, vacancy };
}
