import { readFileSync, writeFileSync } from "node:fs";
import * as pulumi from "@pulumi/pulumi";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import YAML from "yaml";
import { withoutComments } from "../../../src/runtime/formats/compat/config-text";
import { settle } from "../../../src/runtime/program/sdk-internals";
import { sharedSecrets, provision, simulate } from "../../simulator";
import { run, succeeds } from "../../support";
import { startImageFactory } from "../../support/image-factory";
import { type OldCredentials, oldCredentials } from "../../support/old-state";
import { oldConfig } from "../../support/pulumiverse-state";
import { describeEachTalosctl, useTalosctl } from "../../toolchain";
import { loadApi } from "./program";

const ENDPOINT = "https://127.0.9.1:6443";
let secrets: string;
let old: OldCredentials;
beforeAll(async () => {
  secrets = await sharedSecrets();
  old = oldCredentials(secrets);
});
const base = () => ({
  clusterName: "lab",
  clusterEndpoint: ENDPOINT,
  machineType: "controlplane",
  machineSecrets: old.machineSecrets,
});

describeEachTalosctl("machine.getConfiguration", (talosctl) => {
  it("renders the pinned provider's defaults, and none of talosctl's", async () => {
    const { machine } = await loadApi("0.5.2");
    const result = await machine.getConfiguration({ ...base(), configPatches: ["", "{}"], stray: 1 } as never);
    expect(result.machineConfiguration).toBe(await oldConfig(secrets, "0.5.2", "controlplane", ENDPOINT));
    expect(result.machineConfiguration).toMatch(/kubelet:v1\.32\.0\n[\s\S]*installer:v1\.9\.2\n/);
    expect(result).toMatchObject({ id: "lab", talosVersion: "v1.9", kubernetesVersion: "1.32.0" });
    expect(result).not.toHaveProperty("stray");
  });

  it("caps the contract at the pin, so that a hostname patch goes on working", async () => {
    const { machine } = await loadApi("0.6.1");
    writeFileSync("hostname.yaml", "\uFEFFmachine:\r\n  network:\r\n    hostname: one\r\n");
    const result = await machine.getConfiguration({
      ...base(),
      talosVersion: "v1.12",
      configPatches: ["@hostname.yaml"],
    });
    expect(YAML.parse(result.machineConfiguration).machine.network.hostname).toBe("one");
    expect(result.talosVersion).toBe("v1.12");
  });

  it("comments by default as providers before 0.4 did, and the comments strip to the plain config", async () => {
    const { machine } = await loadApi("0.2.0");
    for (const machineType of ["controlplane", "worker"]) {
      const commented = (await machine.getConfiguration({ ...base(), machineType })).machineConfiguration;
      expect(commented).toContain(" # ");
      expect(withoutComments(commented)).toBe(await oldConfig(secrets, "0.2.0", machineType, ENDPOINT));
    }
  });

  it("takes any contract that talosctl knows when there is no pin, and refuses a newer one", async () => {
    const { machine } = await loadApi();
    const render = (minor: number, docs = false) =>
      machine.getConfiguration({ ...base(), talosVersion: `1.${minor}.0`, docs, examples: docs });
    const { machineConfiguration } = await render(talosctl.minor);
    expect(machineConfiguration).toContain("kind: HostnameConfig");
    expect(withoutComments((await render(talosctl.minor, true)).machineConfiguration)).toBe(machineConfiguration);
    await expect(render(talosctl.minor + 1)).rejects.toThrow(/too old for contract/);
  });

  it("writes a talosconfig as Go's YAML library does, whatever the name", async () => {
    const { client } = await loadApi("0.7.1");
    const endpoints = ["::1", "[::1]:50000", "fe80::", "1.5", "10.0.0.1", "a#b", "0x1f", "2024-01-02", "-a", "*.b"];
    const { talosConfig } = await client.getConfiguration({
      clusterName: "it's: on",
      clientConfiguration: old.clientConfiguration,
      endpoints,
      nodes: ["node"],
    });
    writeFileSync("talosconfig", talosConfig);
    // This makes talosctl write the whole file again.
    await succeeds(run(talosctl.path, ["--talosconfig=talosconfig", "config", "context", "it's: on"]));
    expect(talosConfig).toBe(readFileSync("talosconfig", "utf8"));
  });
});

describe("arguments", () => {
  useTalosctl();

  it("names each key that hand-built secrets lack, and shows no value", async () => {
    const { machine } = await loadApi("0.7.1");
    const { k8sAggregator, os, ...certs } = old.machineSecrets.certs;
    const machineSecrets = { ...old.machineSecrets, certs: { ...certs, os: { cert: os.cert } } };
    await expect(machine.getConfiguration({ ...base(), machineSecrets } as never)).rejects.toThrow(
      /^machine.getConfiguration: machineSecrets.certs.k8sAggregator.cert, \S+k8sAggregator.key, \S+os.key are missing or empty.$/,
    );
  });

  it.each([
    [{ machineType: "master" }, /machineType is "master"/],
    [{ talosVersion: "latest" }, /talosVersion is "latest"/],
    [{ configPatches: [{ machine: {} }] }, /configPatches\[0\] is not text/],
    [{ configPatches: ["@absent.yaml"] }, /absent.yaml does not exist/],
    [{ clusterName: "" }, /clusterName is missing/],
  ])("refuses %j", async (bad, message) => {
    const { machine } = await loadApi("0.7.1");
    await expect(machine.getConfiguration({ ...base(), ...bad } as never)).rejects.toThrow(message);
  });

  it("makes a result secret exactly when an argument is", async () => {
    const { imagefactory } = await loadApi("0.7.1");
    const args = { schematicId: "abc", talosVersion: "v1.12.6", platform: "aws" };
    expect((await settle(imagefactory.getUrlsOutput(args))).secret).toBe(false);
    expect((await settle(imagefactory.getUrlsOutput({ ...args, schematicId: pulumi.secret("abc") }))).secret).toBe(
      true,
    );
  });
});

describe("imagefactory", () => {
  const urlsOf = async (version: string, args: object) =>
    (
      await (
        await loadApi(version, "https://f.example")
      ).imagefactory.getUrls({ schematicId: "ID", talosVersion: "v1.9.5", ...args })
    ).urls;

  it("gives each provider release's URLs, with sorted keys and without those a platform lacks", async () => {
    expect(JSON.stringify(await urlsOf("0.5.2", { platform: "nocloud" }))).toBe(
      JSON.stringify({
        diskImage: "https://f.example/image/ID/v1.9.5/nocloud-amd64.raw.xz",
        installer: "f.example/installer/ID:v1.9.5",
        iso: "https://f.example/image/ID/v1.9.5/nocloud-amd64.iso",
        pxe: "https://pxe.f.example/pxe/ID/v1.9.5/nocloud-amd64",
      }),
    );
    expect((await urlsOf("0.6.0", { platform: "nocloud" })).installerSecureboot).toBe(
      "f.example/installer-secureboot/ID:v1.9.5",
    );
    expect((await urlsOf("0.6.1", { platform: "nocloud" })).installerSecureboot).toBe(
      "f.example/nocloud-installer-secureboot/ID:v1.9.5",
    );
    expect((await urlsOf("0.7.1", { platform: "oracle", architecture: "arm64" })).diskImage).toMatch(
      /oracle-arm64.raw.xz$/,
    );
    expect((await urlsOf("0.8.1", { platform: "oracle" })).diskImage).toMatch(/oracle-amd64.qcow2$/);
    expect((await urlsOf("0.8.1", { sbc: "rpi_generic", talosVersion: "1.9.5" })).installer).toBe(
      "f.example/metal-installer/ID:v1.9.5",
    );
    await expect(urlsOf("0.8.1", { platform: "hetzner" })).rejects.toThrow(/Use one of .*hcloud/);
    await expect(urlsOf("0.8.1", {})).rejects.toThrow(/either platform or sbc/);
  });

  it("lists and filters versions, extensions and overlays, through a busy factory that wants a login", async () => {
    const factory = await startImageFactory();
    onTestFinished(factory.stop);
    const { imagefactory } = await loadApi("0.8.1", factory.url.replace("//", "//me:p%40ss@"));
    factory.failures.push(503);
    expect((await imagefactory.getVersions()).talosVersions).toHaveLength(3);
    expect(factory.requests[1]!.authorization).toBe(`Basic ${btoa("me:p@ss")}`);
    expect((await imagefactory.getVersions({ filters: { stableVersionsOnly: true } })).talosVersions).toEqual([
      "v1.12.0",
      "v1.12.6",
    ]);

    const talosVersion = "v1.12.6";
    const names = async (filters: object) =>
      (await imagefactory.getExtensionsVersions({ talosVersion, ...filters })).extensionsInfos.map(({ name }) =>
        name.slice(11),
      );
    expect(await names({ filters: { names: [] } })).toHaveLength(3);
    expect(await names({ filters: { names: ["zfs"] } })).toEqual(["zfs", "zfs-tools"]);
    expect(await names({ filters: { names: ["iscsi"] }, exactFilters: { names: ["siderolabs/zfs"] } })).toEqual([
      "iscsi-tools",
      "zfs",
    ]);
    expect(
      (await imagefactory.getOverlaysVersions({ talosVersion, filters: { name: "rpi" } })).overlaysInfos,
    ).toMatchObject([{ name: "rpi_generic" }]);
    await expect(imagefactory.getOverlaysVersions({ talosVersion: "v0.1" })).rejects.toThrow(
      /^(?!.*me:).*answered 404/,
    );
  });
});

describeEachTalosctl("functions that ask nodes", (talosctl) => {
  it("read disks in maintenance mode and afterwards, a kubeconfig and the cluster's health", async () => {
    const disks = [
      { path: "/dev/sda", size: 20e9, transport: "sata" },
      { path: "/dev/nvme0n1", size: 500e9, transport: "nvme" },
    ];
    const simulator = await simulate({ workers: 1, talosVersion: talosctl.version, nodes: { "cp-1": { disks } } });
    const { machine, cluster } = await loadApi("0.8.1");
    const [node, worker] = simulator.nodes.map(({ address }) => address) as [string, string];
    const access = { clientConfiguration: old.clientConfiguration, node };
    expect((await machine.getDisks({ ...access, selector: "disk.size > 100u * GB" })).disks).toMatchObject([
      { devPath: "/dev/nvme0n1", size: 500e9, wwid: "" },
    ]);

    await provision(simulator, { talosctl, secrets });
    expect((await machine.getDisks({ ...access, filters: { size: "< 1TB" } })).disks).toMatchObject([
      { name: "/dev/sda", size: "20 GB", type: "ssd" },
    ]);
    await expect(machine.getDisks({ ...access, filters: { model: "other*" } })).rejects.toThrow("No disk matches");
    const fetched = await cluster.getKubeconfig(access);
    expect(fetched).toMatchObject({
      id: "lab",
      endpoint: node,
      kubernetesClientConfiguration: { host: simulator.endpoint },
    });
    await expect(cluster.getKubeconfig({ ...access, node: worker })).rejects.toThrow("is a worker");

    const health = {
      clientConfiguration: old.clientConfiguration,
      controlPlaneNodes: [node],
      workerNodes: [worker],
      endpoints: [node],
    };
    expect((await cluster.getHealth(health)).id).toBe("cluster_health");
    simulator.node("w-1").faults.notReady = true;
    await cluster.getHealth({ ...health, skipKubernetesChecks: true });
    await expect(cluster.getHealth({ ...health, timeouts: { read: "1s" } })).rejects.toThrow(/Gave up after 1s/);
    simulator.node("cp-1").faults.etcdUnhealthy = true;
    await expect(
      cluster.getHealth({ ...health, skipKubernetesChecks: true, timeouts: { read: "1ms" } }),
    ).rejects.toThrow(/etcd/);
    expect(simulator.journal.changes()).toEqual([]);
  });
});
