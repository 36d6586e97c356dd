// A config of another contract must mean the same as the running one. That is checked on the node itself, while it runs
// the new config in try mode. So a wrong config is never stored, and Talos takes it back even if this process is
// killed.
import { listNames } from "../spec/patches";
import { mapLimited } from "../support/concurrency";
import { hasCode, messageOf, TalosStackError } from "../support/errors";
import { NotYet, WaitTimeout } from "../support/wait";
import { DERIVED, derivedDifferences } from "../talos/derived";
import type { DerivedResource } from "../talos/derived";
import { describeSettings, differingSettings, isLayoutMove } from "../talos/layouts";
import { vipsOf } from "../talos/links";
import { MachineConfig } from "../talos/machine-config";
import type { ConfigTransition } from "./apply-config";
import { howToConfirm } from "./change";
import type { Turn } from "./phases/turn";
import { takeBack } from "./phases/undo";
import type { Trial } from "./try-config";

const LONGEST_TRIAL_MS = 5 * 60_000;
/** Talos derives some resources from others, so a difference may be one that is on its way out. */
const PATIENCE_MS = 45_000;
const AT_ONCE = 4;
const MOST_NAMED = 12;

type Derived = ReadonlyMap<string, readonly DerivedResource[]>;

/** A migrated program decides for itself what a new contract brings. */
async function needsProof(turn: Turn, { running, wanted }: ConfigTransition): Promise<boolean> {
  return turn.policy.provesLayout && isLayoutMove(running, wanted) && (await turn.isFounded());
}

/** True once Talos has ended the trial of an update that was killed, after which the node has to be read again. */
export async function outlastsTrial({ cluster, client, policy }: Turn, change: ConfigTransition): Promise<boolean> {
  const { running, nextBoot } = change;
  if (!policy.provesLayout || !nextBoot || !isLayoutMove(running, nextBoot)) return false;
  await cluster.wait(`${client.label} to end its trial of another contract`, "node", async () => {
    if (isLayoutMove(new MachineConfig((await client.configs()).running), nextBoot))
      throw new NotYet("it runs another layout than it has stored");
  });
  return true;
}

/** Some settings count only at a boot or an install, so no resource would show them. */
export async function refuseOtherSettings(turn: Turn, change: ConfigTransition): Promise<void> {
  const differing = (await needsProof(turn, change)) ? differingSettings(change.running, change.wanted) : [];
  if (differing.length === 0) return;
  throw new TalosStackError(
    `The config of the new contract differs from the one that ${turn.client.label} runs in ${describeSettings(differing)}, ` +
      "so nothing was sent to it. If the node was changed by hand, go back to the files from before, run pulumi up and " +
      "talos-stack repair, and then change the contract.",
  );
}

/**
 * Call it just before the config is sent. It notes what Talos derives now, and gives the check for the trial. For any
 * other change than a move of layout it gives nothing.
 */
export async function layoutProof(turn: Turn, change: ConfigTransition): Promise<Pick<Trial, "check" | "longestMs">> {
  if (!(await needsProof(turn, change))) return {};
  const { cluster, client, node } = turn;
  if (node.role === "controlplane") {
    const { saveEtcdSnapshot } = await import("./snapshots/etcd-snapshot.js");
    await saveEtcdSnapshot(client, { stack: cluster.options.stack, reason: "before-contract", change: "layout" });
  }
  const before = await readDerived(turn, Object.keys(DERIVED));
  return { longestMs: LONGEST_TRIAL_MS, check: () => requireSameMeaning(turn, change, before) };
}

async function readDerived({ cluster, client }: Turn, types: readonly string[]): Promise<Derived> {
  const read = (type: string) =>
    client.get(type.toLowerCase()).then(
      (resources) => [[type, resources.map(({ metadata, spec }) => ({ id: metadata.id, spec }))] as const],
      // A later Talos may have dropped it.
      (error: unknown) => (hasCode(error, "no-such-resource") ? [] : Promise.reject(error as Error)),
    );
  const found = await mapLimited(types, AT_ONCE, (type) =>
    cluster.wait(`the ${type} of ${client.label}`, "node", () => read(type), client),
  );
  return new Map(found.flat());
}

async function lastingDifferences(turn: Turn, { running }: ConfigTransition, before: Derived): Promise<string[]> {
  const { cluster, client } = turn;
  const vips = vipsOf(running).map(({ address }) => address);
  let [types, differences] = [[...before.keys()], [] as string[]];
  const look = async () => {
    const after = await readDerived(turn, types);
    const found = types.map((type) => derivedDifferences(type, [before.get(type)!, after.get(type) ?? []], vips));
    [types, differences] = [types.filter((_, index) => found[index]!.length > 0), found.flat()];
    return differences.length === 0;
  };
  if (await look()) return [];
  const patience = Math.min(PATIENCE_MS, cluster.options.timeouts.health / 10);
  await cluster
    .wait(`${client.label} to derive the same from its new config`, patience, async () => {
      if (!(await look())) throw new NotYet(`it differs in ${listNames(types.map((type) => type.split(".")[0]!))}`);
    })
    .catch((error: unknown) => (error instanceof WaitTimeout ? undefined : Promise.reject(error as Error)));
  return differences.map(client.talosctl.masker.mask);
}

async function requireSameMeaning(turn: Turn, change: ConfigTransition, before: Derived): Promise<void> {
  const { cluster, client, policy } = turn;
  const differences = await lastingDifferences(turn, change, before);
  const { running } = await cluster.wait(`the config of ${client.label}`, "node", () => client.configs(), client);
  // If the trial has ended meanwhile, what was compared may have come from the former config.
  if (isLayoutMove(new MachineConfig(running), change.wanted)) {
    throw new TalosStackError(
      `The trial on ${client.label} ended before all was compared, and it has its former config. Raise timeouts.node, and run pulumi up again.`,
      { code: "undone" },
    );
  }
  if (differences.length === 0)
    return cluster.log.progress(
      `${client.label} derives the same from both layouts, in ${before.size} kinds of resource`,
    );

  const more = differences.length > MOST_NAMED ? [`and ${differences.length - MOST_NAMED} more`] : [];
  const found = [
    `Under the new contract, Talos derives other settings on ${client.label}:`,
    ...[...differences.slice(0, MOST_NAMED), ...more].map((line) => `  ${line}`),
  ].join("\n");
  const phrase = `differences on ${client.route.name}`;
  if (policy.plan.confirmed(phrase)) return cluster.log.warn(`${found}\nYou have confirmed "${phrase}".`);
  await cluster.log
    .step("undo", client.route.name, () => takeBack(turn, change))
    .catch((error: unknown) => {
      const outcome = `The new config was never stored, and taking it back has not finished: ${messageOf(error)}`;
      throw new TalosStackError(`${found}\n${outcome}`, { cause: error });
    });
  throw new TalosStackError(
    `${found}\n${client.label} has its former config back. Correct the patch that sets these values, and run pulumi up again. ` +
      `To accept the differences, ${howToConfirm(policy.plan, phrase)}.`,
    { code: "undone" },
  );
}
