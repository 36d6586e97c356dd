// What an up will do, as data. `talos-stack plan --json` prints it, so fields may be added and never renamed.
import type { Harm } from "../../formats/harms";
import type { Problem } from "../../support/errors";
import type { Effect } from "../../talos/change-classes";
import { nameOfUrn } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";

export interface Plan {
  readonly stack: string;
  /** The spec's file, unless the program builds its spec in code. */
  readonly file?: string;
  /** Only those that the up concerns, in its order. */
  readonly nodes: readonly NodeAction[];
  readonly releases: readonly ReleaseAction[];
  /** Changed keys that are only stored, such as a timeout. */
  readonly settings: readonly string[];
  /** How long each batch that changes must stay healthy. */
  readonly soak?: string;
  /** The nodes that change at the same time, in order. */
  readonly batches?: readonly (readonly string[])[];
  readonly remarks?: readonly Remark[];
}

export interface Remark {
  /** None if it is about the whole cluster. */
  readonly nodes: readonly string[];
  readonly text: string;
}

export interface Move {
  readonly from?: string;
  readonly to: string;
  /** For an upgrade of Talos, how the images differ, such as `removes siderolabs/iscsi-tools`. */
  readonly image?: readonly string[];
}

export interface PlannedChange {
  /** Cut short where a key is secret. There are never values. */
  readonly path: string;
  /** A document that comes or goes as a whole is one change, whose path is its kind and name. */
  readonly action: "add" | "change" | "remove";
  readonly effect: Effect;
  readonly reason?: string;
  /** It can cut the node off, so it goes in try mode first unless it is staged. */
  readonly network?: boolean;
}

export interface LeavingMachine {
  /** The name of the resource in `deletedWith`. A program cannot tell whether the up deletes that too. */
  readonly deletedWith?: string;
}

export interface NodeAction extends LeavingMachine {
  readonly name: string;
  /** The disk that an install erases. */
  readonly install?: { readonly disk: string; readonly maintenanceAddress?: string };
  /** Versions, or installer images where only the image changes. */
  readonly talos?: Move;
  readonly kubernetes?: Move;
  readonly changes: readonly PlannedChange[];
  /** How the new config reaches the node. With `refuse` it needs a reboot that is not allowed. */
  readonly apply?: "live" | "reboot" | "stage" | "refuse";
  /** The running machine's addresses. */
  readonly move?: Move;
  /** It is not contacted. `owed` is what it gets when it is back. */
  readonly skipped?: { readonly owed: readonly string[] };
  readonly drain: boolean;
  readonly reboot: boolean;
  readonly remove: boolean;
  readonly wipe: boolean;
  /** The program deletes the machine after the node has left. */
  readonly deletesMachine?: boolean;
  /** The harms that depend on what only the update can know. A note says on what. */
  readonly may?: readonly Harm[];
  /** What the fields above cannot say, such as that a value is not known yet. */
  readonly notes: readonly string[];
}

export interface ReleaseAction extends LeavingMachine {
  /** As `NAMESPACE/NAME`. */
  readonly name: string;
  /** `keep` leaves the spec and goes on running. `leave` stays in the spec, and is sent none of its changes. */
  readonly action: "install" | "upgrade" | "uninstall" | "keep" | "leave";
  readonly mode?: "once";
  readonly version?: Move;
  /** Which keys of the release differ, such as `values`. */
  readonly changes: readonly string[];
  /** The keys of its values that differ, unless those are secret. */
  readonly values?: readonly Pick<PlannedChange, "path" | "action">[];
}

export interface PlanFindings {
  /** Any of these stops the up before it starts. */
  readonly problems: Problem[];
  readonly warnings: string[];
}

export function nodeAction(name: string, what: Partial<NodeAction> = {}): NodeAction {
  return { name, changes: [], drain: false, reboot: false, remove: false, wipe: false, notes: [], ...what };
}

export function doesAnything({ install, talos, kubernetes, apply, move, skipped, remove, notes }: NodeAction): boolean {
  return Boolean(install ?? talos ?? kubernetes ?? apply ?? move ?? skipped) || remove || notes.length > 0;
}

export function leavingOf({ deletedWith }: StateResource): LeavingMachine {
  return deletedWith ? { deletedWith: nameOfUrn(deletedWith) } : {};
}
