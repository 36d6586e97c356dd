// Which of the stack's machines is the one that answered. It is pure: `operations/gates/recorded-machine.ts` asks.
import { identitiesDiffer, isSameIdentity } from "./machine-identity";
import type { MachineIdentity, RecordedMachine } from "./machine-identity";
import { etcdNameOf } from "./node";
import type { Role } from "./node";

/** What a machine says of itself. */
export interface Sighting {
  readonly identity: MachineIdentity;
  readonly role: Role;
  /** Its config's hostname, and the name of its Node. */
  readonly names: readonly string[];
  readonly configDigest: string;
}

/** See `Target`. */
export interface Expectation {
  readonly recorded: readonly RecordedMachine[];
  readonly others: readonly RecordedMachine[];
  readonly replaces?: RecordedMachine;
}

export type Verdict =
  | { readonly is: "recorded" }
  /** No phrase makes up for one that is certain. */
  | { readonly is: "another"; readonly node: RecordedMachine; readonly isCertain: boolean }
  | { readonly is: "stranger"; readonly reason: string }
  | { readonly is: "replaced" };

type ConfigTraits = Pick<RecordedMachine, "hostname" | "configDigest">;

/** A Node has the first label of its hostname, unless its kubelet registers with the full one. */
function isSameName(a: string, b: string): boolean {
  const [short, long] = [a, b].map((name) => name.toLowerCase()).sort((x, y) => x.length - y.length);
  return short === long || short === etcdNameOf(long!);
}

function goesBy({ names }: Sighting, { hostname }: ConfigTraits): boolean {
  return hostname !== undefined && names.some((own) => isSameName(own, hostname));
}

/** By its identity alone, which no other node shares. */
export function isProven(seen: MachineIdentity, { recorded, others }: Expectation): boolean {
  const matches = ({ identity }: RecordedMachine) => isSameIdentity(identity, seen);
  return recorded.some(matches) && !others.some(matches);
}

/** Why this cannot be the recorded machine. */
function objectionTo(seen: Sighting, record: RecordedMachine, wanted: ConfigTraits): string | undefined {
  const { identity = {}, role, hostname, isNamedByTalos } = record;
  if (identitiesDiffer({ uuid: identity.uuid }, seen.identity)) return "its hardware has another UUID";
  if (identitiesDiffer(identity, seen.identity)) return "Talos was installed on it at another time";
  if (role !== seen.role) return `it is a ${seen.role}`;
  const isKnown = isSameIdentity(identity, seen.identity) || goesBy(seen, record) || goesBy(seen, wanted);
  return isKnown || isNamedByTalos || hostname === undefined ? undefined : `it goes by ${seen.names[0] ?? "no name"}`;
}

/** `wanted` describes the config that the node is to have. The first rule that fits applies. */
export function judge(seen: Sighting, expected: Expectation, wanted: ConfigTraits = {}): Verdict {
  const { recorded, others, replaces } = expected;
  if (isProven(seen.identity, expected)) return { is: "recorded" };
  const objections = recorded.map((record) => objectionTo(seen, record, wanted));
  const possible = recorded.filter((_, index) => !objections[index]);
  const hasOwnName = goesBy(seen, wanted) || recorded.some((record) => goesBy(seen, record));
  const hasOwnId = possible.some(({ identity }) => isSameIdentity(identity, seen.identity));

  const listed =
    others.find(
      ({ identity }) => !hasOwnId && isSameIdentity(identity, seen.identity) && !(hasOwnName && !recorded[0]),
    ) ?? others.find((other) => !hasOwnName && goesBy(seen, other));
  if (listed) return { is: "another", node: listed, isCertain: true };
  if (replaces && !replaces.identity?.recovered && !identitiesDiffer(replaces.identity, seen.identity))
    return { is: "replaced" };
  if (recorded.length === 0) {
    // A migrated program's record has only the UUID until its node is visited again, and no hostname.
    const { uuid } = seen.identity;
    const owner = others.find((other) => uuid && other.identity?.uuid === uuid && resembles(seen, other, others));
    return owner && !hasOwnName ? { is: "another", node: owner, isCertain: false } : { is: "recorded" };
  }

  const hasOwnConfig = [...possible, wanted].some(({ configDigest }) => configDigest === seen.configDigest);
  if (possible.length > 0 && (hasOwnName || hasOwnConfig)) return { is: "recorded" };
  const likely = others.find((other) => resembles(seen, other, [...recorded, ...others]));
  if (likely) return { is: "another", node: likely, isCertain: false };
  return possible.length > 0 ? { is: "recorded" } : { is: "stranger", reason: objections[0]! };
}

/** Whether something speaks for this record, and for none of its rivals as much. */
export function resembles(seen: Sighting, record: RecordedMachine, rivals: readonly RecordedMachine[]): boolean {
  const likeness = (one: RecordedMachine) => {
    if (objectionTo(seen, one, {})) return 0;
    const signs = [
      isSameIdentity(one.identity, seen.identity),
      goesBy(seen, one),
      seen.identity.uuid !== undefined && one.identity?.uuid === seen.identity.uuid,
      one.configDigest === seen.configDigest,
    ];
    return signs.reduce((score, sign) => 2 * score + Number(sign), 0);
  };
  return likeness(record) > 0 && rivals.every((rival) => rival === record || likeness(rival) < likeness(record));
}
