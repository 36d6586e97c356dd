import { beforeAll, describe, expect, it } from "vitest";
import { isRecord } from "../../../src/runtime/support/json";
import { CLUSTER_KEYS } from "../../../src/runtime/talos/cluster-keys";
import * as components from "../../../src/runtime/talos/components";
import { KINDS_SINCE } from "../../../src/runtime/talos/document-kinds";
import { MachineConfig } from "../../../src/runtime/talos/machine-config";
import { Masker } from "../../../src/runtime/talos/mask";
import { isAt, kindOf, placesOf } from "../../../src/runtime/talos/setting-places";
import { SETTINGS } from "../../../src/runtime/talos/setting-table";
import type { SettingName } from "../../../src/runtime/talos/setting-table";
import { OLDEST_CONTRACT } from "../../../src/runtime/talos/support-matrix";
import { generateConfig, throwawaySecrets } from "../../../src/runtime/tools/talosctl/configs";
import { Talosctl } from "../../../src/runtime/tools/talosctl/talosctl";
import { useTalosctl } from "../../toolchain";

const { minor: newest } = useTalosctl();
const NAMES = Object.keys(SETTINGS) as SettingName[];
const ROWS = NAMES.filter((name) => SETTINGS[name].form !== "section");
const ROLES = ["controlplane", "worker"] as const;
let talosctl: Talosctl;
let bundle;
beforeAll(async () => {
  talosctl = await Talosctl.open();
  bundle = await throwawaySecrets(talosctl, "v1.12");
});

async function generated(contract: number, role) {
  const settings = { clusterName: "lab", endpoint: "https://192.0.2.10:6443", kubernetesVersion: "v1.33.2" };
  const more = { contract: `v1.${contract}`, installerImage: "registry.example/installer:v1" };
  return new MachineConfig(await generateConfig(talosctl, bundle, role, { ...settings, ...more }));
}

/** What the table has no row for. An empty section says nothing, and a document's heading counts by its kind. */
function unknownIn({ tree }: MachineConfig): string[] {
  const leaves = (value, path) =>
    isRecord(value) ? Object.entries(value).flatMap(([key, item]) => leaves(item, [...path, key])) : [path];
  return leaves(tree, [])
    .filter((path) =>
      /^(apiVersion|kind|name)$/.test(path[1]) ? !KINDS_SINCE.has(kindOf(path[0])) : !isAt(path, ...ROWS),
    )
    .map((path) => path.join("."));
}

describe("the table of settings", () => {
  it("has every field and document that the installed talosctl generates", async () => {
    const contracts = Array.from({ length: newest - OLDEST_CONTRACT + 1 }, (_, index) => OLDEST_CONTRACT + index);
    const configs = await Promise.all([
      ...contracts.map((contract) => generated(contract, "controlplane")),
      generated(newest, "worker"),
    ]);
    expect(configs.flatMap(unknownIn)).toEqual([]);
  });

  it("would miss a new field or document", () => {
    const text =
      "machine: { kubelet: { novel: 1 } }\n---\n{ kind: KubeletConfig, novel: 1 }\n---\n{ kind: NovelConfig }";
    expect(unknownIn(new MachineConfig(text))).toEqual([
      "machine.kubelet.novel",
      "KubeletConfig.novel",
      "NovelConfig.kind",
    ]);
  });

  it("places something in every kind of document, and in no other", () => {
    const placed = placesOf(...NAMES).flatMap(([top]) => (/^[A-Z]/.test(top) ? kindOf(top) : []));
    expect([...new Set(placed)].sort()).toEqual([...KINDS_SINCE.keys()].sort());
  });

  it.skipIf(newest < 14)("names only places that talosctl can decode", async () => {
    const nested = (path) => path.reduceRight((value, key) => ({ [key === "*" ? "a" : key]: value }), null);
    // These lie in a list, or in Kubernetes's own YAML.
    const places = placesOf(...NAMES).filter((path) => !/interfaces\.|providers/.test(path.join(".")));
    const patches = places.map(([top, ...rest]) => {
      const [kind, name] = top.split("/");
      return JSON.stringify(
        /^[A-Z]/.test(top) ? { apiVersion: "v1alpha1", kind, name, ...nested(rest) } : nested([top, ...rest]),
      );
    });
    const decode = (texts) =>
      talosctl.call([
        "machineconfig",
        "patch",
        { content: "version: v1alpha1" },
        ...texts.flatMap((text) => ["-p", text]),
      ]);
    expect((await decode(patches)).stderr).not.toMatch(/unknown keys|not registered|error/);
    expect((await decode(['{"machine":{"kubelet":{"novel":null}}}'])).stderr).toMatch(/unknown keys/);
  });

  it.skipIf(newest < 14).each(ROLES)("reads the same from a %s's config in both layouts", async (role) => {
    const meaningOf = (config: MachineConfig) => ({
      keys: CLUSTER_KEYS.map(({ name, read }) => [name, read(config)]),
      authorities: config.authorities,
      images: [config.kubernetesImages, config.installerImage],
      settings: (["clusterName", "endpoint", "podSubnets", "dnsDomain", "auditPolicy", "hostDns"] as const).map(
        (name) => config.get(name),
      ),
      running: components.runningComponents(config),
      switches: [components.kubePrismPortOf, components.usesDiscovery, components.tokenIssuersOf].map((read) =>
        read(config),
      ),
      ofControlPlanes: role === "controlplane" && [
        components.cniOf(config),
        components.schedulesOnControlPlane(config),
      ],
    });
    const [older, newer] = await Promise.all([generated(13, role), generated(14, role)]);
    expect(newer.tree).toHaveProperty("KubeletConfig");
    expect(meaningOf(newer)).toEqual(meaningOf(older));
    expect(newer.authorities.Kubernetes).toBe(bundle.certs.k8s.crt);
  });

  it("has every secret setting masked, in both layouts", () => {
    for (const [top, ...rest] of placesOf(...NAMES.filter((name) => SETTINGS[name].isSecret))) {
      const nested = (path) => path.reduceRight((value, key) => ({ [key]: value }), "hunter2");
      const text = JSON.stringify(/^[A-Z]/.test(top) ? { kind: top, ...nested(rest) } : nested([top, ...rest]));
      expect(new Masker().maskConfig(text)).not.toContain("hunter2");
    }
  });
});
