import { sha256, tryParseJson } from "../../support/json";
import { seal, unseal } from "../../support/seal";
import type { MachineIdentity, RecordedMachine } from "../../talos/machine-identity";
import type { NodeRoute, Role } from "../../talos/node";
import type { StateResource } from "../../tools/pulumi/state";
import { parseRecord } from "../version";
import { liveEntries } from "./entries";
import { hashOfCa, routeOfMachine } from "./requests";
import type { ApplyRequest, MachineRequest } from "./requests";

/** The stdout of a Command that works on a node. It is plain in state, so that other Commands can read it. */
export interface MachineRecord {
  readonly version: 1;
  /** Sealed with the cluster's CA certificate, since an address may be a secret. */
  readonly route: string;
  readonly role: Role;
  /** Absent until a step has visited the machine. A migration visits none. */
  readonly identity?: MachineIdentity;
  /** Of what the node was given; an update with the same digest has nothing to send. */
  readonly digest?: string;
  /** See `spellingOf`. Absent until a step has patched the node's config. */
  readonly spelling?: string;
  readonly mode?: string;
  /** A worker that got its first config before the bootstrap, which then sets its labels and taints. */
  readonly owesLabels?: boolean;
  /** The version that an upgrade reached. */
  readonly reached?: string;
}

export function machineRecord(request: MachineRequest, facts: Omit<MachineRecord, "version" | "route">): string {
  const route = seal(JSON.stringify(routeOfMachine(request)), hashOfCa(request.credentials.ca));
  return JSON.stringify({ version: 1, route, ...facts } satisfies MachineRecord);
}

export function parseMachineRecord(stdout: unknown): MachineRecord | undefined {
  const record = parseRecord(stdout);
  return typeof record?.route === "string" ? (record as unknown as MachineRecord) : undefined;
}

export function applyDigest({ node, config, patches }: ApplyRequest): string {
  return sha256(JSON.stringify([node, patches]) + config);
}

/** Undefined for a node of another cluster. */
export function recordedRoute(record: MachineRecord | undefined, ca: string): NodeRoute | undefined {
  return record && (tryParseJson(unseal(record.route, hashOfCa(ca))) as NodeRoute | undefined);
}

/** The nodes that a cluster's applies or Bootstraps have finished with. */
export function recordedNodes(
  entries: readonly StateResource[],
  ca: string,
): (RecordedMachine & { readonly urn: string })[] {
  return entries.flatMap(({ outputs, urn }) => {
    const record = parseMachineRecord(outputs?.stdout);
    const route = recordedRoute(record, ca);
    return record && route ? [{ ...route, role: record.role, identity: record.identity, urn }] : [];
  });
}

export function appliedNodes(resources: readonly StateResource[], ca: string) {
  return recordedNodes(liveEntries(resources, "apply"), ca);
}
