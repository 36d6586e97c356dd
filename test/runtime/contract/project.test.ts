import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { encryptText, decryptBytes } from "../../../src/runtime/tools/age/passphrase-cipher";
import { decryptSops } from "../../../src/runtime/tools/sops";
import { CHECKOUT, run } from "../../support";
import { useTalosctl } from "../../toolchain";
import { sopsKey } from "../fleet/sops-files";
import { scratch } from "../scratch";

const talosctl = useTalosctl();

const specOf = (more = "", contract = "v1.12") => `version: 1
name: lab
endpoint: https://192.0.2.10:6443
talosVersion: v1.14.1
kubernetesVersion: v1.34.3
contract: ${contract} # as it was made
nodes:
  cp-1: { role: controlplane, address: 192.0.2.11 }
  w-1: { role: worker, address: 192.0.2.21, taints: { spare: NoSchedule } }
${more}`;

function project(files: Record<string, string>) {
  const cwd = scratch({ "Pulumi.yaml": "name: lab\n", "cluster.yaml": specOf(), ...files });
  const talosStack = (args: string[], more = {}) =>
    run(process.execPath, [join(CHECKOUT, "lib/runtime/cli/main.js"), ...args], {
      cwd,
      env: { PATH: "/usr/bin:/bin", TALOS_STACK_TALOSCTL: talosctl.path, ...more },
    });
  const tree = () =>
    Object.fromEntries(
      readdirSync(cwd, { recursive: true, encoding: "utf8" })
        .filter((name) => statSync(join(cwd, name)).isFile())
        .map((name) => [name, readFileSync(join(cwd, name), "utf8")]),
    );
  const convert = (env = {}) => talosStack(["upgrade-contract", "v1.14", "--yes"], env);
  return { talosStack, convert, tree };
}

describe.skipIf(talosctl.minor < 14)("upgrade-contract for a project", () => {
  it("rewrites every stack's spec and patches, with their comments, and changes nothing in a second run", async () => {
    const { talosStack, convert, tree } = project({
      "base.yaml": `${specOf().replace(/^nodes:[^]*/m, "")}allowSchedulingOnControlPlanes: true
vars: { rack: a }
patches:
  all:
    # Two documents.
    - machine:
        sysctls: { vm.swappiness: "1" } # less
        nodeAnnotations: { a: b }
      cluster:
        scheduler: { extraArgs: { v: "2" } }
  worker:
    - machine:
        # One document.
        time: { servers: [192.0.2.1] }
    - | # A text.
      machine:
        sysfs: { a.b: "010" }
`,
      "cluster.yaml": `extends: base.yaml
nodes:
  cp-1: { role: controlplane, address: 192.0.2.11 }
  w-1: &worker { role: worker, address: 192.0.2.21, patches: [{ machine: { env: { A: b } } }] }
  w-2: { <<: *worker, address: 192.0.2.22 }
`,
      "cluster.old.yaml": specOf("allowSchedulingOnControlPlanes: true\nextends: base.yaml", "v1.11"),
      "patches/all/10-mixed.yaml": `# About all of it.
machine:
  kubelet:
    extraConfig: { maxPods: 200 }
cluster:
  allowSchedulingOnControlPlanes: true
  # Events are kept longer.
  apiServer:
    extraArgs: { event-ttl: 2h }
`,
      "patches/all/20-rack.yaml.tpl": "machine:\r\n  nodeLabels: { rack: ${rack} }\r\n",
      "patches/all/30-modules.json": '{ "machine": { "kernel": { "modules": [{ "name": "dm_raid" }] } } }',
      "patches/all/40-links.yaml": "machine: { network: { interfaces: [{ interface: eth0, dhcp: true }] } }\n",
      "patches/worker/proxy.yaml": "cluster: { proxy: { mode: ipvs } }\n",
    });
    const before = tree();
    expect(await talosStack(["upgrade-contract", "v1.14"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("--yes"),
    });
    expect(tree()).toEqual(before);

    const { code, stdout, output } = await convert();
    expect(code, output).toBe(0);
    expect(stdout).toMatch(/40-links.yaml: machine.network.interfaces stays: any document for a link/);
    const after = tree();
    expect(after["base.yaml"].replace(/^[^]*?(?=contract)/, "")).toMatchInlineSnapshot(`
      "contract: v1.14 # as it was made
      allowSchedulingOnControlPlanes: true
      vars: { rack: a }
      patches:
        all:
          # Two documents.
          - |
            apiVersion: v1alpha1
            kind: SysctlConfig
            params: { vm.swappiness: "1" } # less
            ---
            apiVersion: v1alpha1
            kind: KubeNodeConfig
            annotations: { a: b }
        worker:
          - apiVersion: v1alpha1
            kind: TimeSyncConfig
            ntp:
              # One document.
              servers: [ 192.0.2.1 ]
          - | # A text.
            apiVersion: v1alpha1
            kind: SysfsConfig
            params: { a.b: "010" }
      "
    `);
    expect(after["cluster.yaml"]).toContain(
      "patches: [{ apiVersion: v1alpha1, kind: EnvironmentConfig, variables: { A: b } }] }",
    );
    expect(after["cluster.old.yaml"]).toContain("contract: v1.14 # as it was made");
    expect(
      Object.entries(after)
        .filter(([name]) => name.startsWith("patches/"))
        .sort()
        .map(([name, text]) => `==> ${name}\n${text.replaceAll("\r", "<CR>")}`)
        .join(""),
    ).toMatchInlineSnapshot(`
      "==> patches/all/0-contract-defaults.yaml
      # talos-stack upgrade-contract wrote this, so that the move to contract v1.14 changes nothing.
      # Once every node has moved, delete the pieces that you want one at a time, each with a pulumi up.

      # Runs the container runtime, the kubelet and all pods in namespaces of their own. It needs a reboot.
      apiVersion: v1alpha1
      kind: SecurityProfileConfig
      $patch: delete
      ---
      # Trims the file systems every week.
      apiVersion: v1alpha1
      kind: FilesystemTrimConfig
      $patch: delete
      ---
      # Mounts /var with nosuid and nodev.
      apiVersion: v1alpha1
      kind: VolumeConfig
      name: EPHEMERAL
      mount:
        secure: false
      ==> patches/all/10-mixed.yaml
      # About all of it.
      apiVersion: v1alpha1
      kind: KubeletConfig
      config: { maxPods: 200 }
      ==> patches/all/20-rack.yaml.tpl
      apiVersion: v1alpha1<CR>
      kind: KubeNodeConfig<CR>
      labels: { rack: \${rack} }<CR>
      ==> patches/all/30-modules.yaml
      apiVersion: v1alpha1
      kind: KernelModuleConfig
      name: "dm_raid"
      ==> patches/all/40-links.yaml
      machine:
        {
          network:
            {
              # Not converted: any document for a link ends the default DHCP on all others, and this field still works.
              interfaces: [ { interface: eth0, dhcp: true } ]
            }
        }
      ==> patches/controlplane/0-contract-defaults.yaml
      # talos-stack upgrade-contract wrote this, so that the move to contract v1.14 changes nothing.
      # Once every node has moved, delete the pieces that you want one at a time, each with a pulumi up.

      # Probes the API server, which has to answer /livez, /readyz and /healthz without a login for that.
      # Delete this document together with the next.
      apiVersion: v1alpha1
      kind: KubeAPIServerConfig
      startupProbes: false
      ---
      apiVersion: v1alpha1
      kind: KubeAuthenticationConfig
      configuration:
        anonymous:
          enabled: false
      ==> patches/controlplane/0-from-all-0001-10-mixed.yaml
      apiVersion: v1alpha1
      kind: KubeAPIServerConfig
      # Events are kept longer.
      extraArgs: { event-ttl: 2h }
      ==> patches/controlplane/0-from-all-0005-inline.yaml
      apiVersion: v1alpha1
      kind: KubeSchedulerConfig
      extraArgs: { v: "2" }
      ==> patches/worker/proxy.yaml
      # A worker passes over these fields, and refuses their documents:
      # cluster: { proxy: { mode: ipvs } }
      "
    `);
    expect(await convert()).toMatchObject({ code: 0, stdout: expect.stringContaining("No file needs a change.") });
    expect(tree()).toEqual(after);
  });

  it("keeps a section whole for a field that has no successor, with an image that follows the spec", async () => {
    const { talosStack, convert, tree } = project({
      "cluster.yaml": specOf("extraSANs: [a.example]\nvip: { address: 192.0.2.10, link: eth0 }", "v1.7"),
      "patches/all/a.yaml": `machine:
  kubelet: { extraArgs: { v: "2" }, nodeIP: { validSubnets: [192.0.2.0/24] } }
  systemDiskEncryption: { ephemeral: { provider: luks2, keys: [{ slot: 0, nodeID: {} }] } }
  install: { wipe: false, bootloader: true }
`,
      "patches/all/size.yaml":
        "{ apiVersion: v1alpha1, kind: VolumeConfig, name: EPHEMERAL, provisioning: { maxSize: 40GiB } }",
      "patches/worker/longhorn.yaml":
        "machine: { kubelet: { extraMounts: [{ destination: /var/a, type: bind, source: /var/a }] } }",
      "patches/controlplane/a.yaml": `cluster:
  aescbcEncryptionSecret: ${btoa("k".repeat(32))}
  apiServer: { extraArgs: { oidc-client-id: a, oidc-issuer-url: "https://id.example" } }
  proxy: { extraArgs: { masquerade-all: "true" } }
`,
    });
    const { code, stdout, output } = await convert();
    expect(code, output).toBe(0);
    expect(stdout).toContain(
      "machine.kubelet.extraArgs stays: its section stays in the older layout, for machine.kubelet.extraMounts",
    );
    const after = tree();
    expect(after["patches/all/a.yaml"]).toMatch(
      /kubelet:[^]*extraArgs[^]*systemDiskEncryption[^]*kind: KubeNodeConfig/,
    );
    const { stdout: config } = await talosStack(["render", "cp-1"]);
    for (const image of ["kubelet", "kube-apiserver", "kube-proxy"]) expect(config).toContain(`/${image}:v1.34.3`);
    expect(after["patches/all/0-contract-defaults.yaml.tpl"]).toContain("kubelet:${cluster.kubernetesVersion}");
    expect((await convert()).stdout).toContain("No file needs a change.");
  });

  it("says what is left to do, and changes nothing in a dry run", async () => {
    const { talosStack, tree } = project({
      "cluster.yaml": specOf(
        "patches:\n  worker:\n    - machine: { sysctls: &shared { a.b: c } }\nvars: { same: *shared }\n",
      ),
      "patches/worker/args.yaml": "machine: { install: { extraKernelArgs: [quiet], grubUseUKICmdline: false } }",
      "patches/controlplane/a.yaml": "{ apiVersion: v1alpha1, kind: SysfsConfig, params: { a.b: new } }",
      "patches/controlplane/b.yaml": "machine: { sysfs: { a.b: old } }",
    });
    const before = tree();
    const { code, stdout } = await talosStack(["upgrade-contract", "v1.14", "--dry-run"]);
    expect([code, tree()]).toEqual([3, before]);
    expect(stdout).toMatch(/Left for you to do:\n +cluster.yaml:12 shares an anchor/);
    expect(stdout).toMatch(/patches\/worker\/args.yaml:\d+: .*\n.*by hand/);
    expect(stdout).toContain("cp-1 would get another SysfsConfig.params than under v1.12");
  });

  it("refuses while a stack runs an older Talos", async () => {
    const { convert, tree } = project({ "cluster.old.yaml": specOf().replace("v1.14.1", "v1.13.2") });
    const before = tree();
    expect(await convert()).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/cluster.old.yaml has Talos v1.13.2/),
    });
    expect(tree()).toEqual(before);
  });

  it("names encrypted patches without their keys, and converts them with, leaving nothing in plain text", async () => {
    const [passphrase, sops] = ["several random words", await sopsKey()];
    const login = (host) =>
      `machine: { registries: { config: { ${host}: { auth: { username: u, password: hunter-two } } } } }\n`;
    const { convert, tree } = project({
      "patches/all/a.yaml.age": await encryptText(login("a.example"), passphrase, 10),
      "patches/all/b.yaml": sops.encrypt(
        "b.yaml",
        `${login("b.example")}cluster: { apiServer: { env: { A: hunter-two } } }\n`,
      ),
      "patches/all/c.yaml": sops.encrypt("c.yaml", "machine: { env: { B: hunter-two } }\n", "--encrypted-regex=^env$"),
    });
    const before = tree();
    const locked = await convert({ TALOS_STACK_SOPS: sops.env.TALOS_STACK_SOPS });
    expect(locked.code).toBe(3);
    for (const name of ["a.yaml.age", "b.yaml"]) {
      expect(locked.stdout).toContain(`patches/all/${name} is encrypted, so it was not converted`);
      expect(tree()[`patches/all/${name}`]).toBe(before[`patches/all/${name}`]);
    }

    const { output } = await convert({ ...sops.env, TALOS_STACK_PASSPHRASE: passphrase });
    expect(output).toContain("The rules of patches/all/c.yaml would leave a value unencrypted");
    const after = tree();
    expect(output + JSON.stringify(after)).not.toContain("hunter-two");
    expect(String(await decryptBytes(after["patches/all/a.yaml.age"], passphrase, "a"))).toMatch(
      /RegistryAuthConfig[^]*hunter-two/,
    );
    Object.entries(sops.env).forEach(([name, value]) => vi.stubEnv(name, value));
    onTestFinished(() => void vi.unstubAllEnvs());
    const part = Object.keys(after).find((name) => /controlplane\/0-from-all-\d+-b.yaml/.test(name));
    expect(await decryptSops(after["patches/all/b.yaml"], "b")).toMatch(/RegistryAuthConfig[^]*hunter-two/);
    expect(await decryptSops(after[part], "b")).toMatch(/KubeAPIServerConfig[^]*hunter-two/);
  });
});
