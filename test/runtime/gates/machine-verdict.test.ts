import { describe, expect, it } from "vitest";
import { recordsOf } from "../../../src/runtime/steps/cluster/target";
import { judge } from "../../../src/runtime/talos/machine-verdict";

const record = (name: string, more = {}) => ({ name, address: name, role: "worker", hostname: name, ...more }) as const;
const seen = (name: string, identity = {}, more = {}) =>
  ({ identity, role: "worker", names: [name], configDigest: "other", ...more }) as const;
const [A, B, C] = ["a", "b", "c"].map((letter) => ({ id: letter, uuid: letter.toUpperCase() }));
const AUTOMATIC = { isNamedByTalos: true };
const NAMELESS = { hostname: undefined };

function verdict(sighting, own: object, other: object, more = {}) {
  const found = judge(sighting, { recorded: [record("w-1", own)], others: [record("w-2", other)], ...more });
  return found.is === "another" ? `${found.isCertain ? "" : "likely "}${found.node.name}` : found.is;
}

describe("the machine at the address of w-1", () => {
  it.each([
    ["has its identity, under any name", seen("w-2", A), { identity: A }, { identity: B }, "recorded"],
    ["has the identity of w-2, under any name", seen("w-1", B), { identity: A }, { identity: B }, "w-2"],
    ["has the identity of w-2, and w-1 has none yet", seen("x", B), NAMELESS, { identity: B }, "w-2"],
    ["has a new mainboard", seen("w-1", { ...A, uuid: "C" }), { identity: A }, { identity: B }, "stranger"],
    ["was reinstalled", seen("w-1", { ...A, id: "c" }), { identity: A }, { identity: B }, "stranger"],
    ["is w-2 after a reinstall", seen("w-2", C), { identity: A }, { identity: B }, "w-2"],
    [
      "shares only a UUID",
      seen("x", { id: "b", uuid: "A" }),
      { identity: A },
      { identity: { ...B, uuid: "A" } },
      "w-2",
    ],
    ["shares only an id", seen("x", { id: "a", uuid: "B" }), { identity: A }, { identity: { ...B, id: "a" } }, "w-2"],
    ["is its twin in both", seen("w-2", A), { identity: A }, { identity: A }, "w-2"],
    ["has a twin in both", seen("w-1", A), { identity: A }, { identity: A }, "recorded"],
    ["has no UUID to show", seen("w-1", { id: "a" }), { identity: A }, {}, "recorded"],
    ["has the UUID from before the install", seen("x", A), { ...NAMELESS, identity: { uuid: "A" } }, {}, "recorded"],
    [
      "has that of w-2",
      seen("x", B),
      { identity: { uuid: "A" } },
      { ...NAMELESS, identity: { uuid: "B" } },
      "likely w-2",
    ],
    ["has its hostname, with a domain", seen("W-1.example", A), {}, {}, "recorded"],
    ["has the hostname of w-2", seen("w-2", B), {}, {}, "w-2"],
    ["has the name that w-2 gets automatically", seen("w-2", B), AUTOMATIC, AUTOMATIC, "w-2"],
    ["has any name, where Talos chooses it", seen("talos-abc", A), AUTOMATIC, AUTOMATIC, "recorded"],
    ["has a hostname that no node has", seen("w-9", C), {}, {}, "stranger"],
    ["has another role", seen("w-1", A, { role: "controlplane" }), {}, {}, "stranger"],
    [
      "has the config of w-2",
      seen("x", B),
      { ...NAMELESS, configDigest: "own" },
      { ...NAMELESS, configDigest: "other" },
      "likely w-2",
    ],
    [
      "has the config of both",
      seen("x", B),
      { ...NAMELESS, configDigest: "other" },
      { ...NAMELESS, configDigest: "other" },
      "recorded",
    ],
  ])("%s", (_, sighting, own, other, expected) => {
    expect(verdict(sighting, own, other)).toBe(expected);
  });

  it.each([
    ["the UUID that w-2 had before its install", B, "likely w-2"],
    ["another UUID", C, "recorded"],
    ["no UUID", { id: "c" }, "recorded"],
  ])("which is new, has %s", (_, found, expected) => {
    expect(verdict(seen("x", found), {}, { ...NAMELESS, identity: { uuid: "B" } }, { recorded: [] })).toBe(expected);
  });

  it.each([
    ["the old machine", A, A, "replaced"],
    ["one that an old record cannot tell from it", undefined, C, "replaced"],
    ["the new machine", A, C, "recorded"],
    ["one that a recovery has recorded", { ...A, recovered: true }, A, "recorded"],
  ])("under a new machine value, is %s", (_, old, found, expected) => {
    const replaces = record("w-1", { identity: old });
    expect(verdict(seen("w-1", found), {}, {}, { recorded: [], replaces })).toBe(expected);
  });
});

describe("the records of a node in the spec", () => {
  const nodes = ["w-1", "w-2", "w-3"].map((name) => ({
    resource: {},
    record: record(name, { nonce: name, machine: name === "w-3" ? "old" : undefined }),
  }));
  const names = (node, declared?: string[]) => {
    const { recorded, others, replaces } = recordsOf(node, { nodes } as never, declared);
    return [recorded.map(({ name }) => name).join(), others.map(({ name }) => name).join(), replaces?.name];
  };

  it.each([
    ["its own entry", { name: "w-1", address: "w-1", nonce: "w-1" }, ["w-1", "w-2,w-3", undefined]],
    ["that of its address, when it is renamed", { name: "new", address: "w-1" }, ["w-1", "w-2,w-3", undefined]],
    ["both, when addresses are swapped", { name: "w-1", address: "w-2" }, ["w-2,w-1", "w-3", undefined]],
    ["none, at a new address", { name: "w-1", address: "elsewhere" }, ["", "w-2,w-3", undefined]],
    ["none, with a new machine value", { name: "w-3", address: "w-3", machine: "new" }, ["", "w-1,w-2", "w-3"]],
  ])("are %s", (_, node, expected) => {
    expect(names(node)).toEqual(expected);
  });

  it("let a new node be the machine of one that leaves the spec", () => {
    expect(names({ name: "new", address: "elsewhere" }, ["new", "w-2"])).toEqual(["", "w-2", undefined]);
  });
});
