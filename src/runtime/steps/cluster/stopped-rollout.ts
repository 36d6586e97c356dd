import type { NodeRequest } from "../../formats/cluster/request-types";
import { describeStanding, REMEDY, REMEDY_AFTER_UNDO } from "../../operations/rollout-report";
import type { RolloutStanding } from "../../operations/rollout-report";
import { rolloutOf } from "../../stack/running-update";
import { hasCode } from "../../support/errors";

/** Whether this update changes the node `other` after the request's own. */
export function comesAfter(request: NodeRequest, other: string): boolean {
  const { pending } = rolloutOf(request);
  const batchOf = (wanted: string) => pending.find(({ name }) => name === wanted)?.batch ?? NaN;
  return batchOf(other) > batchOf(request.route.name);
}

/** Its place among the nodes whose configs change, such as `2/6`. */
export function countOf(request: NodeRequest): string | undefined {
  const names = rolloutOf(request)
    .pending.toSorted((a, b) => a.batch - b.batch)
    .map(({ name }) => name);
  const place = names.indexOf(request.route.name) + 1;
  return place > 0 ? `${place}/${names.length}` : undefined;
}

/** Where the rollout stands if the request's node fails now. */
export function standingOf(request: NodeRequest): RolloutStanding {
  const { pending, done } = rolloutOf(request);
  const { name: own } = request.route;
  const batch = pending.find(({ name }) => name === own)?.batch;
  const left = pending.filter(({ name }) => name !== own && !done.includes(name));
  const names = (list: typeof pending) => list.map(({ name }) => name);
  return {
    done: names(pending).filter((name) => done.includes(name)),
    failed: [own],
    underWay: names(left.filter((node) => node.batch === batch)),
    untouched: names(left.filter((node) => node.batch !== batch)),
  };
}

export function describeStoppedRollout(request: NodeRequest, error: unknown): string {
  return `${describeStanding(standingOf(request))}\n${hasCode(error, "undone") ? REMEDY_AFTER_UNDO : REMEDY}`;
}
