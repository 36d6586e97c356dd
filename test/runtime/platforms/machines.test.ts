// The edits of a Proxmox or Hetzner spec, against the machines that the spec left before them.
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import YAML from "yaml";
import { LAUNCHER } from "../../../src/runtime/formats/request";
import { inspectSpec } from "../../../src/runtime/spec/checks";
import { machinesAfter, withMachines } from "../../../src/runtime/stack/machines/as-passed";
import type { MachinePlatform, StoredMachine } from "../../../src/runtime/stack/machines/machine";
import { storedMachines } from "../../../src/runtime/stack/machines/stored";
import { wantedMachines } from "../../../src/runtime/stack/machines/wanted";
import { SAMPLE } from "../spec/sample";

type Edit = (spec: ReturnType<typeof YAML.parse>) => unknown;

const SETTINGS = {
  proxmox: { hosts: ["a", "b", "c"], gateway: "192.0.2.1", dataDisks: [{ sizeGb: 10 }, { sizeGb: 20 }] },
  hcloud: { snapshot: 1 },
};

function specOf(platform: MachinePlatform, edit: Edit = () => {}) {
  const written = { ...YAML.parse(SAMPLE), [platform]: structuredClone(SETTINGS[platform]) };
  written.nodes["w-2"] = { role: "worker", address: "192.0.2.22" };
  edit(written);
  const { spec, findings } = inspectSpec(written);
  if (!spec) throw new Error(JSON.stringify(findings));
  return spec;
}

function judge(platform: MachinePlatform, edit: Edit, tamper = (machine: StoredMachine) => machine) {
  const stored = machinesAfter(specOf(platform), platform).map(tamper);
  const { problems, warnings } = withMachines(specOf(platform, edit), () => stored);
  return { refusal: problems.map(({ message, fix }) => `${message} ${fix}`).join("\n"), warnings: warnings.join("\n") };
}

const renamed = (keys: object) => (spec) => {
  spec.nodes.new = { ...spec.nodes["w-1"], ...keys };
  delete spec.nodes["w-1"];
};
const onWorker = (keys: object) => (spec) => Object.assign(spec.nodes["w-1"], keys);
const onAll = (keys: object) => (spec) => Object.assign(spec.proxmox ?? spec.hcloud, keys);

describe("is refused", () => {
  it.each<[string, MachinePlatform, Edit, RegExp]>([
    ["a new machine at the old address", "proxmox", onWorker({ machine: "other" }), /VM w-1 still has that address/],
    ["a removed node's address", "proxmox", renamed({}), /remove w-1 in an update of its own[^]*machine: w-1/],
    ["a host that leaves the list", "proxmox", onAll({ hosts: ["a", "b"] }), /host of w-2 would change from c/],
    ["another VLAN", "proxmox", onAll({ vlan: 5 }), /vlan of cp-1 would change from none to 5/],
    ["another address", "proxmox", onWorker({ address: "192.0.2.99" }), /address of w-1/],
    ["another datastore", "proxmox", onAll({ datastore: "ceph" }), /datastore of cp-1/],
    ["a smaller disk", "proxmox", onAll({ diskGb: 39 }), /cannot shrink/],
    [
      "a data disk that is dropped",
      "proxmox",
      onAll({ dataDisks: [{ sizeGb: 20 }] }),
      /data-1 of cp-1 would be removed/,
    ],
    ["no gateway", "proxmox", (spec) => delete spec.proxmox.gateway, /proxmox.gateway is not set/],
    ["another type", "hcloud", onAll({ serverType: "cpx32" }), /switches the server off/],
    ["another location", "hcloud", onAll({ location: "hel1" }), /^(?![^]*confirm)[^]*deletes the server/],
    ["another placement group", "hcloud", onWorker({ hcloud: { placementGroup: "db" } }), /from none to db/],
    ["two nodes on one machine", "hcloud", onWorker({ machine: "w-2" }), /w-1 and w-2 name the same machine/],
    [
      "two replacements",
      "hcloud",
      (spec) => ["w-1", "w-2"].map((name) => (spec.nodes[name].machine = `${name}b`)),
      /one in each update/,
    ],
    [
      "two resizes, though both are confirmed",
      "hcloud",
      (spec) => {
        spec.confirm = ["w-1", "w-2"].map((name) => `change serverType of ${name} to cpx32`);
        for (const name of ["w-1", "w-2"]) spec.nodes[name].hcloud = { serverType: "cpx32" };
      },
      /one in each update/,
    ],
    [
      "eleven servers in a placement group",
      "hcloud",
      (spec) => {
        for (let n = 0; n < 11; n++)
          spec.nodes[`n-${n}`] = { role: "worker", address: "from-code", hcloud: { placementGroup: "db" } };
      },
      /more than the 10 servers/,
    ],
  ])("%s", (_, platform, edit, refusal) => expect(judge(platform, edit).refusal).toMatch(refusal));
});

describe("goes through", () => {
  const confirmed: Edit = (spec) => {
    spec.confirm = ["change serverType of w-1 to cpx32"];
    spec.nodes["w-1"].hcloud = { serverType: "cpx32" };
  };
  it.each<[string, MachinePlatform, Edit, RegExp]>([
    ["a rename with machine", "proxmox", renamed({ machine: "w-1" }), /^$/],
    ["a rename with hostname", "proxmox", renamed({ hostname: "w-1" }), /^$/],
    ["one more host, first in the list", "proxmox", onAll({ hosts: ["d", "c", "b", "a"] }), /^$/],
    [
      "larger and more disks",
      "proxmox",
      onAll({ diskGb: 50, dataDisks: [30, 20, 5].map((sizeGb) => ({ sizeGb })) }),
      /^$/,
    ],
    ["more memory", "proxmox", onAll({ memoryMb: 8192 }), /when Proxmox next starts/],
    ["a replacement", "proxmox", onWorker({ machine: "b", address: "192.0.2.99" }), /w-1 is then DELETED/],
    ["another snapshot", "hcloud", onAll({ snapshot: 2 }), /^$/],
    ["one confirmed resize", "hcloud", confirmed, /without a drain/],
  ])("%s", (_, platform, edit, warning) =>
    expect(judge(platform, edit)).toEqual({ refusal: "", warnings: expect.stringMatching(warning) }),
  );

  it("any change of a machine that never joined a running cluster", () => {
    const edit = onAll({ vlan: 5, hosts: ["d"], dataDisks: [] });
    expect(judge("proxmox", edit, (machine) => ({ ...machine, node: undefined })).refusal).toBe("");
  });
});

it("spreads control planes evenly over their hosts, whatever was there, and moves no VM", () => {
  const roles = fc.array(fc.constantFrom("controlplane", "worker"), { maxLength: 8 });
  const spreads = (count: number, first: string[], later: string[]) => {
    const hosts = ["a", "b", "c", "d"].slice(0, count);
    const withNodes = (all: string[]) =>
      specOf("proxmox", (spec) => {
        spec.proxmox.hosts = hosts;
        // The newest first, so that a place in the list decides nothing.
        const nodes = all.map((role, n) => [`n-${n}`, { role, address: `192.0.2.${100 + n}` }]).reverse();
        spec.nodes = { ...Object.fromEntries(nodes), "cp-1": spec.nodes["cp-1"] };
      });
    const stored = machinesAfter(withNodes(first), "proxmox") as StoredMachine<"proxmox">[];
    const spec = withNodes([...first, ...later]);
    const wanted = wantedMachines("proxmox", spec, stored);
    expect(
      wanted.filter((machine) => machine.stored && machine.stored.settings.host !== machine.settings.host),
    ).toEqual([]);
    const controlPlanes = wanted.filter(({ name }) => spec.nodes[name].role === "controlplane");
    const loads = hosts.map((host) => controlPlanes.filter(({ settings }) => settings.host === host).length);
    expect(Math.max(...loads) - Math.min(...loads)).toBeLessThanOrEqual(1);
  };
  fc.assert(fc.property(fc.integer({ min: 1, max: 4 }), roles, roles, spreads), { seed: 24, numRuns: 60 });
});

it.each([true, false])("knows a running server after a destroy that took only the bootstrap: %s", (bootstrapped) => {
  const stdout = JSON.stringify({ version: 1, kind: "node", cluster: "a", name: "w-1", machine: "7" });
  const [{ node }] = storedMachines("hcloud", [
    { type: "hcloud:index/server:Server", urn: "urn:pulumi:a::b::c::w-1", id: "7" },
    { type: "", urn: "cluster", outputs: { bootstrapped } },
    {
      type: "command:local:Command",
      urn: "",
      parent: "cluster",
      inputs: { interpreter: LAUNCHER },
      outputs: { stdout },
    },
  ]);
  expect(node?.name).toBe(bootstrapped ? "w-1" : undefined);
});

it("takes a VM's host from where a refresh found it", () => {
  const vm = { type: "proxmoxve:index/vmLegacy:VmLegacy", urn: "urn:pulumi:a::b::c::w-1" };
  const [{ settings }] = storedMachines("proxmox", [{ ...vm, inputs: { nodeName: "a" }, outputs: { nodeName: "b" } }]);
  expect(settings.host).toBe("b");
});
