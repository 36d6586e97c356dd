import { expect, it } from "vitest";
import YAML from "yaml";
import { inspectSpec } from "../../../src/runtime/spec/checks";
import { checkSpecText } from "../../../src/runtime/spec/load";
import { planNodes } from "../../../src/runtime/spec/node-plan";
import { SAMPLE } from "../spec/sample";
import { asItIs, patchAll, planOf } from "./stack";

const sysctl = patchAll({ machine: { sysctls: { "vm.swappiness": "10" } } });
const link = (address: string) => ({
  machine: { network: { interfaces: [{ interface: "eth0", addresses: [`${address}/24`] }] } },
});
const threeControlPlanes = ({ nodes }) =>
  [2, 3].forEach((n) => (nodes[`cp-${n}`] = { role: "controlplane", address: `192.0.2.1${n}` }));
const canary = (spec) => (spec.nodes["w-1"].talosVersion = "v1.12.9");

it("names a canary, its soak, and what a skipped node is owed", async () => {
  const { lines } = await planOf(asItIs, (spec) => {
    canary(spec);
    spec.rollout = { soak: "2m" };
    Object.assign(spec.nodes["w-2"], { skip: true, labels: { zone: "b" } });
    spec.nodes["w-3"] = { role: "worker", address: "192.0.2.23", skip: true };
  });
  expect(lines).toEqual([
    "w-1 | upgrade Talos v1.12.6 to v1.12.9: drains and reboots",
    "has a talosVersion of its own",
    "w-2 | skipped, so this has to wait: machine.nodeLabels.zone",
    "w-3 | skipped, so this has to wait: its install",
    "each batch | must stay healthy for 2m before the next one starts",
    "settings | rollout.soak changes, and no node is contacted for that",
  ]);
});

it("upgrades only the rest after a canary, and refuses to take the canary back", async () => {
  const { plan } = await planOf(canary, (spec) => (spec.talosVersion = "v1.12.9"));
  expect(plan.nodes.map(({ name, talos }) => [name, talos.from])).toEqual([
    ["cp-1", "v1.12.6"],
    ["w-2", "v1.12.6"],
  ]);
  const revert = (spec) => delete spec.nodes["w-1"].talosVersion;
  expect((await planOf(canary, revert)).refusal).toMatch(
    /For w-1, Talos v1.12.9 to (\S+) is a downgrade.*"downgrade to \1"/,
  );
  const confirmed = (spec) => revert(spec) && (spec.confirm = [`downgrade to ${spec.talosVersion}`]);
  expect((await planOf(canary, confirmed)).refusal).toBe("");
});

it("tells a move from a new machine", async () => {
  const linesOf = async (more) => {
    const to = { address: "192.0.2.31", patches: [link("192.0.2.31")], ...more };
    return (await planOf(asItIs, (spec) => Object.assign(spec.nodes["w-1"], to))).lines;
  };
  expect(await linesOf({})).toEqual([
    "w-1 | move from 192.0.2.21 to 192.0.2.31: the same machine, which keeps its data",
    "add machine.network.interfaces: in try mode first",
  ]);
  const removal = "w-1 at 192.0.2.21 | remove: keeps its data";
  const mayStay = expect.stringMatching(/^if this machine itself now answers at [\d.]+, it stays/);
  expect(await linesOf({ maintenanceAddress: "192.0.2.187" })).toEqual([
    "w-1 | install through 192.0.2.187: ERASES /dev/sda",
    removal,
    mayStay,
  ]);
  expect(await linesOf({ machine: "second board" })).toEqual(["w-1 | install: ERASES /dev/sda", removal]);
  expect(await linesOf({ patches: [] })).toEqual(["w-1 | install: ERASES /dev/sda", removal, mayStay]);
});

it.each([
  [sysctl, /While cp-3 is skipped, etcd has no quorum without cp-1 or cp-2/],
  [(spec) => (spec.kubernetesVersion = "v1.34.3"), /Kubernetes upgrade needs every control plane/],
  [(spec) => (spec.nodes["cp-3"].address = "192.0.2.99"), /name, address and machine cannot change/],
])("refuses what a skipped control plane makes unsafe: %#", async (edit, refusal) => {
  const skipping = (spec) => ((spec.nodes["cp-3"].skip = true), edit(spec));
  expect((await planOf(threeControlPlanes, skipping)).refusal).toMatch(refusal);
});

it.each([
  ["talosVersion: v1.15.0", "w-1", /canary is outside the upgrade path/],
  ["talosVersion: v1.11.0", "w-1", /cannot read configs of contract v1.12/],
  ["skip: true", "cp-1", /no quorum is left: etcd needs 1 of its 1/],
  ["maintenanceAddress: 192.0.2.11", "w-1", /is also the address of cp-1/],
  ["vipLink: bond0", "w-1", /VIP|vip/],
])("refuses %s on %s with its file and line", (line, name, message) => {
  const spec = YAML.parse(SAMPLE);
  Object.assign(spec.nodes[name], YAML.parse(line));
  const text = YAML.stringify(spec);
  const place = `cluster.yaml:${text.split("\n").findIndex((one) => one.trim() === line) + 1}`;
  expect(() => checkSpecText(text, "cluster.yaml")).toThrow(new RegExp(`${place}.*(${message.source})`));
});

it.each([
  ["v1.12", /"link":"bond0.20"/, /"link":"bond1"/],
  ["v1.11", /"interface":"bond0","vlans":\[\{"vip":.*"vlanId":20/, /"interface":"bond1","vip"/],
])("puts the VIP on each node's own link, a VLAN or a bond, under contract %s", (contract, onVlan, onBond) => {
  const written = { ...YAML.parse(SAMPLE), contract, vip: { address: "192.0.2.10", link: "eth0" } };
  threeControlPlanes(written);
  const interfaces = [{ interface: "bond0", vlans: [{ vlanId: 20, addresses: ["192.0.2.12/24"] }] }];
  Object.assign(written.nodes["cp-2"], { vipLink: "bond0.20", patches: [{ machine: { network: { interfaces } } }] });
  written.nodes["cp-3"].vipLink = "bond1";
  const texts = planNodes(inspectSpec(written).spec).map(({ generated }) => generated.join());
  expect(texts.slice(0, 3)).toEqual([/"eth0"/, onVlan, onBond].map((pattern) => expect.stringMatching(pattern)));
});

it("refuses an upgrade that needs a reboot for its config first, where reboots are not the update's to make", async () => {
  const upgradeWith = async (reboot: string, env: object) => {
    const edit = (spec) => (patchAll({ machine: { env } })(spec), (spec.talosVersion = "v1.12.9"));
    return (await planOf((spec) => (spec.rollout = { reboot }), edit)).refusal;
  };
  const proxy = { https_proxy: "http://proxy.invalid:3128" };
  expect(await upgradeWith("stage", proxy)).toMatch(
    /machine.env.https_proxy must take effect before the upgrade.*is stage.*Make two updates/,
  );
  expect([await upgradeWith("drain", proxy), await upgradeWith("stage", { GREETING: "hello" })]).toEqual(["", ""]);
});
