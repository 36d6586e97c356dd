import { expect, it } from "vitest";
import { harmsBeyond } from "../../../src/runtime/formats/plan-file";
import { standInHost } from "../../../src/runtime/spec/from-code";
import { harmsOf } from "../../../src/runtime/stack/plan/harms";
import { asItIs, planOf } from "./stack";

const withKey = (machine?: string) => (spec) => (spec.nodes["w-1"].machine = machine);
const harmsIn = ({ plan }) => harmsOf(plan).map(({ node, kind }) => `${kind} ${node}`);

/** As if the step had only staged the config of w-1. */
const stagedOnWorker = (state) =>
  state.map((entry) => {
    if (!entry.urn.endsWith("node-w-1")) return entry;
    const stdout = JSON.stringify({ ...JSON.parse(entry.outputs.stdout), staged: true });
    return { ...entry, outputs: { ...entry.outputs, stdout } };
  });

it("takes neither a first machine key nor a dropped one for a replacement", async () => {
  const dropped = await planOf(withKey("board"), withKey());
  expect([dropped.plan.nodes, dropped.plan.settings]).toEqual([[], ["nodes.w-1.machine"]]);
  const added = await planOf(asItIs, withKey("board"));
  expect(added.lines[0]).toMatch(/^w-1 +\| gets a machine key and stays as it is; if it has been reset/);
  expect(added.plan.nodes).toMatchObject([{ may: ["install"], remove: false }]);
  expect((await planOf(withKey("board"), withKey("another"))).lines[0]).toBe("w-1 | install: ERASES /dev/sda");
});

it("says that a machine is deleted also when onRemove says so only in the same edit, unless the node had its own", async () => {
  const deleting = (spec) => (spec.onRemove = "delete");
  const removal = (spec) => delete spec.nodes["w-2"];
  const keeping = (spec) => (deleting(spec), (spec.nodes["w-2"].onRemove = "keep"));
  const plans = [planOf(deleting, removal), planOf(asItIs, (spec) => deleting(spec) && removal(spec))];
  plans.push(planOf(keeping, removal), planOf(asItIs, removal));
  const data = (await Promise.all(plans)).map(({ text }) => /DELETES its machine|keeps its data/.exec(text)?.[0]);
  expect(data).toEqual(["DELETES its machine", "DELETES its machine", "keeps its data", "keeps its data"]);
});

it("promises no upgrade when nodes with different images swap addresses, unless the upgrade runs anyway", async () => {
  const ownImage = (spec) => (spec.nodes["w-1"].installerImage = "registry.example/gpu:v1.12.6");
  const swap = ({ nodes }) => ([nodes["w-1"].address, nodes["w-2"].address] = ["192.0.2.22", "192.0.2.21"]);
  const swapped = await planOf(ownImage, swap);
  expect(harmsIn(swapped)).toEqual([]);
  expect(swapped.text).toContain("is not upgraded by this update; if it does not run registry.example/gpu:v1.12.6");
  const raised = await planOf(ownImage, (spec) => (swap(spec), (spec.kubernetesVersion = "v1.33.3")));
  expect(harmsIn(raised)).toEqual(expect.arrayContaining(["upgrade w-1", "upgrade w-2"]));
});

it("announces no drain, reboot or Talos upgrade when only kubernetesVersion is raised", async () => {
  const planned = await planOf(asItIs, (spec) => (spec.kubernetesVersion = "v1.33.3"));
  expect(harmsIn(planned)).toEqual(["kubernetes cp-1", "kubernetes w-1", "kubernetes w-2"]);
});

it.each([
  ["the same", "192.0.2.21"],
  ["another", "192.0.2.31"],
])("announces, for an address that a preview does not know, all that %s machine needs", async (_name, address) => {
  const editTo = (to: string) => (spec) => {
    Object.assign(spec, { talosVersion: "v1.12.9", kubernetesVersion: "v1.33.3" });
    Object.assign(spec.nodes["w-1"], { address: to, patches: [{ machine: { env: { A: "b" } } }] });
  };
  const preview = await planOf(asItIs, editTo(standInHost("w-1")), { unknown: ["nodes/w-1/address"] });
  const update = await planOf(asItIs, editTo(address));
  expect(harmsBeyond(harmsOf(preview.plan), harmsOf(update.plan))).toEqual([]);
  expect(harmsIn(preview)).not.toContain("reset w-1");
});

it("lets the encryption phrase, or its patch, be taken back before the wipe", async () => {
  const encryption = { state: { provider: "luks2", keys: [{ slot: 0, nodeID: {} }] } };
  const staged = (spec) => {
    spec.nodes["w-1"].patches = [{ machine: { systemDiskEncryption: encryption } }];
    spec.confirm = ["encryption w-1"];
  };
  const withoutPhrase = await planOf(staged, (spec) => delete spec.confirm, { tamper: stagedOnWorker });
  expect([withoutPhrase.refusal, harmsIn(withoutPhrase)]).toEqual(["", []]);
  expect(withoutPhrase.text).toContain("its encryption stays staged");
  const revert = (spec) => delete spec.confirm && delete spec.nodes["w-1"].patches;
  const reverted = await planOf(staged, revert, { tamper: stagedOnWorker });
  expect([reverted.refusal, harmsIn(reverted)]).toEqual(["", []]);
  expect(reverted.text).toMatch(/takes back\s+the\s+staged\s+change/);
  expect((await planOf(staged, revert)).refusal).toContain("encryption of STATE off");
});
