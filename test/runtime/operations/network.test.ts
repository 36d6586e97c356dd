import { expect, it } from "vitest";
import { tryConfig } from "../../../src/runtime/operations/try-config";
import { patchConfig } from "../../../src/runtime/tools/talosctl/configs";
import { editConfig, renderConfig } from "../../simulator";
import { useTalosctl } from "../../toolchain";
import { addNode, sendConfig } from "../changes";
import { runningCluster } from "./running-cluster";

useTalosctl();

const link = (address: string, more = {}) => ({
  ...{ apiVersion: "v1alpha1", kind: "LinkConfig", name: "eth0" },
  ...{ addresses: [{ address: `${address}/8` }], ...more },
});
const FILE = { machine: { files: [{ path: "/var/note", op: "create", permissions: 0o644, content: "hi\nthere\n" }] } };
/** A trial lasts half of this. */
const BRIEF = { node: 20_000 };

async function start(name: string) {
  const c = await runningCluster({ workers: name === "w-1" ? 1 : 0, nodes: { [name]: { followsNetwork: true } } });
  const node = c.client(name);
  const withPatches = (...patches: object[]) =>
    patchConfig(
      node.talosctl,
      c.configs[name],
      patches.map((patch) => JSON.stringify(patch)),
    );
  const modes = () => c.journal.of("apply").map(({ mode }) => mode);
  return { ...c, node, machine: c.sim.node(name), withPatches, modes };
}

it("has Talos undo a network that cuts the node off, before any drain, and confirms one that does not", async () => {
  const c = await start("w-1");
  const { address, persistentConfig: before } = c.machine;
  const bad = await c.withPatches(link("192.0.2.9"), FILE);
  await expect(sendConfig(c.cluster(BRIEF), c.node, bad)).rejects.toThrow(/cut w-1 .* off\. Talos has undone it/);
  expect([c.modes(), c.journal.count("cordon"), c.machine.address]).toEqual([["staged", "try"], 0, address]);
  expect([c.machine.config.equals(before), c.machine.persistentConfig.equals(before)]).toEqual([true, true]);

  const good = await c.withPatches(link(address), FILE);
  await sendConfig(c.cluster(), c.node, good);
  expect(c.modes().slice(2)).toEqual(["try", "no-reboot", "staged"]);
  expect(c.journal.of("apply")[2].config).not.toContain("/var/note");
  expect([c.machine.config.staticAddresses, c.machine.config.machine.files]).toEqual([[address], FILE.machine.files]);
});

it("confirms the trial of a run that was killed", async () => {
  const c = await start("cp-1");
  const config = await c.withPatches(link(c.machine.address));
  const apply = () => sendConfig(c.cluster(), c.node, config);
  const mend = c.sim.hooks.fail({ method: "ApplyConfiguration", where: () => c.modes().includes("try") });
  await expect(apply()).rejects.toThrow(/injected fault/);
  mend();
  await apply();
  expect([c.modes(), c.machine.trial]).toEqual([["staged", "try", "no-reboot"], undefined]);
});

it("confirms such a trial on a Talos that does not show its stored config", async () => {
  const c = await runningCluster({ talosVersion: "v1.9.6" }, { contract: "v1.9", kubernetesVersion: "1.32.4" });
  const config = await c.patched("cp-1", { machine: { network: { nameservers: ["127.0.0.53"] } } });
  const [node, machine] = [c.client("cp-1"), c.sim.node("cp-1")];
  await node.run(["apply-config", "--mode=try", "--timeout=5m", "--file", { content: config }]);
  await sendConfig(c.cluster(), node, config);
  await sendConfig(c.cluster(), node, config);
  expect([c.journal.of("apply").map(({ mode }) => mode), machine.trial]).toEqual([["try", "no-reboot"], undefined]);
});

it("does not confirm a network that leaves a control plane in reach and without its etcd", async () => {
  const c = await start("cp-1");
  c.sim.hooks.fail({ method: "EtcdMemberList", where: ({ node }) => node.config.staticAddresses.length > 0 });
  const trial = { config: await c.withPatches(link(c.machine.address)), after: c.node, moveAdvice: "" };
  await expect(tryConfig(c.cluster({ node: 4000 }), c.node, trial)).rejects.toThrow(/Talos has undone it/);
});

it("moves a control plane with its etcd member, but never onto an address where a machine answers", async () => {
  const c = await start("cp-1");
  const { id } = c.machine.etcd.member;
  const move = async (address: string) => {
    const node = c.client("cp-1", { address });
    const cluster = c.cluster({}, { controlPlanes: [node, c.node] });
    return sendConfig(cluster, node, c.withPatches(link(address)), {}, { movesFrom: c.node });
  };
  const { address: taken } = await c.sim.addNode("spare");
  await expect(move(taken)).rejects.toThrow(/maintenance mode answers there[^]*nodes\.cp-1\.machine/);
  expect(c.journal.changes()).toEqual([]);

  const free = await c.sim.claim();
  await move(free);
  expect([c.machine.persistentConfig.staticAddresses, c.sim.etcd.members]).toMatchObject([[free], [{ id }]]);
  // As after a kill just before its record was stored.
  await move(free);
  expect([c.modes(), c.journal.count("down")]).toEqual([["staged", "try", "no-reboot"], 0]);
});

it("reboots a control plane whose etcd listens by subnet as part of its move, and only if etcd can spare it", async () => {
  const c = await runningCluster({ controlPlanes: 3, nodes: { "cp-3": { followsNetwork: true } } });
  const [former, address] = [c.client("cp-3"), await c.sim.claim()];
  const patches = [link(address), { cluster: { etcd: { advertisedSubnets: ["127.0.0.0/8"] } } }];
  const config = await patchConfig(
    former.talosctl,
    c.configs["cp-3"],
    patches.map((one) => JSON.stringify(one)),
  );
  const move = (timeouts = {}) => {
    const node = c.client("cp-3", { address });
    const controlPlanes = [c.client("cp-1"), c.client("cp-2"), node, former];
    return sendConfig(c.cluster(timeouts, { controlPlanes }), node, config, {}, { movesFrom: former });
  };
  editConfig(c.sim.node("cp-3"), ([main]) => void Object.assign(main.cluster.etcd, patches[1].cluster.etcd));
  c.sim.node("cp-2").powerOff();
  await expect(move({ health: 1 })).rejects.toThrow(/cp-2 is not healthy/);
  expect(c.journal.changes()).toEqual([]);
  await c.sim.node("cp-2").powerOn();
  await c.sim.settled();
  await move();
  expect(c.journal.changes().slice(-4)).toEqual(["cordon cp-3", "evict cp-3", "reboot cp-3", "uncordon cp-3"]);
  expect(c.sim.etcd.members.map(({ peerUrl }) => peerUrl)).toContain(`https://${address}:2380`);
});

it("sends a first config through the maintenanceAddress, and never dials it for a node that it knows", async () => {
  const c = await runningCluster({});
  const machine = await c.sim.addNode("w-1", { followsNetwork: true });
  const [maintenanceAddress, address] = [machine.address, await c.sim.claim()];
  const config = await renderConfig(machine, { patches: () => [link(address)] });
  const client = c.client("w-1", { address });

  await expect(sendConfig(c.cluster({ node: 300 }), client, config)).rejects.toThrow(/w-1 .* to answer/);
  expect(c.journal.contacted()).toEqual([]);
  const other = c.client("w-1", { address: (await c.sim.addNode("spare")).address });
  await expect(addNode(c.cluster(), other, config, { maintenanceAddress })).rejects.toThrow(
    /Two machines are in maintenance/,
  );

  await addNode(c.cluster(), client, config, { maintenanceAddress });
  expect([c.journal.changes(), machine.address, machine.kubelet]).toEqual([["apply w-1"], address, "registered"]);
});
