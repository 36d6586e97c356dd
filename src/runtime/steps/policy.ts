import type { Request } from "../formats/request";
import { readUpdateLog } from "../formats/update-log";
import type { ApiRules, ChangePolicy } from "../operations/change";
import { announcedFor } from "../stack/announced";
import { mayBeDown, outlookOf, sharedNotes } from "../stack/outlook";
import { failedNodes, noteFailed } from "../stack/running-update";
import type { NodeRoute } from "../talos/node";

/** A step does what the plan of its update has announced, while no other node has failed. */
export function stepPolicy(request: Request, route: NodeRoute, rules: ApiRules): ChangePolicy {
  return {
    ...rules,
    onReboot: "refuse",
    plan: announcedFor(request, route),
    failedNodes: () => failedNodes(request),
    isPaused: () => readUpdateLog(request.stack).paused.length > 0,
    mayBeDown: (other) => mayBeDown(request, route.name, other),
    outlook: () => outlookOf(request),
    notes: sharedNotes(request),
  };
}

/** A destroy has no program, and so no plan. */
export function destroyPolicy(rules: ApiRules): ChangePolicy {
  return { ...rules, onReboot: "refuse", plan: { allow: () => {}, confirmed: () => false } };
}

/**
 * Notes a failure in the update log, so that the nodes which wait for their turn stop. Pulumi lets the steps that it
 * has started run on.
 */
export function orStopRollout<T>(request: Request, { name }: NodeRoute, change: Promise<T>): Promise<T> {
  return change.catch((error: unknown) => {
    noteFailed(request, name);
    throw error;
  });
}
