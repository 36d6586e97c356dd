// A provider changes all its machines at once and waits for no gate, so an edit that would harm them is refused first.
import { isIPv4 } from "node:net";
import { unlessConfirmed } from "../../spec/confirm";
import { distinct, listNames } from "../../spec/patches";
import type { Spec } from "../../spec/schema";
import type { Problem } from "../../support/errors";
import type { PlanFindings } from "../plan/plan";
import type { MachinePlatform, ProxmoxSettings, StoredMachine, WantedMachine } from "./machine";

const MOST_IN_A_GROUP = 10;

/** What a change of each setting does to a running machine. One that `canBeConfirmed` leaves its disks as they are. */
const HARMFUL: Record<string, { effect: string; canBeConfirmed?: boolean }> = {
  host: { effect: "deletes the VM and creates it anew" },
  location: { effect: "deletes the server and creates it anew" },
  datastore: { effect: "needs the VM switched off" },
  placementGroup: { effect: "needs the server switched off" },
  serverType: { effect: "switches the server off without a drain", canBeConfirmed: true },
  ...Object.fromEntries(
    ["address", "prefixLength", "gateway", "bridge", "vlan"].map((key) => [
      key,
      { effect: "can cut the node off", canBeConfirmed: true },
    ]),
  ),
};
/** For these settings, a missing value means "none". For the others it means that the state does not tell. */
const OPTIONAL = ["vlan", "placementGroup"];

const replacing = (name: string) =>
  `Take the edit back, or replace the machine: give ${name} a new machine key, and on Proxmox a new address. ` +
  "That deletes its disks.";

export function checkMachines(
  platform: MachinePlatform,
  spec: Spec,
  wanted: readonly WantedMachine[],
  stored: readonly StoredMachine[],
  file?: string,
): PlanFindings {
  const running = wanted.filter((machine) => machine.stored?.node);
  const replaced = wanted.flatMap(({ name, stored: own }) => {
    const former = stored.find((other) => other !== own && other.node?.name === name);
    return former && !wanted.some((other) => other.stored === former) ? [{ name, former }] : [];
  });
  const changes = running.flatMap(harmfulChanges);
  const refused = changes.flatMap(({ problem, phrase }) =>
    phrase ? unlessConfirmed(spec.confirm, { ...problem, phrase }, file) : problem,
  );
  const disturbed = distinct([...replaced, ...(refused.length === 0 ? changes : [])].map(({ name }) => name));
  const problems = [
    ...sharedIds(wanted),
    ...refused,
    ...(disturbed.length > 1 ? [oneAtATime(disturbed)] : []),
    ...(platform === "proxmox"
      ? proxmoxProblems(wanted as WantedMachine<"proxmox">[], stored as StoredMachine<"proxmox">[])
      : crowdedGroups(wanted as WantedMachine<"hcloud">[])),
  ];
  const warnings = [
    ...replaced.map(
      ({ name, former }) => `${name} gets a new machine. ${former.id} is then DELETED with all its data.`,
    ),
    ...(refused.length === 0 ? changes.map(({ problem }) => problem.message) : []),
    ...(platform === "proxmox" ? pendingSizes(running as WantedMachine<"proxmox">[]) : []),
  ];
  return { problems: distinct(problems).map((problem) => ({ file, ...problem })), warnings };
}

function harmfulChanges({
  name,
  settings,
  stored,
}: WantedMachine): { name: string; problem: Problem; phrase?: string }[] {
  const [before, after] = [stored!.settings, settings] as unknown as Record<string, string | number | undefined>[];
  return Object.entries(HARMFUL).flatMap(([key, { effect, canBeConfirmed }]) => {
    const [from = "none", to = "none"] = [before![key], after![key]];
    if (from === to || (before![key] === undefined && !OPTIONAL.includes(key))) return [];
    const message = `The ${key} of ${name} would change from ${from} to ${to}, which ${effect}.`;
    const moving = key === "host" ? " To move a VM, migrate it in Proxmox and run pulumi refresh." : "";
    const phrase = canBeConfirmed ? `change ${key} of ${name} to ${to}` : undefined;
    return { name, phrase, problem: { message, fix: replacing(name) + moving } };
  });
}

const oneAtATime = (names: string[]): Problem => ({
  message: `This update would replace or interrupt the machines of ${listNames(names)} together.`,
  fix: "Do one in each update.",
});

function sharedIds(wanted: readonly WantedMachine[]): Problem[] {
  const owners = new Map<unknown, string>();
  return wanted.flatMap(({ name, id, stored }) => {
    const other = owners.get(stored ?? id);
    owners.set(stored ?? id, name);
    return other
      ? { message: `${other} and ${name} name the same machine, ${id}.`, fix: "Give one a machine key of its own." }
      : [];
  });
}

function proxmoxProblems(wanted: WantedMachine<"proxmox">[], stored: StoredMachine<"proxmox">[]): Problem[] {
  const holders = new Map(stored.map((machine) => [machine.settings.address, machine]));
  return wanted.flatMap(({ name, settings, stored: own }) => {
    const holder = holders.get(settings.address);
    const found: (Problem | false)[] = [
      !settings.host && { message: "proxmox.hosts is not set.", fix: "List the Proxmox nodes that may run the VMs." },
      !settings.gateway && {
        message: "proxmox.gateway is not set.",
        fix: "Set it to the router of the nodes' subnet.",
      },
      !isIPv4(settings.address) && {
        message: `${name} has no IPv4 address.`,
        fix: "Give it one, for cloud-init to set.",
      },
      // Pulumi deletes last, so the old VM would answer for the new one.
      holder !== undefined &&
        own?.settings.address !== settings.address && {
          message: `${name} would get a VM at ${settings.address}, while the VM ${holder.id} still has that address.`,
          fix:
            `Give ${name} a free address, or remove ${holder.node?.name ?? holder.id} in an update of its own first. ` +
            `If ${name} is that node renamed, give it machine: ${holder.id}.`,
        },
      own?.node !== undefined && lostDisk(name, own.settings, settings),
    ];
    return found.filter((problem) => problem !== false);
  });
}

function lostDisk(name: string, before: Partial<ProxmoxSettings>, after: ProxmoxSettings): Problem | false {
  if (after.diskGb < (before.diskGb ?? 0))
    return { message: `The system disk of ${name} cannot shrink from ${before.diskGb} GiB.`, fix: replacing(name) };
  const index = (before.dataDisks ?? []).findIndex(({ sizeGb, datastore }, at) => {
    const disk = after.dataDisks[at];
    return !disk || disk.sizeGb < sizeGb || disk.datastore !== datastore;
  });
  const message = `The disk data-${index} of ${name} would be removed, shrunk or moved. Disks can only grow, or be added at the end.`;
  return index >= 0 && { message, fix: replacing(name) };
}

function pendingSizes(running: WantedMachine<"proxmox">[]): string[] {
  const resized = running.filter(({ settings, stored }) =>
    (["cores", "memoryMb"] as const).some((key) => settings[key] !== stored!.settings[key]),
  );
  if (resized.length === 0) return [];
  return [
    `The new cores or memory of ${listNames(resized.map(({ name }) => name))} take effect when Proxmox next starts ` +
      "the VM. This update restarts none.",
  ];
}

function crowdedGroups(wanted: WantedMachine<"hcloud">[]): Problem[] {
  const groups = wanted.flatMap(({ settings }) => settings.placementGroup ?? []);
  return [...new Set(groups)]
    .filter((group) => groups.filter((other) => other === group).length > MOST_IN_A_GROUP)
    .map((group) => ({
      message: `The placement group ${group} has more than the ${MOST_IN_A_GROUP} servers that Hetzner allows.`,
      fix: "Give some of them another placementGroup.",
    }));
}
