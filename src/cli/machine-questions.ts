import type { NewNode } from "../project/new-spec";
import {
  type DiscoveredDisk,
  discoverMachines,
  diskTraitsText,
  type DiscoveredMachine,
} from "../runtime/features/discover";
import { messageOf } from "../runtime/support/errors";
import { findTalosctl } from "../runtime/tools/talosctl/binary";
import { Talosctl } from "../runtime/tools/talosctl/talosctl";
import { parseDisks } from "./node-flags";
import type { Prompts } from "./prompts";

/** By node, for those that listed their disks. */
export type Machines = ReadonlyMap<string, DiscoveredMachine>;

const PATIENCE_MS = 3000;
/** Reserved for documentation: whoever types one is trying the questions out. */
const EXAMPLE_ADDRESS = /^(192\.0\.2|198\.51\.100|203\.0\.113)\.\d+$|^2001:db8:/;

/** Machines that are not up yet are no failure: the questions then have no choices to offer. */
export async function lookAtMachines(nodes: readonly NewNode[], { say }: Prompts): Promise<Machines> {
  const dialled = nodes.filter(({ address }) => address && !EXAMPLE_ADDRESS.test(address));
  if (dialled.length === 0) return new Map();
  const binary = await findTalosctl().catch((error: unknown) =>
    say(`The machines were not asked. ${messageOf(error)}`),
  );
  if (!binary) return new Map();
  const addresses = dialled.map(({ address }) => address!);
  const machines = await discoverMachines(new Talosctl(binary), addresses, PATIENCE_MS);
  const found = machines.map((machine, index) => [dialled[index]!.name, machine] as const);
  const lines = found.map(
    ([name, { address, problem, talosVersion, platform }]) =>
      `${name} (${address}): ${problem ?? `Talos ${talosVersion} on ${platform}, in maintenance mode`}`,
  );
  say(lines.join("\n"));
  return new Map(found.filter(([, { disks }]) => disks?.length));
}

/** Gives values of --install-disk. Machines with the same disks share a question, and no answer is filled in. */
export async function askDisks(nodes: readonly NewNode[], machines: Machines, ask: Prompts): Promise<string[]> {
  const layoutOf = ({ disks }: DiscoveredMachine) =>
    JSON.stringify(disks!.map(({ path, size, model }) => [path, size, model]));
  const answers: string[] = [];
  for (const layout of new Set([...machines.values()].map(layoutOf))) {
    const alike = [...machines].filter(([, machine]) => layoutOf(machine) === layout);
    const choices = alike[0]![1].disks!.map((disk) => [
      disk.path,
      diskTraitsText(alike.length > 1 ? { ...disk, serial: "" } : disk),
    ]);
    const question = `The disk to ERASE and install Talos on, in ${alike.map(([name]) => name).join(", ")}`;
    const path = await ask.select(question, Object.fromEntries(choices) as Record<string, string>);
    answers.push(...alike.map(([name, { disks }]) => `${name}=${lastingName(path, disks!)}`));
  }
  const others = nodes.filter(({ name }) => !machines.has(name)).map(({ name }) => name);
  if (others.length === 0 && nodes.length > 0) return answers;
  const where = others.length > 0 ? `, in ${others.join(", ")}` : "";
  const check = (text: string) => parseDisks([text], []).problems[0]?.fix;
  return [await ask.required(`The disk to ERASE and install Talos on${where}, such as /dev/sda`, check), ...answers];
}

/** Among several disks, a path may mean another one after the next boot. */
function lastingName(path: string, disks: readonly DiscoveredDisk[]): string {
  const { serial } = disks.find((disk) => disk.path === path)!;
  const isTelling = /^[\w.:-]+$/.test(serial) && disks.filter((disk) => disk.serial === serial).length === 1;
  return disks.length > 1 && isTelling ? `serial:${serial}` : path;
}

/** Offers the links that every control plane has, if all of them answered. */
export function askVipLink(controlPlanes: readonly NewNode[], machines: Machines, ask: Prompts): Promise<string> {
  const question = "The network link that carries it";
  const lists = controlPlanes.map(({ name }) => machines.get(name)?.links ?? []);
  const shared = lists[0]!.filter(({ name }) => lists.every((links) => links.some((link) => link.name === name)));
  if (shared.length === 0) return ask.text(question, "eth0");
  const upFirst = shared.toSorted((a, b) => Number(b.up) - Number(a.up));
  return ask.select(question, Object.fromEntries(upFirst.map(({ name, up }) => [name, up ? "up" : "down"])));
}

/** The installer has to be of the platform that the machines booted as. */
export function sharedPlatform(machines: Machines): string | undefined {
  const [first, second] = new Set([...machines.values()].map(({ platform }) => platform));
  return second === undefined && first !== "metal" ? first : undefined;
}
