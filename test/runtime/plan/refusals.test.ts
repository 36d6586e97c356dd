import { describe, expect, it } from "vitest";
import { sharedSpecWarnings } from "../../../src/runtime/stack/plan/shared-spec";
import { scratch } from "../scratch";
import { asItIs, patchAll, planOf } from "./stack";

const luks = (...slots: number[]) => ({ provider: "luks2", keys: slots.map((slot) => ({ slot, nodeID: {} })) });
const section = (volume: string, ...slots: number[]) => ({
  machine: { systemDiskEncryption: { [volume]: luks(...slots) } },
});
const document = { apiVersion: "v1alpha1", kind: "VolumeConfig", name: "EPHEMERAL", encryption: luks(0) };
const onWorker =
  (...patches: object[]) =>
  (spec) =>
    (spec.nodes["w-1"].patches = patches);
const dropWorkers = (spec) => (spec.nodes = { "cp-1": spec.nodes["cp-1"] });
const withCni = (cni: string) => (spec) => (spec.cni = cni);
const limited = (spec) => (spec.rollout = { maxRemovals: 1 });

function moveAll(spec) {
  spec.vip.address = "198.51.100.10";
  for (const node of Object.values<{ address: string }>(spec.nodes))
    node.address = node.address.replace("192.0.2", "198.51.100");
}

/** Every node but w-2 has an onRemove of its own. */
function lastUserOfReset(spec) {
  spec.onRemove = "reset";
  spec.nodes["cp-1"].onRemove = spec.nodes["w-1"].onRemove = "keep";
}

const inPool = (onRemove: string) => (spec) => {
  spec.pools = { gpu: { role: "worker", onRemove } };
  spec.nodes["w-2"].pool = "gpu";
};

function endpointOnFirst(spec) {
  delete spec.vip;
  spec.endpoint = "https://192.0.2.11:6443";
  spec.nodes["cp-2"] = { role: "controlplane", address: "192.0.2.12" };
}

function keepAndRemove(spec) {
  delete spec.onRemove;
  delete spec.nodes["w-2"];
}

it.each([
  ["a spec cut short", asItIs, dropWorkers, /removes 2 nodes \(w-1, w-2\)/, ["remove w-1", "remove w-2"]],
  [
    "another cluster's spec",
    asItIs,
    (spec) => moveAll(Object.assign(spec, { name: "staging" })),
    /no control plane in common/,
    ["replace cluster lab with staging"],
  ],
  [
    "a copy that kept the name",
    asItIs,
    moveAll,
    /no control plane in common/,
    ["replace cluster lab with lab at https://198.51.100.10:6443"],
  ],
  [
    "the last user of a default that was reset",
    lastUserOfReset,
    keepAndRemove,
    /w-2 is removed in the same edit/,
    ["reset w-2"],
  ],
  [
    "a pool that turns to keep as it loses a node",
    inPool("reset"),
    (spec) => ((spec.pools.gpu.onRemove = "keep"), delete spec.nodes["w-2"]),
    /onRemove of the pool gpu is now keep, but w-2/,
    ["reset w-2"],
  ],
  [
    "a pool that falls back to the default as it loses a node",
    inPool("reset"),
    (spec) => (delete spec.pools.gpu.onRemove, delete spec.nodes["w-2"]),
    /onRemove of the pool gpu is now keep/,
    ["reset w-2"],
  ],
  [
    "the removal of the control plane that is the endpoint",
    endpointOnFirst,
    (spec) => delete spec.nodes["cp-1"],
    /cp-1 leaves 192.0.2.11, which is the endpoint of the cluster/,
    ["endpoint stays without cp-1"],
  ],
  [
    "the removal of the control plane that a worker is reached through",
    (spec) => (endpointOnFirst(spec), (spec.nodes["w-1"].endpoint = "192.0.2.12")),
    (spec) => delete spec.nodes["cp-2"],
    /cp-2 leaves 192.0.2.12, which is the endpoint of w-1/,
    ["endpoint stays without cp-2"],
  ],
  [
    "encryption turned on",
    asItIs,
    onWorker(section("state", 0)),
    /w-1 turns the encryption of STATE on.*one node at a time/,
    ["encryption w-1"],
  ],
  ["encryption turned off", onWorker(document), onWorker(), /encryption of EPHEMERAL off/, ["encryption w-1"]],
  [
    "other service subnets",
    asItIs,
    (spec) => (spec.serviceSubnets = ["10.112.0.0/12"]),
    /from 10.96.0.0\/12 to/,
    ["serviceSubnets 10.112.0.0/12"],
  ],
  [
    "a DNS domain from a patch",
    asItIs,
    patchAll({ cluster: { network: { dnsDomain: "lab.local" } } }),
    /dnsDomain changes/,
    ["dnsDomain lab.local"],
  ],
  ["cni: cilium turned to none", withCni("cilium"), withCni("none"), /starts kube-proxy/, ["start kube-proxy"]],
  ["cni: none turned to flannel", withCni("none"), withCni("flannel"), /starts flannel/, ["start flannel"]],
  [
    "the loss of the patch that turns kube-proxy off",
    (spec) => (spec.patches = { controlplane: [{ cluster: { proxy: { disabled: true } } }] }),
    (spec) => delete spec.patches,
    /starts kube-proxy/,
    ["start kube-proxy"],
  ],
])("refuses %s, until the phrases that it prints are confirmed", async (_name, applied, edit, message, phrases) => {
  const { refusal, problems } = await planOf(applied, edit);
  expect(problems).toHaveLength(1);
  expect(refusal).toMatch(message);
  expect(refusal).toContain(`add ${phrases.map((phrase) => `"${phrase}"`).join(", ")} to confirm in cluster.yaml`);
  expect((await planOf(applied, (spec) => (edit(spec), (spec.confirm = phrases)))).refusal).toBe("");
});

describe("a cluster with cni: cilium", () => {
  const withRelease = (spec) =>
    Object.assign(spec, { cni: "cilium", releases: [{ chart: "oci://registry.example/cilium", version: "1.18.0" }] });
  const dropRelease = (spec) => delete spec.releases;

  it("changes no node when its release is handed over", async () => {
    expect(await planOf(withRelease, dropRelease)).toMatchObject({
      lines: ["default/cilium | Helm release leaves the spec, and keeps running"],
      problems: [],
      warnings: [],
    });
  });

  it("is warned before its first update that nothing installs Cilium", async () => {
    const { warnings, problems } = await planOf(withRelease, dropRelease, { tamper: () => [] });
    expect([warnings, problems]).toEqual([[expect.stringContaining("no release installs it")], []]);
  });

  it.each([
    ["v1.12", {}],
    ["v1.14", { talosVersion: "v1.14.1", kubernetesVersion: "v1.35.0" }],
  ])("does not go back to flannel and kube-proxy unasked, with contract %s", async (contract, versions) => {
    const { refusal } = await planOf(
      (spec) => Object.assign(spec, { contract, cni: "cilium" }, versions),
      withCni("flannel"),
    );
    expect(refusal).toMatch(/add "start kube-proxy" to confirm.*\n.*add "start flannel" to confirm/);
  });
});

it("lets a phrase that was left behind permit nothing else", async () => {
  const { problems } = await planOf(
    (spec) => (limited(spec), (spec.confirm = ["podSubnets 10.200.0.0/16", "remove w-3", "encryption w-1"])),
    (spec) => {
      dropWorkers(spec);
      spec.podSubnets = ["10.201.0.0/16"];
      spec.nodes["cp-1"].patches = [section("state", 0)];
    },
  );
  expect(problems.map(({ fix }) => /add (".*") to confirm/.exec(fix)[1])).toEqual([
    '"remove w-1", "remove w-2"',
    '"encryption cp-1"',
    '"podSubnets 10.201.0.0/16"',
  ]);
});

it.each([
  ["a new key beside the old one", onWorker(section("state", 0)), onWorker(section("state", 0, 1))],
  [
    "encryption for a new node",
    asItIs,
    (spec) => (spec.nodes.new = { role: "worker", address: "192.0.2.30", patches: [document] }),
  ],
  [
    "encryption for a machine that was reset",
    (spec) => (spec.nodes["w-1"].machine = "1"),
    (spec) => Object.assign(spec.nodes["w-1"], { machine: "2", patches: [document] }),
  ],
  ["a removal from a pool that resets", inPool("reset"), (spec) => delete spec.nodes["w-2"]],
  [
    "the removal of a pool with its last node",
    inPool("reset"),
    (spec) => delete spec.pools && delete spec.nodes["w-2"],
  ],
  [
    "the removal of a node with a reset of its own from a pool that keeps",
    (spec) => (inPool("keep")(spec), (spec.nodes["w-2"].onRemove = "reset")),
    (spec) => delete spec.nodes["w-2"],
  ],
  [
    "the removal of a control plane while the endpoint moves off it",
    endpointOnFirst,
    (spec) => delete spec.nodes["cp-1"] && (spec.endpoint = "https://192.0.2.12:6443"),
  ],
  ["a new name for the same machines", asItIs, (spec) => (spec.name = "renamed")],
  ["the replacement of the only control plane", limited, (spec) => (spec.nodes["cp-1"].address = "192.0.2.12")],
  [
    "renames beyond maxRemovals",
    limited,
    (spec) => (spec.nodes = { a: spec.nodes["cp-1"], b: spec.nodes["w-1"], c: spec.nodes["w-2"] }),
  ],
  [
    "the removal of a node with a reset of its own",
    (spec) => Object.values<object>(spec.nodes).forEach((node) => Object.assign(node, { onRemove: "reset" })),
    keepAndRemove,
  ],
])("allows %s", async (_name, applied, edit) => {
  const { plan, refusal } = await planOf(applied, edit);
  expect(refusal).toBe("");
  expect(plan.nodes).not.toEqual([]);
});

it("tells a node's own reset from the default's by the other nodes, in a state that does not list them", async () => {
  const tamper = ([component, ...rest]) => [{ ...component, outputs: {} }, ...rest];
  const own = (spec) => (spec.nodes["w-2"].onRemove = "reset");
  expect((await planOf(own, keepAndRemove, { tamper })).refusal).toBe("");
  expect((await planOf(lastUserOfReset, keepAndRemove, { tamper })).refusal).toContain('"reset w-2"');
});

it.each([
  [
    "a new VIP",
    asItIs,
    (spec) => (spec.vip.address = "192.0.2.9"),
    /to https:\/\/192.0.2.9:6443.*tokens.*invalid.*restart/,
  ],
  [
    "a new VIP behind a name",
    (spec) => (spec.endpoint = "https://api.example:6443"),
    (spec) => (spec.vip.address = "192.0.2.9"),
    /VIP 192.0.2.10 goes away/,
  ],
  [
    "a removal that is confirmed in advance",
    asItIs,
    (spec) => (spec.confirm = ["remove w-1"]),
    /"remove w-1", which nothing/,
  ],
  ["a misspelt phrase", asItIs, (spec) => (spec.confirm = ["same machine w1"]), /"same machine w1", which nothing/],
  ["a phrase for a step", asItIs, (spec) => (spec.confirm = ["allow reboot of w-1"]), /Take it out after this update/],
])("warns of %s", async (_name, applied, edit, warning) => {
  const { refusal, warnings } = await planOf(applied, edit);
  expect([refusal, warnings]).toEqual(["", [expect.stringMatching(warning)]]);
});

it("names no phrase that the edit needs, or that an unchanged patch does", async () => {
  const applied = (spec) => {
    onWorker({ machine: { files: [{ path: "/etc/motd", content: "hello", op: "create" }] } })(spec);
    spec.confirm = ["accept file /etc/motd"];
  };
  const edit = (spec) => (delete spec.nodes["w-2"], spec.confirm.push("remove w-2", "accept file /etc/gone"));
  const { refusal, warnings } = await planOf(applied, edit);
  expect([refusal, warnings]).toEqual(["", [expect.stringContaining('"accept file /etc/gone", which nothing')]]);
});

describe("a stack that reads cluster.yaml", () => {
  const warningsOf = (stack: string, stacks: string[], ...files: string[]) => {
    const settings = JSON.stringify({ version: 1, answers: { stacks } });
    const specs = Object.fromEntries(["cluster.yaml", ...files].map((file) => [file, ""]));
    return sharedSpecWarnings(stack, "cluster.yaml", scratch({ "talos-stack.json": settings, ...specs })).join();
  };

  it("is warned when it is not listed", () =>
    expect(warningsOf("test", ["acme/prod"])).toMatch(/test is not listed .* So would acme\/prod.*do not reset/));
  it("is warned when its own file is misnamed", () =>
    expect(warningsOf("prod", ["dev", "prod"], "cluster.prd.yaml")).toMatch(
      /^Stack prod reads cluster.yaml. So would dev/,
    ));
  it("is not warned when the others have their own", () =>
    expect(warningsOf("acme/lab/dev", ["dev", "prod"], "cluster.prod.yaml")).toBe(""));
});

it("refuses Talos 1.14 for a pinned etcd 3.5, also when the same edit removes the pin", async () => {
  const pinned = (spec) => {
    spec.talosVersion = "v1.13.9";
    spec.nodes["cp-1"].patches = [{ cluster: { etcd: { image: "registry.example/etcd:v3.5.26" } } }];
  };
  const unpin = (spec) => delete spec.nodes["cp-1"].patches;
  const { refusal } = await planOf(pinned, (spec) => unpin(spec) && (spec.talosVersion = "v1.14.1"));
  expect(refusal).toMatch(/pins etcd v3.5.26.*an up of its own/);
  expect((await planOf(pinned, unpin)).refusal).toBe("");
});

it("warns that a limit for EPHEMERAL comes too late to make room on an installed node", async () => {
  const volume = (kind, name, more = {}) => ({
    apiVersion: "v1alpha1",
    kind,
    name,
    provisioning: { maxSize: "20GB", ...more },
  });
  const limit = volume("VolumeConfig", "EPHEMERAL");
  const both = onWorker(limit, volume("UserVolumeConfig", "a", { diskSelector: { match: "system_disk" } }));
  expect((await planOf(asItIs, both)).warnings).toEqual([expect.stringContaining("never shrinks a partition")]);
  expect((await planOf(onWorker(limit), both)).warnings).toEqual([]);
});
