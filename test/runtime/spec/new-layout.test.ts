import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import YAML from "yaml";
import { convertPatchFile, saveText } from "../../../src/runtime/features/contract/patch-file";
import { convertPatch } from "../../../src/runtime/spec/new-layout/convert-patch";
import { defaultsPatches } from "../../../src/runtime/spec/new-layout/defaults-patches";
import { inlineManifestsOf } from "../../../src/runtime/talos/bootstrap-manifests";
import * as components from "../../../src/runtime/talos/components";
import { differingSettings } from "../../../src/runtime/talos/layouts";
import type { MachineConfig } from "../../../src/runtime/talos/machine-config";
import { SETTINGS } from "../../../src/runtime/talos/setting-table";
import type { SettingName } from "../../../src/runtime/talos/setting-table";
import { validateConfig } from "../../../src/runtime/tools/talosctl/configs";
import { scratch } from "../scratch";
import { known, talosctl } from "./checked-project";
import { rendered } from "./judged";

const HEAD = "apiVersion: v1alpha1\nkind:";

it("moves fields to their documents, with their comments and as they were typed", () => {
  const { text, kept, forControlPlanes } = convertPatch(`# From the storage guide.
machine:
  # The kubelet's own.
  kubelet:
    # More pods.
    extraConfig:
      maxPods: 0250 # octal
    extraMounts:
      - destination: /var/a
  kernel:
    modules:
      # For the array.
      - name: dm_raid
  certSANs: [a.example] # still current
cluster:
  # Cilium does this.
  proxy:
    disabled: yes # really
`);
  expect(text).toBe(`# From the storage guide.
machine:
  # The kubelet's own.
  kubelet:
    # Not converted: KubeletConfig has no extraMounts.
    extraMounts:
      - destination: /var/a
  certSANs: [ a.example ] # still current
---
${HEAD} KubeletConfig
# More pods.
config:
  maxPods: 0250 # octal
---
# For the array.
${HEAD} KernelModuleConfig
name: dm_raid
---
${HEAD} KubeProxyConfig
# Cilium does this.
# really
enabled: false
`);
  expect([kept.map(({ field }) => field), forControlPlanes]).toEqual([
    ["machine.kubelet.extraMounts"],
    ["KubeProxyConfig"],
  ]);
});

it("keeps a comment above its entry of a list, and says which field that is left out another was about", () => {
  const { text } = convertPatch(`machine:
  install:
    wipe: false # never
  network:
    nameservers:
      - 192.0.2.1 # first
      # The fallback.
      - 192.0.2.2
`);
  expect(text).toBe(`${HEAD} ResolverConfig
nameservers:
  - address: 192.0.2.1 # first
  # The fallback.
  - address: 192.0.2.2
# About machine.install.wipe, which is no longer needed:
# never
`);
});

it("joins a document that the patch has, copies what an alias names, and overwrites nothing", () => {
  const { text, kept } = convertPatch(`machine:
  nodeLabels: &shared { a: b }
  nodeAnnotations: { <<: *shared, c: d }
  sysctls: { x: "1" }
---
${HEAD} SysctlConfig
params: { x: "2" }
---
${HEAD} KubeNodeConfig
labels: { e: f }
`);
  expect(YAML.parseAllDocuments(text).map((document) => document.toJS())).toMatchObject([
    { machine: { sysctls: { x: "1" } } },
    { params: { x: "2" } },
    { kind: "KubeNodeConfig", labels: { e: "f", a: "b" }, annotations: { a: "b", c: "d" } },
  ]);
  expect(kept).toMatchObject([{ field: "machine.sysctls" }]);
});

it.each([
  ["machine: { network: { interfaces: [{ interface: eth0, dhcp: true }] } }", /ends the default DHCP/],
  ["machine: { install: { wipe: true } }", /needs the disk beside it/],
  ["cluster: { apiServer: { extraArgs: { oidc-client-id: a } } }", /KubeAuthenticationConfig/],
  ["cluster: { proxy: { $patch: delete } }", /\$patch: delete/],
  ["cluster: { secretboxEncryptionSecret: a }", /stack's secrets/],
  ["machine: { kubelet: { disableManifestsDirectory: false } }", /always/],
])("leaves %s, with the reason", (patch, reason) => {
  const { text, kept, moved } = convertPatch(patch);
  expect([YAML.parse(text), moved]).toEqual([YAML.parse(patch), []]);
  expect([kept[0].reason, text]).toEqual([expect.stringMatching(reason), expect.stringMatching(reason)]);
  expect(convertPatch(text).text).toBe(text);
});

it("leaves out what sets nothing, or says what Talos now does anyway", () => {
  const patch =
    "machine: { features: { rbac: true, kubePrism: { enabled: true } } }\ncluster: { apiServer: { admissionControl: null } }";
  expect(convertPatch(patch)).toMatchObject({ text: "", moved: [{ kinds: [] }, { kinds: [] }, { kinds: [] }] });
});

describe("a file", () => {
  const fileWith = (name, text) => join(scratch({ [name]: text }), name);

  it("keeps its variables and line ends", async () => {
    const file = fileWith("a.yaml.tpl", "\ufeffmachine:\r\n  nodeLabels: { rack: ${rack}, cost: $${x} } # ${rack}\r\n");
    saveText(file, await (await convertPatchFile("v1.14", file)).content());
    expect(readFileSync(file, "utf8")).toBe(
      `${HEAD} KubeNodeConfig\nlabels: { rack: \${rack}, cost: $\${x} } # \${rack}\n`.replaceAll("\n", "\r\n"),
    );
    expect(await (await convertPatchFile("1.14", file)).content()).toBeUndefined();
  });

  it.each([
    ["a.yaml", "a: b: c", "v1.14", /a.yaml:1: This is not valid YAML/],
    ["a.yaml", "- { op: remove, path: /machine }", "v1.14", /JSON 6902/],
    ["a.yaml.age", "", "v1.14", /a.yaml.age/],
    ["a.yaml", "machine:\n  sysctls:\n    a:\u00a0b", "v1.14", /a.yaml:3: .*no-break/],
    ["a.json", "{}", "v1.14", /Rename it/],
    ["a.yaml", "{}", "v1.13", /only to contract v1.14/],
  ])("%s with %j is refused", async (name, text, contract, message) => {
    await expect(convertPatchFile(contract, fileWith(name, text))).rejects.toThrow(message);
  });
});

const word = fc.stringMatching(/^[a-z]{2,5}$/).map((text) => `x${text}`);
const words = fc.uniqueArray(word, { minLength: 1, maxLength: 3 });
const table = fc.dictionary(word, fc.oneof(word, fc.constantFrom("010", "true", "a: b")), {
  minKeys: 1,
  maxKeys: 3,
  noNullPrototype: true,
});
const labels = fc.dictionary(word, word, { minKeys: 1, maxKeys: 2, noNullPrototype: true });
const address = fc.integer({ min: 1, max: 254 }).map((n) => `203.0.113.${n}`);
const named = (more) => words.map((names) => names.map((name) => ({ name, ...more })));
const entries = (config: MachineConfig, name: SettingName) => [
  ...config.list(name),
  ...config.documentsOf(name).map(([, { apiVersion, kind, ...rest }]) => rest),
];
const byHost = (config: MachineConfig, name: SettingName, read) =>
  config.documentsOf(name).map(([, document]) => [document.name, read(document)]);

/** For each setting, values that Talos takes, and how to read it if the table's places do not hold the same value. */
const SAMPLES: Partial<Record<SettingName, [fc.Arbitrary<unknown>, ((config: MachineConfig) => unknown)?]>> = {
  ...Object.fromEntries(
    ["kubeletArgs", "apiServerArgs", "controllerManagerArgs", "schedulerArgs", "apiServerEnv", "sysctls", "sysfs"]
      .concat("environment", "nodeAnnotations", "kubeletConfig")
      .map((name) => [name, [table]]),
  ),
  ...Object.fromEntries(["searchDomains", "timeServers", "udevRules", "machineSans"].map((name) => [name, [words]])),
  ...Object.fromEntries(
    (["proxyEnabled", "coreDnsEnabled", "schedulerEnabled", "timeSyncEnabled"] as const).map((name) => [
      name,
      [fc.boolean(), (config) => config.isOn(name)],
    ]),
  ),
  nodeLabels: [labels, (config) => ({ ...config.nodeLabels, [components.CONTROL_PLANE_ROLE]: "" })],
  // Up to contract 1.11 the endpoint is listed too.
  apiServerSans: [words, (config) => config.texts("apiServerSans").filter((name) => name !== "192.0.2.10")],
  nodeSubnets: [fc.constant(["192.0.2.0/24"])],
  registerWithFqdn: [fc.boolean()],
  dnsDomain: [word],
  podSubnets: [fc.constantFrom(["10.1.0.0/16"], ["10.2.0.0/16"])],
  proxyMode: [fc.constantFrom("ipvs", "iptables")],
  apiServerPort: [fc.integer({ min: 1024, max: 9999 })],
  auditPolicy: [fc.constant({ apiVersion: "audit.k8s.io/v1", kind: "Policy", rules: [{ level: "None" }] })],
  hostDns: [fc.record({ resolveMemberNames: fc.boolean() })],
  kubeSpan: [
    fc.record({ enabled: fc.constant(true), mtu: fc.integer({ min: 1280, max: 1420 }) }),
    (config) => [components.usesKubeSpan(config), config.map("kubeSpan").mtu],
  ],
  stateEncryption: [fc.constant({ provider: "luks2", keys: [{ slot: 0, nodeID: {} }] })],
  hostname: [word],
  schedulingOnControlPlanes: [fc.boolean(), components.schedulesOnControlPlane],
  kubePrismEnabled: [fc.boolean(), components.kubePrismPortOf],
  talosApiAccessEnabled: [fc.constant(true), components.hasTalosApiAccess],
  cniName: [fc.constantFrom("none", "flannel"), components.cniOf],
  nameservers: [
    fc.array(address, { minLength: 1, maxLength: 2 }),
    (config) => config.list("nameservers").map((one) => one["address"] ?? one),
  ],
  kernelModules: [named({ parameters: ["a=1"] }), (config) => entries(config, "kernelModules")],
  admissionPlugins: [named({ configuration: { a: "b" } }), (config) => entries(config, "admissionPlugins")],
  inlineManifests: [
    named({ contents: "a: b\nc: d\n" }),
    (config) => inlineManifestsOf(config).map(({ name, text }) => [name, text]),
  ],
  externalManifests: [
    words.map((hosts) => hosts.map((host) => `https://${host}.example/install.yaml`)),
    (config) => entries(config, "externalManifests").map((one) => one["url"] ?? one),
  ],
  staticHosts: [
    fc.tuple(address, words).map(([ip, aliases]) => [{ ip, aliases }]),
    (config) => entries(config, "staticHosts").map((one) => Object.values(one)),
  ],
  registryMirrors: [
    fc
      .constantFrom("*", "docker.io")
      .map((host) => ({ [host]: { endpoints: ["https://m.example/v2/a"], overridePath: true } })),
    (config) => [
      ...Object.entries<{ endpoints; overridePath }>(config.map("registryMirrors") as never).map(
        ([host, { endpoints, overridePath }]) => [host, endpoints.map((url) => ({ url, overridePath }))],
      ),
      ...byHost(config, "registryMirrors", ({ endpoints }) => endpoints),
    ],
  ],
};

/** Each of the chosen fields, with a comment above it. */
function patchOf(chosen: Record<string, unknown>): string {
  const document = new YAML.Document({});
  for (const [name, value] of Object.entries(chosen)) {
    const path = SETTINGS[name].fields[0].split(".");
    document.setIn(path, document.createNode(value));
    (document.getIn(path, true) as YAML.Node).commentBefore = ` about ${name}.`;
  }
  return document.toString({ collectionStyle: "block" });
}

const patches = fc
  .subarray(Object.keys(SAMPLES), { minLength: 1, size: "max" } as never)
  .chain((names) => fc.record(Object.fromEntries(names.map((name) => [name, SAMPLES[name][0]]))));

it("keeps every comment of a random patch, and changes nothing in a second run", () => {
  fc.assert(
    fc.property(patches, (chosen) => {
      const { text, kept } = convertPatch(patchOf(chosen));
      expect(kept).toEqual([]);
      expect(text.match(/about \w+\./g).sort()).toEqual(
        Object.keys(chosen)
          .map((name) => `about ${name}.`)
          .sort(),
      );
      expect(convertPatch(text)).toMatchObject({ text, moved: [] });
    }),
    { seed: 23, numRuns: 100 },
  );
});

it.skipIf(known < 14)("gives a random patch the same meaning under contract 1.14 as it had under 1.11", async () => {
  // The spec's own hostname would clash with a patch's.
  const spec = "nodes: { cp-1: { role: controlplane, address: 192.0.2.11, hostname: auto } }";
  const specs = [(await rendered([], { contract: 11, spec })).spec];
  const defaults = Object.values(defaultsPatches({ specs, sections: new Map(), hasEphemeral: false })).map(
    ({ text }) => text,
  );
  await fc.assert(
    fc.asyncProperty(patches, async (chosen) => {
      const patch = patchOf(chosen);
      const [older, newer] = await Promise.all([
        rendered([patch], { contract: 11, spec }),
        rendered([...defaults, convertPatch(patch).text], { contract: 14, spec }),
      ]);
      await validateConfig(talosctl, newer.config.text);
      const meaningOf = ({ config }) =>
        Object.keys(chosen).map((name) => [name, SAMPLES[name][1] ? SAMPLES[name][1](config) : config.get(name)]);
      expect(meaningOf(newer)).toEqual(meaningOf(older));
      expect(differingSettings(older.config, newer.config)).toEqual([]);
      // The comparison of the plan sees whatever the patch has changed, unless only a node can.
      const seen = differingSettings(older.unpatched, newer.config);
      expect(seen).toEqual(differingSettings(older.unpatched, older.config));
    }),
    { seed: 23, numRuns: 15, endOnFailure: true },
  );
});
