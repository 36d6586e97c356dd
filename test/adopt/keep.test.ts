import path from "node:path";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { afterEach, describe, expect, it, vi } from "vitest";
import YAML from "yaml";
import { deriveProject } from "../../src/adopt/derive-project";
import { readOwnPatches } from "../../src/adopt/keep/read";
import { Sealing, type SealingOptions } from "../../src/adopt/sealing";
import { layOut } from "../../src/adopt/spec-files";
import { notesFrom } from "../../src/adopt/upgrade-controllers";
import { loadSpec } from "../../src/runtime/spec/load";
import { patchesOfNode, renderBaseConfigs, renderNodeConfig } from "../../src/runtime/spec/node-config";
import { configSettingsOf, planNodes } from "../../src/runtime/spec/node-plan";
import { unlockPatches } from "../../src/runtime/spec/unlock";
import { minorOf } from "../../src/runtime/support/versions";
import { MachineConfig } from "../../src/runtime/talos/machine-config";
import { generateConfig } from "../../src/runtime/tools/talosctl/configs";
import { Talosctl } from "../../src/runtime/tools/talosctl/talosctl";
import { folderOf } from "../migrate/projects";
import { sopsKey } from "../runtime/fleet/sops-files";
import { sharedSecrets } from "../simulator";
import { hasTools, useTalosctl } from "../toolchain";

useTalosctl();
afterEach(() => void vi.unstubAllEnvs());

const INSTALLER = "ghcr.io/siderolabs/installer";
const ADDRESSES = { "cp-1": "10.0.0.11", "w-1": "10.0.0.21" };

/** Adopts nodes that run these patches, and checks that the written files, read as any project's, render to them. */
async function adopt(
  keep: string,
  applied: (name: string) => string[],
  sealing: SealingOptions = {},
  contract = "v1.11",
) {
  const [talosctl, bundle] = [await Talosctl.open(), YAML.parse(await sharedSecrets())];
  const settings = { clusterName: "lab", endpoint: "https://10.0.0.10:6443", kubernetesVersion: "v1.34.3" };
  const nodes = await Promise.all(
    Object.entries(ADDRESSES).map(async ([name, address]) => {
      const role = name.startsWith("cp") ? ("controlplane" as const) : ("worker" as const);
      const all = { ...settings, contract, installerImage: `${INSTALLER}:v1.12.6` };
      const config = new MachineConfig(await generateConfig(talosctl, bundle, role, all, applied(name)));
      const facts = { version: "v1.12.6", platform: "metal", secureBoot: false, schematic: "none", extensions: [] };
      return { name, address, role, config, installer: INSTALLER, registers: true, ...facts };
    }),
  );
  const derived = await deriveProject(talosctl, bundle, nodes, { patches: await readOwnPatches(keep) });
  const { specText, files } = await layOut(derived, new Sealing(sealing));
  const written = Object.fromEntries(files.map(({ path: name, content }) => [name, String(content)]));

  const spec = await unlockPatches(loadSpec({ directory: folderOf({ ...written, "cluster.yaml": specText }) }));
  const bases = await renderBaseConfigs(talosctl, bundle, configSettingsOf(spec));
  for (const [index, plan] of planNodes(spec).entries()) {
    const text = await renderNodeConfig(talosctl, { base: bases[plan.role], patches: patchesOfNode(plan) });
    expect(new MachineConfig(text).changesTo(nodes[index].config)).toEqual([]);
  }
  return { spec: YAML.parse(specText), specText, written, notes: derived.kept!.notes.join("\n") };
}

const CONTAINERD = `# Spegel needs the unpacked layers.
machine:
  files:
    - op: create
      path: /etc/cri/conf.d/20-customization.part
      permissions: 0o644
      content: |
        [plugins."io.containerd.cri.v1.images"]
          discard_unpacked_layers = false
`;
const SANS = "machine:\n  certSANs:\n    - talos.lab # the load balancer\n";
const NO_ADMISSION = "cluster:\n  apiServer:\n    admissionControl:\n      $$patch: delete\n";
const TIME = '# From talenv.\nmachine:\n  time:\n    servers: ["${NTP}"]\n';
const modules = (name: string) => `machine:\n  kernel:\n    modules:\n      - name: ${name}\n`;
const sysctl = (name: string, value: string) => `machine:\n  sysctls:\n    ${name}: "${value}"\n`;
const login = (password: string) =>
  `machine:\n  registries:\n    config:\n      ghcr.io:\n        auth:\n          username: me\n          password: ${password}\n`;

const talconfig = (lists: { all?: string[]; controlPlane?: string[]; worker?: string[]; node?: string[] }) =>
  YAML.stringify({
    clusterName: "lab",
    talosVersion: "${talosVersion}",
    nodes: [
      { hostname: "cp-1", ipAddress: "10.0.0.11", controlPlane: true },
      { hostname: "w-1", ipAddress: "10.0.0.21", patches: lists.node },
    ],
    patches: lists.all,
    controlPlane: { patches: lists.controlPlane },
    worker: { patches: lists.worker },
  });

describe("a talconfig.yaml", () => {
  it("keeps names, order and comments, turns variables into vars, and derives only the rest", async () => {
    const global = ["z-files", "sans", "time", "modules"].map((name) => `@./patches/global/${name}.yaml`);
    const folder = folderOf({
      "talconfig.yaml": `\ufeff${talconfig({
        all: global,
        controlPlane: ["@./patches/controlplane/admission.yaml"],
        worker: [`# For Ceph.\n${modules("rbd")}`],
        node: ["@gpu.yaml"],
      }).replaceAll("\n", "\r\n")}`,
      "talenv.yaml": "talosVersion: v1.12.6\nNTP: time.lab\n",
      "patches/global/z-files.yaml": CONTAINERD,
      "patches/global/sans.yaml": SANS,
      "patches/global/time.yaml": TIME,
      "patches/global/modules.yaml": modules("nbd"),
      "patches/controlplane/admission.yaml": NO_ADMISSION,
      "gpu.yaml": sysctl("net.core.bpf_jit_harden", "1"),
    });
    const { spec, written, notes } = await adopt(folder, (name) => [
      JSON.stringify({
        machine: { network: { interfaces: [{ interface: "eth0", addresses: [`${ADDRESSES[name]}/24`] }] } },
      }),
      JSON.stringify({ machine: { certSANs: ["own.lab"] } }),
      ...(name === "cp-1"
        ? [NO_ADMISSION.replace("$$", "$")]
        : [modules("rbd"), sysctl("net.core.bpf_jit_harden", "1")]),
      ...[CONTAINERD, SANS, TIME.replace("${NTP}", "time.lab"), modules("nbd")],
    ]);
    expect(notes).toBe("");
    expect(spec.patches).toEqual({
      all: ["patches/global/z-files.yaml", "patches/global/sans.yaml", "patches/global/time.yaml.tpl"],
      // talhelper applies the global module after the role's, so it stands in each role's list.
      controlplane: ["patches/kept/controlplane/admission.yaml", "patches/global/modules.yaml"],
      worker: ["patches/inline/worker-1.yaml", "patches/global/modules.yaml"],
    });
    expect([spec.nodes["w-1"].patches, spec.vars]).toEqual([["patches/gpu.yaml"], { NTP: "time.lab" }]);
    expect(written).toMatchObject({
      "patches/global/z-files.yaml": CONTAINERD,
      "patches/global/time.yaml.tpl": TIME,
      "patches/inline/worker-1.yaml": expect.stringMatching(/^# For Ceph/),
      "patches/kept/controlplane/admission.yaml": expect.stringContaining(" $patch: delete"),
    });
    const derived = Object.entries(written).filter(([name]) => /\/\d0-/.test(name));
    expect(derived.map(([, text]) => text).join()).toMatch(/own\.lab[^]*eth0|eth0[^]*own\.lab/);
    expect(derived.map(([, text]) => text).join()).not.toMatch(/talos\.lab|files|modules|admission|time/);
  });

  it("names each patch that was never applied, and each that cannot be kept", async () => {
    const files = {
      "unsent.yaml": sysctl("vm.swappiness", "1"),
      "half.yaml": sysctl("fs.file-max", "9"),
      "go.yaml": "machine:\n  nodeLabels:\n    a: {{ .MachineConfig.MachineType }}\n",
      "default.yaml": sysctl("a.b", "${NOWHERE_SET:-1}"),
      "image.yaml": "machine:\n  kubelet:\n    image: mirror.lab/kubelet:v1.34.3\n",
      "wrong.yaml": "machine:\n  nonsense: 1\n",
    };
    const all = Object.keys(files).map((name) => `@${name}`);
    const folder = folderOf({ ...files, "talconfig.yaml": talconfig({ all }), "talenv.yml": "talosVersion=v1" });
    const { spec, notes } = await adopt(path.join(folder, "talconfig.yaml"), (name) => [
      files["image.yaml"],
      ...(name === "w-1" ? [files["half.yaml"]] : []),
    ]);
    expect(spec.patches).toEqual({ worker: ["patches/half.yaml"] });
    expect(notes.split("\n")).toEqual([
      expect.stringMatching(/^unsent\.yaml was never applied to cp-1, w-1.*vm\.swappiness.*left out/),
      expect.stringMatching(/^half\.yaml was never applied to cp-1,.*kept for the other nodes/),
      expect.stringMatching(/^go\.yaml cannot be kept, because it is a Go template/),
      expect.stringMatching(/^default\.yaml cannot be kept.*a default/),
      expect.stringMatching(/^image\.yaml cannot be kept.*machine\.kubelet\.image/),
      expect.stringMatching(/^wrong\.yaml cannot be kept, because talosctl refuses it/),
    ]);
  });

  it("encrypts a patch that holds a credential, and a variable that supplies one", async () => {
    vi.stubEnv("TALOS_STACK_PASSPHRASE", "words for the patches");
    const proxy = "machine:\n  env:\n    https_proxy: http://me:hunter2hunter2@proxy.lab\n";
    const folder = folderOf({
      "talconfig.yaml": talconfig({ all: ["@login.yaml", "@proxy.yaml"] }),
      "talenv.yaml": "talosVersion=v1.12.6\nPW=swordfish-1\n",
      "login.yaml": login("${PW}"),
      "proxy.yaml": proxy,
    });
    const { written, specText } = await adopt(folder, () => [login("swordfish-1"), proxy]);
    expect(Object.keys(written).sort()).toEqual(["patches/login.yaml.tpl", "patches/proxy.yaml.age", "vars.yaml.age"]);
    expect([specText, ...Object.values(written)].join()).not.toMatch(/swordfish|hunter2/);
  });

  it("keeps extraManifests, the comments on entries, and a file that is listed twice", async () => {
    const volume = "apiVersion: v1alpha1\nkind: VolumeConfig\nname: EPHEMERAL\nprovisioning:\n  maxSize: 40GiB\n";
    const folder = folderOf({
      "talconfig.yaml": `${talconfig({}).replace(/^(controlPlane|worker): .*\n/gm, "")}
worker:
  extraManifests: [volume.yaml]
patches:
  # For the backups.
  - "@nbd.yaml"
  - "@nbd.yaml"
  # Less swapping.
  - |-
    machine: { sysctls: { vm.swappiness: "1" } }
`,
      "talenv.yaml": "talosVersion: v1.12.6\n",
      "volume.yaml": volume,
      "nbd.yaml": modules("nbd"),
    });
    const { specText, spec, written } = await adopt(folder, (name) => [
      ...[modules("nbd"), modules("nbd"), sysctl("vm.swappiness", "1")],
      ...(name === "w-1" ? [volume] : []),
    ]);
    expect(spec.patches.worker).toContain("patches/volume.yaml");
    expect(specText).toMatch(/# For the backups\.\n *- patches\/nbd\.yaml/);
    expect(written["patches/inline/all-3.yaml"]).toMatch(/^# Less swapping\.\nmachine/);
  });

  it.runIf(hasTools("sops"))("hides a secret in a key, in a JSON 6902 patch and in an encrypted manifest", async () => {
    const key = await sopsKey();
    for (const [name, value] of Object.entries(key.env)) vi.stubEnv(name, value);
    vi.stubEnv("RACK", "rack-of-secrets");
    const mirror = (domain: string) =>
      `machine:\n  registries:\n    mirrors:\n      registry.${domain}:\n        endpoints: [https://cache.lab]\n`;
    const json =
      '[{"op":"add","path":"/machine/env","value":{}},{"op":"add","path":"/machine/env/API_TOKEN","value":"opensesame"}]';
    const manifest = "apiVersion: lab/v1\nkind: Tunnel\nspec:\n  id: tunnel-of-secrets\n";
    const folder = folderOf({
      ".sops.yaml": YAML.stringify({ creation_rules: [{ age: await identityToRecipient(key.env.SOPS_AGE_KEY) }] }),
      "talconfig.yaml": `${talconfig({ all: ["@mirror.yaml", "@env.json"] })}
inlineManifests: [{ name: tunnel, contents: "@tunnel.sops.yaml" }]
nodeLabels: { rack: "\${RACK}" }
`,
      "talenv.yaml": "talosVersion: v1.12.6\n",
      "talenv.sops.yaml": key.encrypt("env.yaml", "DOMAIN: hidden.example\nHOST: 10.0.0.10\n"),
      "tunnel.sops.yaml": key.encrypt("tunnel.yaml", manifest),
      "mirror.yaml": mirror("${DOMAIN}"),
      "env.json": json,
    });
    const rest = JSON.stringify({
      machine: { nodeLabels: { rack: "rack-of-secrets", "hidden.example/zone": "a" } },
      cluster: { inlineManifests: [{ name: "tunnel", contents: manifest }] },
    });
    const { written, specText, notes } = await adopt(folder, () => [json, rest, mirror("hidden.example")], {
      sops: { config: path.join(folder, ".sops.yaml"), folder },
    });
    expect(Object.keys(written).sort()).toEqual([
      "patches/all/30-credentials.sops.yaml.tpl",
      "patches/env.sops.yaml.tpl",
    ]);
    expect([specText, notes, ...Object.values(written)].join()).not.toMatch(/hidden\.example|of-secrets|opensesame/);
    expect(notes).toMatch(/^mirror\.yaml cannot be kept.*keys are not masked[^]*cannot be encrypted.* in endpoint\./);
  });

  it.runIf(hasTools("sops"))("encrypts with the operator's .sops.yaml, by a rule that covers every value", async () => {
    const key = await sopsKey();
    const identity = await generateIdentity();
    const age = await identityToRecipient(identity);
    vi.stubEnv("TALOS_STACK_SOPS", key.env.TALOS_STACK_SOPS);
    vi.stubEnv("SOPS_AGE_KEY", `${key.env.SOPS_AGE_KEY}\n${identity}`);
    const sealed = key.encrypt("login.yaml", login("swordfish-1"));
    const rules = [
      { path_regex: "patches/.*", encrypted_regex: "^(data|stringData)$", age },
      { path_regex: "talos/.*\\.sops\\.ya?ml", age },
    ];
    const root = folderOf({
      ".sops.yaml": YAML.stringify({ creation_rules: rules }),
      "talos/talconfig.yaml": talconfig({ all: ["@login.sops.yaml", "@time.yaml"] }),
      "talos/talenv.sops.yaml": key.encrypt(
        "env.yaml",
        "talosVersion: v1.12.6\nNTP: time.secret.lab\nDOMAIN: hidden.example\n",
      ),
      "talos/login.sops.yaml": sealed,
      "talos/time.yaml": TIME,
    });
    const folder = path.join(root, "talos");
    const sans = JSON.stringify({ machine: { certSANs: ["talos.hidden.example"] } });
    const applied = () => [sans, login("swordfish-1"), TIME.replace("${NTP}", "time.secret.lab")];
    const { written, specText } = await adopt(folder, applied, {
      sops: { config: path.join(root, ".sops.yaml"), folder },
    });
    expect(written["patches/login.sops.yaml"]).toBe(sealed);
    for (const name of ["vars.sops.yaml", "patches/all/30-credentials.sops.yaml"]) expect(written[name]).toContain(age);
    expect([specText, ...Object.values(written)].join()).not.toMatch(/swordfish|secret\.lab|hidden\.example/);
  });
});

it("keeps topf's folders, with its data as vars", async () => {
  const label =
    "machine:\n  nodeLabels:\n    rack: {{ .Node.Data.rack }}\n    site: {{ .Data.site.name }}-{{ .Node.Host }}\n";
  const hostname = (name: string) => `apiVersion: v1alpha1\nkind: HostnameConfig\nauto: "off"\nhostname: ${name}\n`;
  const nodes = Object.entries(ADDRESSES).map(([host, ip], rack) => ({ host, ip, data: { rack: `r${rack}` } }));
  const folder = folderOf({
    "topf.yaml": YAML.stringify({ clusterName: "lab", clusterEndpoint: "x", data: { site: { name: "ams" } }, nodes }),
    "all/01-label.yaml.tpl": label,
    "all/02-name.yaml.tpl": hostname("{{ .Node.Host }}"),
    "all/03-loop.yaml.tpl": '{{ if env "A" }}machine: {}{{ end }}',
    "control-plane/01-sans.yaml": SANS,
    "node/w-1/01-modules.yaml": modules("rbd"),
  });
  const applied = (name: string) => [
    JSON.stringify({ machine: { nodeLabels: { rack: name === "w-1" ? "r1" : "r0", site: `ams-${name}` } } }),
    hostname(name),
    name === "w-1" ? modules("rbd") : SANS,
  ];
  const { spec, written, notes } = await adopt(folder, applied, {}, "v1.12");
  expect(notes).toMatch(/^all\/03-loop\.yaml\.tpl cannot be kept[^\n]*$/);
  expect(spec).toMatchObject({
    vars: { site: { name: "ams" } },
    patches: {
      all: ["patches/kept/all/01-label.yaml.tpl", "patches/kept/all/02-name.yaml.tpl"],
      controlplane: ["patches/control-plane/01-sans.yaml"],
    },
    nodes: { "w-1": { vars: { rack: "r1" }, patches: ["patches/kept/node/w-1/01-modules.yaml"] } },
  });
  expect(spec.nodes["w-1"].labels).toBeUndefined();
  expect(Object.keys(written)).toHaveLength(4);
});

it("encrypts what topf took from a vault or the environment, and data with a password in it", async () => {
  vi.stubEnv("TALOS_STACK_PASSPHRASE", "words for the patches");
  const annotation = (key: string, value: string) => `machine:\n  nodeAnnotations:\n    ${key}: ${value}\n`;
  const data = { tenant: "ref+vault://kv/lab#/tenant", proxy: { host: "proxy.lab", password: "hunter2hunter2" } };
  const folder = folderOf({
    "topf.yaml": YAML.stringify({ clusterName: "lab", clusterEndpoint: "x", data, nodes: [] }),
    "all/1.yaml": annotation("a", "ref+vault://kv/lab#/a"),
    "all/2.yaml.tpl": `{{ if env "B" -}}\n${annotation("b", '{{ env "B" }}')}{{- end }}\n`,
    "all/3.yaml.tpl": annotation("c", "{{ .Data.tenant }}"),
    "all/4.yaml.tpl": annotation("d", "{{ .Data.proxy.host }}"),
  });
  const values = { a: "private-a", b: "private-b", c: "private-c", d: "proxy.lab", e: "public" };
  const { written, specText } = await adopt(folder, () => [JSON.stringify({ machine: { nodeAnnotations: values } })]);
  expect([specText, ...Object.values(written)].join()).not.toMatch(/private-|hunter2/);
  expect(written["patches/all/20-adopted.yaml"]).toContain("e: public");
  expect(written).toHaveProperty(["patches/kept/all/4.yaml.tpl"]);
});

it("finds the nodes of a folder's patches by their names, or else by the live configs", async () => {
  const json = '[{"op":"add","path":"/machine/sysctls","value":{"a.b":"1"}}]';
  const folder = folderOf({
    "1-everyone.json": json,
    "storage.yaml": modules("rbd"),
    "controlplane.yaml": SANS,
    "old.yaml": modules("zfs"),
    "deployment.yaml": "apiVersion: apps/v1\nkind: Deployment\n",
  });
  const { spec, notes } = await adopt(folder, (name) => [json, name === "w-1" ? modules("rbd") : SANS]);
  expect(spec.patches).toEqual({
    all: ["patches/1-everyone.json"],
    controlplane: ["patches/controlplane.yaml"],
    worker: ["patches/storage.yaml"],
  });
  expect(notes.split("\n")).toEqual([
    expect.stringMatching(/^Left out, for not being a patch.*: deployment\.yaml\.$/),
    "old.yaml was never applied to any node. It was left out.",
  ]);
});

it("tells contract 1.12 from 1.13 on nodes that run 1.13, by the old tool's word or else by the config", async ({
  skip,
}) => {
  const [talosctl, bundle] = [await Talosctl.open(), YAML.parse(await sharedSecrets())];
  if (minorOf(talosctl.binary.version) < 13) skip();
  const contractOf = async (contract: string, inherited = {}) => {
    const settings = { clusterName: "lab", endpoint: "https://10.0.0.10:6443", kubernetesVersion: "v1.34.3", contract };
    const all = { ...settings, installerImage: `${INSTALLER}:v1.13.2` };
    const config = new MachineConfig(await generateConfig(talosctl, bundle, "controlplane", all));
    const facts = { version: "v1.13.2", platform: "metal", secureBoot: false, schematic: "none", extensions: [] };
    const node = {
      name: "cp",
      address: "10.0.0.11",
      role: "controlplane" as const,
      config,
      installer: INSTALLER,
      registers: true,
    };
    return (await deriveProject(talosctl, bundle, [{ ...node, ...facts }], inherited)).spec.contract;
  };
  expect([await contractOf("v1.12"), await contractOf("v1.13")]).toEqual(["v1.12", "v1.13"]);
  expect(await contractOf("v1.13", { contract: { newest: 12 } })).toBe("v1.12");
});

it("warns of an upgrade controller, and takes a failed read for unknown", async () => {
  const api = (status: number) => ({
    call: (async (_: string, url: string) =>
      url.endsWith("/talosupgrades")
        ? { status, data: { items: [{ metadata: { name: "talos" } }] }, message: "no" }
        : { status: 404, message: "" }) as never,
  });
  expect(await notesFrom(api(200))).toEqual([expect.stringMatching(/^tuppr also upgrades.*TalosUpgrade talos/)]);
  await expect(notesFrom(api(503))).rejects.toThrow("gave 503");
});
