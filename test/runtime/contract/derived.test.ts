import { expect, it } from "vitest";
import { DERIVED, derivedDifferences } from "../../../src/runtime/talos/derived";

const typeOf = (name: string) => Object.keys(DERIVED).find((type) => type.startsWith(`${name}.`));
const resources = (specs: object) => Object.entries(specs).map(([id, spec]) => ({ id, spec }));
const differences = (name: string, before: object, after: object) =>
  derivedDifferences(typeOf(name), [resources(before), resources(after)], ["192.0.2.10"]);

const pod = (version: string, ...flags: string[]) => ({
  metadata: { name: "a", annotations: { "talos.dev/config-version": version } },
  spec: { containers: [{ command: ["kube-apiserver", ...flags] }] },
});
const providers = (name: string, more = "") => ({
  a: {
    configuration: `resources: [{ resources: [secrets], providers: [{ secretbox: { keys: [{ name: ${name} }] } }${more}] }]`,
  },
});
const FILE = "--authentication-config=/system/config/kubernetes/kube-apiserver/authentication-config.yaml";
const proxyFlags = {
  proxyEnabled: true,
  proxyArgs: ["--conntrack-max-per-core=0", "--hostname-override=$(NODE_NAME)", "--kubeconfig=/a", "--proxy-mode=ipvs"],
};
const proxyFile = (mode: string) => ({
  proxyEnabled: true,
  proxyArgs: ["--config=/b", "--hostname-override=$(NODE_NAME)"],
  proxyConfig: {
    kind: "KubeProxyConfiguration",
    clientConnection: { kubeconfig: "/a" },
    mode,
    conntrack: { maxPerCore: 0 },
  },
  proxyConfigChecksum: "0a",
});

// Each has the older layout, the newer one that means the same, one that does not, and what is said of that.
it.each([
  [
    "KubeletConfigs",
    { kubelet: { extraMounts: null, extraConfig: { registerWithTaints: [{ key: "a" }], failSwapOn: false } } },
    { kubelet: { extraMounts: [], extraConfig: { failSwapOn: false } } },
    { kubelet: { extraConfig: {} } },
    "kubeletconfigs/kubelet extraConfig.failSwapOn",
  ],
  [
    "StaticPods",
    { "default-a": pod("1", "--anonymous-auth=false") },
    { a: pod("2", FILE) },
    { a: pod("2", "--anonymous-auth=true") },
    "staticpods/default/a spec.containers",
  ],
  [
    "APIServerConfigs",
    { a: { extraVolumes: [] } },
    { a: { extraVolumes: [{ name: "ca-roots" }] } },
    { a: { extraVolumes: [{ name: "ca-roots" }, { name: "audit" }] } },
    "apiserverconfigs/a extraVolumes",
  ],
  [
    "EtcdEncryptionConfigs",
    providers("key2", ", { identity: {} }"),
    providers("key2"),
    providers("key1"),
    "etcdencryptionconfigs/a providers",
  ],
  [
    "BootstrapManifestsConfigs",
    { a: proxyFlags },
    { a: proxyFile("ipvs") },
    { a: proxyFile("nftables") },
    "bootstrapmanifestsconfigs/a proxyArgs",
  ],
  [
    "AddressSpecs",
    { own: { address: "192.0.2.11/24", layer: "operator" }, vip: { address: "192.0.2.10/32" } },
    { own: { address: "192.0.2.11/24", layer: "configuration" } },
    {},
    "addressspecs/own is gone",
  ],
  [
    "ExtraManifestsConfigs",
    { a: { extraManifests: [{ name: "https://a", url: "https://a", extraHeaders: null }] } },
    { a: { extraManifests: [{ name: "a-m1", url: "https://a", extraHeaders: {} }] } },
    { a: { extraManifests: [{ name: "a-m1", url: "https://b" }] } },
    "extramanifestsconfigs/a manifests",
  ],
])("passes over what the layout alone changes in %s, and nothing else", (name, older, same, other, said) => {
  expect([differences(name, older, same), differences(name, older, other)]).toEqual([[], [said]]);
});
