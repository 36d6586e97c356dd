import * as pulumi from "@pulumi/pulumi";
import { NODE_READERS } from "../../formats/compat/arguments";
import type { NodeArguments } from "../../formats/compat/arguments";
import { ENTRIES } from "../../formats/compat/entries";
import { credentialsOf } from "../../formats/compat/machine-secrets";
import { appliedNodes, parseMachineRecord } from "../../formats/compat/records";
import { machineRequest } from "../../formats/compat/requests";
import { encodeRequest } from "../../formats/request";
import type { Part } from "../../stack/plan/migrated-parts";
import { InputError } from "../../support/errors";
import { parseVersion, withV } from "../../support/versions";
import { downgradeCaveat, downgradePhrase, isDowngrade } from "../../talos/downgrades";
import { SETTINGS_FILE } from "../../talos/talosctl-pin";
import { talosctlObstacle, talosUpgradeObstacle } from "../../talos/upgrade-paths";
import { watchForLeftOut } from "../owed";
import { guardedState, programTalosctl } from "../program";
import { isMocked, resourcesBehind, valueOf } from "../sdk-internals";
import { resourcesAmong, upgradeOrder } from "./declaration-order";
import { migratedPlan } from "./migrated-plan";
import { ownEntry } from "./own-entry";
import type { Outputs, Wiring } from "./wiring";

export function requireRelease(name: string, version: unknown): string {
  if (typeof version === "string" && parseVersion(version)?.patch !== undefined) return withV(version);
  throw new InputError(`${name} is ${JSON.stringify(version)}. Give all three numbers of a release, such as v1.13.2.`);
}

interface UpgradePlan {
  readonly kind: "upgrade" | "kubernetes";
  readonly operation: string;
  readonly target: pulumi.Output<{ release: string }>;
  /** Why the step from the version that this resource last reached is not possible. */
  readonly obstacle: (from: string, to: string) => string | undefined | Promise<string | undefined>;
}

/** The release that each `machine.Upgrade` goes to. */
export const talosTargets = new WeakMap<pulumi.Resource, pulumi.Output<{ release: string }>>();

export async function talosObstacle(from: string, to: string): Promise<string | undefined> {
  if (!isDowngrade(from, to)) return talosUpgradeObstacle(from, to);
  if (await migratedPlan().isConfirmed(downgradePhrase(to))) return undefined;
  const fix = `Keep ${from} or later. If you mean it, add "${downgradePhrase(to)}" to confirm in ${SETTINGS_FILE}.`;
  return [`Talos ${from} to ${to} is a downgrade.`, downgradeCaveat(from, to), fix].filter(Boolean).join(" ");
}

/** Kubernetes goes last, so a talosctl that is too old would show only after every node has rebooted. */
export async function toolObstacle(
  kubernetesVersion: string,
  earlier: Promise<pulumi.Resource[]>,
): Promise<string | undefined> {
  if (isMocked()) return undefined;
  const { version } = (await programTalosctl()).binary;
  const targets = await Promise.all(
    (await earlier).flatMap((resource) => talosTargets.get(resource) ?? []).map(valueOf),
  );
  return [undefined, ...targets]
    .map((target) => talosctlObstacle(version, kubernetesVersion, target?.release))
    .find(Boolean);
}

/** The KubernetesUpgrades that an apply waits for, through its arguments or its `dependsOn`. */
export async function upgradesBehind(request: pulumi.Output<unknown>, { dependsOn }: Wiring): Promise<Part[]> {
  const upgrades = [...migratedPlan().parts].filter(([{ kind }]) => kind === "kubernetes");
  if (upgrades.length === 0) return [];
  const behind = new Set([...(await resourcesBehind(request)), ...(await dependsOn)]);
  return upgrades.flatMap(([part, { resource }]) => (behind.has(resource) ? part : []));
}

/** Whether each upgrade's node gets its first config in this update. */
const arrivals = new WeakMap<pulumi.Resource, () => Promise<boolean>>();

async function isArriving(wiring: Wiring, kind: UpgradePlan["kind"], given: Outputs<NodeArguments>) {
  if (await ownEntry(wiring, kind)) return false;
  const [address, client] = await Promise.all([valueOf(given.node), valueOf(given.clientConfiguration)]);
  const known = client ? appliedNodes(await guardedState(), credentialsOf(client).ca) : [];
  if (known.some((node) => node.address === address)) return false;
  const applies = [...migratedPlan().parts].filter(([part]) => part.kind === "apply");
  await Promise.all(applies.map(([, { located }]) => located));
  return applies.some(([part]) => part.address === address);
}

/** The Command of an upgrade, and what to call once it exists. An impossible step fails the preview. */
export function upgradeCommand(wiring: Wiring, args: object, { kind, operation, target, obstacle }: UpgradePlan) {
  const given = wiring.read<NodeArguments>(NODE_READERS, args);
  let known: Promise<boolean> | undefined;
  const arrives = () => (known ??= isArriving(wiring, kind, given));
  // A running node never waits for a new one, whose config may in turn wait for the Kubernetes upgrade.
  const earlier = resourcesAmong(upgradeOrder.before(given)).then(async (all) => {
    if (all.length === 0 || (await arrives())) return all;
    const isNew = await Promise.all(all.map((resource) => arrivals.get(resource)!()));
    return all.filter((_, index) => !isNew[index]);
  });
  const part: Part = { kind, name: wiring.name };
  const stdin = wiring.derive(pulumi.all([given, target]), async ([values, goal]) => {
    const entry = await ownEntry(wiring, kind);
    const reached = parseMachineRecord(entry?.outputs?.stdout)?.reached;
    const reason =
      reached &&
      reached !== goal.release &&
      ((await obstacle(reached, goal.release)) ??
        (kind === "kubernetes" && (await toolObstacle(goal.release, earlier))));
    if (reason) throw new InputError(reason);
    const request = { ...machineRequest(operation, await wiring.owner(given), values), ...goal };
    await migratedPlan().clear(Object.assign(part, { request, entry }));
    return encodeRequest(request);
  });
  return {
    given,
    inputs: { ...ENTRIES[kind].inputs, stdin },
    options: { ...wiring.optionsOf(kind, earlier), ...wiring.workOptions(given) },
    declare: (resource: pulumi.Resource & Parameters<typeof watchForLeftOut>[1]) => {
      upgradeOrder.add(resource, wiring.name, given);
      arrivals.set(resource, arrives);
      migratedPlan().declare(part, resource, given.node);
      watchForLeftOut(wiring.name, resource, () => stdin);
    },
  };
}
