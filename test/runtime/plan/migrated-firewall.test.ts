import { expect, it } from "vitest";
import { applyDigest, machineRecord } from "../../../src/runtime/formats/compat/records";
import { encodeRequest } from "../../../src/runtime/formats/request";
import { planParts } from "../../../src/runtime/stack/plan/migrated";
import { COMMAND_TYPE } from "../../../src/runtime/tools/pulumi/state";
import { throwawaySecrets } from "../../../src/runtime/tools/talosctl/configs";
import { Talosctl } from "../../../src/runtime/tools/talosctl/talosctl";
import { oldConfig } from "../../support/pulumiverse-state";
import { useTalosctl } from "../../toolchain";

useTalosctl();

it("holds a migrated node's firewall against the other nodes of its own cluster", async () => {
  const talosctl = await Talosctl.open();
  const [own, other] = await Promise.all([1, 2].map(() => throwawaySecrets(talosctl, "v1.12")));
  const config = await oldConfig(JSON.stringify(own), "0.7.1", "controlplane", "https://192.0.2.11:6443");
  const requestOf = (name, node, secrets = own) =>
    ({
      stack: "lab",
      name,
      node,
      endpoint: "",
      credentials: { ca: secrets.certs.os.crt },
      hidden: [],
      config,
      patches: [],
      mode: "auto",
    }) as never;
  const stored = [
    requestOf("cp-1", "192.0.2.11"),
    requestOf("cp-2", "192.0.2.12"),
    requestOf("far", "203.0.113.1", other),
  ];
  const resources = stored.map((request) => ({
    urn: `urn::${request["name"]}-talos-apply`,
    type: COMMAND_TYPE,
    outputs: {
      stdin: encodeRequest(request),
      stdout: machineRecord(request, { role: "controlplane", digest: applyDigest(request) }),
    },
  }));
  const refusalsFor = async (subnet) => {
    const rule = {
      apiVersion: "v1alpha1",
      kind: "NetworkRuleConfig",
      name: "etcd",
      portSelector: { protocol: "tcp", ports: [2380] },
      ingress: [{ subnet }],
    };
    const declared = [
      { kind: "apply", name: "cp-1", request: { ...(stored[0] as object), patches: [JSON.stringify(rule)] } },
    ] as never;
    const state = new Map(resources.map(({ urn, outputs }) => [urn, outputs]));
    const { problems } = await planParts({ talosctl, resources, state, declared } as never, declared);
    return problems.map(({ message, fix }) => `${message} ${fix}`);
  };
  expect(await refusalsFor("192.0.2.11/32")).toEqual([
    expect.stringMatching(/port 2380, of etcd, to cp-2, so.*"close port 2380"/),
  ]);
  expect(await refusalsFor("192.0.2.12/32")).toEqual([]);
});
