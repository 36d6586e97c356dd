import { createCipheriv, createDecipheriv } from "node:crypto";
import { sha256, tryParseJson } from "../../support/json";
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
  readonly mode?: string;
  /** A worker that got its first config before the bootstrap, which then sets its labels and taints. */
  readonly owesLabels?: boolean;
  /** The version that an upgrade reached. */
  readonly reached?: string;
}

export function machineRecord(request: MachineRequest, facts: Omit<MachineRecord, "version" | "route">): string {
  const route = seal(JSON.stringify(routeOfMachine(request)), request.credentials.ca);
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
  return record && (tryParseJson(unseal(record.route, ca)) as NodeRoute | undefined);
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

const keyOf = (ca: string) => Buffer.from(hashOfCa(ca), "hex");

/** Equal text gives equal bytes, so that a record only changes with its content. */
function seal(text: string, ca: string): string {
  const nonce = Buffer.from(sha256(hashOfCa(ca) + text), "hex").subarray(0, 12);
  const cipher = createCipheriv("aes-256-gcm", keyOf(ca), nonce);
  const body = Buffer.concat([cipher.update(text), cipher.final()]);
  return Buffer.concat([nonce, cipher.getAuthTag(), body]).toString("hex");
}

function unseal(sealed: string, ca: string): string {
  try {
    const bytes = Buffer.from(sealed, "hex");
    const cipher = createDecipheriv("aes-256-gcm", keyOf(ca), bytes.subarray(0, 12)).setAuthTag(bytes.subarray(12, 28));
    return Buffer.concat([cipher.update(bytes.subarray(28)), cipher.final()]).toString();
  } catch {
    return "";
  }
}
