import { beforeEach, expect, it } from "vitest";
import { bootstrapRecord, clusterKey } from "../../../src/runtime/formats/cluster/records";
import { appliedNodes, machineRecord } from "../../../src/runtime/formats/compat/records";
import { hashOfCa, machineKey } from "../../../src/runtime/formats/compat/requests";
import { LAUNCHER } from "../../../src/runtime/formats/request";
import { addToUpdateLog } from "../../../src/runtime/formats/update-log";
import { announcedFor } from "../../../src/runtime/stack/announced";
import { findCluster } from "../../../src/runtime/stack/cluster-entries";
import * as update from "../../../src/runtime/stack/running-update";
import { inEmptyProject } from "../compat/program";
import { announce } from "./announcing";

const step = { stack: "organization/lab/dev", clusterId: "ours" };
const of = (name: string, request = step, address = "192.0.2.1") => announcedFor(request, { name, address });
const command = (name: string, stdout: string) => ({
  urn: `urn::${name}`,
  type: "command:local:Command",
  inputs: { interpreter: LAUNCHER },
  outputs: { stdout },
});
const record = (name: string, nonce: string, digest: string) =>
  JSON.stringify({ version: 1, kind: "node", cluster: clusterKey("ours"), name, nonce, digest });

beforeEach(() => void inEmptyProject());

it("allows what the plan announced for that node and cluster, with what it includes", () => {
  expect(of("w-1").allows("drain")).toBe(false);
  announce(step, ["w-1"], { kinds: ["reboot"] });
  const kinds = ["drain", "reboot", "install", "upgrade", "kubernetes", "remove", "reset"] as const;
  expect(kinds.filter(of("w-1").allows)).toEqual(["drain", "reboot"]);
  expect(kinds.filter(of("w-2").allows)).toEqual([]);
  expect(kinds.filter(of("w-1", { ...step, clusterId: "theirs" }).allows)).toEqual([]);
  announce(step, []);
  expect(of("w-1").allows("reboot")).toBe(false);
});

it("prints a phrase that allows that one harm", () => {
  announce(step, []);
  expect(() => of("w-1").allow("upgrade")).toThrow('add "allow Talos upgrade of w-1" to confirm in cluster.yaml');
  announce(step, [], { confirm: [" Allow talos  upgrade of w-1"] });
  expect((["drain", "upgrade", "reset"] as const).filter(of("w-1").allows)).toEqual(["drain", "upgrade"]);
  expect(of("w-2").allows("upgrade")).toBe(false);
});

it("tells a migrated program's namesakes by their addresses", () => {
  const migrated = { ...step, clusterId: hashOfCa("ca") };
  announce(step, []);
  addToUpdateLog(
    step.stack,
    { kind: "announced", scope: machineKey("ca", "192.0.2.1"), harms: [{ node: "apply", kind: "install" }] },
    { kind: "phrases", confirm: ["same machine apply"], place: "talos-stack.json" },
  );
  expect(of("apply", migrated).allows("install")).toBe(true);
  expect(() => of("apply", migrated, "192.0.2.2").allow("install")).toThrow("in talos-stack.json");
  expect([migrated, step].map((request) => of("apply", request).confirmed("same machine apply"))).toEqual([
    true,
    false,
  ]);
});

it("gives later steps the records and failures of earlier ones, and never a secret result", () => {
  const request = { ...step, name: "cp", node: "192.0.2.1", endpoint: "", credentials: { ca: "ca" } } as never;
  const resources = [
    ...["w-1", "w-2"].map((name) => command(`lab-node-${name}`, record(name, "first", "old"))),
    command("cp-talos-apply", machineRecord(request, { role: "worker" })),
    command("lab-secrets", '{"bundle":"secret"}'),
  ];
  announce(step, [], { resources });
  const finish = (operation: string, stdout: string) => update.noteFinished({ ...step, operation, name: "cp" }, stdout);
  finish("node", record("w-1", "first", "new"));
  finish("node", record("w-2", "second", "new"));
  finish("node", record("w-3", "first", "new"));
  finish("bootstrap", bootstrapRecord("ours"));
  finish("machine-apply", machineRecord(request, { role: "controlplane" }));
  finish("render", '{"worker":"secret"}');
  update.noteFailed(step, "w-4");

  const state = update.stateSoFar(step);
  const { nodes, bootstrap } = findCluster(state, "ours");
  expect(nodes.map(({ record, resource }) => `${record.name} ${record.digest}${resource.delete ? "!" : ""}`)).toEqual([
    "w-1 new",
    "w-2 new",
    "w-2 old!",
    "w-3 new",
  ]);
  expect(bootstrap).toBeDefined();
  expect(appliedNodes(state, "ca").map(({ role }) => role)).toEqual(["controlplane"]);
  expect(JSON.stringify(state)).not.toContain("secret");
  expect(update.rolloutOf(step).done).toEqual(["w-1", "w-2", "w-3"]);
  expect([step, { ...step, clusterId: "theirs" }].map(update.failedNodes)).toEqual([["w-4"], []]);
});
