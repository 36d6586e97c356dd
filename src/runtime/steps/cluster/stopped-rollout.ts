import type { NodeRequest } from "../../formats/cluster/request-types";
import { describeStanding, REMEDY, REMEDY_AFTER_UNDO } from "../../operations/rollout-report";
import { rolloutOf } from "../../stack/running-update";
import { hasCode } from "../../support/errors";

/** Whether this update changes the node `other` after the request's own. */
export function comesAfter(request: NodeRequest, other: string): boolean {
  const { pending } = rolloutOf(request);
  const batchOf = (wanted: string) => pending.find(({ name }) => name === wanted)?.batch ?? NaN;
  return batchOf(other) > batchOf(request.route.name);
}

export function describeStoppedRollout(request: NodeRequest, error: unknown): string {
  const { pending, done } = rolloutOf(request);
  const { name: own } = request.route;
  const batch = pending.find(({ name }) => name === own)?.batch;
  const left = pending.filter(({ name }) => name !== own && !done.includes(name));
  const names = (list: typeof pending) => list.map(({ name }) => name);
  const standing = describeStanding({
    done: names(pending).filter((name) => done.includes(name)),
    failed: [own],
    underWay: names(left.filter((node) => node.batch === batch)),
    untouched: names(left.filter((node) => node.batch !== batch)),
  });
  return `${standing}\n${hasCode(error, "undone") ? REMEDY_AFTER_UNDO : REMEDY}`;
}
