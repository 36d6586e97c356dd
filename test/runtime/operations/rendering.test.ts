import { beforeAll, expect, it } from "vitest";
import { checkPatches } from "../../../src/runtime/spec/check-patches";
import { checkSpecText, loadSpec } from "../../../src/runtime/spec/load";
import { configSettingsOf, patchTextsOf, planNodes } from "../../../src/runtime/spec/node-plan";
import { MachineConfig } from "../../../src/runtime/talos/machine-config";
import { releaseOf, SUPPORT_MATRIX } from "../../../src/runtime/talos/support-matrix";
import { generateConfig, generateSecrets, patchConfig } from "../../../src/runtime/tools/talosctl/configs";
import { Talosctl } from "../../../src/runtime/tools/talosctl/talosctl";
import { describeEachTalosctl } from "../../toolchain";
import { scratch } from "../scratch";

const specText = (minor) => `version: 1
name: lab
vip: { address: 192.0.2.10, link: eth1 }
talosVersion: v1.${minor}.2
kubernetesVersion: ${releaseOf(`v1.${minor}`).defaultKubernetes}
contract: 1.${minor}
podSubnets: [10.10.0.0/16, "fd00:10::/56"]
serviceSubnets: [10.20.0.0/16, "fd00:20::/112"]
extraSANs: [api.example]
cni: none
allowSchedulingOnControlPlanes: true
installerImage: registry.example/installer
nodes:
  cp-1: { role: controlplane, address: cp.example, installDisk: /dev/disk/by-id/ata-ONE, labels: { zone: a } }
  w-1: { role: worker, address: "2001:db8::21", endpoint: "w.example:50001", taints: { gpu: "true:NoSchedule" } }
`;

describeEachTalosctl("configs", ({ minor: known }) => {
  let talosctl, bundle;
  beforeAll(async () => {
    talosctl = await Talosctl.open();
    bundle = await generateSecrets(talosctl, "v1.12");
  });

  const render = async (spec, node) => {
    const base = await generateConfig(talosctl, bundle, node.role, configSettingsOf(spec));
    return new MachineConfig(await patchConfig(talosctl, base, patchTextsOf(node)));
  };

  it.each(SUPPORT_MATRIX.map(({ talos }) => talos))(
    "of contract 1.%i hold every setting of the spec, or are refused",
    async (minor) => {
      const spec = checkSpecText(specText(minor), "cluster.yaml");
      const nodes = planNodes(spec);
      if (minor > known) return expect(render(spec, nodes[0])).rejects.toThrow(/too old for contract/);
      const [cp, worker] = await Promise.all(nodes.map((node) => render(spec, node)));
      for (const [config, hostname] of [
        [cp, "cp-1"],
        [worker, "w-1"],
      ] as const) {
        await talosctl.run(["validate", "--config", { content: config.text }, "--mode", "metal", "--strict"]);
        expect(config.valueAt("machine.network.hostname", "HostnameConfig.hostname")).toBe(hostname);
        expect(config.installerImage).toBe(`registry.example/installer:v1.${minor}.2`);
        expect(new Set(Object.values(config.kubernetesVersions))).toEqual(new Set([spec.kubernetesVersion]));
        expect(config.text).toMatch(
          /podSubnets:\s+- 10.10.0.0\/16\s+- fd00:10::\/56\s+serviceSubnets:\s+- 10.20.0.0\/16/,
        );
        expect(config.text).not.toMatch(/KubeFlannelCNIConfig/);
      }
      expect(cp.tree).toMatchObject({ machine: { certSANs: ["cp.example", "api.example"] } });
      expect(worker.tree).toMatchObject({ machine: { certSANs: ["w.example", "api.example"] } });
      if (minor < 12)
        expect(cp.tree).toMatchObject({
          machine: { network: { interfaces: [{ interface: "eth1", dhcp: true, vip: { ip: "192.0.2.10" } }] } },
        });
      else expect(cp.tree["Layer2VIPConfig/192.0.2.10"]).toMatchObject({ link: "eth1" });
      expect(worker.text).not.toMatch(/eth1/);
      if (minor < 14) {
        expect(cp.tree).toMatchObject({
          machine: { install: { disk: "/dev/disk/by-id/ata-ONE" }, nodeLabels: { zone: "a" } },
          cluster: {
            allowSchedulingOnControlPlanes: true,
            network: { cni: { name: "none" } },
            apiServer: { certSANs: expect.arrayContaining(["api.example"]) },
          },
        });
        expect(worker.tree).toMatchObject({
          machine: {
            kubelet: { extraConfig: { registerWithTaints: [{ key: "gpu", value: "true", effect: "NoSchedule" }] } },
          },
        });
      } else {
        expect(cp.valueAt("UnattendedInstallConfig.provisioning.diskSelector.match")).toBe(
          '"/dev/disk/by-id/ata-ONE" in disk.symlinks',
        );
        expect(cp.tree).toMatchObject({
          KubeNodeConfig: { labels: { zone: "a" } },
          KubeAPIServerConfig: { certExtraSANs: ["api.example"] },
        });
        expect(cp.text).not.toMatch(/NoSchedule/);
        expect(worker.tree).toMatchObject({ KubeNodeConfig: { taints: { gpu: "true:NoSchedule" } } });
      }
    },
  );

  const problemsWith = async (minor, files) => {
    const spec = loadSpec({ directory: scratch({ "cluster.yaml": specText(minor), ...files }) });
    const { problems } = await checkPatches(talosctl, spec, planNodes(spec), bundle);
    return problems.map(({ file, line, message, fix }) => `${file}:${line} ${message} ${fix}`).sort();
  };

  it("blame each error on the patch and line that bring it in, and show no value", async () => {
    const problems = await problemsWith(12, {
      "patches/all/1-fine.yaml": "machine:\n  sysctls:\n    a: b\n---\n",
      "patches/all/2-json.yaml": '[{"op": "add", "path": "/machine/env", "value": {}}]',
      "patches/all/3-hostname.yaml": "# mine\nmachine:\n  network:\n    hostname: one\n",
      "patches/all/4-typo.yaml": "machine:\n  time:\n    pasword: hunter2\n",
      "patches/worker/5-etcd.yaml": "cluster:\n  etcd:\n    advertisedSubnets: [192.0.2.0/24]\n",
      "patches/worker/6-image.yaml": "machine:\n  install:\n    image: other.example/installer:v1.12.2\n",
    });
    expect(problems).toEqual([
      expect.stringMatching(/^patches\/all\/2-json.yaml:1 .*JSON6902[^]*strategic merge/),
      expect.stringMatching(/^patches\/all\/3-hostname.yaml:4 .*hostname.*node's name/),
      expect.stringMatching(/^patches\/all\/4-typo.yaml:3 [^]*pasword[^]*spelling/),
      expect.stringMatching(/^patches\/worker\/5-etcd.yaml:2 .*patches\/controlplane/),
      expect.stringMatching(/^patches\/worker\/6-image.yaml:3 .*installerImage/),
    ]);
    expect(problems.join()).not.toContain("hunter2");
  });

  it("take a JSON patch under an older contract, and a patch that a later one mends", async () => {
    expect(
      await problemsWith(11, { "patches/all/a.json": '[{"op": "add", "path": "/machine/env", "value": {"A": "b"}}]' }),
    ).toEqual([]);
    const mended = {
      "patches/worker/a.yaml": "machine: { network: { hostname: one } }",
      "patches/worker/b.yaml": "apiVersion: v1alpha1\nkind: HostnameConfig\n$patch: delete\n",
    };
    expect(await problemsWith(12, mended)).toEqual([]);
  });

  it("of the newest contract refuse a patch in the older layout", async () => {
    const problems = problemsWith(14, { "patches/all/a.yaml": "machine:\n  nodeLabels:\n    a: b\n" });
    if (known < 14) await expect(problems).rejects.toThrow(/too old for contract/);
    else expect(await problems).toEqual([expect.stringMatching(/^patches\/all\/a.yaml:2 .*document of its own/)]);
  });
});
