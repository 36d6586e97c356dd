import * as pulumi from "@pulumi/pulumi";
import { startUpdateLog } from "../formats/update-log";
import { ofKnownVersion } from "../formats/version";
import { requireKnownRecords } from "../stack/cluster-entries";
import { factsOf } from "../stack/deletes/state-facts";
import { describeLeftovers, leftoverResources } from "../stack/leftovers";
import { entriesWithRecords } from "../stack/running-update";
import type { InlineWorkspace } from "../steps/workspace";
import { messageOf, TalosStackError } from "../support/errors";
import { isRecord } from "../support/json";
import { noteProjectFolder } from "../support/outside-main";
import { findStartWith, ownStart } from "../support/project";
import { unfinishedRotation } from "../talos/pki/rotation";
import type { Rotation } from "../talos/pki/rotation";
import { OLDEST_PULUMI } from "../talos/support-matrix";
import { checkPulumiVersion, lostSecrets } from "../tools/pulumi/cli";
import { resourcesOf } from "../tools/pulumi/state";
import type { StateResource } from "../tools/pulumi/state";
import { Talosctl } from "../tools/talosctl/talosctl";
import { Binding } from "./binding";
import { openEnding } from "./ending";
import { RosterWriter } from "./roster";
import { abortUpdate, dropRpcTraces, isInlineProgram, isMocked, perRun } from "./sdk-internals";
import { stateBeforeRun } from "./stack-export";

export function qualifiedStack(): string {
  // Few tests give `setMocks` an organization, and without one the SDK throws.
  return `${isMocked() ? "organization" : pulumi.getOrganization()}/${pulumi.getProject()}/${pulumi.getStack()}`;
}

/** Pulumi prints a `RunError` without a stack trace. It gets no cause, which the SDK would print unmasked. */
export function asRunError(error: unknown): unknown {
  if (!(error instanceof TalosStackError)) return error;
  // Once the program's own code has returned, the SDK prints the stack of even a RunError.
  return Object.assign(new pulumi.RunError(error.message), { stack: error.message });
}

/**
 * Ends the program if `work` fails, and keeps whatever waits for it waiting. A rejection that travels through
 * an input is buried under serialization errors, and a merely logged error would let Pulumi go on to its deletes.
 */
export function orStopProgram<T>(work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    stopProgram(error);
    return new Promise<never>(() => {});
  });
}

function stopProgram(error: unknown): void {
  if (isInlineProgram()) void pulumi.log.error(messageOf(error)).then(abortUpdate, abortUpdate);
  else void Promise.reject(asRunError(error) as Error);
}

/** Undefined in a preview and under mocks, where nothing is deleted. */
export const runningRoster = perRun(() =>
  pulumi.runtime.isDryRun() || isMocked() ? undefined : new RosterWriter(stopProgram),
);

const inlineWorkspace = perRun(async () => {
  const workspace = await (await import("./workspace.js")).askWorkspace(qualifiedStack());
  Object.assign(place(), { directory: workspace.directory, planFiles: workspace.planFiles });
  return workspace;
});

const place = perRun((): Partial<Pick<InlineWorkspace, "directory" | "planFiles">> => ({}));
findStartWith(() => place().directory ?? ownStart());

/** Only once the state is guarded. */
export const planBinding = perRun(() => new Binding(qualifiedStack(), place().planFiles ?? process.env));

/**
 * The stack as it was before this run, with secrets still encrypted. Every resource of the runtime waits for it:
 * it never resolves on an old CLI, when the state cannot be read, or while the old provider's resources are there.
 */
export const guardedState = perRun(() => orStopProgram(readGuardedState()));

async function readGuardedState(): Promise<StateResource[]> {
  // Under `pulumi.runtime.setMocks` there is no engine, no stack and nothing to delete.
  if (isMocked()) return [];
  dropRpcTraces();
  const [resources] = await Promise.all([readState(), requireStash()]);
  const leftovers = leftoverResources(resources);
  if (leftovers.length > 0) throw new TalosStackError(describeLeftovers(pulumi.getStack(), leftovers));
  requireKnownRecords(resources);
  planBinding();
  runningRoster()?.open(qualifiedStack(), factsOf(resources));
  if (runningRoster()) startUpdateLog(qualifiedStack(), entriesWithRecords(resources));
  openEnding(resources, openTalosctl);
  return resources;
}

async function readState(): Promise<StateResource[]> {
  if (isInlineProgram()) return (await inlineWorkspace()).resources;
  try {
    noteProjectFolder(qualifiedStack());
    return resourcesOf(await stateBeforeRun(qualifiedStack()));
  } catch (error) {
    throw new TalosStackError(`The stack's state could not be checked, so nothing was done. ${messageOf(error)}`, {
      cause: error,
    });
  }
}

/**
 * Checks that Pulumi is new enough to have Stash. Asking the engine costs nothing, so the CLI is started only to word
 * the refusal.
 */
async function requireStash(): Promise<void> {
  try {
    await pulumi.requirePulumiVersion(`>=${OLDEST_PULUMI}`);
  } catch {
    await checkPulumiVersion();
  }
}

/** The program's own talosctl, checked once. */
export const programTalosctl = perRun(() => orStopProgram(openTalosctl()));

async function openTalosctl(): Promise<Talosctl> {
  const talosctl = isInlineProgram() ? new Talosctl((await inlineWorkspace()).talosctl) : await Talosctl.open();
  talosctl.binary.warnings.forEach((warning) => void pulumi.log.warn(warning));
  return talosctl;
}

/** The value of a Stash. One that a later release wrote ends the program, and so do secrets that are null or being rotated. */
export function storedValue<T>(value: T, what: string): Promise<T> {
  const check = () => {
    if (value === null) throw lostSecrets();
    if (isRecord(value) && value.rotation) throw new TalosStackError(unfinishedRotation(value.rotation as Rotation));
    return ofKnownVersion(value, `the Stash of ${what}`);
  };
  return orStopProgram(Promise.resolve().then(check));
}
