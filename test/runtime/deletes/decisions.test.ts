import { describe, expect, it, vi } from "vitest";
import { clusterKey } from "../../../src/runtime/formats/cluster/records";
import { hashOfCa, machineKey } from "../../../src/runtime/formats/compat/requests";
import { decideNodeDelete, decideReleaseDelete, decideReset } from "../../../src/runtime/stack/deletes/decisions";
import { declaredApply, rosterWith } from "./rosters";

describe("a node's delete", () => {
  const node = (name, address, more = {}) => ({ name, address, nonce: name, cluster: "key", ...more });
  const resolved = (record) => ({ name: record.name, address: record.address, machine: record.machine, record });
  const cluster = (nodes, more = {}) => ({ key: "key", bootstrapped: true, nodes, releases: [], ...more });
  const [a, b, c] = [node("a", "1", { machine: "m" }), node("b", "2"), node("c", "3")];

  /** The delete of `a`. Without `clusters`, no program runs. */
  function decide(clusters?, { replaced = false, applies = [], ...stored } = {} as Record<string, never>) {
    const nodes = [{ record: a, replaced }, ...[b, c].map((record) => ({ record, replaced: false }))];
    const facts = { clusters: [{ key: "key", isProtected: false, bootstrapped: true, nodes, ...stored }] };
    return decideNodeDelete(a as never, facts as never, clusters && rosterWith({ clusters, applies }));
  }

  it.each([
    ["an entry that is not in the state", "refuse", decide([cluster([])], { nodes: [] })],
    ["a rename", "leave", decide([cluster([resolved(node("new", "1"))])])],
    ["a rename whose create failed or was not targeted", "leave", decide([cluster([{ name: "new", address: "1" }])])],
    ["a --replace or a taint", "leave", decide([cluster([resolved({ ...a, nonce: "new" })])])],
    [
      "a swap of addresses",
      "leave",
      decide([cluster([node("a", "2"), node("b", "1", { nonce: "new" })].map((r) => resolved({ ...r, nonce: "x" })))]),
    ],
    [
      "a machine that has moved, known only by its former entry",
      "leave",
      decide([cluster([resolved(node("a", "4", { nonce: "new", movedFrom: "a" }))])]),
    ],
    ["a machine at a new address", "leave", decide([cluster([resolved(node("d", "4", { machine: "m" }))])])],
    [
      "an untargeted node that is to move to its address",
      "leave",
      decide([cluster([{ ...resolved(b), address: "1" }])]),
    ],
    [
      "an address that another cluster has",
      "leave",
      decide([cluster([resolved(b)]), cluster([{ name: "x", address: "1" }], { key: "other" })]),
    ],
    [
      "a machine value that another cluster has too",
      "remove",
      decide([cluster([resolved(b)]), cluster([resolved(node("x", "9", { machine: "m" }))], { key: "other" })]),
    ],
    ["an address that an apply has", "leave", decide([], { applies: [{ name: "x", address: "1" }] })],
    ["a removal beside a failed create", "refuse", decide([cluster([resolved(b), { name: "d", address: "4" }])])],
    ["a removal beside an untargeted move", "refuse", decide([cluster([{ ...resolved(b), address: "9" }])])],
    [
      "a removal beside an unknown address",
      "refuse",
      decide([cluster([resolved(b)]), cluster([{ name: "x" }], { key: "other" })]),
    ],
    ["a removal beside a failed bootstrap", "refuse", decide([cluster([resolved(b)], { bootstrapped: false })])],
    ["a cluster whose secrets have not resolved", "refuse", decide([cluster([], { key: undefined })])],
    [
      "two declared nodes on one machine",
      "refuse",
      decide([cluster([b, c].map((r) => resolved({ ...r, machine: "n" })))]),
    ],
    ["a removal from a protected cluster", "remove", decide([cluster([resolved(b)])], { isProtected: true })],
    ["a destroy", "destroy", decide()],
    ["a destroy that runs the program", "destroy", decide([cluster([resolved(a), { name: "d" }])])],
    ["a program without the cluster", "destroy", decide([])],
    ["a destroy of a protected cluster", "refuse", decide(undefined, { isProtected: true })],
    ["the same with the program", "refuse", decide([cluster([resolved(a)])], { isProtected: true })],
    ["a program without the protected cluster", "refuse", decide([], { isProtected: true })],
    ["a destroy after a first up that never finished", "leave", decide(undefined, { bootstrapped: false })],
    ["a replaced entry that a destroy finds", "leave", decide(undefined, { replaced: true })],
  ])("in %s: %s", (_name, action, decision) => expect(decision.action).toBe(action));

  it("knows who stays, who goes too, and whether the entry was replaced", () => {
    expect(decide([cluster([resolved(b)])])).toEqual({
      action: "remove",
      replaced: false,
      remaining: [b],
      departing: [c],
    });
    const moved = node("a", "9", { nonce: "new" });
    expect(decide([cluster([resolved(moved)])])).toMatchObject({ action: "remove", replaced: true });
    expect(decide([cluster([resolved(b)])], { replaced: true })).toMatchObject({ action: "remove", replaced: true });
  });
});

describe("a reset of the compatible API", () => {
  const request = (name, node, ca = "ca") => ({ name, node, endpoint: "", credentials: { ca } }) as never;
  const applied = (name, node, ca?) => declaredApply(request(name, node, ca), "controlplane");
  const entry = (id, replaced = false) => ({
    urn: "urn:pulumi:dev::lab::t::a-talos-reset",
    id,
    machine: machineKey("ca", "1"),
    replaced,
  });
  const SECRETS = "urn:pulumi:dev::lab::t::secrets";
  const secretsOf = (ca) => [{ urn: SECRETS, cluster: clusterKey(hashOfCa(ca)) }];
  const [b, own] = [applied("b", "2"), { ...applied("a", "1"), resetId: "id" }];
  const guarded = { protectedSecrets: [SECRETS] };

  const decide = (declared?, stored = {}) =>
    decideReset(
      request("a", "1"),
      { clusters: [], resets: [entry("id")], protectedSecrets: [], ...stored },
      declared && rosterWith(declared),
    );

  it.each([
    ["an entry that is not in the state", "refuse", decide({ applies: [b] }, { resets: [] })],
    ["a rename", "leave", decide({ applies: [applied("new", "1:50000")] })],
    ["a --replace", "leave", decide({ applies: [{ ...own, resetId: "new" }] })],
    [
      "a rename beside a migrated reset with the same id",
      "leave",
      decide({ applies: [{ ...b, resetId: "id" }, applied("new", "1")] }),
    ],
    ["a removal beside one", "remove", decide({ applies: [{ ...b, resetId: "id" }] })],
    [
      "a removal beside a namesake under another parent",
      "remove",
      decide({ applies: [{ ...applied("a", "2"), resetId: "id" }] }),
    ],
    [
      "the old half of an earlier --replace",
      "leave",
      decide({ applies: [own] }, { resets: [entry("old", true), entry("id")] }),
    ],
    [
      "an untargeted apply that is to move away",
      "leave",
      decide({ applies: [{ ...applied("b", "1"), machine: "x", address: "9" }] }),
    ],
    ["an address that another cluster has", "leave", decide({ applies: [b, applied("x", "1", "other")] })],
    ["a removal beside a failed apply", "refuse", decide({ applies: [b, { name: "c" }] })],
    ["a removal beside any failed resource", "refuse", decide({ applies: [b], hasFailures: true })],
    ["a removal with protected secrets", "remove", decide({ applies: [b] }, guarded)],
    ["a program that keeps only its secrets", "destroy", decide({ secrets: secretsOf("ca") }, guarded)],
    ["a destroy", "destroy", decide()],
    ["a destroy that runs the program", "destroy", decide({ applies: [own, b] })],
    ["a destroy with protected secrets", "refuse", decide(undefined, guarded)],
    ["the same with the program", "refuse", decide({ applies: [own, b], secrets: secretsOf("ca") }, guarded)],
    ["a program without the protected secrets", "refuse", decide({}, guarded)],
    ["a program that keeps another, protected cluster", "destroy", decide({ secrets: secretsOf("other") }, guarded)],
    ["a replaced entry that a destroy finds", "leave", decide(undefined, { resets: [entry("old", true)] })],
  ])("in %s: %s", (_name, action, decision) => expect(decision.action).toBe(action));

  it("counts only its own cluster's nodes as remaining", () => {
    expect(decide({ applies: [b, applied("x", "3", "other")] })).toMatchObject({
      remaining: [{ name: "b", address: "2" }],
    });
  });

  it("gets past protected secrets when the operator says so", () => {
    vi.stubEnv("TALOS_STACK_ALLOW_RESET", "1");
    expect(decide(undefined, guarded).action).toBe("destroy");
    vi.unstubAllEnvs();
  });
});

describe("a release's delete", () => {
  const cluster = (releases, key = clusterKey("id")) => ({ key, nodes: [], releases });
  const decide = (clusters?) => decideReleaseDelete("id", "web/shop", clusters && rosterWith({ clusters }));

  it.each([
    ["a destroy", "leave", decide()],
    ["a program without the cluster", "leave", decide([cluster([], "other")])],
    ["a --replace", "leave", decide([cluster([{ id: "web/shop" }])])],
    ["a successor that failed", "refuse", decide([cluster([{ id: "web/store" }])])],
    ["a cluster whose secrets have not resolved", "refuse", decide([{ nodes: [], releases: [] }])],
    ["a removal", "remove", decide([cluster([{ id: "web/store", resolved: true }])])],
  ])("in %s: %s", (_name, action, decision) => expect(decision.action).toBe(action));
});
