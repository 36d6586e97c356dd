import { beforeAll, expect, it, vi } from "vitest";
import { applyDigest, machineRecord } from "../../../src/runtime/formats/compat/records";
import { encodeRequest } from "../../../src/runtime/formats/request";
import { planParts } from "../../../src/runtime/stack/plan/migrated";
import { COMMAND_TYPE } from "../../../src/runtime/tools/pulumi/state";
import { throwawaySecrets } from "../../../src/runtime/tools/talosctl/configs";
import { Talosctl } from "../../../src/runtime/tools/talosctl/talosctl";
import { oldConfig } from "../../support/pulumiverse-state";
import { useTalosctl } from "../../toolchain";

useTalosctl();

let talosctl, own, other, config;

beforeAll(async () => {
  talosctl = await Talosctl.open();
  [own, other] = await Promise.all([1, 2].map(() => throwawaySecrets(talosctl, "v1.12")));
  config = await oldConfig(JSON.stringify(own), "0.7.1", "controlplane", "https://192.0.2.11:6443");
});

const textOf = (patch) => (typeof patch === "string" ? patch : JSON.stringify(patch));

function requestOf(name, node, patches: object[] = [], secrets = own) {
  const credentials = { ca: secrets.certs.os.crt };
  return {
    stack: "lab",
    name,
    node,
    endpoint: "",
    credentials,
    hidden: [],
    config,
    patches: patches.map(textOf),
    mode: "auto",
  };
}

/** The plan for giving one more patch to the `edited` among the stored applies. */
function planWith(patch, stored, edited = stored) {
  const resources = stored.map((request) => ({
    urn: `urn::${request.name}-talos-apply`,
    type: COMMAND_TYPE,
    outputs: {
      stdin: encodeRequest(request),
      stdout: machineRecord(request, { role: "controlplane", digest: applyDigest(request) }),
    },
  }));
  const declared = edited.map((request) => ({
    kind: "apply",
    name: request.name,
    request: { ...request, patches: [...request.patches, textOf(patch)] },
  }));
  const state = new Map(resources.map(({ urn, outputs }) => [urn, outputs]));
  return planParts({ talosctl, resources, state, declared } as never, declared);
}

const allow = (name, ports, subnet) => ({
  apiVersion: "v1alpha1",
  kind: "NetworkRuleConfig",
  name,
  portSelector: { protocol: "tcp", ports },
  ingress: [{ subnet }],
});

it("holds a migrated node's firewall against the other nodes of its own cluster", async () => {
  const stored = [
    requestOf("cp-1", "192.0.2.11"),
    requestOf("cp-2", "192.0.2.12"),
    requestOf("far", "203.0.113.1", [], other),
  ];
  const refusalsFor = async (subnet) => {
    const { problems } = await planWith(allow("etcd", [2380], subnet), stored, [stored[0]]);
    return problems.map(({ message, fix }) => `${message} ${fix}`);
  };
  expect(await refusalsFor("192.0.2.11/32")).toEqual([
    expect.stringMatching(/port 2380, of etcd, to cp-2, so.*"close port 2380"/),
  ]);
  expect(await refusalsFor("192.0.2.12/32")).toEqual([]);
});

it("renders an edit once for nodes that differ only in what it leaves alone", async () => {
  const stored = ["a", "a", "a", "b"].map((rack, index) =>
    requestOf(`cp-${index}`, `192.0.2.1${index}`, [{ machine: { nodeLabels: { rack, slot: `s${index}` } } }]),
  );
  const calls = vi.spyOn(talosctl, "call");
  const { planned } = await planWith({ machine: { nodeLabels: { rack: "a" } } }, stored);
  const changed = planned.filter(({ action }) => action.changes.length > 0);
  expect(changed.map(({ part }) => part.name)).toEqual(["cp-3"]);
  // Before and after, for each rack.
  expect(calls).toHaveBeenCalledTimes(4);
  calls.mockRestore();
});

it("reads each node's own rules when a shared patch turns the firewall on", async () => {
  const stored = [
    requestOf("cp-1", "192.0.2.11", [allow("own", ["1-65535"], "0.0.0.0/0")]),
    requestOf("cp-2", "192.0.2.12", [allow("own", [50000], "0.0.0.0/0")]),
  ];
  const block = { apiVersion: "v1alpha1", kind: "NetworkDefaultActionConfig", ingress: "block" };
  const { problems } = await planWith(block, stored);
  const ofEtcd = problems.filter(({ message }) => message.includes("etcd"));
  expect(new Set(ofEtcd.map(({ message }) => message.split(":")[0]))).toEqual(new Set(["cp-2"]));
});

it("names the apply whose patch is not YAML", async () => {
  await expect(planWith("machine: *nowhere", [requestOf("cp-1", "192.0.2.11")])).rejects.toThrow(
    /^machine.ConfigurationApply cp-1: /,
  );
});
