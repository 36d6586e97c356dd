import { describe, expect, it } from "vitest";
import { changeNode } from "../../../src/runtime/operations/change-node";
import { distanceFromTarget } from "../../../src/runtime/operations/upgrade-talos";
import { hasTools } from "../../toolchain";
import { useTalosctl } from "../../toolchain/each-talosctl";
import { policyOf, targetOf } from "../changes";
import { factoryImage } from "./blank-machine";
import { runningCluster } from "./running-cluster";

describe.runIf(hasTools("talosctl-newer"))("an upgrade from 1.13", () => {
  useTalosctl();
  const [from, version] = ["v1.13.9", "v1.14.1"];
  const upgrade = (c, image: string) =>
    changeNode(c.cluster(), targetOf(c.client("w-1")), { upgrade: { version, image } }, policyOf());
  const withWorker = (worker: object, provisioning: object) =>
    runningCluster({ talosVersion: from, workers: 1, nodes: { "w-1": { installed: true, ...worker } } }, provisioning);

  it("is refused before the drain for another platform, or for an unsigned image under Secure Boot", async () => {
    const c = await withWorker({ platform: "hcloud", secureBoot: true }, { contract: "v1.11" });
    const image = (name: string) => factoryImage(c.sim, version, { name });

    await expect(upgrade(c, image("metal-installer-secureboot"))).rejects.toThrow(/w-1 .*platform hcloud/);
    await expect(upgrade(c, image("hcloud-installer"))).rejects.toThrow(/w-1 .*Secure Boot on/);
    expect(c.journal.changes()).toEqual([]);

    await upgrade(c, image("hcloud-installer-secureboot"));
    expect(c.sim.node("w-1").version).toBe(version);
  });

  it("under GRUB and contract 1.11 keeps the platform and the config's kernel arguments, and adds the image's", async () => {
    const patches = () => [{ machine: { install: { extraKernelArgs: ["iommu=pt"] } } }];
    const c = await withWorker({ platform: "hcloud" }, { contract: "v1.11", patches });
    const worker = c.sim.node("w-1");

    await upgrade(c, factoryImage(c.sim, version, { kernelArgs: ["nvme_core.multipath=N"] }));

    expect(worker.cmdline).toMatch(/talos\.platform=hcloud .* iommu=pt nvme_core\.multipath=N$/);
    expect(worker.config.text).toBe(c.configs["w-1"]);
    expect(c.printed.filter((line) => line.startsWith("warning"))).toEqual([]);
  });

  it("is refused for a control plane that pins etcd 3.5", async () => {
    const patches = () => [{ cluster: { etcd: { image: "registry.example/etcd:v3.5.26" } } }];
    const c = await runningCluster({ talosVersion: from }, { contract: "v1.13", patches });
    const distanceTo = (to: string) =>
      distanceFromTarget(
        c.client("cp-1"),
        { version: to, image: `r.example/installer:${to}` },
        { confirmed: () => false },
      );

    await expect(distanceTo(version)).rejects.toThrow(/pins etcd v3.5.26/);
    expect(await distanceTo("v1.13.10")).toEqual({ running: from });
  });

  it("says so when the node comes back without an argument", async () => {
    const c = await withWorker({}, { contract: "v1.13" });
    const image = factoryImage(c.sim, version, { kernelArgs: ["token=secret"] });
    c.sim.schematics.clear();

    await upgrade(c, image);

    expect(c.journal.of("upgrade", "apply")).toMatchObject([{ api: "lifecycle" }]);
    expect(c.printed).toContainEqual(expect.stringMatching(/w-1 .* without the kernel arguments token\. /));
  });
});
