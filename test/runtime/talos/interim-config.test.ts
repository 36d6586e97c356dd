import { expect, it } from "vitest";
import { configBeforeUpgrade, configOnRunningImages } from "../../../src/runtime/talos/interim-config";
import { MachineConfig } from "../../../src/runtime/talos/machine-config";

const config = (...documents: object[]) =>
  new MachineConfig(documents.map((one) => JSON.stringify(one)).join("\n---\n"));
const document = (kind: string, body: object) => ({ apiVersion: "v1alpha1", kind, ...body });
const kubelet = (version: string, extraArgs = {}) => ({ image: `ghcr.io/siderolabs/kubelet:${version}`, extraArgs });
const changed = (from: MachineConfig, to: MachineConfig) => from.changesTo(to).map(({ path }) => path.join("."));

it("sends registries, trust and proxies first, in both layouts, and nothing else", () => {
  const mirrors = { "old.example": { endpoints: ["https://a"] } };
  const running = config({ machine: { registries: { mirrors } } }, document("RegistryMirrorConfig", { name: "gone" }));
  const wanted = config(
    { machine: { registries: { config: { "r.example": { auth: { username: "u" } } } }, sysctls: { a: "1" } } },
    document("TrustedRootsConfig", { name: "ours", certificates: "PEM" }),
    document("EnvironmentConfig", { variables: { HTTPS_PROXY: "http://p", GREETING: "hello" } }),
  );
  expect(changed(configBeforeUpgrade(running, wanted), wanted)).toEqual([
    "machine.sysctls.a",
    "EnvironmentConfig.variables.GREETING",
  ]);
});

it("drops the flags and gates that the edit drops, and keeps the running image", () => {
  const running = config({ machine: { kubelet: kubelet("v1.33.3", { "feature-gates": "A=true,B=true", v: "2" }) } });
  const wanted = config({ machine: { kubelet: kubelet("v1.34.1", { "feature-gates": "B=true,C=true" }) } });
  expect(configBeforeUpgrade(running, wanted).tree.machine).toEqual({
    kubelet: kubelet("v1.33.3", { "feature-gates": "B=true" }),
  });
});

it("keeps a flag that gives way to another, unless the new version refuses it", () => {
  const running = config(
    {},
    document("KubeletConfig", kubelet("v1.33.3", { old: "1", "register-schedulable": "true" })),
  );
  const wanted = config({}, document("KubeletConfig", kubelet("v1.34.1", { successor: "1" })));
  expect(configBeforeUpgrade(running, wanted).map("kubeletArgs")).toEqual({ old: "1" });
});

it("gives a node all of an edit but the images, and new flags only once its version knows them", () => {
  const machine = (version: string, args: object, more = {}) =>
    config({ machine: { kubelet: kubelet(version, args), ...more } });
  const wanted = machine("v1.34.1", { v: "3", added: "1" }, { sysctls: { a: "1" }, install: { image: "new" } });
  const lacking = (version: string) =>
    changed(configOnRunningImages(machine(version, { v: "2" }, { install: { image: "old" } }), wanted), wanted);
  expect(lacking("v1.33.3")).toEqual([
    "machine.kubelet.image",
    "machine.kubelet.extraArgs.added",
    "machine.install.image",
  ]);
  expect(lacking("v1.34.1")).toEqual(["machine.install.image"]);
});
