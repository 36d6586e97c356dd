// The first process of the bench's namespaces. When it ends, the kernel ends every other and removes the network.
import { rmSync } from "node:fs";
import { createServer } from "node:http";
import path from "node:path";
import { Debian } from "../build/debian";
import { kubernetesPrograms } from "../build/kubernetes";
import { chooseProcessor, Machine } from "./machine";
import { startNetwork } from "./network";
import { startOutsideControlPlanes } from "./outside";
import { startRegistry } from "./registry";
import { addressOf, ETCD_HEALTH_PORT, MACHINE_NUMBERS, type Site } from "./site";

/** etcd calls itself healthy only after a read that a quorum has confirmed. */
const etcdIsHealthy = (machine: number) =>
  fetch(`http://${addressOf(machine)}:${ETCD_HEALTH_PORT}/health`, { signal: AbortSignal.timeout(4000) }).then(
    async (response) => (await response.text()).includes('"health":"true"'),
    () => false,
  );

async function main(site: Site): Promise<void> {
  process.on("exit", () => site.keep || rmSync(site.directory, { recursive: true, force: true, maxRetries: 3 }));
  // The pipe closes however the test's process ends.
  if (!site.keep) process.stdin.on("close", () => process.exit()).resume();

  const debian = await Debian.unpacked();
  const { swapLeases } = await startNetwork(debian);
  startRegistry(site);
  const outside = startOutsideControlPlanes(site, await kubernetesPrograms());
  const host = { site, debian, processor: await chooseProcessor(debian, site), onDown: outside.stopAll };
  const machines = new Map(MACHINE_NUMBERS.map((number) => [number, new Machine(number, host)]));

  const actions: Record<string, (...machines: number[]) => unknown> = {
    accelerator: () => (host.processor.includes("kvm") ? "KVM" : "emulation"),
    "power-on": (machine) => machines.get(machine)!.powerOn(),
    "power-off": (machine) => machines.get(machine)!.powerOff(),
    "is-on": (machine) => machines.get(machine)!.isOn,
    "replace-disks": (machine) => machines.get(machine)!.replaceDisks(),
    "swap-leases": swapLeases,
    "etcd-health": etcdIsHealthy,
    stop: () => void setTimeout(() => process.exit(), 100),
  };
  createServer(async (request, response) => {
    const [, action, ...numbers] = request.url!.split("/");
    try {
      response.end(JSON.stringify((await actions[action!]!(...numbers.map(Number))) ?? null));
    } catch (error) {
      response.writeHead(500).end(JSON.stringify(String(error)));
    }
  }).listen(path.join(site.directory, "control"));
}

void main(JSON.parse(process.argv[2]!));
