import { describe, expect, it } from "vitest";
import YAML from "yaml";
import { diskOf } from "../../src/adopt/derive-disk";
import { deriveImages } from "../../src/adopt/derive-images";
import { deriveProject } from "../../src/adopt/derive-project";
import { loadSpec } from "../../src/runtime/spec/load";
import { planNodes } from "../../src/runtime/spec/node-plan";
import { sha256 } from "../../src/runtime/support/json";
import { expressionOf, installSectionOf } from "../../src/runtime/talos/disk-traits";
import { MachineConfig } from "../../src/runtime/talos/machine-config";
import { generateConfig } from "../../src/runtime/tools/talosctl/configs";
import { Talosctl } from "../../src/runtime/tools/talosctl/talosctl";
import { scratch } from "../runtime/scratch";
import { sharedSecrets } from "../simulator";
import { useTalosctl } from "../toolchain";

/** An image whose schematic lists the extensions in this order, on a node that reports them sorted. */
function built(names: string[], before = "") {
  const listed = names.map((name) => `            - siderolabs/${name}\n`).join("");
  const text = `customization:\n${before}    systemExtensions:\n        officialExtensions:\n${listed}`;
  const installer = `factory.talos.dev/metal-installer/${sha256(text)}`;
  return { text, installer, extensions: [...names.toSorted(), "schematic"] };
}

describe("an adopted image", () => {
  it("keeps its id whatever the order of its extensions", () => {
    const names = [..."hgfedcba"];
    const extensions = names.map((name) => `siderolabs/${name}`);
    expect(deriveImages([built(names)]).cluster).toEqual({ image: { extensions, keepExtensionOrder: true } });
    expect(deriveImages([built(names.toSorted())]).cluster).toEqual({ image: { extensions: extensions.toSorted() } });
  });

  it("has the rest of its schematic if the node tells it, and else stays a hash", () => {
    const node = built(["a"], "    extraKernelArgs:\n        - quiet\n");
    expect(deriveImages([node]).cluster).toEqual({ installerImage: node.installer });
    expect(deriveImages([{ ...node, schematicText: node.text }]).cluster).toEqual({
      image: { extensions: ["siderolabs/a"], kernelArgs: ["quiet"] },
    });
  });

  it("is the one that the others add to, even if they are more", () => {
    const [plain, gpu, unrelated] = [built(["b"]), built(["a", "b"]), built(["c"])];
    const { cluster, own } = deriveImages([gpu, gpu, plain, unrelated]);
    expect([cluster, own(gpu.installer), own(unrelated.installer)]).toEqual([
      { image: { extensions: ["siderolabs/b"] } },
      { image: { extensions: ["siderolabs/a"] } },
      { installerImage: unrelated.installer },
    ]);
  });
});

describe("an adopted disk selector", () => {
  const old = (install: object) => new MachineConfig(YAML.stringify({ machine: { install } }));
  const newer = (match: string) =>
    new MachineConfig(YAML.stringify({ kind: "UnattendedInstallConfig", provisioning: { diskSelector: { match } } }));

  it.each([{ serial: "S4E" }, { model: 'A "B"*', transport: "nvme", minSize: "500GB" }, { maxSize: "2TiB" }])(
    "%j comes back under every contract",
    (traits) => {
      expect(diskOf(old({ disk: "/dev/sda", ...installSectionOf(traits) }))).toEqual(traits);
      expect(diskOf(newer(expressionOf(traits)))).toEqual(traits);
    },
  );

  it("is left to a patch when the key would choose otherwise", () => {
    expect(diskOf(old({ diskSelector: { model: "A*", type: "ssd" } }))).toBeUndefined();
    expect(diskOf(old({ diskSelector: { model: "A*", busPath: "/pci0" } }))).toBeUndefined();
    expect(diskOf(newer('glob("A*", disk.model) && !disk.rotational'))).toBeUndefined();
  });
});

describe("an adopted fleet", () => {
  useTalosctl();

  it("gets a pool for the workers that are alike, whose patches a new node would share", async () => {
    const [talosctl, bundle] = [await Talosctl.open(), YAML.parse(await sharedSecrets())];
    const live = async (name: string, index: number) => {
      const [role, isGpu] = [index === 0 ? "controlplane" : "worker", name.startsWith("gpu")] as const;
      const image = built(isGpu ? ["zfs", "nvidia"] : ["zfs"]);
      const settings = {
        ...{ clusterName: "lab", endpoint: "https://10.0.0.10:6443", contract: "v1.11", kubernetesVersion: "v1.33.1" },
        installerImage: `${image.installer}:v1.11.5`,
      };
      const machine = {
        network: { hostname: name },
        ...(isGpu && {
          install: { diskSelector: { serial: `S${index}` } },
          nodeLabels: { accelerator: "yes", "topology.kubernetes.io/zone": `z${index}` },
          kernel: { modules: [{ name: "nvidia" }] },
        }),
      };
      const config = new MachineConfig(
        await generateConfig(talosctl, bundle, role, settings, [JSON.stringify({ machine })]),
      );
      return { name, role, address: `10.0.0.${11 + index}`, config, version: "v1.11.5", ...image };
    };
    const nodes = await Promise.all(["cp-1", "w-1", "gpu-1", "gpu-2"].map(live));

    const { specText, patches } = await deriveProject(talosctl, bundle, nodes);

    const written = YAML.parse(specText);
    expect(written.pools).toEqual({
      gpu: {
        role: "worker",
        image: { extensions: ["siderolabs/nvidia"], keepExtensionOrder: true },
        labels: { accelerator: "yes" },
      },
    });
    expect(written.nodes["gpu-2"]).toEqual({
      ...{ pool: "gpu", address: "10.0.0.14", installDisk: { serial: "S3" } },
      labels: { "topology.kubernetes.io/zone": "z3" },
    });
    expect(patches.map(({ folder, name }) => `${folder}/${name}`)).toEqual(["pool/gpu/20-adopted.yaml"]);
    const files = patches.map(({ folder, name, text }) => [`patches/${folder}/${name}`, text]);
    const directory = scratch({ "cluster.yaml": specText, ...Object.fromEntries(files) });
    expect(planNodes(loadSpec({ directory })).map((node) => node.patches.length)).toEqual([0, 0, 1, 1]);
  });
});
