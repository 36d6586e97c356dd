import { expect, it } from "vitest";
import { provision, simulate, type SimulatedNode, talosctlOn, waitUntil } from ".";

const read = async (node: SimulatedNode, type: string, field: string) =>
  (await talosctlOn(node, ["get", type, "-o", `jsonpath={.spec.${field}}`])).stdout.trim();
const identityOf = async (node: SimulatedNode) => ({
  id: await read(node, "identity", "nodeId"),
  uuid: await read(node, "systeminformation", "uuid"),
});

it("keeps a machine's id on its disk, and its UUID on its mainboard", async () => {
  const simulator = await simulate({ workers: 1 });
  await provision(simulator);
  const node = simulator.node("w-1");
  const first = await identityOf(node);

  await node.replaceMainboard();
  const second = await identityOf(node);
  expect([second.id === first.id, second.uuid === first.uuid]).toEqual([true, false]);

  await node.reinstallByHand();
  const third = await identityOf(node);
  expect([third.id === second.id, third.uuid === second.uuid]).toEqual([false, true]);
});

it("has cloned disks, and boards without a UUID", async () => {
  const nodes = { "w-1": { nodeId: "clone", uuid: null }, "w-2": { nodeId: "clone", uuid: "" } };
  const simulator = await simulate({ workers: 2, nodes });
  await provision(simulator);
  for (const node of simulator.workers)
    expect(await talosctlOn(node, ["get", "systeminformation", "-o", "json"])).toMatchObject({
      code: 0,
      stdout: expect.not.stringContaining("uuid"),
    });
  expect(await Promise.all(simulator.workers.map((node) => read(node, "identity", "nodeId")))).toEqual([
    "clone",
    "clone",
  ]);
});

it("names the machine that was harmed, whichever address it has", async () => {
  const simulator = await simulate({ workers: 2 });
  await provision(simulator);
  const { address, hostname } = simulator.node("w-1");
  const rebootAtAddress = async () => {
    const [journal, machine] = [simulator.journal.fromNow(), simulator.machineAt(address)!];
    await talosctlOn(machine, ["reboot", "--wait=false"]);
    await waitUntil("the boot", () => journal.count("up") > 0);
    await simulator.settled();
    return journal.harmed();
  };

  await simulator.swapAddresses("w-1", "w-2");
  expect(await rebootAtAddress()).toEqual(["w-2"]);
  await simulator.inheritAddress("cp-1", "w-2");
  expect(await rebootAtAddress()).toEqual(["cp-1"]);
  expect(await simulator.loseAddress("cp-1")).toBe(address);
  expect(simulator.machineAt(address)).toBeUndefined();
  expect(await read(simulator.node("w-1"), "hostname", "hostname")).toBe(hostname);
});
