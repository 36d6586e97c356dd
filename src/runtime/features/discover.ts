import { mapLimited } from "../support/concurrency";
import { InputError, messageOf } from "../support/errors";
import { isHost, joinHostPort, splitHostPort } from "../support/hosts";
import type { DiskSpec } from "../talos/disks";
import { isWritable } from "../talos/install-disk";
import { usableLinks } from "../talos/vip-links";
import type { Link } from "../talos/vip-links";
import { MachineFacts } from "../tools/talosctl/machine-facts";
import { NodeClient } from "../tools/talosctl/node-client";
import { describePresence } from "../tools/talosctl/probe";
import type { Talosctl } from "../tools/talosctl/talosctl";

/** What a machine in maintenance mode says about itself. Nothing vouches for it. */
export interface DiscoveredMachine {
  readonly address: string;
  readonly state: "maintenance" | "configured" | "unreachable";
  /** Why its disks are not known. */
  readonly problem?: string;
  readonly fingerprint?: string;
  readonly talosVersion?: string;
  readonly platform?: string;
  readonly secureBoot?: boolean;
  readonly disks?: readonly DiscoveredDisk[];
  readonly links?: readonly { name: string; hardwareAddress?: string; up: boolean }[];
}

export interface DiscoveredDisk {
  readonly path: string;
  readonly size: number;
  readonly prettySize: string;
  readonly transport: string;
  readonly model: string;
  readonly serial: string;
  readonly wwid: string;
}

const MOST_ADDRESSES = 1024;
const NO_CREDENTIALS = { ca: "", crt: "", key: "" };

/** Refuses all but single hosts, so that nothing is dialled that was not typed. */
export function parseAddresses(texts: readonly string[]): string[] {
  if (texts.length > MOST_ADDRESSES) throw new InputError(`Give at most ${MOST_ADDRESSES} addresses.`);
  const addresses = texts.map((text) => {
    const { host, port } = splitHostPort(text);
    const isRange = /^[\d.]+-[\d.]+$/.test(host);
    if (isHost(host) && !isRange && port !== 0 && (port ?? 0) < 65536) return joinHostPort(host, port);
    throw new InputError(
      `${JSON.stringify(text)} is not an IP address or a DNS name. Name each machine: networks are not scanned.`,
    );
  });
  return [...new Set(addresses)];
}

export function discoverMachines(
  talosctl: Talosctl,
  addresses: readonly string[],
  timeoutMs: number,
): Promise<DiscoveredMachine[]> {
  return mapLimited(addresses, 16, async (address): Promise<DiscoveredMachine> => {
    const node = new NodeClient(talosctl, { name: address, address }, NO_CREDENTIALS);
    const presence = await node.presence(undefined, timeoutMs);
    if ("reason" in presence) return { address, state: "unreachable", problem: describePresence(presence) };
    if (presence.state !== "maintenance")
      return {
        address,
        state: "configured",
        problem: "it is not in maintenance mode, so it answers only its own cluster",
      };
    const facts = await readFacts(node).catch((error: unknown) => ({ problem: messageOf(error) }));
    return printable({ address, ...presence, ...facts });
  });
}

async function readFacts(node: NodeClient): Promise<Partial<DiscoveredMachine>> {
  const facts = new MachineFacts(node, "maintenance");
  const [talosVersion, { platform, secureBoot }, disks, links] = await Promise.all([
    facts.version(),
    facts.boot(),
    facts.disks(),
    facts.links(),
  ]);
  const unread = links
    ? "its Talos is too old to list disks this way; use talosctl disks --insecure"
    : `talosctl ${node.talosctl.binary.version} cannot read so old a Talos in maintenance mode; use talosctl 1.12`;
  return {
    ...{ talosVersion, platform, secureBoot },
    disks: disks?.filter(isWritable).map(diskOf),
    links: links && usableLinks(links).map(linkOf),
    problem: disks ? undefined : unread,
  };
}

function diskOf({
  dev_path: path,
  size,
  pretty_size: prettySize,
  transport,
  model,
  serial,
  wwid,
}: DiskSpec): DiscoveredDisk {
  return { path, size, prettySize, transport, model, serial, wwid };
}

function linkOf({ name, hardwareAddr, operationalState }: Link) {
  return { name, hardwareAddress: hardwareAddr, up: operationalState === "up" };
}

/** A machine's text must not steer the terminal. */
function printable(machine: DiscoveredMachine): DiscoveredMachine {
  const clean = (_: string, value: unknown) => (typeof value === "string" ? value.replace(/\p{C}/gu, " ") : value);
  return JSON.parse(JSON.stringify(machine, clean)) as DiscoveredMachine;
}

export function diskTraitsText({ prettySize, transport, model, serial }: DiscoveredDisk): string {
  return [prettySize, transport, model, serial && `serial ${serial}`].filter(Boolean).join(", ");
}
