// A migrated program has no component that knows all its nodes, so its resources gather here for one plan.
import * as pulumi from "@pulumi/pulumi";
import { addToUpdateLog } from "../../formats/update-log";
import { isConfirmed } from "../../spec/confirm";
import { migratedGatesOf, requireExpressions } from "../../spec/probe-checks";
import { appliesOfLeftMachines } from "../../stack/deletes/left-machines";
import { harmsAllowedBy, harmsOfNode } from "../../stack/plan/harms";
import { machineOfPart, planDropped, settledIn } from "../../stack/plan/migrated-parts";
import type { Part } from "../../stack/plan/migrated-parts";
import { phraseWarnings } from "../../stack/plan/phrases";
import type { PlanFindings, NodeAction } from "../../stack/plan/plan";
import { tooManyRemovals } from "../../stack/plan/removal-limit";
import { ProblemsError } from "../../support/errors";
import type { Problem } from "../../support/errors";
import { loadSettings } from "../../talos/settings";
import { SETTINGS_FILE } from "../../talos/talosctl-pin";
import { isAskedByConvert } from "../conversion";
import { openState } from "../open-state";
import { watchForRemovals } from "../owed";
import { guardedState, orStopProgram, planBinding, qualifiedStack } from "../program";
import { beforeDeletes, isMocked, perRun, valueOf } from "../sdk-internals";
import { guardedTalosctl } from "./functions";

/** An update holds its changes back until every declared resource is known, and a moment longer for more to come. */
const SETTLE_MS = 100;
/**
 * A resource that stays unknown for this long must be waiting for a machine, or for a change that is being held back.
 */
const PATIENCE_MS = 3000;

interface Line {
  readonly action: NodeAction;
  /** Its `machineKey`, once that is known. */
  readonly machine?: string;
  /** What its upgrade pulls, unless that may need a config which the node has yet to get. */
  readonly installer?: string;
}

class MigratedPlan {
  hasSecretConfigs = false;
  /** In the order of declaration. */
  readonly parts = new Map<Part, { readonly resource: pulumi.Resource; readonly located: Promise<void> }>();
  private readonly unknown = new Set<Part>();
  private readonly held = new Map<Part, () => void>();
  private readonly printed = new Set<string>();
  private readonly warned = new Set<string>();
  private readonly settings = guardedState().then(() => loadSettings());
  private readonly isSettled = guardedState().then(settledIn);
  private lastRound = orStopProgram(this.open());
  private timer?: NodeJS.Timeout;

  private async open(): Promise<void> {
    const settings = await this.settings;
    const { confirm = [] } = settings;
    const gates = migratedGatesOf(settings);
    await requireExpressions(gates);
    if (isMocked() || isAskedByConvert()) return;
    // After the roster's own hook, so that a refusal comes before the roster says that deletes have begun.
    beforeDeletes(() => this.startRound(true));
    planBinding().announce(harmsAllowedBy(confirm));
    if (!pulumi.runtime.isDryRun())
      addToUpdateLog(qualifiedStack(), { kind: "phrases", confirm, place: SETTINGS_FILE }, { kind: "gates", gates });
  }

  async isConfirmed(phrase: string): Promise<boolean> {
    return isConfirmed((await this.settings).confirm, phrase);
  }

  declare(part: Part, resource: pulumi.Resource, node: pulumi.Output<string>): void {
    const located = valueOf(node).then(
      (address) => void (part.address = address),
      () => {},
    );
    this.parts.set(part, { resource, located });
    this.unknown.add(part);
  }

  /** For a part that now has its request. Its Command may register once this resolves. */
  async clear(part: Part): Promise<void> {
    const isSettled = (await this.isSettled)(part);
    this.unknown.delete(part);
    const cleared = isSettled ? undefined : new Promise<void>((release) => this.held.set(part, release));
    // A preview sends nothing, so there the plan waits for the end and holds nothing back.
    if (pulumi.runtime.isDryRun() && !isMocked()) return;
    clearTimeout(this.timer);
    const delay = isMocked() ? 0 : this.unknown.size > 0 ? PATIENCE_MS : SETTLE_MS;
    if (this.held.size > 0) this.timer = setTimeout(() => void this.startRound(false), delay);
    await cleared;
  }

  private startRound(isLast: boolean): Promise<void> {
    return (this.lastRound = this.lastRound.then(() => orStopProgram(this.round(isLast))));
  }

  private async round(isLast: boolean): Promise<void> {
    const [resources, { confirm = [] }] = await Promise.all([guardedState(), this.settings]);
    const isPreview = pulumi.runtime.isDryRun();
    const held = new Map(this.held);
    this.held.clear();
    const declared = [...this.parts.keys()];
    const showsUnknown = isPreview ? isLast : !isLast && this.printed.size === 0;
    const due = declared.filter((part) => held.has(part) || (showsUnknown && this.unknown.has(part) && !part.request));
    const { lines, problems, warnings } = await this.plan(due, declared);
    const dropped = planDropped(resources, declared);
    // Dropped applies are judged only in the last round, since until then the program may still declare them inside an
    // `apply`.
    if (isLast) {
      problems.push(...(await this.resetProblems(dropped, declared)));
      const names = [...declared, ...dropped.map(({ action }) => action)].map(({ name }) => name);
      warnings.push(...phraseWarnings(confirm, names, SETTINGS_FILE));
    }
    const shown = [...lines, ...(isLast || this.unknown.size === 0 ? dropped : [])];
    if (!isMocked() && due.length + shown.length > 0) await this.print(shown);
    for (const warning of warnings.filter((text) => isNew(this.warned, text))) await pulumi.log.warn(warning);
    if (problems.length > 0) throw new ProblemsError(problems);
    if (!isMocked()) announce([...lines, ...(isLast ? dropped : [])].filter(({ machine }) => isPreview || machine));
    if (!isPreview && !isMocked() && (isLast || this.unknown.size === 0)) noteAway(dropped);
    const left = isPreview ? [] : appliesOfLeftMachines(resources, declared);
    if (left.length > 0) {
      const { guardDroppedMachines, guardReplacedMachines } = await import("./data-guard.js");
      await (isLast ? guardDroppedMachines(left) : guardReplacedMachines(left, [...held.keys()]));
    }
    const visitsNodes = held.size > 0 || (isLast && dropped.some(({ action }) => action.wipe));
    if (visitsNodes && !isPreview && !isMocked()) await noteStandIns();
    held.forEach((release) => release());
  }

  private async plan(due: Part[], declared: Part[]): Promise<PlanFindings & { lines: Line[] }> {
    if (due.length === 0) return { lines: [], problems: [], warnings: [] };
    const [{ installerToPullAhead, planParts }, state, talosctl, resources, { confirm }] = await Promise.all([
      import("../../stack/plan/migrated.js"),
      openState(),
      guardedTalosctl(),
      guardedState(),
      this.settings,
    ]);
    const input = { talosctl, resources, state, confirm, declared, hasSecretConfigs: this.hasSecretConfigs };
    // Copies, since a request that arrives meanwhile belongs to the next round.
    const { planned, ...findings } = await planParts(
      input,
      due.map((part) => ({ ...part })),
    );
    const lines = planned.map(({ part, action }) => ({
      action,
      machine: machineOfPart(part),
      installer: this.unknown.size === 0 ? installerToPullAhead(part, planned) : undefined,
    }));
    return { ...findings, lines };
  }

  private async resetProblems(dropped: readonly Line[], declared: Part[]): Promise<Problem[]> {
    const resets = dropped.flatMap(({ action }) => (action.wipe ? action.name : []));
    if (resets.length === 0) return [];
    const [{ lostEndpointProblems }, state, resources, { confirm, maxRemovals }] = await Promise.all([
      import("../../stack/plan/migrated.js"),
      openState(),
      guardedState(),
      this.settings,
    ]);
    return [
      ...tooManyRemovals(resets, { maxRemovals, confirm, key: "maxRemovals", file: SETTINGS_FILE }),
      ...lostEndpointProblems({ resources, state, declared, confirm }, resets),
    ];
  }

  private async print(lines: readonly Line[]): Promise<void> {
    const isFirst = this.printed.size === 0;
    const nodes = lines.filter((line) => isNew(this.printed, JSON.stringify(line))).map(({ action }) => action);
    if (nodes.length > 0 || (isFirst && pulumi.runtime.isDryRun())) {
      const { formatPlan } = await import("../../stack/plan/text.js");
      const plan = { stack: qualifiedStack(), nodes, releases: [], settings: [] };
      await pulumi.log.info(
        formatPlan(plan, isFirst ? undefined : "More of the plan, from values that were not known earlier"),
      );
    }
  }
}

/** Only the program can have the engine decrypt the stored configs. */
const noteStandIns = perRun(async () => {
  const { entriesWithoutIdentity, readStandIns } = await import("../../stack/stand-ins.js");
  const entries = entriesWithoutIdentity(await guardedState());
  if (entries.length === 0) return;
  const [talosctl, state] = await Promise.all([guardedTalosctl(), openState()]);
  addToUpdateLog(qualifiedStack(), { kind: "standIns", machines: await readStandIns(talosctl, entries, state) });
});

const isNew = (seen: Set<string>, text: string) => seen.size < seen.add(text).size;

/**
 * Tells the steps that these nodes may be down. Pulumi deletes last, so a dead machine would otherwise hold up every
 * reboot of the update that removes it.
 */
function noteAway(dropped: readonly Line[]): void {
  const entries = dropped.map(({ action, machine }) => ({ scope: machine!, harms: [], away: [action.name] }));
  addToUpdateLog(qualifiedStack(), ...entries.map((entry) => ({ kind: "announced" as const, ...entry })));
}

function announce(lines: readonly Line[]): void {
  planBinding().announce(lines.flatMap(({ action }) => harmsOfNode(action)));
  if (pulumi.runtime.isDryRun() || lines.length === 0) return;
  watchForRemovals({ nodes: lines.map(({ action }) => action), releases: [] });
  addToUpdateLog(
    qualifiedStack(),
    ...lines.map(({ action, machine, installer }) => ({
      kind: "announced" as const,
      scope: machine!,
      harms: harmsOfNode(action),
      installer,
      isEdited: action.changes.length > 0 || undefined,
      kubernetes: action.kubernetes?.to,
      // A resource's first upgrade may find that its node runs the release already, so its drain is not certain.
      drains: action.drain && (!action.talos || action.talos.from) ? [action.name] : [],
    })),
  );
}

/** Every resource of the compatible API opens it, so that a program that has dropped its last apply has a plan too. */
export const migratedPlan = perRun(() => new MigratedPlan());
