// What a migrated program's plan can tell from the plain records, before it loads the rest or decrypts anything.
import { entryName, isEntry, liveEntries } from "../../formats/compat/entries";
import { applyDigest, parseMachineRecord } from "../../formats/compat/records";
import { MACHINE_VARIABLE, machineKey, upgradeDigest } from "../../formats/compat/requests";
import type { ApplyRequest, MachineUpgradeRequest, TalosUpgradeRequest } from "../../formats/compat/requests";
import { nameOfUrn } from "../../tools/pulumi/state";
import type { StateResource } from "../../tools/pulumi/state";
import { leavingOf, nodeAction } from "./plan";
import type { NodeAction } from "./plan";

/** One resource that works on a node. The optional fields are filled in as they resolve. */
export type Part = { readonly name: string; address?: string } & (
  | {
      readonly kind: "apply";
      request?: ApplyRequest;
      /** The KubernetesUpgrades that it waits for. */
      follows?: readonly Part[];
    }
  | { readonly kind: "upgrade" | "kubernetes"; request?: MachineUpgradeRequest; entry?: StateResource }
);

export const machineOfPart = ({ request }: Part) => request && machineKey(request.credentials.ca, request.node);

/** Gives a test of whether a part's record already matches its request, so that it has nothing to do. */
export function settledIn(resources: readonly StateResource[]): (part: Part) => boolean {
  const records = liveEntries(resources, "apply").map(({ outputs }) => parseMachineRecord(outputs?.stdout));
  const digests = new Set(records.map((record) => record?.mode !== "staged" && record?.digest));
  return (part) => {
    if (!part.request) return false;
    if (part.kind === "apply") return digests.has(applyDigest(part.request)) && !part.request.isSameMachine;
    const record = parseMachineRecord(part.entry?.outputs?.stdout);
    if (part.kind === "kubernetes") return record?.reached === part.request.release;
    return record?.digest === upgradeDigest(part.request as TalosUpgradeRequest);
  };
}

const MEMBER_STAYS = [
  "it stays a member of etcd, which will block changes to the other control planes once its machine is gone",
  "to take it out of etcd, set onDestroy.reset and run pulumi up before you remove it from the program",
  "if its machine is dead, talos-stack repair takes it out of etcd",
];

/** The applies that the program has dropped, each with its `machineKey`. */
export function planDropped(
  resources: readonly StateResource[],
  declared: readonly Part[],
): { action: NodeAction; machine: string }[] {
  const applies = declared.filter(({ kind }) => kind === "apply");
  const names = new Set(applies.map(({ name }) => name));
  const dropped = liveEntries(resources, "reset")
    .map((entry) => ({ entry, name: nameOfUrn(entry.urn).slice(0, -entryName("", "reset").length) }))
    .filter(({ name }) => !names.has(name));
  const machines = new Set(dropped.length > 0 ? applies.map(machineOfPart) : []);
  return dropped.flatMap(({ entry, name }) => {
    const machine = (entry.inputs?.environment as Record<string, string> | undefined)?.[MACHINE_VARIABLE] ?? "";
    if (machines.has(machine)) return [];
    const drain = names.size > 0;
    if (entry.inputs?.delete !== undefined && entry.retainOnDelete !== true)
      return { machine, action: nodeAction(name, { remove: true, drain, wipe: true, ...leavingOf(entry) }) };
    const urn = entry.urn.replace(/reset$/, "apply");
    const apply = resources.find((other) => other.urn === urn && isEntry(other, "apply"));
    const isMember = drain && parseMachineRecord(apply?.outputs?.stdout)?.role === "controlplane";
    const notes = ["leaves the program, and nothing is sent to its machine", ...(isMember ? MEMBER_STAYS : [])];
    return { machine, action: nodeAction(name, { notes }) };
  });
}
