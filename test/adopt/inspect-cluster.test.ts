import { describe, expect, it } from "vitest";
import YAML from "yaml";
import { sha256 } from "../../src/runtime/support/json";
import { KubernetesApi } from "../../src/runtime/tools/kubernetes/api";
import { deleteNode } from "../../src/runtime/tools/kubernetes/nodes";
import { NodeClient } from "../../src/runtime/tools/talosctl/node-client";
import { keysOfBundle } from "../../src/runtime/tools/talosctl/secrets-file";
import { Talosctl } from "../../src/runtime/tools/talosctl/talosctl";
import { editConfig, newSecrets, simulate } from "../simulator";
import { MachineConfig } from "../simulator/machine-config";
import { describeEachTalosctl, useTalosctl } from "../toolchain";
import { handMade } from "./live-cluster";

const document = (kind, body = {}) => ({ apiVersion: "v1alpha1", kind, ...body });

describeEachTalosctl("adopting a cluster", (talosctl) => {
  it("finds every node from one, and puts each setting in the widest folder that is right", async () => {
    const sim = await simulate({ workers: 2, talosVersion: "v1.11.5" });
    const { inspect } = await handMade(sim, {
      talosctl,
      patches: ({ name }) => [
        {
          machine: {
            sysctls: { "vm.swappiness": "10" },
            certSANs: ["api.example"],
            features: { hostDNS: { $patch: "delete" } },
          },
        },
        { cluster: { network: { podSubnets: ["10.50.0.0/16"], cni: { name: "none" } } } },
        ...(name === "cp-1"
          ? [
              { machine: { network: { interfaces: [{ interface: "eth0", dhcp: true, vip: { ip: sim.vip } }] } } },
              { cluster: { apiServer: { certSANs: ["api.example"] }, allowSchedulingOnControlPlanes: true } },
            ]
          : [{ machine: { kubelet: { extraArgs: { "rotate-server-certificates": "true" } } } }]),
        ...(name === "w-2"
          ? [
              {
                machine: {
                  install: { disk: "/dev/vda" },
                  nodeLabels: { zone: "b" },
                  time: { servers: ["ntp.example"] },
                },
              },
              {
                machine: {
                  registries: { config: { "registry.example": { auth: { username: "ci", password: "open-sesame" } } } },
                },
              },
            ]
          : []),
      ],
    });
    const journal = sim.journal.fromNow();

    const { written, files, patches } = await inspect();

    expect(written).toEqual({
      version: 1,
      name: "lab",
      endpoint: sim.endpoint,
      vip: { address: sim.vip, link: "eth0" },
      talosVersion: "v1.11.5",
      kubernetesVersion: "v1.33.3",
      contract: "v1.11",
      cni: "none",
      podSubnets: ["10.50.0.0/16"],
      serviceSubnets: ["10.96.0.0/12"],
      extraSANs: ["api.example"],
      allowSchedulingOnControlPlanes: true,
      installDisk: "/dev/sda",
      installerImage: "ghcr.io/siderolabs/installer",
      rollout: { maxRemovals: 1 },
      nodes: {
        "cp-1": { role: "controlplane", address: sim.node("cp-1").address },
        "w-1": { role: "worker", address: sim.node("w-1").address },
        "w-2": { role: "worker", address: sim.node("w-2").address, installDisk: "/dev/vda", labels: { zone: "b" } },
      },
    });
    expect(files).toEqual({
      "all/10-removed.yaml": [{ machine: { features: { hostDNS: { $patch: "delete" } } } }],
      "all/20-adopted.yaml": [{ machine: { sysctls: { "vm.swappiness": "10" } } }],
      "worker/20-adopted.yaml": [{ machine: { kubelet: { extraArgs: { "rotate-server-certificates": "true" } } } }],
      "node/w-2/20-adopted.yaml": [
        {
          machine: {
            time: { servers: ["ntp.example"] },
            registries: { config: { "registry.example": { auth: { username: "ci" } } } },
          },
        },
      ],
      "node/w-2/30-credentials.yaml": [
        { machine: { registries: { config: { "registry.example": { auth: { password: "open-sesame" } } } } } },
      ],
    });
    expect(patches.filter(({ credentials }) => credentials.length > 0).map(({ name }) => name)).toEqual([
      "30-credentials.yaml",
    ]);
    expect(journal.changes()).toEqual([]);
  });

  it("takes a node with an automatic hostname that was upgraded by hand to an image with extensions", async () => {
    const sim = await simulate({ talosVersion: "v1.10.3" });
    const { inspect } = await handMade(sim, { talosctl, contract: "v1.7", kubernetesVersion: "1.31.4" });
    const node = sim.node("cp-1");
    editConfig(node, ([main]) => delete main.machine.network.hostname);
    // Talos restarts the kubelet for a new hostname.
    node.kubelet = "started";
    await sim.settled();
    const installer = `factory.talos.dev/metal-installer/${sha256("some schematic")}`;
    Object.assign(node, { version: "v1.12.6", image: `${installer}:v1.12.6` });

    const { written, files, notes } = await inspect();

    expect(written).toMatchObject({ talosVersion: "v1.12.6", contract: "v1.7", installerImage: installer });
    expect(written.nodes).toEqual({
      [node.hostname]: { role: "controlplane", address: node.address, hostname: "auto" },
    });
    expect(files).toEqual({
      [`node/${node.hostname}/90-installer.yaml`]: [
        { machine: { install: { image: "ghcr.io/siderolabs/installer:v1.10.3" } } },
      ],
    });
    expect(notes.join("\n")).toContain("delete their 90-installer.yaml");
  });
});

describe("adopting a cluster with the newest talosctl", () => {
  const talosctl = useTalosctl();

  it.runIf(talosctl.minor >= 14)("reproduces documents that were changed, deleted, added and reordered", async () => {
    const sim = await simulate({ workers: 1 });
    const { inspect } = await handMade(sim, {
      installImage: `factory.talos.dev/metal-installer/${sha256("customization: {}\n")}:${sim.talosVersion}`,
      patches: ({ name }) => [
        document("SecurityProfileConfig", { $patch: "delete" }),
        document("KubeNodeConfig", { labels: { zone: "a" }, nodeIP: { validSubnets: ["127.0.0.0/8"] } }),
        document("UnattendedInstallConfig", {
          provisioning: { diskSelector: { match: "disk.size > 1u" }, wipe: true },
        }),
        ...(name === "w-1"
          ? [document("KubeNodeConfig", { taints: { gpu: "true:NoSchedule" } })]
          : [
              document("KubeFlannelCNIConfig", { $patch: "delete" }),
              document("KubeAuditPolicyConfig", {
                configuration: { apiVersion: "audit.k8s.io/v1", kind: "Policy", rules: [{ level: "None" }] },
              }),
              document("KubeAuthorizerConfig", { name: "node", $patch: "delete" }),
              document("KubeAuthorizerConfig", { name: "node", type: "Node" }),
            ]),
      ],
    });

    const { written, files } = await inspect();

    expect(written).toMatchObject({ contract: "v1.14", cni: "none" });
    expect(written).not.toHaveProperty("installerImage");
    expect(written.nodes["w-1"]).toMatchObject({ labels: { zone: "a" }, taints: { gpu: "true:NoSchedule" } });
    expect(files["all/10-removed.yaml"]).toContainEqual(document("SecurityProfileConfig", { $patch: "delete" }));
    const authorizers = files["controlplane/20-adopted.yaml"].filter(({ kind }) => kind === "KubeAuthorizerConfig");
    expect(authorizers.map(({ name }) => name)).toEqual(["rbac", "node"]);
    expect(Object.keys(files).filter((name) => name.includes("credentials"))).toEqual([]);
  });

  it("reaches nodes through the talosconfig's endpoint when their own addresses do not answer", async () => {
    const sim = await simulate({
      workers: 1,
      talosVersion: "v1.8.4",
      nodes: { "cp-1": { behindNat: true }, "w-1": { behindNat: true } },
    });
    const { publicAddress, address } = sim.node("cp-1");
    const { inspect, keys } = await handMade(sim, {
      patches: ({ name }) => (name === "cp-1" ? [{ machine: { certSANs: [publicAddress] } }] : []),
    });

    const { written, files } = await inspect(
      { routes: [] },
      { credentials: keys.credentials, endpoints: [publicAddress], nodes: [] },
    );

    expect(written.nodes).toEqual({
      "cp-1": { role: "controlplane", address, endpoint: publicAddress },
      "w-1": { role: "worker", address: sim.node("w-1").address, endpoint: publicAddress },
    });
    expect(files).toEqual({});
  });

  it("refuses what a first up could not leave alone, and says what to do", async () => {
    const sim = await simulate({ controlPlanes: 3, workers: 1, talosVersion: "v1.12.6" });
    const { inspect, keys } = await handMade(sim);
    const [worker, third] = [sim.node("w-1"), sim.node("cp-3")];

    const other = YAML.parse(await newSecrets());
    await expect(inspect({}, keysOfBundle(other))).rejects.toThrow(/do not belong to/);
    await expect(inspect({ routes: [] }, keys)).rejects.toThrow(/--node ADDRESS/);
    await expect(inspect({ routes: [{ name: "w", address: worker.address }] })).rejects.toThrow(
      /Only workers were named/,
    );

    worker.persistentConfig = new MachineConfig(worker.config!.text.replace("debug: false", "debug: true"));
    await expect(inspect()).rejects.toThrow(/staged change to debug/);
    worker.persistentConfig = worker.config;

    worker.version = "v1.12.1";
    await expect(inspect()).rejects.toThrow(/more than one Talos version[^]*v1.12.1: w-1/);

    worker.powerOff();
    await expect(inspect()).rejects.toThrow(/--without w-1/);
    third.powerOff();
    await expect(inspect({ without: ["w-1", "cp-3"] })).rejects.toThrow(/cp-3 is a member of etcd/);
  });

  it("refuses a machine that was removed from Kubernetes and left running, until it is left out", async () => {
    const sim = await simulate({ workers: 2 });
    const { inspect, keys } = await handMade(sim);
    const client = new NodeClient(
      await Talosctl.open(),
      { name: "cp-1", address: sim.node("cp-1").address },
      keys.credentials,
    );
    await deleteNode(KubernetesApi.fromKubeconfig(await client.kubeconfig()), "w-2");
    const { address } = sim.node("w-2");

    await expect(inspect()).rejects.toThrow(`(--without ${address})`);
    expect(Object.keys((await inspect({ without: [address] })).written.nodes)).toEqual(["cp-1", "w-1"]);
  });

  it("refuses a cluster that was never bootstrapped", async () => {
    const { inspect } = await handMade(await simulate(), { bootstrap: false });
    await expect(inspect()).rejects.toThrow(/only a running cluster can be adopted/);
  });
});
