import fc from "fast-check";

const move = fc.record({
  edit: fc.constantFrom("add", "remove", "remove", "rename", "rename", "readdress", "patch", "upgrade"),
  role: fc.constantFrom("controlplane", "worker"),
  pick: fc.nat(9),
  /** `target old` and `target new` name one side of the edit only. */
  run: fc.constantFrom("up", "up", "continue-on-error", "target", "target old", "target new", "destroy --run-program"),
  fault: fc.constantFrom("none", "none", "refused", "answer lost", "killed", "ctrl-c"),
  skipCalls: fc.nat(1),
  staleExports: fc.boolean(),
  /** What follows a run that did not finish the edit. With `next edit`, that comes on top of it. */
  then: fc.constantFrom("again", "revert", "next edit"),
  /** What DHCP does to the edited machine just before the run. */
  mishap: fc.constantFrom(
    undefined,
    undefined,
    undefined,
    "swap",
    "swap",
    "lose",
    "peer inherits",
    "stranger inherits",
  ),
  /** Whether the operator has first written the new addresses down. Otherwise the old ones come back after the run. */
  isFollowed: fc.constantFrom(false, false, true),
});

export type Move = typeof move extends fc.Arbitrary<infer T> ? T : never;

export function movesOf(seed: number, length: number): Move[] {
  return fc.sample(fc.noBias(fc.array(move, { minLength: length, maxLength: length })), { seed, numRuns: 1 })[0];
}
