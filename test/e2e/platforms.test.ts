// The generated programs with the providers' real SDKs on the real engine. Their machines are simulated nodes.
import { rmSync } from "node:fs";
import { afterAll, beforeAll, expect, it } from "vitest";
import { simulate, type Simulator } from "../simulator";
import { generatorFlags, linkModules, Project, succeeds, Workspace } from "../support";
import { startMachineProvider } from "../support/machine-provider";
import { hasTools } from "../toolchain";
import { useHelm } from "./site/charts";

const VM = { platform: "nocloud", installed: true };
const SERVER = { platform: "hcloud", installed: true };
const TOKEN = "the-token-of-the-cluster-itself";

let workspace: Workspace;
beforeAll(() => void (workspace = new Workspace()));
afterAll(() => workspace.remove());

async function typeChecked(platform: string, simulator: Simulator, flags: string[]): Promise<Project> {
  const all = [platform, "--yes", "--platform", platform, "--talos-version", simulator.talosVersion, ...flags];
  await succeeds(
    workspace.generator([...all, "--package-manager", "npm"], { env: { npm_config_prefer_offline: "true" } }),
  );
  const project = new Project(workspace, workspace.path(platform));
  await succeeds(project.run("npx", ["tsc", "--noEmit"]));
  return project.initStack();
}

/** Bound to its own preview, as an operator's is. */
const upAsPreviewed = (project: Project) => succeeds(project.pulumi(["up", "--yes"]));

/** Switches a deleted machine off, and notes whether Kubernetes had let go of it by then. */
function deleting(simulator: Simulator, addressOf: (outputs) => string) {
  const stillNodes: string[] = [];
  const remove = async (outputs) => {
    const { items } = await simulator.kubernetesRequest("GET", "/api/v1/nodes");
    const address = addressOf(outputs);
    if (items.some(({ status }) => status.addresses.some((entry) => entry.address === address)))
      stillNodes.push(address);
    simulator.machineAt(address)!.powerOff();
  };
  return { stillNodes, remove };
}

it("proxmox: spreads and sizes VMs, refuses two on one address, replaces one, and says what a removal deletes", async () => {
  const simulator = await simulate({ controlPlanes: 1, workers: 1, nodes: { "cp-1": VM, "w-1": VM } });
  const addressOf = (vm) => vm.initialization.ipConfigs[0].ipv4.address.split("/")[0];
  const { stillNodes, remove } = deleting(simulator, addressOf);
  const created: Record<string, object> = {};
  const cloud = await startMachineProvider("proxmoxve", {
    VmLegacy: {
      computed: ["networkDevices"],
      replacedBy: ["nodeName"],
      create(vm, id) {
        created[vm.name] = vm;
        return { networkDevices: [{ ...vm.networkDevices[0], macAddress: `BC:24:11:00:00:${id.slice(-2)}` }] };
      },
      delete: remove,
    },
  });
  Object.assign(workspace.env, cloud.env);
  const project = await typeChecked("proxmox", simulator, generatorFlags(simulator));
  project.editSpec((spec) => {
    spec.proxmox.hosts = ["pve1", "pve2"];
    spec.pools = { storage: { proxmox: { vlan: 20, memoryMb: 8192, dataDisks: [{ sizeGb: 100 }] } } };
    spec.nodes["w-1"].pool = "storage";
    // As in a project from before this key, where only the state tells that a VM goes with its node.
    delete spec.onRemove;
  });
  await project.up();
  expect(cloud.changes()).toEqual(["create cp-1", "create w-1"]);
  expect(created).toMatchObject({
    "proxmox-cp-1": { nodeName: "pve1", memory: { dedicated: 4096 }, disks: [{ size: 40 }] },
    "proxmox-w-1": {
      ...{ nodeName: "pve2", memory: { dedicated: 8192 }, networkDevices: [{ vlanId: 20 }] },
      disks: [{ size: 40 }, { size: 100, serial: "data-0" }],
    },
  });

  project.editSpec((spec) => (spec.nodes["w-1"].machine = "w-1b"));
  const refused = await project.tryUp();
  expect([refused.code === 0, cloud.changes()]).toEqual([false, []]);
  expect(refused.output).toContain("while the VM w-1 still has that address");

  const successor = await simulator.addNode("successor", VM);
  project.editSpec((spec) => (spec.nodes["w-1"].address = successor.address));
  const replaced = await upAsPreviewed(project);
  expect(replaced.output).toContain("w-1 is then DELETED");
  expect([cloud.changes(), successor.config !== undefined]).toEqual([["create w-1b", "delete w-1"], true]);

  project.editSpec((spec) => {
    delete spec.nodes["w-1"];
    spec.allowSchedulingOnControlPlanes = true;
  });
  const removed = await upAsPreviewed(project);
  expect(removed.output).toMatch(/w-1 +remove: drains it and DELETES its machine/);
  // The steps know it too.
  expect(replaced.output + removed.output).not.toContain("Power it off");
  expect([cloud.changes(), stillNodes]).toEqual([["delete w-1b"], []]);
});

it.runIf(hasTools("etcd", "kube-apiserver", "helm"))(
  "hcloud: asks for a snapshot, refuses a resize, keeps a renamed node's server, and replaces one",
  async () => {
    const simulator = await simulate({
      controlPlanes: 1,
      workers: 1,
      kubernetes: "real",
      nodes: { "cp-1": SERVER, "w-1": SERVER },
    });
    const { stillNodes, remove } = deleting(simulator, (server) => server.ipv4Address);
    const created: Record<string, { id: string }> = {};
    const cloud = await startMachineProvider("hcloud", {
      LoadBalancer: { computed: ["ipv4"], create: () => ({ ipv4: simulator.vip }) },
      Server: {
        computed: ["ipv4Address", "networks"],
        replacedBy: ["image", "location"],
        create(server, id) {
          created[server.name] = { ...server, id };
          const { address } = simulator.node(server.name.replace("hcloud-", ""));
          return { ipv4Address: address, networks: [{ ip: address }] };
        },
        delete: remove,
      },
    });
    Object.assign(workspace.env, cloud.env);
    useHelm(workspace);
    const flags = ["--control-plane", "cp-1", "--worker", "w-1", "--kubernetes-version", "v1.34.3"];
    const project = await typeChecked("hcloud", simulator, flags);
    const config = ["--plaintext", 'adminCidrs=["192.0.2.0/24"]', "--secret", `clusterToken=${TOKEN}`];
    await succeeds(project.pulumi(["config", "set-all", ...config]));
    // Hetzner's charts are on the internet, and the simulated nodes are not on its private network.
    project.editSpec((spec) => void spec.releases.splice(1));
    for (const role of ["all", "controlplane"]) rmSync(project.path(`patches/${role}/10-private-network.yaml`));

    const first = await project.pulumi(["preview"]);
    expect(first.output).toMatch(/Make a snapshot from https:\S+hcloud-amd64.raw.xz/);
    expect([first.code === 0, /^\s+at /m.test(first.output)]).toEqual([false, false]);

    project.editSpec((spec) => (spec.hcloud.snapshot = 7));
    await project.up();
    expect(cloud.changes()).toEqual(["create api", "create cp-1", "create w-1"]);
    expect(created["hcloud-cp-1"]).toMatchObject({
      image: "7",
      placementGroupId: expect.any(Number),
      firewallIds: [expect.any(Number)],
    });
    expect(created["hcloud-w-1"]).not.toHaveProperty("placementGroupId");
    expect(simulator.node("w-1").config!.text).toContain(`provider-id: hcloud://${created["hcloud-w-1"].id}`);
    const secret = await simulator.kubernetesRequest("GET", "/api/v1/namespaces/kube-system/secrets/hcloud");
    expect(atob(secret.data.token)).toBe(TOKEN);
    expect((await succeeds(project.talosStack(["plan"]))).stdout).toContain("an update would change no node");

    project.editSpec((spec) => (spec.hcloud.serverType = "cpx32"));
    const refused = await project.tryUp();
    expect([refused.code === 0, cloud.changes()]).toEqual([false, []]);
    expect(refused.output).toContain("switches the server off without a drain");

    await simulator.addNode("w-1b", SERVER);
    project.editSpec((spec) => {
      const { "cp-1": controlPlane, "w-1": worker } = spec.nodes;
      spec.hcloud.serverType = "cpx22";
      spec.nodes = {
        "cp-one": { ...controlPlane, machine: "cp-1", hostname: "cp-1" },
        "w-1": { ...worker, machine: "w-1b", hcloud: { serverType: "cpx32" } },
      };
    });
    await upAsPreviewed(project);
    expect([cloud.changes(), stillNodes]).toEqual([["create w-1b", "delete w-1"], []]);
    const { resources } = (await project.exportState()).deployment;
    const servers = resources.filter(({ type }) => type.endsWith(":Server"));
    expect(servers.map(({ inputs, protect }) => [inputs.serverType, protect])).toEqual([
      ["cpx22", true],
      ["cpx32", undefined],
    ]);
    expect(workspace.leaks([TOKEN]).filter((place) => !place.includes("set-all"))).toEqual([]);
  },
);

it.each([
  ["1.8.4", "flannel"],
  ["1.12.6", "flannel"],
  ["1.12.6", "none"],
  ["1.14.1", "none"],
])("hcloud: its patches suit Talos %s with cni %s", async (version, cni) => {
  const flags = ["--platform", "hcloud", "--talos-version", version, "--cni", cni];
  const project = new Project(workspace, workspace.path(`${version}-${cni}`));
  await succeeds(workspace.generator([project.directory, "--yes", "--no-install", ...flags]));
  linkModules(project.directory);
  expect(await project.talosStack(["validate"])).toMatchObject({ code: 0 });
});
