import { expect, it } from "vitest";
import { upgradeTriggers } from "../../../src/runtime/formats/cluster/requests";
import { nodesInScope } from "../../../src/runtime/steps/cluster/upgrade-scope";

const versions = { talosVersion: "v1.14.1", kubernetesVersion: "v1.35.0" };
const COMMON = "r.example/installer:v1.14.1";
const BEFORE = { a: COMMON, b: "r.example/gpu:v1.14.1" };

function scopeOf(images, { triggers = undefined, ...changed } = {}) {
  const plans = Object.entries(BEFORE).map(([name, installerImage]) => ({ name, installerImage, route: {} }));
  const inputs = { triggers: triggers ?? upgradeTriggers({ ...versions, installerImage: COMMON }, plans) };
  const entries = {
    upgrade: { record: versions, resource: { inputs } },
    nodes: plans.map(({ name }) => ({ record: { name, address: name } })),
  };
  const nodes = Object.entries(images).map(([name, image]) => ({ route: { name, address: name }, image }));
  return nodesInScope({ ...versions, ...changed, nodes }, entries).map(({ route }) => route.name);
}

it("looks only at the nodes whose own image comes, goes or changes", () => {
  expect(scopeOf({ ...BEFORE, c: "r.example/arm:v1.14.1" })).toEqual(["c"]);
  expect(scopeOf({ a: COMMON, b: COMMON })).toEqual(["b"]);
  expect(scopeOf({ a: COMMON })).toEqual([]);
});

it("looks at every node for a new version, for --replace, and when the last images cannot be read", () => {
  const added = { ...BEFORE, c: "r.example/arm:v1.14.1" };
  expect(scopeOf(added, { kubernetesVersion: "v1.36.0" })).toEqual(["a", "b", "c"]);
  expect(scopeOf(added, { triggers: { ciphertext: "x" } })).toEqual(["a", "b", "c"]);
  expect(scopeOf(BEFORE)).toEqual(["a", "b"]);
});

it("looks at every node for a new phrase that allows a downgrade, and at none when that phrase goes", () => {
  const plans = Object.entries(BEFORE).map(([name, installerImage]) => ({
    name,
    installerImage,
    route: {},
    ...versions,
  }));
  const triggers = upgradeTriggers({ ...versions, installerImage: COMMON, confirm: ["Downgrade to v1.14.1"] }, plans);
  expect(scopeOf({ a: COMMON }, { downgrades: ["v1.14.1"] })).toEqual(["a"]);
  expect(scopeOf(BEFORE, { triggers })).toEqual([]);
});
