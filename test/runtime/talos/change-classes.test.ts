import { describe, expect, it } from "vitest";
import { manifestContents } from "../../../src/runtime/talos/bootstrap-manifests";
import { classifyChanges } from "../../../src/runtime/talos/change-classes";
import { MachineConfig } from "../../../src/runtime/talos/machine-config";

/** Each line is a document, in YAML's flow style. */
const config = (text, role = "controlplane") => {
  const parsed = new MachineConfig(text.replaceAll("\n", "\n---\n"));
  parsed.tree.machine = { ...parsed.tree.machine, type: role };
  return parsed;
};
const effects = (before, after, version = "v1.13.9", role = undefined) =>
  [...new Set(classifyChanges(config(before, role), config(after, role), version).map(({ effect }) => effect))]
    .sort()
    .join(" ");

describe("the class of a change", () => {
  it.each([
    ["machine: { sysctls: { a.b: c } }", "immediate", "immediate"],
    ["machine: { files: [{ path: /var/a }] }", "reboot", "reboot"],
    ["machine: { features: { rbac: true } }", "reboot", "reboot"],
    ["machine: { udev: { rules: [a] } }", "reboot", "immediate"],
    ["machine: { registries: { config: { r.example: { auth: { username: a } } } } }", "reboot", "immediate"],
    [
      "machine: { registries: { config: { r.example: { tls: { insecureSkipVerify: true } } } } }",
      "immediate",
      "immediate",
    ],
    ["{ kind: RegistryAuthConfig, name: r.example, username: a }", "reboot", "immediate"],
    ["{ kind: RegistryMirrorConfig, name: r.example }", "immediate", "immediate"],
    ["{ kind: EnvironmentConfig, variables: { A: b } }", "reboot", "reboot"],
    ["{ kind: TrustedRootsConfig, name: a, certificates: b }", "reboot", "reboot"],
    ["machine: { network: { kubespan: { enabled: true } } }", "immediate", "sync"],
    ["machine: { network: { kubespan: { allowDownPeerBypass: true } } }", "immediate", "immediate"],
    ["cluster: { etcd: { extraArgs: { a: b } } }", "reboot", "reboot"],
    ["cluster: { apiServer: { extraArgs: { a: b } } }", "immediate", "immediate"],
    ["cluster: { inlineManifests: [{ name: a }] }", "sync", "sync"],
    ["cluster: { coreDNS: { image: a } }", "sync", "sync"],
    ["cluster: { proxy: { mode: ipvs } }", "sync", "sync"],
    ["cluster: { network: { cni: { flannel: { extraArgs: [a] } } } }", "sync", "sync"],
    ["{ kind: KubeFlannelCNIConfig, backendType: host-gw }", "sync", "sync"],
    ["{ kind: KubeInlineManifestConfig, name: a.b, manifest: c }", "sync", "sync"],
    ["machine: { install: { disk: /dev/sdb } }", "install", "install"],
    ["{ kind: UnattendedInstallConfig, provisioning: { wipe: true } }", "install", "install"],
    ["machine: { kubelet: { extraConfig: { registerWithTaints: [{ key: a }] } } }", "install", "install"],
    ["{ kind: UserVolumeConfig, name: a, provisioning: { maxSize: 1GB } }", "immediate", "immediate"],
  ])("of %s is %s on Talos 1.13 and %s on 1.14, either way", (text, older, newer) => {
    const both = (version) => [effects("{}", text, version), effects(text, "{}", version)];
    expect([both("v1.13.9"), both("v1.14.1")]).toEqual([
      [older, older],
      [newer, newer],
    ]);
  });

  it("asks nothing of a worker for what only control planes read", () => {
    const text = "cluster: { proxy: { mode: ipvs }, network: { dnsDomain: a } }";
    expect(effects("{}", text, "v1.14.1", "worker")).toBe("immediate");
  });

  it("tells a kernel module that is added from one that is changed or removed", () => {
    const modules = (list) => `machine: { kernel: { modules: [${list}] } }`;
    const one = modules("{ name: a }");
    const others = ["{ name: a }, { name: b }", "{ name: a, parameters: [x] }", ""].map(modules);
    expect(others.map((other) => effects(one, other))).toEqual(["immediate", "reboot", "reboot"]);
    expect(effects(one, "{ kind: KernelModuleConfig, name: a }", "v1.14.1")).toBe("immediate");
  });

  it("leaves the layout of an existing volume to an install", () => {
    const sized = (kind, size) => `{ kind: ${kind}, name: EPHEMERAL, provisioning: { maxSize: ${size} } }`;
    expect(effects("{}", sized("VolumeConfig", "1GB"))).toBe("immediate install");
    expect(effects(sized("UserVolumeConfig", "1GB"), sized("UserVolumeConfig", "2GB"))).toBe("install");
  });

  it.each([
    ["UserVolumeConfig", "maxSize: 1GB", "maxSize: 1GB, grow: true", "reboot"],
    ["UserVolumeConfig", "maxSize: 900MB, grow: true", "maxSize: 1GiB, grow: true", "reboot"],
    ["UserVolumeConfig", "maxSize: 1GiB, grow: true", "maxSize: 1GB, grow: true", "install"],
    ["UserVolumeConfig", "maxSize: 1GB, grow: true", "maxSize: 1GB, grow: false", "install"],
    ["VolumeConfig", "maxSize: 40GB", "maxSize: 80GB", "reboot"],
    ["VolumeConfig", "maxSize: 40GB", "", "reboot"],
    ["VolumeConfig", "maxSize: 40GB, grow: false", "maxSize: 80GB, grow: false", "install"],
  ])("grows a %s from { %s } to { %s } at a boot, if Talos will", (kind, before, after, effect) => {
    const volume = (fields) => `{ kind: ${kind}, name: EPHEMERAL, provisioning: { ${fields} } }`;
    expect(effects(volume(before), volume(after))).toBe(effect);
  });
});

describe("a change of encryption", () => {
  const [node, phrase] = ["{ slot: 0, nodeID: {} }", "{ slot: 1, static: { passphrase: a } }"];
  const section = (name, keys) => `machine: { systemDiskEncryption: { ${name.toLowerCase()}: { keys: [${keys}] } } }`;
  const document = (name, keys, kind = "VolumeConfig") =>
    `{ kind: ${kind}, name: ${name}, encryption: { keys: [${keys}] } }`;

  describe.each(["STATE", "EPHEMERAL"])("of %s", (name) => {
    it.each([section, document])("breaks the node when it is turned on or off, or no key stays", (write) => {
      const on = write(name, node);
      for (const [before, after] of [
        ["{}", on],
        [on, "{}"],
        [on, write(name, phrase)],
      ])
        expect(effects(before, after)).toContain("breaks");
    });

    it.each([section, document])("adds or drops a key at a reboot", (write) => {
      const two = write(name, `${node}, ${phrase}`);
      expect([effects(write(name, node), two), effects(two, write(name, phrase))]).toEqual(["reboot", "reboot"]);
    });

    it("may move to the other syntax", () => {
      const move = (version) => effects(section(name, node), document(name, node), version);
      expect([move("v1.13.9"), move("v1.14.1")]).toEqual(["immediate reboot", "immediate"]);
    });
  });

  it("is free for a user volume that is new, and not for one that exists", () => {
    const encrypted = document("data", node, "UserVolumeConfig");
    expect(effects("{}", encrypted)).toBe("immediate");
    expect(effects("{ kind: UserVolumeConfig, name: data }", encrypted)).toBe("breaks");
  });
});

it("names what the manifests hold, without a URL's query", () => {
  const text = `cluster: { proxy: { disabled: true }, extraManifests: ["https://u:p@a.example/x.yaml?sig=b/c"] }
{ kind: KubeInlineManifestConfig, name: a, manifest: "{ kind: Secret, metadata: { name: s, namespace: n } }" }`;
  expect(manifestContents(config(text))).toEqual(["CoreDNS", "flannel", "the objects of x.yaml", "Secret n/s"]);
});
